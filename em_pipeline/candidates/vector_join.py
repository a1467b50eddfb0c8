"""Finding the most similar unit vectors without comparing every pair, on FAISS.

`threshold_join` is Algorithm 2 of Santana, Lima and Ribeiro, "EM-Join: Efficient Entity Matching Using Embedding-Based
Similarity Join" (ICEIS 2025). It departs from the paper in searching exactly wherever that costs less than HNSW.
"""

import threading
from contextlib import nullcontext
from typing import Any, NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Neighbours = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]  # query rows, rows, similarities


class Hnsw(NamedTuple):
    links: int
    build_breadth: int
    search_breadth: int
    # Holding the vectors in bfloat16 halves the memory and the time, and leaves similarities good to two decimals.
    compact: bool
    # What adding one vector costs, counted in exact comparisons. A query costs about half as much.
    cost: int


FAST = Hnsw(links=12, build_breadth=24, search_breadth=16, compact=True, cost=8_000)
# The parameters in the paper.
THOROUGH = Hnsw(links=64, build_breadth=32, search_breadth=32, compact=False, cost=30_000)

GPU_MAX_K = 2048
# Past this many neighbours HNSW saves little, and it cannot reach every member of a large group of equal vectors.
HNSW_MAX_K = 256
RESULTS_AT_ONCE = 1 << 22

_gpu_lock = threading.Lock()  # FAISS's GPU indexes are not safe among threads, even for searching

# By default FAISS takes up to a thousand queries one at a time, which is several times slower than a matrix product.
faiss.cvar.distance_compute_blas_threshold = 1024


class VectorIndex:
    """Search by inner product. `query_count`, the number of queries to come, decides whether an index pays off."""

    def __init__(self, vectors: Vectors, query_count: int, hnsw: Hnsw = FAST) -> None:
        self._vectors = np.ascontiguousarray(vectors, dtype=np.float32)
        self._planned = query_count, hnsw
        self._choose(graph=None)

    def _choose(self, graph: Any) -> None:
        """Picks the search that suits this machine. `graph` is an HNSW index, if one has been built."""
        (count, dimensions), (query_count, hnsw) = self._vectors.shape, self._planned
        self._index: Any = None
        if count * query_count <= hnsw.cost * (count + query_count / 2):
            self.kind, self._max_k = "exact", 0
        elif faiss.get_num_gpus():
            self.kind, self._max_k = "gpu", GPU_MAX_K
            with _gpu_lock:
                self._index = faiss.index_cpu_to_all_gpus(faiss.IndexFlatIP(dimensions))
                self._index.add(self._vectors)
        else:
            self.kind, self._max_k = "hnsw", HNSW_MAX_K
            self._index = graph or _build_hnsw(self._vectors, hnsw)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._vectors, self._planned, self._index if self.kind == "hnsw" else None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """A Dask worker chooses anew, since it may have a GPU where the sender has none, or the other way round."""
        self._vectors, self._planned, graph = state
        self._choose(graph)

    def nearest(self, queries: Vectors, k: int) -> Neighbours:
        """Up to k rows for each query, in query order and then from the most similar down."""
        k = min(k, len(self._vectors))
        if not k or not len(queries):
            return _joined([])
        queries = np.ascontiguousarray(queries, dtype=np.float32)
        if k <= self._max_k:
            with _gpu_lock if self.kind == "gpu" else nullcontext():
                similarities, rows = self._index.search(queries, k)
        else:
            similarities, rows = faiss.knn(queries, self._vectors, k, metric=faiss.METRIC_INNER_PRODUCT)
        present = rows >= 0
        return np.repeat(np.arange(len(queries)), present.sum(axis=1)), rows[present], similarities[present]


def threshold_join(indexed: Vectors, queries: Vectors, threshold: float) -> Neighbours:
    """Every pair at least as similar as the threshold, in the order of `VectorIndex.nearest`."""
    index = VectorIndex(indexed, len(queries), THOROUGH)
    parts: list[Neighbours] = []
    pending = np.arange(len(queries))
    k = round(THOROUGH.search_breadth * (2 - threshold))
    while len(pending):
        cut_off = []
        for batch in np.array_split(pending, 1 + len(pending) * k // RESULTS_AT_ONCE):
            asked, rows, similarities = index.nearest(queries[batch], k)
            above = similarities >= threshold
            # A query is finished once it has seen a row below the threshold, or all the rows.
            finished = np.full(len(batch), k >= len(indexed))
            finished[asked[~above]] = True
            kept = above & finished[asked]
            parts.append((batch[asked[kept]], rows[kept], similarities[kept]))
            cut_off.append(batch[~finished])
        pending = np.concatenate(cut_off)
        k *= 8
    query_rows, rows, similarities = _joined(parts)
    order = np.argsort(query_rows, kind="stable")
    return query_rows[order], rows[order], similarities[order]


def _build_hnsw(vectors: Vectors, hnsw: Hnsw) -> Any:
    storage = "SQbf16" if hnsw.compact else "Flat"
    index: Any = faiss.index_factory(vectors.shape[1], f"HNSW{hnsw.links},{storage}", faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction = hnsw.build_breadth
    index.hnsw.efSearch = hnsw.search_breadth
    # FAISS 1.15.1, the oldest version allowed, builds the same graph on any number of threads.
    index.add(vectors)
    return index


def _joined(parts: list[Neighbours]) -> Neighbours:
    nothing = (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))
    query_rows, rows, similarities = map(np.concatenate, zip(nothing, *parts, strict=True))
    return query_rows, rows, similarities
