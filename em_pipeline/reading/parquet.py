"""Parquet, whose typed columns become text."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from em_pipeline.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.columns import frame_of
from em_pipeline.reading.values import TEXT, column_text

BATCH_ROWS = 16_384


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        with path.open("rb") as file:
            return _table(pq.ParquetFile(file), str(path))
    except pa.ArrowException:
        raise PipelineError(f"{path} is not a readable Parquet file: it is cut short, or in another format.") from None


def _table(file: pq.ParquetFile, where: str) -> pd.DataFrame:
    metadata, schema = file.metadata, file.schema_arrow
    limits.check_columns(len(schema), where)
    limits.check_lines(metadata.num_rows, where)
    limits.check_size(sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)), where)
    # pandas saves an unnamed index, which only holds row numbers, under such a name.
    kept = [number for number, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    batches, size = [], 0
    for batch in file.iter_batches(BATCH_ROWS):
        size += batch.nbytes  # a repeated value is stored once, so the declared size can be far too low
        limits.check_size(size, where)
        batches.append([column_text(batch.column(number)) for number in kept])
    names = [schema.names[number] for number in kept]
    columns = [pa.chunked_array([batch[place] for batch in batches], TEXT) for place in range(len(kept))]
    # pandas saves a named index of consecutive numbers as its bounds alone.
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == metadata.num_rows:
                names, columns = [str(index["name"]), *names], [pa.array(numbers, pa.int64()).cast(TEXT), *columns]
    return frame_of(names, columns, where)
