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
_PAIRS_ENCODED_AT_ONCE = 1 << 17


class Vectors(Protocol):
    """A row a record, in memory or in the store."""

    def __getitem__(self, records: Positions, /) -> np.ndarray: ...


def ends(pairs: Pairs) -> tuple[Positions, Positions]:
    return np.asarray(pairs["left"], np.int64), np.asarray(pairs["right"], np.int64)


def positions_of(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """As `ends`, but without a copy, and so perhaps too narrow to calculate with."""
    left, right = np.asarray(pairs["left"]), np.asarray(pairs["right"])
    return (left, right) if len(left) else ends(pairs)


def where(pairs: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in pairs.items()}


def pair_keys(one: np.ndarray, other: np.ndarray) -> Positions:
    """Keys sort as their pairs do, and do not depend on which record is given first."""
    keys = np.minimum(one, other, dtype=np.int64)
    keys <<= 32
    keys |= np.maximum(one, other)
    return keys


def keys_of(pairs: Pairs) -> Positions:
    return pair_keys(*positions_of(pairs))


def sides(keys: Positions) -> Columns:
    return {"left": (keys >> 32).astype(np.int32), "right": keys.astype(np.int32)}


def from_keys(keys: Positions) -> pd.DataFrame:
    return pd.DataFrame(sides(keys), copy=False)


def are_ascending(keys: np.ndarray) -> bool:
    return bool((keys[:-1] < keys[1:]).all())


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
    at[sorted_keys.take(at, mode="clip") != wanted if len(sorted_keys) else slice(None)] = -1
    return at


def label_of(pairs: Pairs, labels: Pairs) -> np.ndarray:
    """1 for a pair labelled the same, 0 for different, NaN for a pair with no label."""
    if not len(keys := keys_of(labels)):
        return np.full(len(pairs["left"]), np.nan, np.float32)
    order = np.argsort(keys)
    same = np.append(np.asarray(labels["same"], np.float32)[order], np.float32("nan"))
    return same[places(keys[order], keys_of(pairs))]


def touching(pairs: Pairs, records: np.ndarray) -> np.ndarray:
    """Which pairs hold a record of the mask."""
    left, right = positions_of(pairs)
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


def cosines(vectors: Vectors, pairs: Pairs) -> np.ndarray:
    """Among many pairs at a time, it asks for each record's vector once, since that may have to be encoded."""
    both, parts = np.stack(ends(pairs)), []
    for start in range(0, max(both.shape[1], 1), _PAIRS_ENCODED_AT_ONCE):
        places, records = pd.factorize(both[:, start : start + _PAIRS_ENCODED_AT_ONCE].ravel())
        parts.append(row_dots(vectors[records], *places.reshape(2, -1)))
    return np.concatenate(parts)
