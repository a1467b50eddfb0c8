"""Each record's most similar records so far: Algorithm 2 of the streaming paper, which matcher.py cites."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from em_pipeline.core.pairs import distinct

# A matching list is ordered by node, and within a node from the most similar down.
ENTRY = np.dtype([("node", np.int32), ("other", np.int32), ("similarity", np.float32)])
Entries = NDArray[np.void]
Similarity = Callable[[NDArray[np.integer], NDArray[np.integer]], NDArray[np.float32]]


def entries(nodes: NDArray[np.integer], others: NDArray[np.integer], similarities: ArrayLike) -> Entries:
    made = np.empty(len(nodes), ENTRY)
    made["node"], made["other"], made["similarity"] = nodes, others, similarities
    return made


def among(listed: Entries, remaining: NDArray[np.bool_]) -> Entries:
    """The entries between the remaining nodes, which are numbered again from 0."""
    if remaining.all():
        return listed
    listed = listed[remaining[listed["node"]] & remaining[listed["other"]]]
    numbers = np.cumsum(remaining) - 1
    return entries(numbers[listed["node"]], numbers[listed["other"]], listed["similarity"])


def merged(listed: Entries, found: Entries, length: int, similarity: Similarity) -> Entries:
    """Enters each found pair in both its records' lists, and cuts those lists back. Other lists are not touched.

    Training moves old vectors too, so a list's old entries are measured again before they compete with new ones.
    """
    affected = np.isin(listed["node"], np.concatenate([found["node"], found["other"]]))
    nodes, others = distinct_pairs(
        np.concatenate([found["node"], found["other"], listed["node"][affected]]),
        np.concatenate([found["other"], found["node"], listed["other"][affected]]),
    )
    best = leading(entries(nodes, others, similarity(nodes, others)), length)
    unaffected = listed[~affected]
    return np.insert(unaffected, np.searchsorted(unaffected["node"], best["node"]), best)


def leading(unordered: Entries, length: int) -> Entries:
    """The first `length` entries of each node, in order."""
    ordered = unordered[np.lexsort((-unordered["similarity"], unordered["node"]))]
    nodes = np.ascontiguousarray(ordered["node"])
    return ordered[np.arange(len(nodes)) - np.searchsorted(nodes, nodes) < length]


def distinct_pairs(first: np.ndarray, second: np.ndarray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return np.divmod(distinct(first.astype(np.int64) << 32 | second), 1 << 32)
