"""The records that share the most rare terms with a query: words, trigrams and pairs of words.

A full TF-IDF product grows quadratically, because of common terms. Here a query looks up only its rarest terms, until
it has read a fixed number of postings, so the cost of a record is bounded however large the tables are.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array, csr_matrix, hstack, vstack
from sparse_dot_topn import sp_matmul_topn

from em_pipeline.candidates.inverting import Usable, in_columns, invert, usable_terms
from em_pipeline.candidates.word_pairs import pair_weights
from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import each
from em_pipeline.core.sparse import rows_of, with_data
from em_pipeline.core.threads import CORES
from em_pipeline.records.segment_rows import TermRows
from em_pipeline.records.serialized import Serialized

Found = tuple[np.ndarray, np.ndarray]  # queries, and the records that they found


def within_budget(queries: csr_array, frequency: np.ndarray, budget: int) -> csr_array:
    """Keeps each query's terms until it would read more postings than this. The columns go from rare to common."""
    read = np.cumsum(frequency[queries.indices], dtype=np.int64)
    read -= np.repeat(np.insert(read, 0, 0)[queries.indptr[:-1]], np.diff(queries.indptr))
    queries.data[read > budget] = 0
    queries.eliminate_zeros()
    return queries


class LexicalIndex:
    def __init__(self, serialized: Serialized, budget: int, common_from: int) -> None:
        """A query reads at most `budget` postings. Words that at least `common_from` records hold are paired."""
        self._segments, self._budget = serialized.segments, budget
        self._source_starts = serialized.source_numbers.searchsorted(np.arange(len(serialized.compared) + 1))
        self._postings = invert(serialized, budget, common_from)

    def nearest(self, queries: Positions, source: int, k: int) -> Found:
        """Up to k of the source's searchable records for each query. The queries are searchable, and in order."""
        segments, postings = self._segments, self._postings
        asking = np.split(queries, queries.searchsorted([rows.start for rows in segments.rows[1:]]))
        given = segments.rows, asking, segments.bags, postings.usable, postings.rare, postings.paired
        shards = [shard for shard in zip(*given, strict=True) if len(shard[1])]
        search = partial(_search, slice(*self._source_starts[source : source + 2]), self._budget, k)
        nothing = np.empty(0, np.int32)
        asked, found = zip((nothing, nothing), *each(search, shards, len(shards), "Searching"), strict=True)
        return np.concatenate(asked), np.concatenate(found)


def _search(
    searched: slice,
    budget: int,
    k: int,
    segment: slice,
    queries: Positions,
    bags: list[TermRows],
    usable: list[Usable],
    rare: list[csr_array],
    paired: list[csr_array],
) -> Found:
    rows, (hashes, places) = queries - segment.start, usable_terms(bags, usable)
    of_words, of_trigrams = (
        in_columns(bag.vectors if len(rows) == bag.vectors.shape[0] else bag.vectors[rows], columns, len(hashes))
        for bag, columns in zip(bags, places, strict=True)
    )
    pairs = vstack(paired, "csr")
    sizes = np.diff(pairs.indptr)
    pairs = with_data(pairs, pair_weights(sizes).repeat(sizes))
    vectors = hstack([of_words + of_trigrams, _held_by(pairs, segment).T.tocsr()[rows]], "csr")
    postings = _held_by(vstack([*rare, pairs], "csr"), searched)
    top = _top(vectors, postings, budget, k)
    return queries[rows_of(top)].astype(np.int32), (searched.start + top.indices).astype(np.int32)


def _held_by(postings: csr_array, records: slice) -> csr_array:
    return postings if records == slice(0, postings.shape[1]) else postings[:, records]


def _top(vectors: csr_array, postings: csr_array, budget: int, k: int) -> csr_array:
    """A row a query, with its k best records by the terms that its budget pays for."""
    frequency = np.diff(postings.indptr)
    usable = np.flatnonzero((frequency > 0) & (frequency <= budget))
    rarest_first = usable[np.argsort(frequency[usable].astype(np.min_scalar_type(budget)), kind="stable")]
    ranks = np.full(len(frequency), -1, np.int32)
    ranks[rarest_first] = np.arange(len(rarest_first))
    ranked = in_columns(vectors, ranks, len(rarest_first))
    ranked.sort_indices()
    ranked = within_budget(ranked, frequency[rarest_first], budget)
    if not ranked.nnz:
        return csr_array((vectors.shape[0], postings.shape[1]))
    entries = ranked.data, rarest_first.astype(np.int32)[ranked.indices], ranked.indptr
    # The product keeps the interpreter's lock, so it gets threads of its own.
    return sp_matmul_topn(csr_matrix(entries, shape=vectors.shape), csr_matrix(postings), k, n_threads=CORES)
