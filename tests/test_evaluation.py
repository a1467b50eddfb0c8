from itertools import combinations

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.core.errors import PipelineError
from em_pipeline.quality.evaluation import evaluate


def pairs(text, same=True):
    """The pair a1b2 is record 1 of source a with record 2 of source b."""
    rows = [list(pair) for pair in text.split()]
    return pd.DataFrame(rows, columns=["left_source", "left_id", "right_source", "right_id"]).assign(same=same)


def entities(text):
    rows = [
        (*group[at : at + 2], number) for number, group in enumerate(text.split()) for at in range(0, len(group), 2)
    ]
    return pd.DataFrame(rows, columns=["source", "id", "entity_id"])


LINKED = pairs("a1b1 a2b2 a3b3 a1a4"), entities("a1b1a4 a2b2 a3b3 b4")


def test_two_linked_sources_are_judged_by_the_matches_between_them():
    assert evaluate(*LINKED, pairs("b1a1 a1b1 a4b1")) == pytest.approx((1 / 3, 1 / 2, 2 / 5))


def test_a_truth_with_pairs_inside_a_source_is_judged_by_entities():
    assert evaluate(*LINKED, pairs("a1a4 a4b1 a8a9")) == pytest.approx((2 / 5, 2 / 3, 1 / 2))


def test_a_sample_with_non_matches_judges_only_its_own_pairs():
    truth = pairs("a1b1 a2b2 a3b4 a1b4 a2b4", same=[True, False, True, True, False])
    assert evaluate(*LINKED, truth) == pytest.approx((1 / 2, 1 / 3, 2 / 5))


def test_no_matches_score_nothing():
    assert evaluate(pairs(""), entities("a1 b1"), pairs("a1b1")) == (0, 0, 0)


@pytest.mark.parametrize(
    ("same", "message"), [([False, False], "no matching pair"), ([True, False], "both as a match")]
)
def test_a_truth_that_cannot_measure(same, message):
    with pytest.raises(PipelineError, match=message):
        evaluate(*LINKED, pairs("a1b1 b1a1", same))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(*[st.lists(st.integers(0, 3), min_size=7, max_size=7)] * 2)
def test_entities_agree_with_listing_every_pair(found, true):
    said, right = ({f"a{a}a{b}" for a, b in combinations(range(7), 2) if by[a] == by[b]} for by in (found, true))
    result = pd.DataFrame({"source": "a", "id": list("0123456"), "entity_id": found})
    precision, recall, _ = evaluate(pairs(""), result, pairs(" ".join(sorted(right))))
    assert (precision, recall) == (len(said & right) / len(said), len(said & right) / len(right))
