"""Each record's most similar records so far: Algorithm 2 of the streaming paper, which matcher.py cites."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from em_pipeline.core.pairs import Positions, distinct
from em_pipeline.store.keyed_table import KEY, LatestTable

# A matching list is ordered by node, and within a node from the most similar down.
ENTRY = np.dtype([("node", np.int32), ("other", np.int32), ("similarity", np.float32)])
NOBODY = -1
Entries = NDArray[np.void]
Similarity = Callable[[Positions, Positions], NDArray[np.float32]]


@dataclass
class MatchingList:
    table: LatestTable  # by node: its others and their similarities, filled up with NOBODY
    length: int

    @classmethod
    def empty(cls, length: int) -> Self:
        columns = {name: np.empty((0, length), ENTRY[name]) for name in ("other", "similarity")}
        return cls(LatestTable.of(np.empty(0, np.int32), columns), length)

    @property
    def nodes(self) -> Positions:
        return distinct(self.table.column(KEY).astype(np.int64))

    def get(self, nodes: Positions) -> Entries:
        nodes = nodes[self.table.count(nodes) > 0]
        rows = self.table.newest(nodes)
        listed = entries(nodes.repeat(self.length), rows["other"].ravel(), rows["similarity"].ravel())
        return listed[listed["other"] != NOBODY]

    def put(self, listed: Entries) -> None:
        """In place of those nodes' lists."""
        nodes, starts, rows = np.unique(listed["node"], return_index=True, return_inverse=True)
        lists = np.full((len(nodes), self.length), np.array((0, NOBODY, 0), ENTRY))
        lists[rows, np.arange(len(listed)) - starts[rows]] = listed
        self.table = self.table.plus(nodes, {name: lists[name].copy() for name in ("other", "similarity")})


def entries(nodes: NDArray[np.integer], others: NDArray[np.integer], similarities: ArrayLike) -> Entries:
    made = np.empty(len(nodes), ENTRY)
    made["node"], made["other"], made["similarity"] = nodes, others, similarities
    return made


def merged(listed: Entries, found: Entries, length: int, similarity: Similarity) -> Entries:
    """Enters each found pair in both its records' lists, which are `listed`, and cuts those back.

    Training moves old vectors too, so a list's old entries are measured again before they compete with new ones.
    """
    nodes = np.concatenate([found["node"], found["other"], listed["node"]], dtype=np.int64)
    others = np.concatenate([found["other"], found["node"], listed["other"]])
    nodes, others = np.divmod(distinct(nodes << 32 | others), 1 << 32)
    return leading(entries(nodes, others, similarity(nodes, others)), length)


def leading(unordered: Entries, length: int) -> Entries:
    """The first `length` entries of each node, in order."""
    ordered = unordered[np.lexsort((-unordered["similarity"], unordered["node"]))]
    nodes = np.ascontiguousarray(ordered["node"])
    return ordered[np.arange(len(nodes)) - np.searchsorted(nodes, nodes) < length]
