"""Where every format ends: named columns of text become a frame whose index says where each row came from."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from em_pipeline.reading import limits


def name_words(name: str) -> list[str]:
    """`CustomerID`, `customer_id` and `Customer Id` are all ["customer", "id"]."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def spelled_like(name: str, names: Iterable[str]) -> list[str]:
    """The name itself if it is among the names, or else those that differ from it only in case and punctuation."""
    letters = "".join(name_words(name))
    alike = [other for other in names if "".join(name_words(other)) == letters]
    return [name] if name in alike else alike


def distinct_names(names: Sequence[str], reserved: Iterable[str] = (), key: Callable[[str], str] = str) -> list[str]:
    """A name whose key is repeated or reserved gets a number, `phone_2`, so that no column hides another."""
    given, used, distinct = set(map(key, names)), set(map(key, reserved)), []
    for name in names:
        free, number = name, 1
        while key(free) in used or (number > 1 and key(free) in given):
            number += 1
            free = f"{name}_{number}"
        used.add(key(free))
        distinct.append(free)
    return distinct


def is_blank(column: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))


def frame_of(
    names: Sequence[str], columns: Sequence[pa.Array], where: str, lines: ArrayLike | None = None
) -> pd.DataFrame:
    """The index is named `line`. Where there are no lines it is named `row`, and counts from 1."""
    if lines is None:
        index: pd.Index = pd.RangeIndex(1, len(columns[0]) + 1 if columns else 1, name="row")
    else:
        index = pd.Index(np.asarray(lines, dtype=np.int64), name="line")
    limits.check_shape(len(index), len(names), where)
    kept = [
        (" ".join(name.split()) or f"column_{number}", column)
        for number, (name, column) in enumerate(zip(names, columns, strict=True), start=1)
        if name.strip() or pc.any(pc.invert(is_blank(column))).as_py()
    ]
    for name, column in kept:
        if (pc.max(pc.binary_length(column)).as_py() or 0) > limits.MAX_CELL_LENGTH:  # bytes are quicker to count
            row = pc.index(pc.greater(pc.utf8_length(column), limits.MAX_CELL_LENGTH), True).as_py()
            if row >= 0:
                raise limits.long_cell(f"{where}, {index.name} {index[row]}, column {name!r}")
    headers = distinct_names([name for name, _ in kept])
    return pd.DataFrame(
        {header: pd.array(column, dtype="str") for header, (_, column) in zip(headers, kept, strict=True)}, index=index
    )
