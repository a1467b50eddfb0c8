"""The one way in for sources, partitions, labels, review sheets and truth files.

A table is a frame of text, with "" for a blank. Its index holds each row's place, for messages: it is named `line`,
or `row` where the format has no lines.
"""

import zipfile
import zlib
from pathlib import Path

import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.columns import frame_of
from em_pipeline.reading.delimited import read_delimited
from em_pipeline.reading.files import Format, InputFile
from em_pipeline.reading.json_text import JSON_START, read_json
from em_pipeline.reading.parquet import read_parquet
from em_pipeline.reading.text import read_text
from em_pipeline.reading.values import columns_text, series_text, value_text


def file_format(path: Path) -> Format:
    """Of a file that has been read."""
    return InputFile.at(path).format


def read_table(path: Path | str, encoding: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """`encoding` is that of a text file that is not Unicode, and `sheet` names one of a workbook's."""
    path = Path(path)
    try:
        if path.stat().st_size == 0:
            raise PipelineError(f"{path} is empty.")
        return _read(InputFile.at(path), encoding, sheet)
    except FileNotFoundError:
        raise PipelineError(f"{path} does not exist.") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, cut short, or not in the format that its name says"
        raise PipelineError(f"{path} cannot be read: {cause}.") from None


def _read(file: InputFile, encoding: str | None, sheet: str | None) -> pd.DataFrame:
    if file.format in ("xlsx", "xls"):
        from em_pipeline.reading.workbook import read_workbook  # openpyxl is slow to import

        return read_workbook(file, sheet)
    if file.format == "parquet":
        return read_parquet(file.read(), file.where)
    text = read_text(file, encoding)
    if file.format != "csv" or JSON_START.match(text):
        return read_json(text, file.where, by_line=file.format == "jsonl")
    return read_delimited(text, file.where, usual_separator="\t" if file.ending == ".tsv" else ",")


def text_table(frame: pd.DataFrame, where: str = "The frame") -> pd.DataFrame:
    """A named index counts as a column, since it often holds the ids."""
    levels = [name for name in frame.index.names if name not in (None, "line", "row") and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    names = [value_text(name) for name in frame.columns]
    return frame_of(names, columns_text(names, [column for _, column in frame.items()], series_text, where), where)
