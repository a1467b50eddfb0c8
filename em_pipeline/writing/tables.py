"""A frame as a file that is safe to open in a spreadsheet, and is there whole or not at all."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.spreadsheet import guarded
from em_pipeline.reading.values import TEXT
from em_pipeline.writing.delimited import csv_lines, text_batches

PAIR_KEYS = ("left_source", "left_id", "right_source", "right_id")


def write_table(frame: pd.DataFrame, path: Path | str) -> None:
    """CSV, xlsx or Parquet, by the path's ending. The frame's index is not written."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".xlsx", ".parquet"):
        raise PipelineError(f"{path}: the name must end in .csv, .xlsx or .parquet.")
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            if suffix == ".parquet":
                pq.write_table(pa.Table.from_pandas(frame, preserve_index=False), file)
            elif suffix == ".xlsx":
                from em_pipeline.writing.workbook import write_workbook  # openpyxl is slow to import

                write_workbook(frame, file, str(path))
            else:
                write_csv_header(frame, file)
                write_csv_rows(frame, file, exact=PAIR_KEYS if _is_review_sheet(frame) else ())
        draft.replace(path)
    except OSError as error:
        raise PipelineError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        if draft.exists():
            draft.unlink()


def _is_review_sheet(frame: pd.DataFrame) -> bool:
    """Pairs that wait for their labels will be saved by a spreadsheet and read again, so their ids must not change."""
    return {*PAIR_KEYS, "label"} <= set(frame.columns) and bool((frame["label"].isna() | (frame["label"] == "")).all())


def write_csv_header(frame: pd.DataFrame, file: BinaryIO) -> None:
    file.write(csv_lines([guarded(pa.array([str(name)], TEXT)) for name in frame.columns]))


def write_csv_rows(frame: pd.DataFrame, file: BinaryIO, exact: Collection[str] = ()) -> None:
    for columns in text_batches(frame):
        cells = [
            column if kind.kind in "iufb" else guarded(column, exact=name in exact)
            for (name, kind), column in zip(frame.dtypes.items(), columns, strict=True)
        ]
        file.write(csv_lines(cells))
