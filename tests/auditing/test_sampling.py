"""The pools and the sample against a plain listing of the pairs, on random small results."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

from em_pipeline.auditing.pools import Linked
from em_pipeline.auditing.sampling import Sampler
from em_pipeline.core.pairs import from_keys
from em_pipeline.quality.evaluation import evaluate
from em_pipeline.records.table import Records

EVERY_PAIR = 10_000


def keys(pairs):
    return [left << 32 | right for left, right in pairs]


def random_results(seed, across, count=24):
    random = np.random.default_rng(seed)
    sources, groups = np.arange(count) * (1 + across) // count, pd.factorize(random.integers(0, 12, count))[0]

    def some(pairs, share):
        table = from_keys(np.array([key for key in keys(pairs) if random.random() < share], np.int64))
        return table.assign(score=random.random(len(table)), similarity=random.random(len(table)))

    pairs = list(combinations(range(count), 2))
    matches = some([(left, right) for left, right in pairs if groups[left] == groups[right]], 0.7)
    return Linked(sources, groups, matches, some(pairs, 0.1), across)


def listed(linked):
    """The pairs that are matched, and those that are missed."""
    sources, groups = linked.sources, linked.groups
    counted = {
        pair for pair in combinations(range(len(groups)), 2) if not linked.across or len({*sources[[*pair]]}) == 2
    }
    if linked.across:
        matched = counted & set(zip(linked.matches["left"], linked.matches["right"], strict=True))
    else:
        matched = {(left, right) for left, right in counted if groups[left] == groups[right]}

    def entities(pair):
        return frozenset((groups[record], sources[record]) for record in pair)

    neighbours = set(zip(linked.neighbours["left"], linked.neighbours["right"], strict=True))
    in_question = {entities(pair) for pair in neighbours & counted - matched}
    return matched, {pair for pair in counted - matched if entities(pair) in in_question}


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_strata_hold_each_pair_once(seed, across):
    linked = random_results(seed, across)
    sampler = Sampler(linked)
    drawn = sampler.draw(EVERY_PAIR, {}, np.random.default_rng(seed))
    for is_matched, pairs in zip((True, False), listed(linked), strict=True):
        assert {key for key, stratum in drawn.items() if sampler.strata[stratum].matched == is_matched} == {
            *keys(pairs)
        }
    assert Counter(drawn.values()) == {number: stratum.size for number, stratum in enumerate(sampler.strata)}


@pytest.mark.parametrize("across", [False, True])
def test_the_matches_are_the_pairs_that_evaluate_counts(across):
    linked = random_results(0, across)
    sampler, ids = Sampler(linked), pd.Index([f"{number:02}" for number in range(24)])
    drawn = sampler.draw(EVERY_PAIR, {}, np.random.default_rng(0))
    matched = from_keys(np.array([key for key, stratum in drawn.items() if sampler.strata[stratum].matched]))
    records = Records({str(source): pd.DataFrame(index=ids[linked.sources == source]) for source in {*linked.sources}})
    entities, truth = records.keys.assign(entity_id=linked.groups), records.named(matched).assign(same=True)
    assert evaluate(records.named(linked.matches), entities, truth) == (1, 1, 1)


@pytest.mark.parametrize("across", [False, True])
def test_the_pairs_of_a_stratum_have_one_chance_although_it_is_drawn_in_two_parts(across):
    sampler, random, seen = Sampler(random_results(1, across)), np.random.default_rng(0), Counter()
    for _ in range(250):
        first = sampler.draw(5, {}, random)
        second = sampler.draw(10, first, random)
        assert len(first | second) == 15
        seen.update([*first, *second])
    strata = pd.Series(sampler.draw(EVERY_PAIR, {}, random))
    for _, members in strata.groupby(strata):
        assert len(members) == 1 or chisquare([seen[key] for key in members.index]).pvalue > 0.001


def test_huge_entities_are_sampled_without_listing_their_pairs():
    groups = np.repeat([0, 1], 200_000)
    matches = pd.DataFrame({"left": [0, 200_000], "right": [1, 200_001], "score": 0.9})
    neighbours = pd.DataFrame({"left": [0], "right": 200_000, "score": 0.1, "similarity": 0.5})
    sampler = Sampler(Linked(np.zeros_like(groups), groups, matches, neighbours, across=False))
    assert sum(stratum.size for stratum in sampler.strata) == 400_000 * 399_999 // 2
    assert len(sampler.draw(100, {}, np.random.default_rng(0))) == 100
