"""How a pair stands among its records' other candidates.

A similarity of 0.6 is a match when the next best is 0.2, and is not when it is 0.9. A record's rivals for a pair are
its other candidates in the same source as its partner. Each feature is a column a side, and `Contest.weaker_first`
orders the sides, so that nothing depends on which record is on the left.
"""

import numpy as np
from scipy.sparse import csr_array

from em_pipeline.pairs import row_dots
from em_pipeline.records.table import Positions
from em_pipeline.records.terms import row_sums
from em_pipeline.sharding import Columns

_STEPS = (1 << 20) - 1


class Contest:
    def __init__(self, left: Positions, right: Positions, source_numbers: Positions) -> None:
        self.left, self.right = left, right
        self._record_count = len(source_numbers)
        self._source_count = int(source_numbers.max(initial=0)) + 1
        sources = source_numbers[np.stack([left, right])]
        # For each side of each pair: which (own source, partner's source) it is, and which group of rivals it is in.
        self.directions = sources * self._source_count + sources[::-1]
        self._groups = (np.stack([left, right]) * self._source_count + sources[::-1]).ravel()

    def standing(self, values: np.ndarray) -> Columns:
        """For values from 0 to 1: each side's `rank` from 0, its `rival` (the best other value), the next value
        `below` it, its group's `lowest` value and `total` of other values. Each has a row a side."""
        doubled = np.tile(np.clip(values, 0, 1).astype(np.float32), 2)
        keys = self._groups << 20 | _STEPS - (doubled * _STEPS).astype(np.int64)
        order = np.argsort(keys)
        keys, ranked = keys[order], np.append(doubled[order], np.float32(0))
        at = np.arange(len(keys))
        starts = np.flatnonzero(np.diff(keys >> 20, prepend=-1))
        sizes = np.diff(starts, append=len(keys))
        first, last = np.repeat(starts, sizes), np.repeat(starts + sizes - 1, sizes)
        # Equal values share a rank and a next value, so the order in which they were sorted cannot matter.
        tie_starts = np.flatnonzero(np.diff(keys, prepend=-1))
        tie_sizes = np.diff(tie_starts, append=len(keys))
        after = np.repeat(tie_starts + tie_sizes, tie_sizes)
        rival = first + (at == first)
        sorted_columns = {
            "rank": np.repeat(tie_starts, tie_sizes) - first,
            "rival": ranked[rival] * (rival <= last),
            "below": ranked[after] * (after <= last),
            "lowest": ranked[last],
            "total": np.repeat(np.add.reduceat(ranked[:-1], starts, dtype=float), sizes) - ranked[:-1],
        }
        columns = {name: np.empty(len(keys), np.float32) for name in sorted_columns}
        for name, column in sorted_columns.items():
            columns[name][order] = column
        return {name: column.reshape(2, -1) for name, column in columns.items()}

    @staticmethod
    def weaker_first(sides: Columns, strength: np.ndarray) -> Columns:
        swapped = strength[0] > strength[1]
        return {
            f"{name}_{side}": np.where(swapped, both[1 - row], both[row])
            for name, both in sides.items()
            for row, side in enumerate(("weak", "strong"))
        }

    def common_friends(self, beliefs: np.ndarray) -> Columns:
        """How far the two records are believed to match the same third records, in any source."""
        likely = beliefs > 0.05
        rows, columns = (
            np.append(self.left[likely], self.right[likely]),
            np.append(self.right[likely], self.left[likely]),
        )
        graph = csr_array((np.tile(beliefs[likely], 2), (rows, columns)), shape=(self._record_count,) * 2, dtype="f")

        common = row_dots(graph, self.left, self.right)
        friends = np.maximum(row_sums(graph, graph.data)[np.stack([self.left, self.right])] - beliefs * likely, 0)
        return {
            "common_friends": np.log1p(common),
            "common_of_fewer": common / (friends.min(axis=0) + 0.3),
            "common_of_more": common / (friends.max(axis=0) + 0.3),
            "fewer_friends": np.log1p(friends.min(axis=0)),
            "more_friends": np.log1p(friends.max(axis=0)),
        }
