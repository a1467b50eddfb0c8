"""A frame's columns as a database can hold them: under names that it allows, in rows that fit its pages."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from em_pipeline.reading.columns import distinct_names
from em_pipeline.reading.values import series_text
from em_pipeline.writing.slices import Slices

MAX_NAME_BYTES = 63
SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")  # PostgreSQL's own, in every table

# A row of PostgreSQL must fit a page of 8 kB. A long value is moved out, and leaves this much at most.
MAX_ROW_BYTES = 7900
MAX_VALUE_BYTES = 28
TEXT_COLUMNS_THAT_FIT = 250
OVERFLOW = "em_more_columns"


def name_key(dialect: str) -> Callable[[str], str]:
    """Two names are one to the database if their keys are equal. Only PostgreSQL tells quoted names apart by case."""
    return str if dialect == "postgresql" else str.casefold


def short_name(name: str) -> str:
    """PostgreSQL would cut a long name short by itself, and could make two names one."""
    encoded = name.encode()
    if len(encoded) <= MAX_NAME_BYTES:
        return name
    return f"{encoded[: MAX_NAME_BYTES - 9].decode(errors='ignore')}_{hashlib.sha256(encoded).hexdigest()[:8]}"


def storable(slices: Slices, dialect: str, existing: Collection[str]) -> Iterator[pd.DataFrame]:
    """`existing` is the columns that the table has now. Once it has overflowed, it keeps that shape."""
    frames = iter(slices)
    first = next(frames)
    names = _distinct_in_database(list(map(str, first.columns)), dialect)
    texts = [name for name, dtype in zip(names, first.dtypes, strict=True) if dtype.kind not in "iufb"]
    extra = texts[TEXT_COLUMNS_THAT_FIT:] if dialect == "postgresql" else []
    overflows = bool(extra) and (OVERFLOW in existing or max(map(_widest_row, slices)) > MAX_ROW_BYTES)
    for frame in chain([first], frames):
        frame = frame.set_axis(names, axis="columns")
        if overflows:
            frame = frame.drop(columns=extra).assign(**{OVERFLOW: _as_json(frame[extra])})
        yield frame.rename(columns=short_name)


def _distinct_in_database(names: list[str], dialect: str) -> list[str]:
    reserved, key = [*SYSTEM_COLUMNS, OVERFLOW] if dialect == "postgresql" else [], name_key(dialect)
    # Names in lower case go first, so that it is the user's Entity_ID that gives way to entity_id.
    order = sorted(names, key=lambda name: name != key(name))
    distinct = dict(zip(order, distinct_names(order, reserved, key), strict=True))
    return [distinct[name] for name in names]


def _widest_row(frame: pd.DataFrame) -> int:
    widths = np.zeros(len(frame), dtype=np.int64)
    for _, column in frame.items():
        lengths = np.asarray(pc.binary_length(series_text(column)))
        is_text = column.dtype.kind not in "iufb"
        widths += np.minimum(lengths + (lengths > 0), MAX_VALUE_BYTES) if is_text else MAX_VALUE_BYTES
    return int(widths.max(initial=0))


def _as_json(frame: pd.DataFrame) -> list[str]:
    rows = ({name: value for name, value in row.items() if value} for row in frame.fillna("").to_dict("records"))
    return [json.dumps(row, ensure_ascii=False) for row in rows]
