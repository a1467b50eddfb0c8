"""The pairs that an audit draws from: the matches, and the misses, each ranked from the likeliest mistake down.

They are the pairs that `evaluate` counts. Two entities of a thousand records have a million pairs between them, so a
pool lists blocks and not pairs. A block is every pair between two cells, and a cell is a set of records.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, ends, from_keys, keys_of, pair_keys, places

# How the misses are ranked: a logistic regression's weights, rounded. They set no figure, only the order.
_MISS_WEIGHTS = {"log_score": 0.45, "similarity": 3, "closeness": 5.5, "log_coverage": 0.5, "partnered": -1.4}
_LEAST_SCORE = 1e-4
_LEAST_SIMILARITY = 1e-6


@dataclass(frozen=True)
class Linked:
    """The results that are measured. Records are positions."""

    sources: Positions  # each record's, by number
    groups: Positions  # each record's entity
    matches: pd.DataFrame  # left, right and score
    neighbours: pd.DataFrame  # from `wider_neighbours`
    # Whether the matches between two sources count. Otherwise every pair that shares an entity does.
    across: bool


@dataclass(frozen=True)
class Pool:
    cells: Positions  # each record's
    blocks: pd.DataFrame  # `left` and `right`, which are cells, and `size`: how many pairs it has
    left_out: Positions  # the sorted keys of pairs that lie in a block, but are not counted in its size

    def __len__(self) -> int:
        return int(self.blocks["size"].sum())

    def draw(self, start: int, stop: int, random: np.random.Generator) -> int:
        """The key of a random pair, of those that rank from `start` up to `stop`. Both lie between two blocks."""
        block = self.blocks.iloc[int(np.searchsorted(self._stops, random.integers(start, stop), side="right"))]
        while True:
            one, other = (random.choice(self._members(block[end]), size=1) for end in ("left", "right"))
            key = pair_keys(one, other)
            if one != other and not self._is_left_out(key[0]):
                return int(key[0])

    def cuts_near(self, ranks: np.ndarray) -> Positions:
        """For each rank, the first place from there on that lies between two blocks. In order, and without repeats."""
        cuts = np.append(0, self._stops)
        return np.unique(cuts[np.searchsorted(cuts, np.minimum(ranks, cuts[-1]))])

    @cached_property
    def _stops(self) -> Positions:
        return self.blocks["size"].to_numpy(np.int64).cumsum()

    @cached_property
    def _by_cell(self) -> tuple[Positions, Positions]:
        records = np.argsort(self.cells, kind="stable")
        return records, self.cells[records]

    def _members(self, cell: int) -> Positions:
        records, cells = self._by_cell
        return records[cells.searchsorted(cell) : cells.searchsorted(cell, side="right")]

    def _is_left_out(self, key: int) -> bool:
        return bool(self.left_out.searchsorted(key) < self.left_out.searchsorted(key, side="right"))


def match_pool(linked: Linked) -> Pool:
    nothing = np.empty(0, np.int64)
    if linked.across:
        matches = _between_sources(linked, linked.matches)
        blocks = matches[["left", "right"]].assign(size=1)
        return Pool(np.arange(len(linked.groups)), _ranked(blocks, -matches["score"].to_numpy()), nothing)
    sizes = np.bincount(linked.groups)
    entities = np.flatnonzero(sizes > 1)
    blocks = pd.DataFrame({"left": entities, "right": entities, "size": sizes[entities] * (sizes[entities] - 1) // 2})
    mean_scores = linked.matches["score"].groupby(linked.groups[linked.matches["left"]]).mean()
    return Pool(linked.groups, _ranked(blocks, -mean_scores.reindex(entities, fill_value=1).to_numpy()), nothing)


def miss_pool(linked: Linked) -> Pool:
    """A neighbour that is not matched puts every pair between its two entities in question."""
    if linked.across:
        cells = pd.factorize(2 * linked.groups + linked.sources)[0]
        matches = np.sort(keys_of(_between_sources(linked, linked.matches)))
        neighbours = _between_sources(linked, linked.neighbours)
        is_miss = places(matches, keys_of(neighbours)) < 0
    else:
        cells, matches, neighbours = linked.groups, np.empty(0, np.int64), linked.neighbours
        is_miss = cells[neighbours["left"]] != cells[neighbours["right"]]
    misses = _described(linked, neighbours)[is_miss]
    by_block = misses.drop(columns=["left", "right"]).groupby(_block_keys(cells, misses))
    means, counts = by_block.mean(), by_block.size().to_numpy()

    blocks, cell_sizes = from_keys(means.index.to_numpy(np.int64)), np.bincount(cells)
    matched = pd.Series(_block_keys(cells, from_keys(matches))).value_counts().reindex(means.index, fill_value=0)
    blocks["size"] = cell_sizes[blocks["left"]] * cell_sizes[blocks["right"]] - matched.to_numpy()
    features = means.assign(
        log_score=np.log(means["score"].clip(lower=0) + _LEAST_SCORE),
        log_coverage=np.log(counts / blocks["size"].to_numpy()),
    )
    promise = sum(weight * features[name].to_numpy() for name, weight in _MISS_WEIGHTS.items())
    return Pool(cells, _ranked(blocks, np.asarray(promise)), matches)


def _described(linked: Linked, neighbours: pd.DataFrame) -> pd.DataFrame:
    """Adds `closeness`, the similarity beside the best that its two records have, and `partnered`, how many of them
    have a partner in the other source already."""
    left, right = ends(neighbours)
    similarity = neighbours["similarity"].to_numpy()
    best = np.full(len(linked.groups), _LEAST_SIMILARITY, similarity.dtype)
    for records in (left, right):
        np.maximum.at(best, records, similarity)
    has_partner = np.zeros(len(linked.groups), np.float32)
    if linked.across:
        has_partner[np.concatenate(ends(_between_sources(linked, linked.matches)))] = 1
    return neighbours.assign(
        closeness=similarity / np.sqrt(best[left] * best[right]), partnered=has_partner[left] + has_partner[right]
    )


def _between_sources(linked: Linked, pairs: pd.DataFrame) -> pd.DataFrame:
    left, right = ends(pairs)
    return pairs[linked.sources[left] != linked.sources[right]]


def _block_keys(cells: Positions, pairs: pd.DataFrame) -> Positions:
    left, right = ends(pairs)
    return pair_keys(cells[left], cells[right])


def _ranked(blocks: pd.DataFrame, chance_of_a_mistake: np.ndarray) -> pd.DataFrame:
    return blocks.iloc[np.argsort(-chance_of_a_mistake, kind="stable")].astype(np.int64)
