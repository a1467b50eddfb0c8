"""Parquet, whose typed columns become text."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.columns import frame_of
from em_pipeline.reading.values import TEXT, column_text, columns_text


def read_parquet(content: bytes, where: str) -> pd.DataFrame:
    try:
        return _table(pa.BufferReader(content), where)
    except pa.ArrowException:
        raise PipelineError(f"{where} is not a readable Parquet file: it is cut short, or in another format.") from None


def _table(file: pa.BufferReader, where: str) -> pd.DataFrame:
    metadata = pq.read_metadata(file)
    schema = metadata.schema.to_arrow_schema()
    limits.check_shape(metadata.num_rows, len(schema), where)
    limits.check_lines(metadata.num_rows, where)
    limits.check_size(sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)), where)
    # A repeated text is stored once, so the declared size can be far too low: measure before unpacking.
    texts = [field.name for field in schema if field.type in (pa.string(), TEXT)]
    # Spark's INT96 times are read as nanoseconds by default, which wrap around after the year 2262.
    table = pq.ParquetFile(file, metadata=metadata, read_dictionary=texts, coerce_int96_timestamp_unit="us").read()
    limits.check_size(sum(_unpacked_size(chunk) for column in table.columns for chunk in column.chunks), where)
    return arrow_as_text(table, where)


def arrow_as_text(table: pa.Table, where: str) -> pd.DataFrame:
    # pandas saves an unnamed index, which only holds row numbers, under such a name.
    table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    names = table.column_names
    columns = columns_text(names, table.columns, column_text, where)
    # pandas saves a named index of consecutive numbers as its bounds alone.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == table.num_rows:
                names, columns = [str(index["name"]), *names], [pa.array(numbers, pa.int64()).cast(TEXT), *columns]
    return frame_of(names, columns, where)


def _unpacked_size(chunk: pa.Array) -> int:
    if pa.types.is_dictionary(chunk.type) and chunk.type.value_type in (pa.string(), TEXT):
        return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    return chunk.nbytes
