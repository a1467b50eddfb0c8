import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.graph.matching_list import ENTRY, MatchingList, entries, merged

NODE = st.integers(0, 7)
PAIRS = st.lists(st.tuples(NODE, NODE).filter(lambda pair: pair[0] != pair[1]), max_size=8)


def found(pairs):
    return entries(*np.array(pairs, dtype=int).reshape(-1, 2).T, 0)


def as_lists(listed):
    return {node: listed["other"][listed["node"] == node].tolist() for node in listed["node"].tolist()}


def test_the_example_in_the_paper():
    to_first = np.array([0, 0, 0.8, 0.9, 0.7])
    listed = merged(np.empty(0, ENTRY), found([(1, 2), (1, 3), (1, 4)]), 2, lambda a, b: to_first[np.maximum(a, b)])
    assert as_lists(listed) == {1: [3, 2], 2: [1], 3: [1], 4: [1]}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(PAIRS, max_size=4), st.integers(1, 3))
def test_lists_agree_with_plain_loops_while_similarities_drift(increments, length):
    stored, expected = MatchingList.empty(length), {}
    for seed, pairs in enumerate(increments):
        table = np.random.default_rng(seed).random((8, 8))
        before = stored.get(np.unique(np.array(pairs, dtype=int)))
        stored.put(merged(before, found(pairs), length, lambda a, b, table=table: table[a, b]))
        listed = stored.get(np.arange(8))
        for node, other in pairs + [pair[::-1] for pair in pairs]:
            expected[node] = sorted({other, *expected.get(node, [])}, key=table[node].__getitem__)[::-1][:length]
        assert as_lists(listed) == expected
        assert (np.diff(listed["node"]) >= 0).all()
