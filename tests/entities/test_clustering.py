from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from em_pipeline.entities.clustering import agglomerate
from em_pipeline.entities.rules import Agreement


def clustered(count, edges, sources=None, exclusive=(False,)):
    members = np.eye(len(exclusive))[np.zeros(count, int) if sources is None else sources]
    frame = pd.DataFrame(edges, columns=["left", "right", "weight"])
    return agglomerate(
        np.arange(count),
        frame,
        members,
        np.ones((len(exclusive),) * 2),
        0.5,
        pd.util.hash_array(np.arange(count)),
        [Agreement.of("", records, records, count) for records in map(np.flatnonzero, members.T[list(exclusive)])],
    )


def partition(groups):
    return {frozenset(np.flatnonzero(groups == group).tolist()) for group in groups}


@pytest.mark.parametrize("seed", range(20))
def test_a_complete_graph_clusters_as_in_scipy(seed):
    weights = np.random.default_rng(seed).random(15 * 14 // 2)
    edges = [(*pair, weight) for pair, weight in zip(combinations(range(15), 2), weights, strict=True)]
    assert partition(clustered(15, edges)) == partition(fcluster(linkage(1 - weights, "average"), 0.5, "distance"))


def test_a_few_false_links_do_not_chain_entities():
    cliques = [(a, b, 0.95) for start in range(0, 200, 10) for a, b in combinations(range(start, start + 10), 2)]
    bridges = [(start + n, start + 10 + n, 0.9) for start in range(0, 190, 10) for n in range(3)]
    assert partition(clustered(200, cliques + bridges)) == {frozenset(range(n, n + 10)) for n in range(0, 200, 10)}


@pytest.mark.parametrize("seed", range(20))
def test_forbidden_pairs_and_exclusive_sources_are_never_joined(seed):
    random = np.random.default_rng(seed)
    sources = random.integers(2, size=12)
    edges = [
        (a, b, -np.inf if random.random() < 0.1 else random.uniform(0.4, 1)) for a, b in combinations(range(12), 2)
    ]
    groups = clustered(12, edges, sources, exclusive=(True, False))
    assert len(set(groups)) < 12
    assert all(groups[a] != groups[b] for a, b, weight in edges if weight < 0 or sources[a] == sources[b] == 0)
