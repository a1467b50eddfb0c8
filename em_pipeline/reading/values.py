"""Typed values as the text that a person would write: 1999 and not 1999.0, ISO dates, every digit of an id."""

import datetime
import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
LARGEST_WHOLE = 2.0**63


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
        return column_text(column.cast(kind.value_type))
    if types.is_float32(kind) or types.is_float64(kind):
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), LARGEST_WHOLE))
        digits = pc.if_else(whole, column, None).cast(pa.int64()).cast(TEXT)
        text = pc.coalesce(digits, pc.if_else(pc.is_nan(column), None, column).cast(TEXT))
    elif types.is_timestamp(kind) and kind.tz is None:
        text = pc.replace_substring_regex(column.cast(TEXT), r"( 00:00:00)?(\.0+)?$", "", max_replacements=1)
    elif kind in (TEXT, pa.string(), pa.bool_(), pa.date32()) or types.is_integer(kind):
        text = column.cast(TEXT)
    else:
        text = values_text(column.to_pylist())
    return text.fill_null("")


def series_text(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if series.dtype == object or isinstance(series.dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.SparseDtype):
        return values_text(series.tolist())
    return column_text(pa.array(series))
