"""Keeping every record's most similar records up to date while records arrive, change and go.

This is Ma, Roose and Song, "Entity Resolution for Streaming Data with Embeddings" (DaWaK 2025): Algorithm 1 here, and
Algorithm 2 in matching_list.py. Where it departs from the paper:
- Records can be replaced and deleted, and a value node is one word.
- A record is compared by the centred sum of its two skip-gram vectors.
- The default walks are many and short, and start only from records, which is both faster and more accurate.
- A small increment is trained together with walks from other records.
"""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from em_pipeline.candidates.vector_join import THOROUGH, VectorIndex, Vectors
from em_pipeline.config.graph import GraphSettings
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import Positions, row_dots
from em_pipeline.core.progress import progress
from em_pipeline.graph import matching_list, skip_gram
from em_pipeline.graph.matching_list import Entries
from em_pipeline.graph.record_graph import RECORD, Nodes, RecordGraph
from em_pipeline.graph.walks import Walker
from em_pipeline.records.table import Records

STEPS_PER_ROUND = 4_000_000
FINAL_LEARNING_RATE = 1e-4
# Skip-gram draws its negative examples from the walks. Those of a few records hold little but their true neighbours,
# so a small increment is filled up to this many records' worth with walks from anywhere in the graph.
MIN_STARTS = 64


class _State(BaseModel):
    settings: GraphSettings
    within_sources: bool


class GraphMatcher:
    """Starts empty. Its first `update` is the paper's pre-training, and each later one is an increment."""

    def __init__(self, settings: GraphSettings | None = None) -> None:
        self.settings = settings or GraphSettings()
        self.graph = RecordGraph()
        self._weights = np.empty((0, 2, self.settings.dimensions), dtype=np.float16)
        self._listed: Entries = np.empty(0, matching_list.ENTRY)
        self._within_sources = False

    def update(self, records: Records, matching: MatchingSettings | None = None) -> int:
        """Catches up with `records`, which are all the current ones, and returns how many were new or replaced.

        Only those are trained on, so the same records again change nothing. `matching` says which columns to ignore,
        and whether a record has neighbours in its own source.
        """
        matching = matching or MatchingSettings()
        remaining, arrived = self.graph.follow(records, matching.ignore)
        random = np.random.default_rng([len(self.graph), len(arrived)])
        self._weights = skip_gram.resized(self._weights, remaining, len(self.graph), random)
        self._listed = matching_list.among(self._listed, remaining)

        record_nodes = self.graph.of_kind(RECORD)
        walker = Walker(self.graph.adjacency(self.settings.column_nodes), record_nodes, self.settings.rarity)
        # A blank record has no edges, so it has no neighbours and is nobody's neighbour.
        candidates, starts = (nodes[walker.degrees[nodes] > 0] for nodes in (record_nodes, arrived))
        if len(starts):
            self._learn(walker, starts, candidates, random)

        within_sources = matching.deduplicate or len(records.sources) == 1
        if within_sources != self._within_sources:
            self._within_sources, self._listed, starts = within_sources, self._listed[:0], candidates
        if len(starts):
            self._list_neighbours(starts, candidates)
        return len(arrived)

    def neighbours(self) -> pd.DataFrame:
        """The matching list: source, id, other_source, other_id and similarity, by record and then best first."""
        keys = self.graph.nodes.select(["source", "name"])
        place = np.zeros(len(keys), dtype=np.int32)
        in_key_order = self.graph.records_in_key_order()
        place[in_key_order] = np.arange(len(in_key_order))
        listed = self._listed[np.argsort(place[self._listed["node"]], kind="stable")]
        own = keys.take(listed["node"].copy()).rename_columns(["source", "id"]).to_pandas()
        other = keys.take(listed["other"].copy()).rename_columns(["other_source", "other_id"]).to_pandas()
        return pd.concat([own, other], axis=1).assign(similarity=listed["similarity"])

    def pairs(self, records: Records, involving: Positions | None = None) -> pd.DataFrame:
        """The listed pairs as `left` and `right` positions in `records`: all, or those of the given records."""
        positions = self.graph.positions_in(records)
        own, other = positions[self._listed["node"]], positions[self._listed["other"]]
        wanted = (own >= 0) & (other >= 0)
        if involving is not None:
            wanted &= np.isin(own, involving) | np.isin(other, involving)
        left, right = matching_list.distinct_pairs(np.minimum(own, other)[wanted], np.maximum(own, other)[wanted])
        return pd.DataFrame({"left": left, "right": right})

    def write_graphml(self, path: Path) -> None:
        self.graph.write_graphml(path, self.settings.column_nodes)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.graph.save(folder)
        np.save(folder / "weights.npy", self._weights)
        np.save(folder / "matching_list.npy", self._listed)
        state = _State(settings=self.settings, within_sources=self._within_sources)
        (folder / "matcher.json").write_text(state.model_dump_json(indent=2))

    @classmethod
    def load(cls, folder: Path) -> Self:
        state = _State.model_validate_json((folder / "matcher.json").read_bytes())
        matcher = cls(state.settings)
        matcher._within_sources = state.within_sources
        matcher.graph = RecordGraph.load(folder)
        matcher._weights = np.load(folder / "weights.npy")
        matcher._listed = np.load(folder / "matching_list.npy")
        return matcher

    def _learn(self, walker: Walker, starts: Nodes, candidates: Nodes, random: np.random.Generator) -> None:
        settings = self.settings
        if settings.walk_from_values:
            starts = np.union1d(starts, walker.adjacency[starts].indices)
        background = random.choice(candidates, max(0, MIN_STARTS - len(starts)) * settings.walks_per_node)
        starts = random.permutation(np.concatenate([np.repeat(starts, settings.walks_per_node), background]))
        rounds = np.array_split(starts, 1 + len(starts) * settings.walk_length // STEPS_PER_ROUND)
        rates = np.linspace(settings.learning_rate, FINAL_LEARNING_RATE, len(rounds) + 1)
        for number, part in enumerate(progress(rounds, "Training the graph model")):
            walks = walker.walk(part, settings.walk_length, random)
            skip_gram.train(self._weights, walks, rates[number : number + 2], settings, int(random.integers(2**31)))

    def _list_neighbours(self, arrived: Nodes, candidates: Nodes) -> None:
        vectors = skip_gram.unit_vectors(self._weights, candidates)
        rows = np.full(len(self.graph), -1)
        rows[candidates] = np.arange(len(candidates))
        is_new = np.isin(candidates, arrived)
        if self._within_sources:
            searches = [(is_new, np.ones_like(is_new))]
        else:
            searches = [(is_new & own, ~own) for own in self.graph.by_source(candidates)]
        found = [self._search(vectors, candidates, asking, searched) for asking, searched in searches if asking.any()]
        self._listed = matching_list.merged(
            self._listed,
            np.concatenate(found),
            self.settings.neighbours,
            lambda nodes, others: row_dots(vectors, rows[nodes], rows[others]).clip(-1, 1),
        )

    def _search(
        self, vectors: Vectors, nodes: Nodes, asking: NDArray[np.bool_], searched: NDArray[np.bool_]
    ) -> Entries:
        index = VectorIndex(vectors if searched.all() else vectors[searched], int(asking.sum()), THOROUGH)
        asked, rows, similarities = index.nearest(vectors[asking], self.settings.searched + 1)  # one may be itself
        found = matching_list.entries(nodes[asking][asked], nodes[searched][rows], similarities)
        return matching_list.leading(found[found["node"] != found["other"]], self.settings.searched)
