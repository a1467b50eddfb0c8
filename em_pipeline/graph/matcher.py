"""Keeping records' most similar records up to date while they arrive, change and go.

This is Ma, Roose and Song, "Entity Resolution for Streaming Data with Embeddings" (DaWaK 2025): Algorithm 1 here, and
Algorithm 2 in matching_list.py. Where it departs from the paper:
- An increment's walks and its search stay in the part of the graph around it, so no pre-training is needed.
- Records can be replaced and deleted, and a value node is one word.
- A record starts as the sum of its words, and is compared by the centred sum of its two skip-gram vectors.
- The default walks are many and short, and start only from records, which is both faster and more accurate.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from em_pipeline.candidates.vector_join import THOROUGH, VectorIndex, Vectors
from em_pipeline.config.graph import GraphSettings
from em_pipeline.core.pairs import Positions, distinct, row_dots
from em_pipeline.core.progress import progress
from em_pipeline.graph import matching_list, skip_gram
from em_pipeline.graph.matching_list import Entries, MatchingList
from em_pipeline.graph.record_graph import Nodes, RecordGraph, hashes
from em_pipeline.graph.skip_gram import StoredWeights, Weights
from em_pipeline.graph.walks import Walker
from em_pipeline.graph.word_index import WordIndex
from em_pipeline.records.table import Records
from em_pipeline.store.keyed_table import KeyedTable, LatestTable

Reader = Callable[[pd.DataFrame], Records]  # the current records with these sources and ids

STEPS_PER_ROUND = 4_000_000
FINAL_LEARNING_RATE = 1e-4
# Skip-gram draws its negative examples from the walks. Those of a few records hold little but their true neighbours,
# so an increment is trained together with this many records from anywhere in the graph.
BACKGROUND = 256
# A record's vectors are stored under its number, and a word's or a column's under its hash plus these.
WORD_KEYS, COLUMN_KEYS = 1 << 32, 2 << 32
TABLES = ["records", "gone", "postings", "weights", "lists"]


class Setup(BaseModel):
    settings: GraphSettings = GraphSettings()
    sources: list[str]
    ignore: list[str] = []
    deduplicate: bool = False

    @property
    def within_sources(self) -> bool:
        return self.deduplicate or len(self.sources) == 1


class GraphMatcher:
    """Starts empty. `add` and `remove` change the graph, and `learn` gives some of its records their neighbours."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.settings = setup, setup.settings
        self.index = WordIndex.empty(setup.sources)
        self._weights = StoredWeights.empty(self.settings.dimensions)
        self._lists = MatchingList.empty(self.settings.neighbours)

    def add(self, records: Records) -> None:
        """A record that replaces another is added once that has been removed."""
        self.index.add(records, self.setup.ignore)

    def remove(self, keys: pd.DataFrame) -> None:
        numbers = self.index.numbers_of(keys)
        self.index.remove(numbers[numbers >= 0])

    def learn(self, arrived: Records, read: Reader) -> int:
        """Trains on records that were added, and on a bounded number around them. On all, it is the pre-training.

        Returns how many vectors diverged. If any did, nothing is learned.
        """
        if not len(arrived):
            return 0
        random = np.random.default_rng([self.index.numbers_used, len(arrived)])
        own = self.index.numbers_of(arrived.keys)
        records = read(self.index.keys_of(self._with_surroundings(arrived, own, random)))
        graph = RecordGraph(records, self.setup.ignore, self.settings.column_nodes)
        numbers = self.index.numbers_of(records.keys)
        walker = Walker(graph, self.index.degrees(graph.word_hashes), self.settings.rarity)
        # A blank record has no edges, so it has no neighbours and is nobody's neighbour.
        nodes = np.flatnonzero(walker.degrees[: len(records)])
        is_new = np.isin(numbers[nodes], own)
        if not is_new.any():
            return 0
        keys = np.concatenate([numbers, WORD_KEYS + graph.word_hashes, COLUMN_KEYS + hashes(graph.columns)])
        weights = self._weights.get(keys)
        skip_gram.initialize(weights, walker.steps[: len(records)], random)
        self._train(weights, walker, nodes[is_new], nodes[~is_new], random)
        diverged = int((~np.isfinite(weights).all(axis=(1, 2))).sum())
        if not diverged:
            self._weights.put(keys, weights)
            self._list_neighbours(weights[nodes], numbers[nodes], is_new)
        return diverged

    def neighbours(self, keys: pd.DataFrame | None = None) -> pd.DataFrame:
        """The lists of these records, or of all: source, id, other_source, other_id and similarity, best first."""
        listed = self._listed(self._lists.nodes if keys is None else distinct(self.index.numbers_of(keys)))
        numbers, rows = np.unique(np.concatenate([listed["node"], listed["other"]]), return_inverse=True)
        named = self.index.keys_of(numbers.astype(np.int64))
        places = np.argsort(named.sort_values(["source", "id"]).index)
        own, other = rows.reshape(2, -1)
        order = np.argsort(places[own], kind="stable")
        sides = [named.take(side[order]).reset_index(drop=True) for side in (own, other)]
        return sides[0].join(sides[1].add_prefix("other_")).assign(similarity=listed["similarity"][order])

    def save(self, folder: Path) -> None:
        """To an empty folder. The one that it was loaded from is not changed, and shares most of its files."""
        tables = self.index.records, self.index.gone, self.index.postings, self._weights.table, self._lists.table
        for name, table in zip(TABLES, tables, strict=True):
            table.save(folder / name)
        (folder / "matcher.json").write_text(self.setup.model_dump_json(indent=2), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        matcher = cls(Setup.model_validate_json((folder / "matcher.json").read_bytes()))
        records, gone, postings, weights, lists = (folder / name for name in TABLES)
        matcher.index = WordIndex(matcher.index.sources, *map(KeyedTable.load, (records, gone, postings)))
        matcher._weights.table, matcher._lists.table = map(LatestTable.load, (weights, lists))
        return matcher

    def _with_surroundings(self, arrived: Records, own: Positions, random: np.random.Generator) -> Positions:
        used = self.index.numbers_used
        if used <= len(own) + BACKGROUND:
            return self.index.current(np.arange(used))
        around = self.index.around(
            RecordGraph(arrived, self.setup.ignore), self.settings.searched, self.setup.within_sources
        )
        background = self.index.current(random.integers(used, size=BACKGROUND))
        return distinct(np.concatenate([own, around, background]))

    def _train(self, weights: Weights, walker: Walker, new: Nodes, around: Nodes, random: np.random.Generator) -> None:
        settings = self.settings
        if settings.walk_from_values:
            new = np.union1d(new, walker.adjacency[new].indices)
        starts = random.permutation(np.append(new.repeat(settings.walks_per_node), around))
        rounds = np.array_split(starts, 1 + len(starts) * settings.walk_length // STEPS_PER_ROUND)
        rates = np.linspace(settings.learning_rate, FINAL_LEARNING_RATE, len(rounds) + 1)
        for number, part in enumerate(progress(rounds, "Training the graph model", len(rounds))):
            walks = walker.walk(part, settings.walk_length, random)
            skip_gram.train(weights, walks, rates[number : number + 2], settings, int(random.integers(2**31)))

    def _list_neighbours(self, weights: Weights, numbers: Positions, is_new: NDArray[np.bool_]) -> None:
        centre = skip_gram.centre(weights)
        vectors, sources = skip_gram.unit_vectors(weights, centre), self.index.sources_of(numbers)
        if self.setup.within_sources:
            searches = [(is_new, np.ones_like(is_new))]
        else:
            searches = [(is_new & (sources == source), sources != source) for source in np.unique(sources[is_new])]
        found = np.concatenate([self._search(vectors, numbers, asking, searched) for asking, searched in searches])

        def similarity(nodes: Positions, others: Positions) -> NDArray[np.float32]:
            measured = distinct(np.concatenate([nodes, others]))
            units = skip_gram.unit_vectors(self._weights.get(measured), centre)
            return row_dots(units, np.searchsorted(measured, nodes), np.searchsorted(measured, others)).clip(-1, 1)

        before = self._listed(distinct(np.concatenate([found["node"], found["other"]], dtype=np.int64)))
        self._lists.put(matching_list.merged(before, found, self.settings.neighbours, similarity))

    def _search(
        self, vectors: Vectors, nodes: Positions, asking: NDArray[np.bool_], searched: NDArray[np.bool_]
    ) -> Entries:
        index = VectorIndex(vectors if searched.all() else vectors[searched], int(asking.sum()), THOROUGH)
        asked, rows, similarities = index.nearest(vectors[asking], self.settings.searched + 1)  # one may be itself
        found = matching_list.entries(nodes[asking][asked], nodes[searched][rows], similarities)
        return matching_list.leading(found[found["node"] != found["other"]], self.settings.searched)

    def _listed(self, numbers: Positions) -> Entries:
        """These records' lists, less the records that have gone."""
        listed = self._lists.get(self.index.current(numbers))
        return listed[self.index.are_current(listed["other"])]
