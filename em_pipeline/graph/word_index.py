"""The whole graph as it is stored: a number for each record, and for each word the numbers of its records.

It finds the part of the graph around some records without reading the rest. A number is never used again.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from em_pipeline.core.pairs import distinct
from em_pipeline.core.sharding import slices
from em_pipeline.core.sparse import rows_of
from em_pipeline.graph import matching_list
from em_pipeline.graph.layers import Keys, Layers
from em_pipeline.graph.record_graph import RecordGraph
from em_pipeline.records.table import Records
from em_pipeline.records.text import arrow_strings

NUMBER_BITS = 32  # a posting is a word's hash followed by a record's number
ROWS_INDEXED_AT_ONCE = 100_000
ROWS_ASKING_AT_ONCE = 500
POSTINGS_READ = 500  # for each record, from its rarest words
GONE = -1  # in place of a source


class WordIndex:
    def __init__(self, sources: list[str]) -> None:
        self.sources = pd.Index(sources)
        self.records = Layers("records", {"source": pa.int32(), "id": pa.large_string()})
        self.postings = Layers("postings", {})

    @property
    def numbers_used(self) -> int:
        return max((batch["key"][-1].as_py() + 1 for batch in self.records.batches), default=0)

    def add(self, records: Records, ignore: Collection[str]) -> None:
        first = number = self.numbers_used
        parts = [np.empty(0, np.int64)]
        for source, table in records.tables.items():
            for start in range(0, len(table), ROWS_INDEXED_AT_ONCE):
                graph = RecordGraph(Records({source: table[start : start + ROWS_INDEXED_AT_ONCE]}), ignore)
                parts.append(graph.word_hashes[graph.holds.indices] << NUMBER_BITS | number + rows_of(graph.holds))
                number += len(graph.records)
        postings = np.concatenate(parts)
        parts.clear()
        self.postings.put(distinct(postings))
        sources = pa.array(self._source_numbers(records))
        self.records.put(np.arange(first, number), source=sources, id=arrow_strings(records.keys["id"]))

    def remove(self, numbers: Keys) -> None:
        """Their postings stay, and are passed over."""
        self.records.put(np.sort(numbers), source=pa.repeat(GONE, len(numbers)), id=pa.repeat("", len(numbers)))

    def numbers_of(self, keys: pd.DataFrame) -> Keys:
        """For each source and id its record's number, or -1."""
        ids = arrow_strings(keys["id"])
        having = [batch["key"].filter(pc.is_in(batch["id"], ids)) for batch in self.records.batches]
        numbers = self.current(distinct(pa.chunked_array(having, pa.int64()).to_numpy()))
        known = self.keys_of(numbers).assign(number=numbers)
        return keys[["source", "id"]].merge(known, how="left")["number"].fillna(-1).to_numpy(np.int64)

    def keys_of(self, numbers: Keys) -> pd.DataFrame:
        rows = self.records.get(numbers)
        return pd.DataFrame({"source": self.sources[rows["source"].to_numpy()], "id": rows["id"].to_pandas()})

    def sources_of(self, numbers: Keys) -> NDArray[np.int32]:
        return self.records.get(numbers, ["source"])["source"].to_numpy()

    def current(self, numbers: Keys) -> Keys:
        return numbers[self.sources_of(numbers) != GONE]

    def degrees(self, words: Keys) -> NDArray[np.int64]:
        return self.postings.count_between(words << NUMBER_BITS, (words + 1) << NUMBER_BITS)

    def around(self, graph: RecordGraph, count: int, within_sources: bool) -> Keys:
        """For each of the graph's records, the `count` that share the most weight of rare words with it."""
        degrees, own_sources = self.degrees(graph.word_hashes), self._source_numbers(graph.records)
        found = [np.empty(0, np.int64)]
        for rows in slices(len(graph.records), ROWS_ASKING_AT_ONCE):
            shared = self._shared_weights(graph.holds[rows], graph.word_hashes, degrees)
            others, asking = shared.indices, rows_of(shared)
            sources = self.sources_of(others.astype(np.int64))
            allowed = (sources != GONE) & (within_sources | (sources != own_sources[rows][asking]))
            entries = matching_list.entries(asking[allowed], others[allowed], shared.data[allowed])
            found.append(matching_list.leading(entries, count + within_sources)["other"])  # one may be itself
        return distinct(np.concatenate(found))

    def _shared_weights(self, holds: sparse.csr_array, words: Keys, degrees: NDArray[np.int64]) -> sparse.csr_array:
        """For each row and each stored record, the IDF of their common words added up."""
        rows = rows_of(holds)
        rarest_first = holds.indices[np.lexsort((degrees[holds.indices], rows))]
        words, degrees = words[rarest_first], degrees[rarest_first]
        before = np.cumsum(degrees) - degrees
        left_to_read = (POSTINGS_READ - (before - before[holds.indptr[rows]])).clip(0)
        edges, postings = self.postings.keys_between(words << NUMBER_BITS, (words + 1) << NUMBER_BITS, left_to_read)
        idf = np.log1p(self.numbers_used / degrees[edges]).astype(np.float32)
        numbers = postings % (1 << NUMBER_BITS)
        return sparse.csr_array((idf, (rows[edges], numbers)), shape=(holds.shape[0], self.numbers_used))

    def _source_numbers(self, records: Records) -> NDArray[np.int32]:
        return self.sources.get_indexer(pd.Index(records.sources)).astype(np.int32)[records.source_numbers]
