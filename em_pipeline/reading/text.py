"""The text of a file, gzipped or not, in any of the encodings that spreadsheets and databases export."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from em_pipeline.errors import PipelineError
from em_pipeline.reading import limits

UNICODE, WESTERN = ["utf_8", "utf_16"], "cp1252"
# Nearly any bytes can be read as Windows-1252, so these are tried too, only to refuse a file that one of them suits.
OTHERS = ["cp1251", "cp1253", "cp932", "gb18030", "cp949"]
_DOUBT = 0.15  # how much less garbled another reading must be


def _preference(reading: charset_normalizer.CharsetMatch) -> float:
    if reading.encoding in UNICODE:  # bytes that are valid UTF-8 are hardly ever anything else
        return UNICODE.index(reading.encoding) - len(UNICODE)
    return reading.chaos + _DOUBT * (reading.encoding != WESTERN)


def read_text(path: Path) -> str:
    _check_limits(path)
    readings = charset_normalizer.from_bytes(
        b"".join(_blocks(path)),
        cp_isolation=[*UNICODE, WESTERN, *OTHERS],
        threshold=float("inf"),  # codes and symbols look like noise, yet are data
        preemptive_behaviour=False,  # a cell that says "charset=..." declares nothing
    )
    best = min(readings, key=_preference, default=None)
    if best is None or not {*UNICODE, WESTERN} & set(best.could_be_from_charset):
        raise PipelineError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
    return str(best)


def _blocks(path: Path) -> Iterator[bytes]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while block := file.read(limits.MAX_LINE_BYTES):
            yield block


def _check_limits(path: Path) -> None:
    """Keeps one block at a time, so that a refusal costs no memory."""
    limits.check_size(path.stat().st_size, str(path))
    size = lines = 0
    for block in _blocks(path):
        line_ends = block.count(b"\n") or block.count(b"\r")
        if not line_ends and len(block) == limits.MAX_LINE_BYTES:
            raise PipelineError(
                f"{path}, line {lines + 1}: the line is longer than the limit of {limits.MAX_LINE_BYTES:,} bytes."
            )
        size, lines = size + len(block), lines + line_ends
        limits.check_size(size, str(path))
        limits.check_lines(lines, str(path))
