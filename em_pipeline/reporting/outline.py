"""The whole results as numbers only: enough to count them, and to pick the few records that the report shows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from em_pipeline.core.pairs import Positions, ends, label_of
from em_pipeline.reporting.summary import Counts, SourceCounts

PAIRS_SHOWN = 10
ENTITIES_SHOWN = 3
GONE = 0  # the entity id of a number that no record has any more


@dataclass(frozen=True)
class Outline:
    """A record goes by its number, in the arrays and in the pairs."""

    sources: list[str]
    searched_within_sources: bool
    source_numbers: np.ndarray
    entity_ids: Positions
    matches: pd.DataFrame
    scores: pd.DataFrame  # of the pairs that the search found
    labels: pd.DataFrame
    threshold: float

    @cached_property
    def sizes(self) -> Positions:
        """By entity id."""
        return np.bincount(self.entity_ids[self.entity_ids != GONE], minlength=1)

    def counts(self) -> Counts:
        left, right = ends(self.matches)
        between = int(np.sum(self.source_numbers[left] != self.source_numbers[right]))
        return Counts(
            records=int(self.sizes.sum()),
            entities=int(np.count_nonzero(self.sizes)),
            matches=len(self.matches),
            matches_between_sources=between,
            matches_within_sources=len(self.matches) - between,
            searched_within_sources=self.searched_within_sources,
            sources={source: self._source_counts(number) for number, source in enumerate(self.sources)},
        )

    def _source_counts(self, source: int) -> SourceCounts:
        entity_ids = self.entity_ids[(self.source_numbers == source) & (self.entity_ids != GONE)]
        sizes, from_this_source = self.sizes[entity_ids], np.bincount(entity_ids)[entity_ids]
        return SourceCounts(
            records=len(entity_ids),
            matched_in_another_source=int(np.sum(sizes > from_this_source)),
            duplicated=int(np.sum(from_this_source > 1)),
            alone=int(np.sum(sizes == 1)),
        )

    def least_certain(self) -> pd.DataFrame:
        return self._unlabelled(self.matches, self.matches["score"].to_numpy() < 1, lowest=True)

    def nearest_misses(self) -> pd.DataFrame:
        """Not those above the threshold: the many that a rule parts would leave no room for any other."""
        left, right = ends(self.scores)
        are_apart = self.entity_ids[left] != self.entity_ids[right]
        are_under = self.scores["score"].to_numpy() < self.threshold
        return self._unlabelled(self.scores, are_apart & are_under, lowest=False)

    def _unlabelled(self, pairs: pd.DataFrame, eligible: np.ndarray, lowest: bool) -> pd.DataFrame:
        rows = np.flatnonzero(eligible)
        scores = pairs["score"].to_numpy()[rows]
        best = pairs.iloc[rows[_first(scores if lowest else -scores, PAIRS_SHOWN + len(self.labels))]]
        return best[np.isnan(label_of(best, self.labels))].head(PAIRS_SHOWN)

    def largest(self) -> Positions:
        """Entity ids."""
        entity_ids = _first(-self.sizes, ENTITIES_SHOWN)
        return entity_ids[self.sizes[entity_ids] > 1]

    def weakest(self) -> Positions:
        """Of the entities of three records or more, those that a higher threshold would break first."""
        links = self.matches[self.sizes[self.entity_ids[self.matches["left"]]] > 2]
        needed = strongest_tree(links, len(self.entity_ids)).query("score < 1").sort_values("score", kind="stable")
        return pd.unique(self.entity_ids[needed["left"]])[:ENTITIES_SHOWN]

    def members(self, entity_id: int) -> Positions:
        return np.flatnonzero(self.entity_ids == entity_id)

    def links(self, entity_id: int) -> pd.DataFrame:
        return self.matches[self.entity_ids[self.matches["left"]] == entity_id]


def strongest_tree(links: pd.DataFrame, count: int) -> pd.DataFrame:
    """The best links that join all that `links` join. The worst of them is where an entity is weakest."""
    lengths = 2 - links["score"].to_numpy(np.float64)  # never 0, which would be no link
    tree = minimum_spanning_tree(coo_array((lengths, ends(links)), shape=(count, count))).tocoo()
    return pd.DataFrame({"left": tree.row, "right": tree.col, "score": 2 - tree.data})


def _first(values: np.ndarray, count: int) -> Positions:
    """The places of the smallest values in order, ties by place, without sorting them all."""
    within = np.arange(len(values))
    if len(values) > count:
        within = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return within[np.argsort(values[within], kind="stable")[:count]]
