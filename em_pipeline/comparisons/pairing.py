"""Taking pairs to a comparer, a shard at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.core.sharding import Columns, Sliced
from em_pipeline.records.serialized import Serialized
from em_pipeline.store.keyed_table import Rows, taken


@dataclass(frozen=True)
class PairShard:
    records: Rows | None  # the pairs' own, unless the project is one segment
    left: np.ndarray
    right: np.ndarray


def shards_of(serialized: Serialized, left: np.ndarray, right: np.ndarray) -> Sliced[PairShard]:
    def shard(rows: slice) -> PairShard:
        if serialized.is_whole:
            return PairShard(None, left[rows], right[rows])
        records, places = np.unique(np.append(left[rows], right[rows]), return_inverse=True)
        return PairShard(taken(serialized.columns, records), *places.reshape(2, -1))

    return Sliced(len(left), shard)


def shard_comparer(serialized: Serialized, details: bool) -> Callable[[PairShard], Columns]:
    """A whole project has one comparer. Otherwise each shard gets its own, under the project's frequencies."""
    if serialized.is_whole:
        comparer = Comparer(serialized, details)
        return lambda shard: comparer.compare(shard.left, shard.right)
    layout, frequencies = serialized.layout, serialized.segments.frequencies

    def compare(shard: PairShard) -> Columns:
        assert shard.records
        return Comparer(Serialized(shard.records, layout, frequencies), details).compare(shard.left, shard.right)

    return compare
