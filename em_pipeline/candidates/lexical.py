"""The records that share the most rare words and trigrams with a query.

A full TF-IDF product grows quadratically, because of common terms. Here a query looks up only its rarest terms, until
it has read a fixed number of postings, so the cost of a record is bounded however large the tables are.
"""

import numpy as np
from scipy.sparse import csr_array, csr_matrix, hstack
from sparse_dot_topn import sp_matmul_topn

from em_pipeline.pairs import CORES
from em_pipeline.progress import progress
from em_pipeline.records.table import Positions
from em_pipeline.records.terms import Terms, rows_of

_POSTINGS_IN_ALL = 150_000_000
_POSTINGS_OF_A_QUERY = (600, 20_000)
_QUERIES_AT_ONCE = 50_000


class LexicalIndex:
    def __init__(self, terms: Terms, indexed: Positions) -> None:
        self._indexed = indexed
        self._budget = int(np.clip(_POSTINGS_IN_ALL / max(terms.record_count, 1), *_POSTINGS_OF_A_QUERY))
        bags = [bag.vectors[indexed] for bag in (terms.words, terms.trigrams)]
        frequencies = [np.bincount(bag.indices, minlength=bag.shape[1]) for bag in bags]
        self._usable = [np.flatnonzero((counts > 0) & (counts <= self._budget)) for counts in frequencies]
        frequency = np.concatenate([counts[usable] for counts, usable in zip(frequencies, self._usable, strict=True)])
        self._rarest_first = np.argsort(frequency, kind="stable")
        self._frequency = frequency[self._rarest_first]
        self._postings = csr_matrix(self._usable_terms(bags).T)

    def _usable_terms(self, bags: list[csr_array]) -> csr_array:
        parts = [bag[:, usable] for bag, usable in zip(bags, self._usable, strict=True)]
        return hstack(parts, format="csr")[:, self._rarest_first]

    def _within_budget(self, queries: csr_array) -> csr_array:
        queries.sort_indices()
        read = np.cumsum(self._frequency[queries.indices])
        read -= np.repeat(np.insert(read, 0, 0)[queries.indptr[:-1]], np.diff(queries.indptr))
        queries.data[read > self._budget] = 0
        queries.eliminate_zeros()
        return queries

    def nearest(self, terms: Terms, queries: Positions, k: int) -> tuple[Positions, Positions]:
        """Up to k indexed records for each query, as two arrays of positions."""
        asked, found = [queries[:0]], [queries[:0]]
        for start in progress(range(0, len(queries) if self._postings.nnz else 0, _QUERIES_AT_ONCE), "Searching"):
            batch = queries[start : start + _QUERIES_AT_ONCE]
            vectors = self._within_budget(
                self._usable_terms([terms.words.vectors[batch], terms.trigrams.vectors[batch]])
            )
            top = sp_matmul_topn(csr_matrix(vectors), self._postings, k, n_threads=CORES if len(batch) > 100 else None)
            asked.append(batch[rows_of(top)])
            found.append(self._indexed[top.indices])
        return np.concatenate(asked), np.concatenate(found)
