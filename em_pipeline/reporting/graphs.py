"""An entity as a small graph: its records on a ring, and its matches between them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from em_pipeline.core.pairs import Positions, ends
from em_pipeline.reporting.outline import strongest_tree

MOST_NODES = 10
_HALF_WIDTH, _HALF_HEIGHT = 110, 62  # of the ring
_CERTAIN = 0.9995  # from here a score is shown as 1.000


class Node(NamedTuple):
    record: int
    x: float
    y: float


class Edge(NamedTuple):
    one: Node
    other: Node
    score: float


@dataclass(frozen=True)
class EntityGraph:
    entity_id: int
    size: int
    nodes: list[Node]  # of a large entity, those nearest to the two ends of its weakest link
    edges: list[Edge]
    weakest: Edge | None  # None if no link that the entity needs is in doubt

    @classmethod
    def of(cls, entity_id: int, members: Positions, links: pd.DataFrame) -> Self:
        """`members` are in order."""
        links = links.assign(**{end: members.searchsorted(links[end]) for end in ("left", "right")})
        tree = strongest_tree(links, len(members)).sort_values("score", kind="stable")
        shown = _around_the_first_link(tree, len(members))
        angles = np.pi + 2 * np.pi * np.arange(len(shown)) / len(shown)
        xs, ys = (_HALF_WIDTH * np.cos(angles)).round(1), (_HALF_HEIGHT * np.sin(angles)).round(1)
        nodes = {place: Node(int(members[place]), x, y) for place, x, y in zip(shown, xs, ys, strict=True)}

        def edges(pairs: pd.DataFrame) -> list[Edge]:
            drawn = pairs.loc[pairs["left"].isin(shown) & pairs["right"].isin(shown), ["left", "right", "score"]]
            return [Edge(nodes[left], nodes[right], score) for left, right, score in drawn.itertuples(index=False)]

        weakest = next((edge for edge in edges(tree[:1]) if edge.score < _CERTAIN), None)
        others = [edge for edge in edges(links) if not (weakest and {*edge[:2]} == {*weakest[:2]})]
        return cls(int(entity_id), len(members), list(nodes.values()), others, weakest)


def _around_the_first_link(tree: pd.DataFrame, count: int) -> list[int]:
    """The records on one side of it, then those on the other, then any that are joined without a match."""
    rest = coo_array((np.ones(len(tree[1:])), ends(tree[1:])), shape=(count, count))
    starts = np.concatenate(ends(tree[:1]))
    sides = [breadth_first_order(rest, start, directed=False, return_predecessors=False).tolist() for start in starts]
    smaller, larger = sorted(sides, key=len) or ([], [])
    return list(dict.fromkeys([*reversed(smaller[: MOST_NODES // 2]), *larger, *range(count)]))[:MOST_NODES]
