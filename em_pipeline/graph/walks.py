"""Random walks, thousands at a time. A rare value says more about a record than a common one, so steps favour it."""

import numpy as np
from numpy.typing import NDArray

from em_pipeline.core.sparse import with_data
from em_pipeline.graph.record_graph import Nodes, RecordGraph


class Walker:
    def __init__(self, graph: RecordGraph, word_degrees: NDArray[np.int64], rarity: float) -> None:
        """`word_degrees` are those in the whole graph, of which this one may be a part."""
        self.adjacency = adjacency = graph.adjacency()
        self.degrees = np.diff(adjacency.indptr)
        # How much a step is drawn to each node. From a value, all its records are equally likely.
        degrees = np.concatenate([word_degrees, self.degrees[len(graph) - len(graph.columns) :]])
        appeal = np.concatenate([np.ones(len(graph.records)), np.log1p(np.maximum(degrees, 1)) ** -rarity])
        self.steps = with_data(adjacency, appeal[adjacency.indices].astype(np.float32))
        # All edges lie end to end on one line, each as long as its appeal. A step draws a point on its node's stretch.
        self._line = np.concatenate([[0], np.cumsum(self.steps.data, dtype=np.float64)])

    def walk(self, starts: Nodes, length: int, random: np.random.Generator) -> NDArray[np.int32]:
        """A row of `length` nodes for each start, which must have an edge."""
        walks = np.empty((len(starts), length), dtype=np.int32)
        walks[:, 0] = starts
        for step in range(1, length):
            here = walks[:, step - 1]
            first, end = self.adjacency.indptr[here], self.adjacency.indptr[here + 1]
            points = random.uniform(self._line[first], self._line[end])
            edges = np.searchsorted(self._line, points, side="right") - 1
            walks[:, step] = self.adjacency.indices[np.clip(edges, first, end - 1)]
        return walks
