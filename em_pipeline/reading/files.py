"""An input file's bytes and its format, whether it is plain, gzipped or the one table in a zip."""

import gzip
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Literal, cast

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading import limits

Format = Literal["csv", "json", "jsonl", "parquet", "xlsx", "xls"]

FORMATS: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xls": "xls",
}
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
# What a zip may hold beside its table.
NOT_A_TABLE = (".md", ".pdf", ".html", ".doc", ".docx")
ABOUT_THE_TABLE = ("readme", "license", "licence")


@dataclass(frozen=True)
class InputFile:
    path: Path
    member: str | None  # the table's name inside a zip

    @classmethod
    def at(cls, path: Path) -> "InputFile":
        return cls(path, _only_table(path) if path.suffix.lower() == ".zip" else None)

    @property
    def where(self) -> str:
        return str(self.path)

    @property
    def ending(self) -> str:
        return Path((self.member or self.path.name).lower().removesuffix(".gz")).suffix

    @property
    def format(self) -> Format:
        if self.ending == ".xls":  # many programs export text under this ending
            with self._open() as file:
                return "xls" if file.read(len(XLS_SIGNATURE)) == XLS_SIGNATURE else "csv"
        return FORMATS.get(self.ending, "csv")

    def read(self) -> bytes:
        self._check_limits()
        with self._open() as file:
            return file.read()

    def _check_limits(self) -> None:
        """Keeps one block at a time, so that a refusal costs no memory."""
        limits.check_size(self.path.stat().st_size, self.where)
        has_lines = self.format in ("csv", "jsonl")
        size = lines = 0
        with self._open() as file:
            while block := file.read(limits.MAX_LINE_BYTES):
                size += len(block)
                limits.check_size(size, self.where)
                if has_lines:
                    line_ends = block.count(b"\n") or block.count(b"\r")
                    if not line_ends and len(block) == limits.MAX_LINE_BYTES:
                        raise limits.long_line(f"{self.where}, line {lines + 1}")
                    lines += line_ends
                    limits.check_lines(lines, self.where)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        if self.member:
            with zipfile.ZipFile(self.path) as archive, _member_of(archive, self.member) as file:
                yield file
        else:
            with (gzip.open if self.path.suffix.lower() == ".gz" else open)(self.path, "rb") as stream:
                yield cast(IO[bytes], stream)


def _member_of(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        return archive.open(name)
    except RuntimeError:
        raise PipelineError(
            f"{archive.filename} has a password, or is compressed in an unusual way. Unpack it first."
        ) from None


def _only_table(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        tables = [member.filename for member in archive.infolist() if _may_be_a_table(member)]
    if len(tables) != 1:
        raise PipelineError(
            f"{path} is a zip of {len(tables):,} tables, and must hold one. Unpack it, and give the files themselves."
        )
    return tables[0]


def _may_be_a_table(member: zipfile.ZipInfo) -> bool:
    name = PurePosixPath(member.filename.lower())
    is_hidden = name.name.startswith(".")  # macOS adds one for each file
    return not (member.is_dir() or is_hidden or name.suffix in NOT_A_TABLE or name.stem in ABOUT_THE_TABLE)
