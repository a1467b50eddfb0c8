"""The text of a file, in any of the encodings that spreadsheets and databases export."""

import re

import chardet

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.files import InputFile

UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WINDOWS = ["cp874", "cp932", "gb18030", "cp949", "big5hkscs", *(f"cp{page}" for page in range(1250, 1259))]
MARKUP = re.compile(r"\s*<(\?xml|!doctype|!--|[a-z][\w:.-]*(\s[^<>]*)?>\s*<)", re.IGNORECASE)
UNKNOWN_TYPE = "application/octet-stream"
# chardet ranks code pages by only 16 kB, so of a long stretch of ASCII it gets just the ends, which adjoin a letter.
PLAIN_STRETCH = re.compile(rb"((?:\A|[\x80-\xff])[\0-\x7f]{16})[\0-\x7f]{32,}([\0-\x7f]{16})")
STRAY_CONTROLS = bytes([*range(0x01, 0x09), *range(0x0E, 0x20), 0x7F])  # in a short file, one is taken for binary


def read_text(file: InputFile, encoding: str | None) -> str:
    """`encoding` is that of a file that is not Unicode. Without it, the likeliest Windows code page is taken."""
    content = file.read()
    choices = UNICODE if encoding else UNICODE + WINDOWS
    evidence = _evidence(content)
    found = chardet.detect(
        evidence, max_bytes=len(content), include_encodings=choices, no_match_encoding=None, compat_names=False
    )
    encoding = found["encoding"] or encoding
    if encoding is None:
        kind = "binary data" if found["mime_type"] == UNKNOWN_TYPE else f"a file of the type {found['mime_type']}"
        raise not_a_table(file.where, kind)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PipelineError(
            f"{file.where}, line {line}: this is not text in {encoding}. Save the file as UTF-8, or correct the "
            "source's `encoding` in pipeline.yaml."
        ) from None
    if MARKUP.match(text):
        raise not_a_table(file.where, "XML or HTML")
    return text


def _evidence(content: bytes) -> bytes:
    if b"\0" in content:  # UTF-16, UTF-32 or no text at all, which is told by where its bytes stand
        return content
    return PLAIN_STRETCH.sub(rb"\1\2", content).translate(None, STRAY_CONTROLS)


def not_a_table(where: str, kind: str) -> PipelineError:
    return PipelineError(f"{where} is not a table but {kind}. Save the table as CSV, xlsx, JSON or Parquet.")
