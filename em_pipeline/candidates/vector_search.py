"""The two ways to find candidates by their vectors. Each gives the keys of pairs, and imports FAISS when it runs."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from em_pipeline.core.pairs import Positions, Vectors, pair_keys
from em_pipeline.core.sharding import each_shard

# For each source: its searchable records, and each group of records that looks among them, with its k.
Plan = list[tuple[Positions, list[tuple[Positions, int]]]]
VectorSearch = Callable[[Plan, Vectors], Positions]

_QUERIES_OF_A_SHARD = 8192
_VECTOR_SHARE = 3  # vector search adds one neighbour for this many lexical ones


def nearest_vectors(plan: Plan, embeddings: Vectors) -> Positions:
    from em_pipeline.candidates.vector_join import VectorIndex

    keys = [np.empty(0, np.int64)]
    for indexed, askers in plan:
        index = VectorIndex(embeddings[indexed], sum(len(queries) for queries, _ in askers))
        for queries, k in askers:
            keys += _pairs(partial(index.nearest, k=k // _VECTOR_SHARE + 1), indexed, queries, embeddings)
    return np.concatenate(keys)


def _pairs(nearest: Callable, indexed: Positions, queries: Positions, embeddings: Vectors) -> Iterable[Positions]:
    def search(records: Positions, vectors: np.ndarray) -> Positions:
        rows, found, _ = nearest(vectors)
        return pair_keys(records[rows], indexed[found])

    return each_shard(search, [queries, embeddings[queries]], _QUERIES_OF_A_SHARD, "Searching vectors", threads=1)


def vectors_within(floor: float, plan: Plan, embeddings: Vectors) -> Positions:
    """Every pair whose cosine reaches the floor."""
    from em_pipeline.candidates.vector_join import threshold_join

    keys, joined = [np.empty(0, np.int64)], set()
    for indexed, askers in plan:
        for queries, _ in askers:
            sides = frozenset([indexed.tobytes(), queries.tobytes()])
            if sides not in joined:  # the join is symmetric, so one direction finds all
                joined.add(sides)
                rows, found, _ = threshold_join(embeddings[indexed], embeddings[queries], floor)
                keys.append(pair_keys(queries[rows], indexed[found]))
    return np.concatenate(keys)
