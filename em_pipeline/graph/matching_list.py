"""Each record's most similar records so far: Algorithm 2 of the streaming paper, which matcher.py cites."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from em_pipeline.core.pairs import distinct
from em_pipeline.graph.layers import Keys, Layers

# A matching list is ordered by node, and within a node from the most similar down.
ENTRY = np.dtype([("node", np.int32), ("other", np.int32), ("similarity", np.float32)])
Entries = NDArray[np.void]
Similarity = Callable[[Keys, Keys], NDArray[np.float32]]


class MatchingList:
    def __init__(self) -> None:
        self.layers = Layers("lists", {"other": pa.list_(pa.int32()), "similarity": pa.list_(pa.float32())})

    def get(self, nodes: Keys) -> Entries:
        rows = self.layers.get(nodes)
        owners = np.repeat(rows["key"].to_numpy(), pc.list_value_length(rows["other"]).to_numpy())
        return entries(owners, *(pc.list_flatten(rows[name]).to_numpy() for name in ("other", "similarity")))

    def put(self, listed: Entries) -> None:
        """In place of those nodes' lists."""
        nodes, starts = np.unique(listed["node"].astype(np.int64), return_index=True)
        offsets = pa.array(np.append(starts, len(listed)), pa.int32())
        lists = {name: pa.ListArray.from_arrays(offsets, listed[name].copy()) for name in ("other", "similarity")}
        self.layers.put(nodes, **lists)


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
