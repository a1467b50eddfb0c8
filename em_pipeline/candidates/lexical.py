"""The records that share the most rare words and trigrams with a query.

A full TF-IDF product grows quadratically, because of common terms. Here a query looks up only its rarest terms, until
it has read a fixed number of postings, so the cost of a record is bounded however large the tables are.
"""

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sparse_dot_topn import sp_matmul_topn

from em_pipeline.records.table import Positions
from em_pipeline.records.terms import Terms, rows_of
from em_pipeline.sharding import each_shard

_POSTINGS_IN_ALL = 150_000_000
_POSTINGS_OF_A_QUERY = (600, 20_000)
QUERIES_OF_A_SHARD = 8192


class LexicalIndex:
    def __init__(self, terms: Terms, indexed: Positions) -> None:
        self._indexed = indexed
        self._budget = int(np.clip(_POSTINGS_IN_ALL / max(terms.record_count, 1), *_POSTINGS_OF_A_QUERY))
        bags = [bag.vectors[indexed] for bag in (terms.words, terms.trigrams)]
        frequencies = [np.bincount(bag.indices, minlength=bag.shape[1]) for bag in bags]
        frequency = np.concatenate(frequencies)
        usable = np.flatnonzero((frequency > 0) & (frequency <= self._budget))
        usable = usable[np.argsort(frequency[usable], kind="stable")]
        self._frequency = frequency[usable]
        # Each word's and each trigram's column in the index, the rarest first, or -1.
        columns = np.full(len(frequency), -1, np.int32)
        columns[usable] = np.arange(len(usable))
        self._columns = np.split(columns, [len(frequencies[0])])
        self._postings = csr_matrix(self._usable_terms(bags).T)

    def _usable_terms(self, bags: list[csr_array]) -> csr_array:
        parts = []
        for bag, columns in zip(bags, self._columns, strict=True):
            indices = columns[bag.indices]
            kept = np.flatnonzero(indices >= 0)
            entries = bag.data[kept], indices[kept], np.searchsorted(kept, bag.indptr).astype(np.int32)
            parts.append(csr_array(entries, shape=(bag.shape[0], len(self._frequency))).sorted_indices())
        return parts[0] + parts[1]

    def _within_budget(self, queries: csr_array) -> csr_array:
        read = np.cumsum(self._frequency[queries.indices])
        read -= np.repeat(np.insert(read, 0, 0)[queries.indptr[:-1]], np.diff(queries.indptr))
        queries.data[read > self._budget] = 0
        queries.eliminate_zeros()
        return queries

    def nearest(self, bags: list[csr_array], queries: Positions, k: int) -> tuple[Positions, Positions]:
        """Up to k indexed records for each query, a row of the word and trigram `bags`, as two arrays of positions."""
        if not self._postings.nnz:
            return queries[:0], queries[:0]

        def search(batch: Positions) -> tuple[Positions, Positions]:
            vectors = self._within_budget(self._usable_terms([bag[batch] for bag in bags]))
            top = sp_matmul_topn(csr_matrix(vectors), self._postings, k)
            return batch[rows_of(top)], self._indexed[top.indices]

        asked, found = zip(*each_shard(search, [queries], QUERIES_OF_A_SHARD, "Searching"), strict=True)
        return np.concatenate(asked), np.concatenate(found)
