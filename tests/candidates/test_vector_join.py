import pickle

import faiss
import numpy as np
import pytest

from em_pipeline.candidates import vector_join
from em_pipeline.candidates.vector_join import FAST, THOROUGH, VectorIndex, threshold_join


def clustered(count, seed, clusters=100, noise=0.3):
    centres = np.random.default_rng(0).normal(size=(clusters, 32))
    random = np.random.default_rng(seed)
    vectors = centres[random.integers(clusters, size=count)] + noise * random.normal(size=(count, 32))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(params=["exact", "hnsw", "gpu"])
def kind(request, monkeypatch):
    """Makes every search of the test take one way, whatever its size."""
    if request.param == "gpu" and not faiss.get_num_gpus():
        pytest.skip("needs faiss-gpu and a GPU")
    if request.param == "hnsw":
        monkeypatch.setattr(faiss, "get_num_gpus", lambda: 0)
    if request.param != "exact":
        monkeypatch.setattr(vector_join, "THOROUGH", THOROUGH._replace(cost=0))
    return request.param


def index_of(vectors, kind):
    index = VectorIndex(vectors, 1, FAST if kind == "exact" else FAST._replace(cost=0))
    assert index.kind == kind
    return index


def test_nearest_agrees_with_a_matrix_product(kind):
    vectors, queries = clustered(2000, 1), clustered(200, 2)
    products = queries @ vectors.T
    asked, rows, similarities = index_of(vectors, kind).nearest(queries, 5)
    assert asked.tolist() == np.repeat(np.arange(200), 5).tolist()
    assert similarities == pytest.approx(products[asked, rows], abs=0.005 if kind == "hnsw" else 1e-5)
    assert (np.diff(similarities.reshape(200, 5)) <= 0).all()
    among_best = products[asked, rows] >= np.sort(products)[asked, -5]
    assert among_best.mean() >= (0.9 if kind == "hnsw" else 1)


def test_an_index_can_be_sent_to_a_worker(kind):
    index, queries = index_of(clustered(500, 1), kind), clustered(20, 2)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(index)).nearest(queries, 3), index.nearest(queries, 3))


def test_asking_for_more_than_there_is_gives_each_row_once(kind):
    asked, rows, _ = index_of(clustered(3, 1), kind).nearest(clustered(2, 2), 10)
    assert sorted(zip(asked, rows, strict=True)) == [(query, row) for query in range(2) for row in range(3)]


@pytest.mark.parametrize("clusters", [100, 8, 1])  # the last has more neighbours than a GPU can return
def test_threshold_join_cuts_nothing_off(kind, clusters, monkeypatch):
    monkeypatch.setattr(vector_join, "RESULTS_AT_ONCE", 5000)
    vectors, queries = clustered(2500, 1, clusters), clustered(60, 2, clusters)
    products = queries @ vectors.T
    asked, rows, similarities = threshold_join(vectors, queries, 0.7)
    pairs = set(zip(asked, rows, strict=True))
    expected = set(zip(*np.nonzero(products >= 0.70001), strict=True))
    assert len(pairs) == len(asked)
    assert len(pairs & expected) >= (0.98 if kind == "hnsw" else 1) * len(expected) > 0
    assert similarities == pytest.approx(products[asked, rows], abs=1e-5)
    assert similarities.min() >= 0.7
    assert (np.diff(asked) >= 0).all()


def test_threshold_join_finds_every_copy_of_a_vector(kind):
    vectors = np.concatenate([np.repeat(clustered(1, 3), 600, axis=0), clustered(1000, 1)])
    assert sorted(threshold_join(vectors, vectors[:1], 0.999)[1]) == list(range(600))


@pytest.mark.parametrize(("indexed", "queries"), [(0, 4), (4, 0), (0, 0)])
def test_nothing_to_search_gives_nothing(indexed, queries):
    vectors, asked = clustered(indexed, 1), clustered(queries, 2)
    for result in VectorIndex(vectors, queries).nearest(asked, 3), threshold_join(vectors, asked, 0.5):
        assert [(len(part), part.dtype.name) for part in result] == [(0, "int64"), (0, "int64"), (0, "float32")]


def test_an_index_is_built_only_when_it_saves_work():
    vectors = clustered(20_000, 1)
    assert VectorIndex(vectors, 1000).kind == "exact"
    assert VectorIndex(vectors[:1000], 1_000_000).kind == "exact"
    assert VectorIndex(vectors, len(vectors)).kind != "exact"


def test_the_number_of_threads_changes_nothing(kind):
    vectors, before, results = clustered(3000, 1), faiss.omp_get_max_threads(), []
    try:
        for threads in (1, 3):
            faiss.omp_set_num_threads(threads)
            results.append(index_of(vectors, kind).nearest(vectors, 5)[1])
    finally:
        faiss.omp_set_num_threads(before)
    assert np.array_equal(*results)
