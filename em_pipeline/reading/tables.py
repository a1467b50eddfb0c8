"""The one way in for sources, partitions, labels, review sheets and truth files.

A table is a frame of text, with "" for a blank. Its index holds each row's place, for messages: it is named `line`,
or `row` where the format has no lines.
"""

import zlib
from pathlib import Path

import pandas as pd

from em_pipeline.errors import PipelineError
from em_pipeline.reading.columns import frame_of
from em_pipeline.reading.delimited import read_delimited
from em_pipeline.reading.json_lines import read_json_lines
from em_pipeline.reading.parquet import read_parquet
from em_pipeline.reading.values import series_text, value_text


def file_format(path: Path) -> str:
    """One of xlsx, parquet, jsonl and, for any other ending, csv."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    formats = {"xlsx": (".xlsx", ".xlsm"), "parquet": (".parquet", ".pq"), "jsonl": (".jsonl", ".ndjson", ".json")}
    return next((name for name, suffixes in formats.items() if suffix in suffixes), "csv")


def read_table(path: Path | str) -> pd.DataFrame:
    path = Path(path)
    try:
        if path.stat().st_size == 0:
            raise PipelineError(f"{path} is empty.")
        match file_format(path):
            case "xlsx":
                from em_pipeline.reading.workbook import read_workbook  # openpyxl is slow to import

                return read_workbook(path)
            case "parquet":
                return read_parquet(path)
            case "jsonl":
                return read_json_lines(path)
            case _:
                return read_delimited(path)
    except FileNotFoundError:
        raise PipelineError(f"{path} does not exist.") from None
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, cut short, or not in the format that its name says"
        raise PipelineError(f"{path} cannot be read: {cause}.") from None


def text_table(frame: pd.DataFrame, where: str = "The frame") -> pd.DataFrame:
    """A named index counts as a column, since it often holds the ids."""
    levels = [name for name in frame.index.names if name not in (None, "line", "row") and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    return frame_of(
        [value_text(name) for name in frame.columns], [series_text(column) for _, column in frame.items()], where
    )
