"""Whether two records share what sets each apart from its other close candidates.

An album's songs, a product's colours and a household's members have most of their words in common, and those words may
be rare in the table as a whole. Here a word counts for less the more of the record's close candidates also have it.
"""

import numpy as np
from scipy.sparse import csr_array

from em_pipeline.records.table import Positions
from em_pipeline.records.terms import Terms, row_sums, with_data
from em_pipeline.sharding import Columns, in_shards


def closeness_graph(count: int, left: Positions, right: Positions, similarity: np.ndarray) -> csr_array:
    """A row a record: 1 for its most similar candidate, falling quickly for less similar ones."""
    records, others, similarity = np.append(left, right), np.append(right, left), np.tile(similarity, 2)
    best = np.full(count, 0.3, np.float32)
    np.maximum.at(best, records, similarity)
    relative = similarity / best[records]
    close = relative > 0.6
    return csr_array((relative[close] ** 2, (records[close], others[close])), shape=(count, count))


def distinctive_features(terms: Terms, graph: csr_array, left: Positions, right: Positions) -> Columns:
    words = terms.words.vectors
    present = with_data(words, np.ones(words.nnz, np.float32))

    def side(records: Positions, partners: Positions) -> np.ndarray:
        rows, records = np.unique(records, return_inverse=True)
        own = words[rows]
        holders = (graph[rows] @ present).multiply(present[rows]) + present[rows]
        holders.sort_indices()
        worth = with_data(own, own.data * np.exp(-np.maximum(holders.data - 2, 0) / 2))
        shared = worth[records].multiply(present[partners])
        whole = row_sums(own, own.data)[records] + 1e-6
        return np.stack([row_sums(shared, shared.data), row_sums(worth, worth.data)[records]]) / whole

    def measure(left: Positions, right: Positions) -> Columns:
        shared, total = np.stack([side(left, right), side(right, left)], axis=1)
        sides = {
            "shared": np.sqrt(shared),
            "unshared": np.sqrt(np.abs(total - shared)),
            "share": shared / (total + 0.02),
        }
        return {
            f"distinctive_{name}_{which}": pick(both, axis=0)
            for name, both in sides.items()
            for which, pick in (("less", np.min), ("more", np.max))
        }

    return in_shards(measure, [left, right], "Comparing what sets records apart")
