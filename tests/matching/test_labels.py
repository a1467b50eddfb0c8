"""Labels are obeyed, teach the scorer, and never leave the result worse than none."""

import random

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from em_pipeline.candidates.search import candidate_recall
from em_pipeline.core.pairs import label_of
from tests.library import f1, mistyped, people, records_of, resolve

COUNT = 400


@pytest.fixture(scope="module")
def noisy():
    left = people(COUNT + 200)
    right = [mistyped(mistyped(person, n, 3), -n, 0) for n, person in enumerate(left[:COUNT])] + people(200, seed=1)
    records = records_of(a=left, b=right)
    return records, {frozenset((f"a{n}", f"b{n}")) for n in range(COUNT)}, resolve(records)


@pytest.mark.parametrize(("matches", "others"), [(1, 0), (0, 3), (60, 0), (6, 6), (15, 15)])
def test_a_few_labels_or_only_positive_ones_do_no_harm(noisy, matches, others):
    records, truth, unlabelled = noisy
    pairs = [(f"a{n}", f"b{n}", True) for n in range(matches)] + [(f"a{n}", f"b{n + 1}", False) for n in range(others)]
    assert f1(resolve(records, pairs).matches, truth) >= f1(unlabelled.matches, truth) - 0.002


def test_a_labelled_pair_comes_out_as_labelled_whatever_it_looks_like(noisy):
    result = resolve(noisy[0], [("a1", "b1", False), ("a500", "b500", True), ("a501", "a502", True)])
    assert frozenset(("a1", "b1")) not in result.matches
    assert {frozenset(("a500", "b500")), frozenset(("a501", "a502"))} <= result.matches & result.entities
    assert candidate_recall(result.candidates, result.labels) == 0


def test_same_outranks_different_which_outranks_exact_copies():
    ann, bob, eve = people(3)
    records = records_of(a=[ann, ann, ann, bob, eve, people(1, seed=5)[0]])
    result = resolve(records, [("a0", "a1", False), ("a3", "a4", True), ("a4", "a5", True), ("a3", "a5", False)])
    assert result.entities == {frozenset(("a0", "a2")), frozenset(("a3", "a4", "a5"))}
    assert result.linkage.conflicts.to_numpy().tolist() == [[3, 5, "labelled different"]]
    assert frozenset(("a3", "a5")) not in result.matches


def editions(count):
    """Pairs that look alike, where only labels can tell that an upgrade is another product and a box is not."""
    draw = random.Random(0)
    titles = [f"{person['name']} {person['street']}" for person in people(count)]
    same = [draw.random() < 0.5 for _ in titles]
    right = [{"title": f"{title} {'boxed' if match else 'upgrade'}"} for title, match in zip(titles, same, strict=True)]
    return records_of(a=[{"title": title} for title in titles], b=right), same


def test_labels_teach_what_the_prior_cannot_know():
    records, same = editions(500)
    result = resolve(records, [(f"a{n}", f"b{n}", same[n]) for n in range(150)])
    assert f1(result.matches, {frozenset((f"a{n}", f"b{n}")) for n in range(500) if same[n]}) > 0.98


def test_labelled_pairs_are_scored_out_of_fold():
    records, _ = editions(400)
    coin = np.random.default_rng(0).random(400) < 0.5
    result = resolve(records, [(f"a{n}", f"b{n}", bool(coin[n])) for n in range(400)])
    known, scores = label_of(result.scores, result.labels), result.scores["score"]
    area_under_curve = mannwhitneyu(scores[known == 1], scores[known == 0]).statistic / coin.sum() / (~coin).sum()
    assert area_under_curve < 0.6
