"""Tables of pairs: naming a pair with one integer, and working through many pairs in bounded memory."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from em_pipeline.progress import progress
from em_pipeline.records.table import Positions

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_CHUNK = 1 << 14

Columns = dict[str, np.ndarray]


def ends(pairs: pd.DataFrame) -> tuple[Positions, Positions]:
    return pairs["left"].to_numpy(np.int64), pairs["right"].to_numpy(np.int64)


def pair_keys(one: np.ndarray, other: np.ndarray) -> Positions:
    """Keys sort as their pairs do, and do not depend on which record is given first."""
    return np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other)


def keys_of(pairs: pd.DataFrame) -> Positions:
    return pair_keys(*ends(pairs))


def from_keys(keys: Positions) -> pd.DataFrame:
    return pd.DataFrame({"left": (keys >> 32).astype(np.int32), "right": (keys & 0xFFFFFFFF).astype(np.int32)})


def distinct(keys: Positions) -> Positions:
    """In order. Sorting is several times faster here than numpy's hashing `unique`."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


def places(sorted_keys: Positions, wanted: Positions) -> Positions:
    """Where each wanted key is, or -1."""
    at = np.searchsorted(sorted_keys, wanted)
    return np.where(np.append(sorted_keys, -1)[at] == wanted, at, -1)


def label_of(pairs: pd.DataFrame, labels: pd.DataFrame) -> np.ndarray:
    """1 for a pair labelled the same, 0 for different, NaN for a pair with no label."""
    keys = keys_of(labels)
    order = np.argsort(keys)
    return np.append(labels["same"].to_numpy(np.float32)[order], np.float32("nan"))[places(keys[order], keys_of(pairs))]


def carried(pairs: pd.DataFrame, earlier_positions: Positions) -> pd.DataFrame:
    """An earlier table of pairs in today's positions, with -1 for a record that has changed or gone."""
    kept = np.flatnonzero(earlier_positions >= 0)
    now = np.full(max(pairs["right"].to_numpy().max(initial=0), earlier_positions.max(initial=0)) + 1, -1, np.int32)
    now[earlier_positions[kept]] = kept
    left, right = ends(pairs)
    return pairs.assign(left=now[left], right=now[right])


def touching(pairs: pd.DataFrame, records: np.ndarray) -> np.ndarray:
    """Which pairs hold a record of the mask."""
    left, right = ends(pairs)
    return records[left] | records[right]


def shared_entries(matrix: csr_array, left: Positions, right: Positions) -> csr_array:
    """A row a pair: the products of the entries that both records have."""
    return matrix[left].multiply(matrix[right])


def in_chunks(work: Callable[[slice], Columns], count: int, description: str) -> Columns:
    """Calls `work` on consecutive slices, on every core, and joins the columns that it returns."""
    chunks = [slice(start, start + _CHUNK) for start in range(0, max(count, 1), _CHUNK)]
    if len(chunks) == 1:
        return work(chunks[0])
    joined: Columns = {}
    with ThreadPoolExecutor(CORES) as pool:
        for chunk, part in zip(chunks, progress(pool.map(work, chunks), description, len(chunks)), strict=True):
            for name, values in part.items():
                if name not in joined:
                    joined[name] = np.empty((count, *values.shape[1:]), values.dtype)
                joined[name][chunk] = values
    return joined
