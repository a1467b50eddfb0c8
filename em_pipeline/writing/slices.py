"""A table of any length as CSV and as Parquet, with only a slice or two of it in memory."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from em_pipeline.core.memory import release_files
from em_pipeline.writing.tables import write_csv_header, write_csv_rows

SLICE_ROWS = 100_000
_ROWS_SAMPLED = 5000
_MOST_DISTINCT = 0.1  # the share of distinct values

Slices = Iterable[pd.DataFrame]  # of a table. There is at least one


@dataclass(frozen=True)
class ParquetSlices:
    """Read anew each time that they are gone through."""

    file: Path

    def __iter__(self) -> Iterator[pd.DataFrame]:
        with pq.ParquetFile(self.file) as parquet:
            batches = parquet.iter_batches(SLICE_ROWS) if parquet.metadata.num_rows else [parquet.read()]
            yield from (batch.to_pandas() for batch in batches)


def slices(count: int, rows_each: int = 1) -> Iterator[slice]:
    """Of things that make up to so many rows each. There is at least one, since an empty table has columns too."""
    size = max(SLICE_ROWS // rows_each, 1)
    return (slice(start, start + size) for start in range(0, max(count, 1), size))


def in_slices(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[rows] for rows in slices(len(table)))


def write_slices(table: Slices, folder: Path, name: str) -> None:
    """The files are not whole until this returns, so `folder` should be a draft."""
    parts = iter(table)
    first = next(parts)
    schema = pa.Schema.from_pandas(first, preserve_index=False)
    (folder / name).parent.mkdir(exist_ok=True)
    with (
        (folder / f"{name}.csv").open("wb") as csv,
        pq.ParquetWriter(folder / f"{name}.parquet", schema, use_dictionary=_repetitive(first)) as parquet,
        ThreadPoolExecutor(1) as other_thread,  # Arrow writes without the interpreter's lock
    ):
        write_csv_header(first, csv)
        writing = other_thread.submit(lambda: None)
        for part in chain([first], parts):
            writing.result()
            writing = other_thread.submit(parquet.write_table, pa.Table.from_pandas(part, schema, False, nthreads=1))
            write_csv_rows(part, csv)
            release_files()
        writing.result()


def _repetitive(part: pd.DataFrame) -> list[str]:
    """The columns for which Parquet's dictionary pays. For ids it costs more than all the rest of the writing."""
    sample = part.head(_ROWS_SAMPLED)
    return [str(name) for name, column in sample.items() if column.nunique() <= len(sample) * _MOST_DISTINCT]
