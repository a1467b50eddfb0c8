"""Tables of pairs: naming a pair with one integer, and finding pairs by that name."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.core.spill import Columns

Positions = NDArray[np.int64]
# A frame costs more to make and to read than a lookup's few pairs do to score, so its path keeps to plain arrays.
Pairs: TypeAlias = pd.DataFrame | Columns
Measure = Callable[[Positions, Positions], Columns]  # from pairs' two ends to their features

_ROWS_AT_ONCE = 1 << 13


class Vectors(Protocol):
    """A row a record, in memory or in the store."""

    def __getitem__(self, records: Positions, /) -> np.ndarray: ...


def ends(pairs: Pairs) -> tuple[Positions, Positions]:
    return np.asarray(pairs["left"], np.int64), np.asarray(pairs["right"], np.int64)


def where(pairs: Columns, rows: np.ndarray) -> Columns:
    return {name: column[rows] for name, column in pairs.items()}


def pair_keys(one: np.ndarray, other: np.ndarray) -> Positions:
    """Keys sort as their pairs do, and do not depend on which record is given first."""
    return np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other)


def keys_of(pairs: Pairs) -> Positions:
    return pair_keys(*ends(pairs))


def sides(keys: Positions) -> Columns:
    return {"left": (keys >> 32).astype(np.int32), "right": (keys & 0xFFFFFFFF).astype(np.int32)}


def from_keys(keys: Positions) -> pd.DataFrame:
    return pd.DataFrame(sides(keys), copy=False)


def distinct(keys: Positions) -> Positions:
    """In order. Sorting is several times faster here than numpy's hashing `unique`."""
    keys = np.sort(keys)
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return keys[is_first]


def ranges(starts: np.ndarray, sizes: np.ndarray) -> Positions:
    """So many consecutive numbers from each start, one run after the other."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


def places(sorted_keys: Positions, wanted: Positions) -> Positions:
    """Where each wanted key is, or -1."""
    at = np.searchsorted(sorted_keys, wanted)
    return np.where(np.append(sorted_keys, -1)[at] == wanted, at, -1)


def label_of(pairs: Pairs, labels: Pairs) -> np.ndarray:
    """1 for a pair labelled the same, 0 for different, NaN for a pair with no label."""
    keys = keys_of(labels)
    order = np.argsort(keys)
    same = np.append(np.asarray(labels["same"], np.float32)[order], np.float32("nan"))
    return same[places(keys[order], keys_of(pairs))]


def touching(pairs: Pairs, records: np.ndarray) -> np.ndarray:
    """Which pairs hold a record of the mask."""
    left, right = ends(pairs)
    return records[left] | records[right]


def shared_entries(matrix: csr_array, left: Positions, right: Positions) -> csr_array:
    """A row a pair: the products of the entries that both records have."""
    return matrix[left].multiply(matrix[right])


def row_dots(matrix: csr_array | np.ndarray, left: Positions, right: Positions) -> np.ndarray:
    """The dot product of each pair's two rows, in bounded memory. It is too quick to be worth sharding."""
    dots = np.empty(len(left), np.float32)
    for start in range(0, len(left), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        dots[rows] = (matrix[left[rows]] * matrix[right[rows]]).sum(axis=1)
    return dots


def cosines(vectors: Vectors, pairs: pd.DataFrame) -> np.ndarray:
    """Asks for each record's vector once, since it may have to be encoded."""
    places, records = pd.factorize(np.concatenate(ends(pairs)))
    return row_dots(vectors[records], *places.reshape(2, -1))
