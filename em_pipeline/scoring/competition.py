"""How a pair stands among its records' other candidates.

A similarity of 0.6 is a match when the next best is 0.2, and is not when it is 0.9. A record's rivals for a pair are
its other candidates in the same source as its partner. All the pairs are summed up in a few numbers a record, from
which any shard of them can look up its features. Each feature has a row a side, and `weaker_first` orders the sides,
so that nothing depends on which record is on the left.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from em_pipeline.core.pairs import row_dots
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import row_sums
from em_pipeline.records.table import Positions

_VALUE_BITS = 30  # all that a float32 from 0 to 1 uses, and its bits sort as it does
_VALUE_MASK = (1 << _VALUE_BITS) - 1
_LEAST_FRIENDSHIP = 0.05


def _bounded(values: np.ndarray) -> np.ndarray:
    return np.abs(np.clip(values, 0, 1), dtype=np.float32)  # minus zero has other bits


@dataclass(frozen=True)
class Sources:
    numbers: Positions  # each record's
    count: int

    def groups(self, left: Positions, right: Positions) -> Positions:
        """For each side of each pair, its group of rivals: its record, and its partner's source."""
        records = np.stack([left, right]).astype(np.int64, copy=False)
        return records if self.count == 1 else records * self.count + self.numbers[records[::-1]]

    def directions(self, groups: Positions) -> Positions:
        """Which (own source, partner's source) each group is."""
        return self.numbers[groups // self.count] * self.count + groups % self.count


@dataclass(frozen=True)
class Standings:
    """A row a group of rivals."""

    sources: Sources
    best: np.ndarray  # its highest few values, filled up with zeros
    lowest: np.ndarray
    total: np.ndarray

    def of(self, left: Positions, right: Positions, values: np.ndarray) -> Columns:
        """Each side's `rival` (the best other value), and the `total` of its other values."""
        groups, values = self.sources.groups(left, right), _bounded(values)
        first, second = self.best[groups, 0], self.best[groups, 1]
        # A value that was worked out again for its shard may differ in the last digits from the one that was ranked.
        rival = np.where(values >= first - 1e-6, second, first)
        return {"rival": rival, "total": np.maximum(self.total[groups] - values, 0).astype(np.float32)}

    def places(self, left: Positions, right: Positions, values: np.ndarray) -> Columns:
        """Each side's `rank` from 0, the next value `below` it, and its group's `lowest`. Only the best are ranked."""
        groups, values = self.sources.groups(left, right), _bounded(values)
        best = np.moveaxis(self.best.take(groups, axis=0), -1, 0).copy()
        below = np.where(best[-1] >= values, values, (best * (best < values)).max(axis=0))
        return {"rank": (best > values).sum(axis=0, dtype=np.float32), "below": below, "lowest": self.lowest[groups]}


@dataclass(frozen=True)
class Friends:
    """How far two records are believed to match the same third records, in any source."""

    graph: csr_array
    totals: np.ndarray

    def of(self, left: Positions, right: Positions, beliefs: np.ndarray) -> Columns:
        common = row_dots(self.graph, left, right)
        friends = np.maximum(self.totals[np.stack([left, right])] - beliefs * (beliefs > _LEAST_FRIENDSHIP), 0)
        return {
            "common_friends": np.log1p(common),
            "common_of_fewer": common / (friends.min(axis=0) + 0.3),
            "common_of_more": common / (friends.max(axis=0) + 0.3),
            "fewer_friends": np.log1p(friends.min(axis=0)),
            "more_friends": np.log1p(friends.max(axis=0)),
        }


class Contest:
    def __init__(self, left: Positions, right: Positions, source_numbers: Positions) -> None:
        self.left, self.right = left, right
        self.sources = Sources(source_numbers, int(source_numbers.max(initial=0)) + 1)

    def standings(self, values: np.ndarray, depth: int = 2) -> Standings:
        """For values from 0 to 1, of which each group keeps the `depth` best."""
        values, count = _bounded(values), len(self.sources.numbers) * self.sources.count
        keys = self.sources.groups(self.left, self.right)
        sizes = np.bincount(keys.ravel(), minlength=count)
        total = np.bincount(keys[0], values, count) + np.bincount(keys[1], values, count)
        keys <<= _VALUE_BITS
        keys |= values.view(np.int32)
        keys = keys.ravel()
        keys.sort()
        keys &= _VALUE_MASK
        ranked, ends = np.append(keys.astype(np.int32).view(np.float32), np.float32(0)), np.cumsum(sizes)
        best = np.column_stack([ranked[np.where(place < sizes, ends - 1 - place, -1)] for place in range(depth)])
        return Standings(self.sources, best, ranked[ends - sizes], total)

    def friends(self, beliefs: np.ndarray) -> Friends:
        likely, shape = beliefs > _LEAST_FRIENDSHIP, (len(self.sources.numbers),) * 2
        one_way = csr_array((beliefs[likely], (self.left[likely], self.right[likely])), shape=shape, dtype="f")
        graph = one_way + one_way.T
        return Friends(graph, row_sums(graph, graph.data))


def weaker_first(sides: Columns, strength: np.ndarray) -> Columns:
    swapped = strength[0] > strength[1]
    return {
        f"{name}_{side}": np.where(swapped, both[1 - row], both[row])
        for name, both in sides.items()
        for row, side in enumerate(("weak", "strong"))
    }
