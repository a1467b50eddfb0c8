"""Local IDF: whether two records share what sets each apart from its other close candidates.

An album's songs, a product's colours and a household's members have most of their words in common, and those words may
be rare in the table as a whole. Here a word counts for less the more of the record's close candidates also have it.
"""

import numpy as np
from scipy.sparse import csr_array

from em_pipeline.comparisons.words import less_and_more
from em_pipeline.core.pairs import Measure, Positions
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import row_sums, rows_of, stacked, summed_rows, with_data
from em_pipeline.records.terms import Terms


def _closeness_graph(count: int, left: Positions, right: Positions, similarity: np.ndarray) -> csr_array:
    """A row a record: 1 for its most similar candidate, falling quickly for less similar ones."""
    best = np.full(count, 0.3, np.float32)
    for records in (left, right):
        np.maximum.at(best, records, similarity)
    sides = []
    for records, others in ((left, right), (right, left)):
        relative = similarity / best[records]
        close = relative > 0.6
        sides.append(csr_array((relative[close] ** 2, (records[close], others[close])), shape=(count, count)))
    return sides[0] + sides[1]


def local_idf(terms: Terms, left: Positions, right: Positions, similarity: np.ndarray) -> Measure:
    """The arguments describe all the candidates."""
    words = terms.words.vectors
    graph = _closeness_graph(words.shape[0], left, right, similarity)

    def worth_of(rows: slice) -> csr_array:
        own, near = words[rows], graph[rows]
        mine, theirs = (with_data(block, np.ones_like(block.data)) for block in (own, words[near.indices]))
        both = mine[rows_of(near)].multiply(theirs)
        holders = summed_rows(both, near) + mine
        return with_data(own, own.data * np.exp(-np.maximum(holders.data - 2, 0) / 2))

    worth = stacked(worth_of, words.shape[0], words.nnz)
    whole = row_sums(words, words.data) + 1e-6
    totals = row_sums(worth, worth.data) / whole

    def side(records: Positions, partners: Positions) -> np.ndarray:
        theirs = worth[partners]
        shared = worth[records].multiply(with_data(theirs, np.ones_like(theirs.data)))
        return np.stack([row_sums(shared, shared.data) / whole[records], totals[records]])

    def measure(left: Positions, right: Positions) -> Columns:
        shared, total = np.stack([side(left, right), side(right, left)], axis=1)
        sides = {
            "shared": np.sqrt(shared),
            "unshared": np.sqrt(np.abs(total - shared)),
            "share": shared / (total + 0.02),
        }
        return {
            name: values for of, both in sides.items() for name, values in less_and_more(f"local_{of}", both).items()
        }

    return measure
