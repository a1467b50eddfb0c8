"""The stored lexical index: for each term and source, the records that hold it, with their weights as they arrived.

It leaves out the batch search's pairs of common words. A few queries can afford to read the common words themselves.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sparse_dot_topn import sp_matmul_topn

from em_pipeline.candidates.lexical import within_budget
from em_pipeline.candidates.search import postings_budget
from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import slices
from em_pipeline.core.sparse import rows_of
from em_pipeline.core.threads import on_cores
from em_pipeline.records.segment_rows import TermRows
from em_pipeline.resolving.excerpt import Excerpt, Numbers
from em_pipeline.resolving.numbered import NumberedRecords
from em_pipeline.store.keyed_table import KeyedTable, Rows

POSTINGS_READ = 8000  # by a query, at most
_QUERIES_AT_ONCE = 512


@dataclass(frozen=True)
class TermEntries:
    """An element for each term of each searchable record, if that term is rare enough to be looked up."""

    numbers: NDArray[np.int32]
    terms: NDArray[np.uint32]  # hashes: two terms that share one only add a candidate
    weights: NDArray[np.float32]
    sources: NDArray[np.uint16]

    @classmethod
    def of(cls, excerpt: Excerpt) -> Self:
        serialized, segments = excerpt.serialized, excerpt.serialized.segments
        columns = (
            serialized.is_searchable,
            excerpt.numbers.astype(np.int32),
            serialized.source_numbers.astype(np.uint16),
        )
        of_segment = partial(_entries, postings_budget(serialized.record_count))
        parts = segments.each(of_segment, "Listing terms", segments.bags, *map(segments.cut, columns))
        return cls(*map(np.concatenate, zip(*chain(*parts), strict=True)))

    @property
    def postings(self) -> tuple[np.ndarray, Rows]:
        return self.terms + self.sources, {"number": self.numbers, "weight": self.weights}


def _entries(
    most_holders_of_a_trigram: int,
    bags: list[TermRows],
    is_searchable: np.ndarray,
    numbers: np.ndarray,
    sources: np.ndarray,
) -> list[tuple[np.ndarray, ...]]:
    parts: list[tuple[np.ndarray, ...]] = []
    for bag, most_holders in zip(bags, (POSTINGS_READ, most_holders_of_a_trigram), strict=True):
        entries = np.flatnonzero((bag.frequency <= most_holders).take(bag.vectors.indices))
        rows = bag.vectors.indptr.searchsorted(entries, "right") - 1
        entries, rows = entries[is_searchable[rows]], rows[is_searchable[rows]]
        terms = bag.hashes.astype(np.uint32)[bag.vectors.indices[entries]]
        parts.append((numbers[rows], terms, bag.vectors.data[entries], sources[rows]))
    return parts


def nearest(
    postings: KeyedTable, records: NumberedRecords, entries: TermEntries, queries: Numbers, source: int, k: int
) -> tuple[Numbers, Numbers]:
    """Up to k live records of the source for each query. `queries` are in order, and their terms are in `entries`."""
    asked = np.flatnonzero(np.isin(entries.numbers, queries))
    keys, columns = np.unique(entries.terms[asked] + np.uint32(source), return_inverse=True)
    holders = postings.count(keys)
    rarest_first = np.argsort(holders, kind="stable")
    cells = queries.searchsorted(entries.numbers[asked]), np.argsort(rarest_first)[columns]
    vectors = csr_array((entries.weights[asked], cells), shape=(len(queries), len(keys)))
    vectors = within_budget(vectors, holders[rarest_first], POSTINGS_READ)

    def search(rows: slice) -> tuple[Positions, Positions]:
        block = vectors[rows]
        used, columns = np.unique(block.indices, return_inverse=True)
        terms, found = postings.every(keys[rarest_first[used]])
        places, numbers = pd.factorize(found["number"])
        if not len(numbers):
            return queries[:0], queries[:0]
        weights = found["weight"] * records.are_live(numbers)[places]
        index = csr_matrix((weights, (terms, places)), shape=(len(used), len(numbers)))
        block = csr_matrix((block.data, columns, block.indptr), shape=(block.shape[0], len(used)))
        top = sp_matmul_topn(block, index, k, threshold=0)
        return queries[rows][rows_of(top)], numbers[top.indices].astype(np.int64)

    blocks = slices(len(queries), _QUERIES_AT_ONCE)
    asking, found = zip(*(on_cores(search, blocks) if blocks[1:] else map(search, blocks)), strict=True)
    return np.concatenate(asking), np.concatenate(found)
