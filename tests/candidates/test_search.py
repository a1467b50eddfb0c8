import numpy as np
import pandas as pd

from em_pipeline.candidates.lexical import LexicalIndex
from em_pipeline.candidates.search import find_candidates
from em_pipeline.settings import MatchingSettings
from tests.library import labels_of, mistyped, people, records_of, serialized_of


def linked():
    left = people(150)
    return records_of(a=left, b=[mistyped(person, n) for n, person in enumerate(left)])


def test_lexical_search_within_its_budget_is_the_exact_top_k():
    terms = serialized_of(linked()).terms
    bags = [terms.words.vectors, terms.trigrams.vectors]
    dense = sum((bag @ bag.T).toarray() for bag in bags)
    asked, found = LexicalIndex(terms, np.arange(150, 300)).nearest(bags, np.arange(150), 5)
    expected = np.sort(dense[:150, 150:], axis=1)[:, -5:]
    np.testing.assert_allclose(np.sort(dense[asked, found].reshape(150, 5), axis=1), expected, atol=1e-5)


def test_the_papers_join_is_every_pair_above_its_floor():
    records = linked()
    vectors = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    settings = MatchingSettings(method="em-join")
    found = find_candidates(serialized_of(records, method="em-join"), vectors, labels_of(records), settings)
    expected = np.argwhere(vectors[:150] @ vectors[150:].T >= 0.6) + np.array([0, 150])
    np.testing.assert_array_equal(found[["left", "right"]], expected)


def test_proposed_pairs_are_considered_only_between_compared_sources():
    records = linked()
    given = serialized_of(records), np.zeros((300, 2), np.float32), labels_of(records), MatchingSettings()
    proposed = pd.DataFrame({"left": 0, "right": np.arange(1, 300)})
    assert find_candidates(*given, proposed=proposed).query("left == 0")["right"].tolist() == list(range(150, 300))
