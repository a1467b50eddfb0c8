"""The records that share the most rare terms with a query: words, trigrams and pairs of words.

A full TF-IDF product grows quadratically, because of common terms. Here a query looks up only its rarest terms, until
it has read a fixed number of postings, so the cost of a record is bounded however large the tables are.
"""

from functools import reduce
from operator import add

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sparse_dot_topn import sp_matmul_topn

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import CORES, each_shard
from em_pipeline.core.sparse import holders, rows_of, stacked

QUERIES_OF_A_SHARD = 8192
_INDEXED_FOR_A_QUERY = 64  # each product sets up a slot for every indexed record, so a large index needs large shards


def within_budget(queries: csr_array, frequency: np.ndarray, budget: int) -> csr_array:
    """Keeps each query's terms until it would read more postings than this. The columns go from rare to common."""
    read = np.cumsum(frequency[queries.indices], dtype=np.int64)
    read -= np.repeat(np.insert(read, 0, 0)[queries.indptr[:-1]], np.diff(queries.indptr))
    queries.data[read > budget] = 0
    queries.eliminate_zeros()
    return queries


class LexicalIndex:
    def __init__(self, bags: list[csr_array], indexed: Positions, budget: int) -> None:
        """Each bag has a row a record and a column a term. A query reads at most `budget` postings."""
        self._indexed, self._budget = indexed, budget
        frequencies = [holders(bag, indexed).astype(np.int32) for bag in bags]
        frequency = np.concatenate(frequencies)
        usable = np.flatnonzero((frequency > 0) & (frequency <= budget))
        usable = usable[np.argsort(frequency[usable].astype(np.min_scalar_type(budget)), kind="stable")]
        self._frequency = frequency[usable]
        # Each term's column in the index, the rarest first, or -1.
        columns = np.full(len(frequency), -1, np.int32)
        columns[usable] = np.arange(len(usable))
        self._columns = np.split(columns, np.cumsum([len(of_bag) for of_bag in frequencies[:-1]]))
        entries = int(self._frequency.sum())
        by_record = stacked(lambda rows: self._usable_terms(bags, indexed[rows]), len(indexed), entries)
        self._postings = csr_matrix(by_record.T)

    def _usable_terms(self, bags: list[csr_array], records: Positions) -> csr_array:
        parts = []
        for bag, columns in zip(bags, self._columns, strict=True):
            block = bag[records]
            indices = columns[block.indices]
            kept = np.flatnonzero(indices >= 0)
            entries = block.data[kept], indices[kept], np.searchsorted(kept, block.indptr).astype(np.int32)
            parts.append(csr_array(entries, shape=(len(records), len(self._frequency))).sorted_indices())
        return reduce(add, parts)

    def nearest(self, bags: list[csr_array], queries: Positions, k: int) -> tuple[Positions, Positions]:
        """Up to k indexed records for each query, which is a row of `bags`, as two arrays of positions."""
        if not self._postings.nnz:
            return queries[:0], queries[:0]

        def search(batch: Positions) -> tuple[Positions, Positions]:
            vectors = within_budget(self._usable_terms(bags, batch), self._frequency, self._budget)
            top = sp_matmul_topn(csr_matrix(vectors), self._postings, k, n_threads=CORES)  # it keeps the GIL
            return batch[rows_of(top)], self._indexed[top.indices]

        size = max(QUERIES_OF_A_SHARD, len(self._indexed) // _INDEXED_FOR_A_QUERY)
        asked, found = zip(*each_shard(search, [queries], size, "Searching"), strict=True)
        return np.concatenate(asked), np.concatenate(found)
