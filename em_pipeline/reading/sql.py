"""A SQL table or query as a table of text."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.columns import frame_of
from em_pipeline.reading.database import transaction
from em_pipeline.reading.values import TEXT, values_text

BATCH_ROWS = 20_000


def read_sql(url: str, table: str | None = None, query: str | None = None) -> pd.DataFrame:
    """`table` is a name or `schema.name`, spelt as the database has it. `query` is sent as it is."""
    if (table is None) == (query is None):
        raise PipelineError("A SQL source needs either a table or a query, and not both.")
    where = "the query" if table is None else f"the table {table}"
    with transaction(url, f"read {where}", writes=False) as connection, _dates_in_range(where):
        if table is None:
            result = connection.exec_driver_sql(
                str(query), execution_options={"no_parameters": True, "stream_results": True}
            )
        else:
            schema, _, name = table.rpartition(".")
            everything = sa.select(sa.text("*")).select_from(sa.table(name, schema=schema or None))
            result = connection.execute(everything, execution_options={"stream_results": True})
        names = list(result.keys())
        batches, size = [], 0
        for rows in result.partitions(BATCH_ROWS):
            batches.append([values_text(values) for values in zip(*rows, strict=True)])
            size += sum(column.nbytes for column in batches[-1])
            limits.check_size(size, f"The result of {where}")
    columns = [pa.chunked_array([batch[place] for batch in batches], TEXT) for place in range(len(names))]
    return frame_of(names, columns, f"The result of {where}")


@contextmanager
def _dates_in_range(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "out of range" not in str(error) and "must be in 1..9999" not in str(error):
            raise
        raise PipelineError(
            f"Cannot read {where}: a date is outside the years 1 to 9999. Correct it, or select its column as text."
        ) from None
