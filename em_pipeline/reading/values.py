"""Typed values as the text that a person would write: 1999 and not 1999.0, ISO dates, every digit of an id."""

import datetime
import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.core.errors import PipelineError

TEXT = pa.large_string()
LARGEST_WHOLE = 2.0**63
OUT_OF_RANGE = "<value out of range"  # what Arrow writes for a date that it cannot spell


class NoSuchDateError(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def value_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=value_text)
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(filter(None, map(value_text, value)))
    if isinstance(value, set | frozenset):
        return value_text(sorted(map(value_text, value)))
    if isinstance(value, bytes | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    if value is None or pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < LARGEST_WHOLE:
        return str(int(value))
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def values_text(values: Sequence[Any]) -> pa.Array:
    """Python's values, of any mix of types."""
    if set(map(type, values)) <= {str, type(None)}:
        return pa.array(values, TEXT).fill_null("")
    return pa.array(map(value_text, values), TEXT)


def column_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """An Arrow column. The common types never pass through Python."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        values = TEXT if kind.value_type == pa.string_view() else kind.value_type  # Arrow cannot unpack polars' views
        return column_text(column.cast(pa.dictionary(kind.index_type, values)).cast(values))
    if types.is_float32(kind) or types.is_float64(kind):
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), LARGEST_WHOLE))
        digits = pc.if_else(whole, column, None).cast(pa.int64()).cast(TEXT)
        text = pc.coalesce(digits, pc.if_else(pc.is_nan(column), None, column).cast(TEXT))
    elif types.is_timestamp(kind) and kind.tz is None:
        text = pc.replace_substring_regex(_dates_text(column), r"( 00:00:00)?(\.0+)?$", "", max_replacements=1)
    elif types.is_date(kind):
        text = _dates_text(column)
    elif kind in (TEXT, pa.string(), pa.string_view(), pa.bool_()) or types.is_integer(kind):
        text = column.cast(TEXT)
    else:
        text = values_text([_python_value(value, row) for row, value in enumerate(column)])
    return text.fill_null("")


def _dates_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    text = column.cast(TEXT)
    if (row := pc.index(pc.starts_with(text, OUT_OF_RANGE), True).as_py()) >= 0:
        raise NoSuchDateError(row)
    return text


def _python_value(value: pa.Scalar, row: int) -> Any:
    try:
        return value.as_py()
    except OverflowError:
        raise NoSuchDateError(row) from None


def columns_text(names: Sequence[str], columns: Sequence[Any], as_text: Callable[[Any], Any], where: str) -> list[Any]:
    """`as_text` is `column_text` or `series_text`."""
    texts = []
    for name, column in zip(names, columns, strict=True):
        try:
            texts.append(as_text(column))
        except NoSuchDateError as error:
            raise PipelineError(
                f"{where}, row {error.row + 1}, column {name!r}: the date is far outside the years 1 to 9999. Correct "
                "it, or save the column as text."
            ) from None
    return texts


def text_bytes(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Without copying the texts: all their bytes, and where each text starts, then where the last ends."""
    _, offsets, content = texts.cast(TEXT).buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(content or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def series_text(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if series.dtype == object or isinstance(series.dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.SparseDtype):
        return values_text(series.tolist())
    return column_text(pa.array(series))
