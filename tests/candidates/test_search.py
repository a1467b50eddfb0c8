from collections import defaultdict
from itertools import combinations

import numpy as np

from em_pipeline.candidates import search, word_pairs
from em_pipeline.candidates.lexical import LexicalIndex
from em_pipeline.candidates.search import find_candidates
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.resolving.methods import method_of
from tests.library import labels_of, mistyped, people, records_of, serialized_of


def linked():
    left = people(150)
    return records_of(a=left, b=[mistyped(person, n) for n, person in enumerate(left)])


def test_lexical_search_within_its_budget_is_the_exact_top_k():
    terms = (serialized := serialized_of(linked())).terms
    bags = [terms.words.vectors, terms.trigrams.vectors]
    dense = sum((bag @ bag.T).toarray() for bag in bags)
    asked, found = LexicalIndex(serialized, 20_000, common_from=1000).nearest(np.arange(150), 1, 5)
    expected = np.sort(dense[:150, 150:], axis=1)[:, -5:]
    np.testing.assert_allclose(np.sort(dense[asked, found].reshape(150, 5), axis=1), expected, atol=1e-5)


def common_words(count, seed):
    """No word is rare, and few records share two."""
    words = np.random.default_rng(seed).integers(40, size=(count, 5))
    return [{f"c{column}": f"w{column}x{word}" for column, word in enumerate(row)} for row in words]


def test_word_pairs_agree_with_listing_each_records_pairs():
    rows = common_words(500, 0) + [{"c0": "w0x0", "c1": "w1x0", "c2": f"rare{n}"} for n in range(20)]
    serialized = serialized_of(records_of(a=rows))
    holders = defaultdict(list)
    for record, text in enumerate(serialized.texts):
        for pair in combinations(sorted(text.split()), 2):
            holders[pair].append(record)
    holdings = word_pairs.word_pairs(serialized.segments.words[0], np.ones(len(rows), bool), 0, 2, record_bits=10)
    found = word_pairs.shared_pairs(holdings, 10, len(rows))
    found = [sorted(records.tolist()) for records in np.split(found.indices, found.indptr[1:-1])]
    assert sorted(found) == sorted(records for records in holders.values() if 1 < len(records) <= 10)


def test_records_are_found_when_each_of_their_words_is_too_common_to_look_up(monkeypatch):
    monkeypatch.setattr(search, "_POSTINGS_IN_ALL", 0)
    rows = common_words(4000, 0)
    records = records_of(a=rows, b=[row | {"c0": ""} for row in rows])
    found = find_candidates(serialized_of(records), np.zeros((8000, 2), "f"), labels_of(records))
    assert (found["right"] - found["left"] == 4000).sum() > 3950


def test_the_papers_join_is_every_pair_above_its_floor():
    records = linked()
    vectors = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    settings = MatchingSettings(method="em-join")
    found = find_candidates(
        serialized_of(records, method="em-join"), vectors, labels_of(records), method_of(settings).search
    )
    expected = np.argwhere(vectors[:150] @ vectors[150:].T >= 0.6) + np.array([0, 150])
    np.testing.assert_array_equal(found[["left", "right"]], expected)
