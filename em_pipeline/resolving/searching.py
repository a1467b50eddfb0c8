"""The candidate pairs that new records and new labels bring. A record that is already there does not search again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from em_pipeline.candidates.search import (
    WIDER_SEARCHES,
    Search,
    assembled,
    between_originals,
    crowded,
    neighbour_counts,
    similarities,
)
from em_pipeline.core.memory import release_memory
from em_pipeline.core.pairs import (
    Positions,
    Vectors,
    distinct,
    ends,
    from_keys,
    keys_of,
    pair_keys,
    places,
    sides,
    touching,
)
from em_pipeline.resolving.excerpt import Excerpt, Numbers
from em_pipeline.resolving.numbered import NumberedRecords, Renumbering
from em_pipeline.resolving.pair_table import PairTable, records_of
from em_pipeline.resolving.postings import TermEntries, nearest
from em_pipeline.store.keyed_table import KeyedTable


@dataclass(frozen=True)
class Embeddings:
    rows: KeyedTable

    @classmethod
    def of(cls, numbers: Numbers, vectors: np.ndarray) -> Self:
        return cls(KeyedTable.of(numbers.astype(np.int32), {"vector": vectors}))

    def plus(self, numbers: Numbers, vectors: np.ndarray) -> Self:
        return type(self)(self.rows.plus(numbers, {"vector": vectors}))

    def __getitem__(self, numbers: Numbers) -> np.ndarray:
        return self.rows.newest(numbers)["vector"]


@dataclass(frozen=True)
class Candidates:
    pairs: PairTable  # as from `find_candidates`
    postings: KeyedTable

    @classmethod
    def of(cls, everything: Excerpt, pairs: pd.DataFrame, search: Search) -> Self:
        postings = KeyedTable.of(np.empty(0, np.uint32), {})
        if search.is_lexical:
            postings = KeyedTable.of(*TermEntries.of(everything).postings)
        release_memory()
        return cls(PairTable.of(everything.pairs_by_number(pairs)), postings)


@dataclass(frozen=True)
class Searcher:
    before: Candidates
    change: Renumbering
    vectors: Vectors
    search: Search

    def new_pairs(self, proposed: Positions, labels: pd.DataFrame) -> pd.DataFrame:
        """`proposed` are the keys of further pairs to consider, and `labels` those that were not there before."""
        records, fresh, _ = self.change
        copies = records.with_content(self._fresh.serialized.contents)
        keys = [self._by_vectors(), *(self._by_terms(*search) for search in self._searches())]
        excerpt = records.excerpt(fresh, copies, records_of(sides(np.concatenate([*keys, proposed])), labels))
        pairs = self._assembled(excerpt, np.concatenate(keys), proposed, labels)
        searches = list(self._searches())
        for width in WIDER_SEARCHES if self.search.is_lexical else ():
            searches = [(asking, target, width) for asking, target in self._crowded(searches, pairs)]
            if not searches:
                break
            keys = [np.setdiff1d(self._by_terms(*search), keys_of(pairs[pairs["found"]])) for search in searches]
            excerpt = records.excerpt(records_of(sides(wider := np.concatenate(keys))))
            pairs = pd.concat([pairs, self._assembled(excerpt, wider, wider[:0], labels[:0])])
            pairs = pairs.drop_duplicates(["left", "right"], keep="last")
        return pairs

    @cached_property
    def postings(self) -> KeyedTable:
        return self.before.postings.plus(*self._entries.postings) if self.search.is_lexical else self.before.postings

    @cached_property
    def _fresh(self) -> Excerpt:
        return self.change.records.excerpt(self.change.fresh)

    @cached_property
    def _entries(self) -> TermEntries:
        entries = TermEntries.of(self._fresh)
        are_fresh = entries.numbers >= len(self.change.records) - len(self.change.fresh)
        return TermEntries(*(column[are_fresh] for column in vars(entries).values()))

    def _searches(self) -> Iterator[tuple[Numbers, int, int]]:
        """Which records ask in which source, for how many neighbours."""
        records, serialized = self.change.records, self._fresh.serialized
        counts = neighbour_counts(records.frequencies.searchable_counts, serialized.compared, records.live_count)
        asking = serialized.is_searchable & np.isin(self._fresh.numbers, self.change.fresh)
        for source, target in np.argwhere(serialized.compared):
            if len(numbers := np.sort(self._fresh.numbers[asking & (serialized.source_numbers == source)])):
                yield numbers, int(target), int(counts[source, target])

    def _by_terms(self, queries: Numbers, target: int, k: int) -> Positions:
        if not self.search.is_lexical:
            return queries[:0]
        asked, found = nearest(self.postings, self.change.records, self._entries, queries, target, k)
        return pair_keys(asked, found)[asked != found]

    def _by_vectors(self) -> Positions:
        """A source that is too large for the batch search to look through whole is left to lexical search."""
        records = self.change.records
        plan = [
            (_searchable(records, target), [(queries, k)])
            for queries, target, k in self._searches()
            if 0 < records.frequencies.searchable_counts[target] <= self.search.most_vectors
        ]
        return self.search.by_vectors(plan, self.vectors) if plan else np.empty(0, np.int64)

    def _crowded(self, searches: list[tuple[Numbers, int, int]], pairs: pd.DataFrame) -> Iterator[tuple[Numbers, int]]:
        sources = [self.change.records.sources(pairs[end].to_numpy()) for end in ("left", "right")]
        for queries, target, width in searches:
            (source,) = self.change.records.sources(queries[:1])
            between = pairs[
                (np.minimum(*sources) == min(source, target)) & (np.maximum(*sources) == max(source, target))
            ]
            queries = crowded(queries, between, width, found_themselves=queries if source == target else queries[:0])
            queries = queries[~self._fresh.serialized.is_anonymous[self._fresh.positions(queries)]]
            if len(queries):
                yield queries, target

    def _assembled(self, excerpt: Excerpt, found: Positions, proposed: Positions, labels: pd.DataFrame) -> pd.DataFrame:
        """Of what the batch search would make of these, the pairs that are not stored yet."""
        serialized, offered = excerpt.serialized, excerpt.pairs_here(from_keys(proposed))
        offered = offered[serialized.compared[*(serialized.source_numbers[end] for end in ends(offered))]]
        searched = np.append(
            pair_keys(*map(excerpt.positions, ends(from_keys(found)))), between_originals(serialized, offered)
        )
        pairs = assembled(serialized, searched, excerpt.pairs_here(labels))
        is_fresh = np.isin(excerpt.numbers, self.change.fresh)
        pairs = pairs[touching(pairs, is_fresh) | ~pairs["found"].to_numpy()]
        if self.search.is_lexical:
            pairs = pairs.assign(**similarities(serialized, pairs))
        pairs = excerpt.pairs_by_number(pairs)
        if not len(labels):
            return pairs
        stored = self.before.pairs.touching(records_of(pairs[~pairs["found"]]), self.change.records)
        return pairs[places(distinct(keys_of(stored)), keys_of(pairs)) < 0]


def _searchable(records: NumberedRecords, source: int) -> Numbers:
    numbers = np.flatnonzero((records.compared.column("source") == source) & (records.compared.column("content") != 0))
    return numbers[records.are_live(numbers) & (records.originals(numbers) == numbers)]
