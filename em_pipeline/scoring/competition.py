"""How a pair stands among its records' other candidates.

A similarity of 0.6 is a match when the next best is 0.2, and is not when it is 0.9. A record's rivals for a pair are
its other candidates in the same source as its partner. All the pairs are summed up in a few numbers a record, from
which any shard of them can look up its features. Each feature has a row a side, and `weaker_first` orders the sides,
so that nothing depends on which record is on the left.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from em_pipeline.core.pairs import Positions, row_dots
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import row_sums

_VALUE_BITS = 30  # all that a float32 from 0 to 1 uses, and its bits sort as it does
_VALUE_MASK = (1 << _VALUE_BITS) - 1
_LEAST_BELIEF = 0.05
_WIDEST_ODDS = 80  # as a logarithm
_ROUNDING = 1e-6  # a value that is worked out again for its shard may differ by this from the one that was ranked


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

    def by_direction(self, of_groups: np.ndarray) -> np.ndarray:
        """The totals of a value that every group has."""
        return np.bincount(self.directions(np.arange(len(of_groups))), of_groups, self.count**2)


@dataclass(frozen=True)
class Standings:
    """A row a group of rivals."""

    sources: Sources
    best: np.ndarray  # its highest few values, filled up with zeros
    total: np.ndarray

    def of(self, left: Positions, right: Positions, values: np.ndarray) -> Columns:
        """Each side's `rival` (the best other value), and the `total` of its other values."""
        groups, values = self.sources.groups(left, right), _bounded(values)
        first, second = self.best[groups, 0], self.best[groups, 1]
        rival = np.where(values >= first - _ROUNDING, second, first)
        return {"rival": rival, "total": np.maximum(self.total[groups] - values, 0).astype(np.float32)}

    def rivals(self, left: Positions, right: Positions, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each side's best two other values."""
        groups, values = self.sources.groups(left, right), _bounded(values) + _ROUNDING
        first, second, third = (self.best[groups, place] for place in range(3))
        return np.where(values >= first, second, first), np.where(values >= second, third, second)

    def places(self, left: Positions, right: Positions, values: np.ndarray) -> Columns:
        """Each side's `rank` from 0, the next value `below` it, and the `last` that is ranked."""
        groups, values = self.sources.groups(left, right), _bounded(values)
        best = np.moveaxis(self.best.take(groups, axis=0), -1, 0).copy()
        below = np.where(best[-1] >= values, values, (best * (best < values)).max(axis=0))
        return {"rank": (best > values).sum(axis=0, dtype=np.float32), "below": below, "last": best[-1]}


def _odds(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(log_odds, -_WIDEST_ODDS, _WIDEST_ODDS), dtype=np.float64)


@dataclass(frozen=True)
class Odds:
    """The total odds of each group of rivals."""

    sources: Sources
    totals: np.ndarray

    def shares(self, left: Positions, right: Positions, log_odds: np.ndarray) -> np.ndarray:
        """For each side, the pair's chance if the record has exactly one partner."""
        return np.minimum(_odds(log_odds) / self.totals[self.sources.groups(left, right)], 1).astype(np.float32)


@dataclass(frozen=True)
class Neighbours:
    """How far two records are believed to match the same third records, in any source."""

    graph: csr_array
    totals: np.ndarray

    def of(self, left: Positions, right: Positions, beliefs: np.ndarray) -> Columns:
        common = row_dots(self.graph, left, right)
        others = np.maximum(self.totals[np.stack([left, right])] - beliefs * (beliefs > _LEAST_BELIEF), 0)
        return {
            "common_neighbours": np.log1p(common),
            "common_of_fewer": common / (others.min(axis=0) + 0.3),
            "common_of_more": common / (others.max(axis=0) + 0.3),
            "fewer_neighbours": np.log1p(others.min(axis=0)),
            "more_neighbours": np.log1p(others.max(axis=0)),
        }


class Competition:
    def __init__(self, left: Positions, right: Positions, source_numbers: Positions, source_count: int = 1) -> None:
        """`source_count` matters where the last sources have none of these records."""
        self.left, self.right = left, right
        self.sources = Sources(source_numbers, max(source_count, int(source_numbers.max(initial=0)) + 1))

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
        return Standings(self.sources, best, total)

    def odds(self, log_odds: np.ndarray) -> "Odds":
        groups, odds = self.sources.groups(self.left, self.right), _odds(log_odds)
        count = len(self.sources.numbers) * self.sources.count
        return Odds(self.sources, np.bincount(groups[0], odds, count) + np.bincount(groups[1], odds, count))

    def neighbours(self, beliefs: np.ndarray) -> Neighbours:
        likely, shape = beliefs > _LEAST_BELIEF, (len(self.sources.numbers),) * 2
        one_way = csr_array((beliefs[likely], (self.left[likely], self.right[likely])), shape=shape, dtype="f")
        graph = one_way + one_way.T
        return Neighbours(graph, row_sums(graph, graph.data))


def weaker_first(sides: Columns, strength: np.ndarray) -> Columns:
    swapped = strength[0] > strength[1]
    return {
        f"{name}_{side}": np.where(swapped, both[1 - row], both[row])
        for name, both in sides.items()
        for row, side in enumerate(("weak", "strong"))
    }
