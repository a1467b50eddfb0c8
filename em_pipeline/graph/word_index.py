"""The whole graph as it is stored: a number for each record, and for each word the numbers of its records.

It finds the part of the graph around some records without reading the rest. A number is never used again.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from em_pipeline.core.pairs import Positions, distinct
from em_pipeline.core.sharding import slices
from em_pipeline.core.sparse import rows_of
from em_pipeline.graph import matching_list
from em_pipeline.graph.record_graph import RecordGraph
from em_pipeline.records.table import Records
from em_pipeline.records.text import arrow_strings
from em_pipeline.store.keyed_table import KeyedTable

ROWS_INDEXED_AT_ONCE = 100_000
ROWS_ASKING_AT_ONCE = 500
POSTINGS_READ = 500  # for each record, from its rarest words


@dataclass
class WordIndex:
    sources: pd.Index
    records: KeyedTable  # by number: source and id
    gone: KeyedTable  # their postings stay, and are passed over
    postings: KeyedTable  # by a word's hash: number

    @classmethod
    def empty(cls, sources: list[str]) -> Self:
        none = np.empty(0, np.int32)
        records = KeyedTable.of(none, {"source": none, "id": pa.array([], pa.large_string())})
        return cls(pd.Index(sources), records, KeyedTable.of(none, {}), KeyedTable.of(none, {"number": none}))

    @property
    def numbers_used(self) -> int:
        return len(self.records)

    def add(self, records: Records, ignore: Collection[str]) -> None:
        first = number = self.numbers_used
        for source, table in records.tables.items():
            for start in range(0, len(table), ROWS_INDEXED_AT_ONCE):
                graph = RecordGraph(Records({source: table[start : start + ROWS_INDEXED_AT_ONCE]}), ignore)
                words = graph.word_hashes[graph.holds.indices]
                self.postings = self.postings.plus(words, {"number": number + rows_of(graph.holds)})
                number += len(graph.records)
        keys = {"source": self._source_numbers(records), "id": arrow_strings(records.keys["id"])}
        self.records = self.records.plus(np.arange(first, number), keys)

    def remove(self, numbers: Positions) -> None:
        self.gone = self.gone.plus(numbers, {})

    def numbers_of(self, keys: pd.DataFrame) -> Positions:
        """For each source and id its record's number, or -1."""
        has_one_of_the_ids = pc.is_in(self.records.column("id"), arrow_strings(keys["id"]))
        numbers = self.current(np.flatnonzero(has_one_of_the_ids))
        known = self.keys_of(numbers).assign(number=numbers)
        return keys[["source", "id"]].merge(known, how="left")["number"].fillna(-1).to_numpy(np.int64)

    def keys_of(self, numbers: Positions) -> pd.DataFrame:
        rows = self.records.newest(numbers)
        return pd.DataFrame({"source": self.sources[rows["source"]], "id": rows["id"].to_pandas()})

    def sources_of(self, numbers: Positions) -> NDArray[np.int32]:
        return self.records.newest(numbers, "source")["source"]

    def are_current(self, numbers: Positions) -> NDArray[np.bool_]:
        return (numbers >= 0) & (self.gone.count(numbers) == 0)

    def current(self, numbers: Positions) -> Positions:
        return numbers[self.are_current(numbers)]

    def degrees(self, words: Positions) -> NDArray[np.int64]:
        return self.postings.count(words)

    def around(self, graph: RecordGraph, count: int, within_sources: bool) -> Positions:
        """For each of the graph's records, the `count` that share the most weight of rare words with it."""
        degrees, own_sources = self.degrees(graph.word_hashes), self._source_numbers(graph.records)
        found = [np.empty(0, np.int64)]
        for rows in slices(len(graph.records), ROWS_ASKING_AT_ONCE):
            shared = self._shared_weights(graph.holds[rows], graph.word_hashes, degrees)
            others, asking = shared.indices, rows_of(shared)
            is_elsewhere = self.sources_of(others) != own_sources[rows][asking]
            allowed = self.are_current(others) & (within_sources | is_elsewhere)
            entries = matching_list.entries(asking[allowed], others[allowed], shared.data[allowed])
            found.append(matching_list.leading(entries, count + within_sources)["other"])  # one may be itself
        return distinct(np.concatenate(found))

    def _shared_weights(
        self, holds: sparse.csr_array, words: Positions, degrees: NDArray[np.int64]
    ) -> sparse.csr_array:
        """For each row and each stored record, the IDF of their common words added up."""
        rows = rows_of(holds)
        rarest_first = holds.indices[np.lexsort((degrees[holds.indices], rows))]
        words, degrees = words[rarest_first], degrees[rarest_first]
        before = np.cumsum(degrees) - degrees
        left_to_read = (POSTINGS_READ - (before - before[holds.indptr[rows]])).clip(0)
        edges, postings = self.postings.last(words, left_to_read)
        idf = np.log1p(self.numbers_used / degrees[edges]).astype(np.float32)
        return sparse.csr_array((idf, (rows[edges], postings["number"])), shape=(holds.shape[0], self.numbers_used))

    def _source_numbers(self, records: Records) -> NDArray[np.int32]:
        return self.sources.get_indexer(pd.Index(records.sources)).astype(np.int32)[records.source_numbers]
