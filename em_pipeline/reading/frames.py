"""Tables that a program hands over: pandas, pyarrow, polars, or any other that offers Arrow's stream interface."""

from typing import Any, Protocol, runtime_checkable

import pandas as pd
import pyarrow as pa

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.parquet import arrow_as_text
from em_pipeline.reading.tables import text_table


@runtime_checkable
class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Frame = pd.DataFrame | ArrowStream


def read_frame(frame: object, where: str = "The frame") -> pd.DataFrame:
    """As a table of text. Arrow's columns never pass through pandas' types, which would round a long id."""
    if isinstance(frame, pd.DataFrame):
        return text_table(frame, where)
    try:
        table = pa.RecordBatchReader.from_stream(frame).read_all()
    except (TypeError, pa.ArrowInvalid):  # the second for a single column
        hint = " Call its collect() first." if hasattr(frame, "collect") else ""
        raise PipelineError(
            f"{where} is a {type(frame).__name__}, and not a pandas, polars or pyarrow table.{hint}"
        ) from None
    return arrow_as_text(table, where)


def converted(table: pd.DataFrame, wanted: Any) -> Any:
    """As the class `wanted`, if that is pyarrow's or polars' table."""
    library = getattr(wanted, "__module__", "").partition(".")[0]
    if library not in ("pyarrow", "polars"):
        return table
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    return arrow if library == "pyarrow" else wanted(arrow)
