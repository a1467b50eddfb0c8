"""The intervals against every sample that a small population can give."""

from itertools import product
from math import prod

import pytest
from scipy.stats import beta, hypergeom

from em_pipeline.auditing.estimation import precision, recall
from em_pipeline.store.accuracy import Interval
from em_pipeline.store.audits import Tally


def every_sample(strata):
    """Each stratum is its size, its true pairs and its questions. Gives each outcome's tallies, and its chance."""
    outcomes = [
        [
            (Tally(size, same, asked - same), chance)
            for same in range(asked + 1)
            if (chance := hypergeom.pmf(same, size, true, asked))
        ]
        for size, true, asked in strata
    ]
    return [([tally for tally, _ in outcome], prod(chance for _, chance in outcome)) for outcome in product(*outcomes)]


def holds(interval, truth):
    return interval.low - 1e-4 <= truth <= interval.high + 1e-4


@pytest.mark.parametrize(
    "strata",
    [[(20, 9, 6), (60, 55, 6)], [(20, 20, 6), (60, 58, 6)], [(20, 2, 6), (60, 30, 6)], [(30, 30, 8), (200, 170, 8)]],
)
def test_precision_is_unbiased_and_its_interval_holds_the_truth(strata):
    truth = sum(true for _, true, _ in strata) / sum(size for size, _, _ in strata)
    outcomes = [(precision(tallies), chance) for tallies, chance in every_sample(strata)]
    assert sum(interval.estimate * chance for interval, chance in outcomes) == pytest.approx(truth, abs=1e-4)
    assert sum(chance for interval, chance in outcomes if holds(interval, truth)) >= 0.93


@pytest.mark.parametrize(
    ("misses", "coverage"),
    [
        ([(10, 6, 4), (40, 5, 4)], 0.9),
        ([(10, 0, 4), (40, 0, 4)], 0.9),
        ([(10, 10, 4), (40, 0, 4)], 0.9),
        ([(10, 1, 4), (40, 10, 4)], 0.8),  # ranked the wrong way round
    ],
)
def test_the_interval_of_recall_holds_the_truth(misses, coverage):
    truth = 45 / (45 + sum(true for _, true, _ in misses))
    outcomes = [(recall(tallies[:1], tallies[1:]), chance) for tallies, chance in every_sample([(50, 45, 3), *misses])]
    assert sum(chance for interval, chance in outcomes if interval and holds(interval, truth)) >= coverage


@pytest.mark.parametrize("same", [3, 20, 37])
def test_one_stratum_lies_between_jeffreys_and_clopper_pearson(same):
    interval = precision([Tally(10**7, same, 40 - same)])
    assert beta.ppf(0.025, same, 41 - same) < interval.low < beta.ppf(0.025, same + 0.5, 40.5 - same)
    assert beta.ppf(0.975, same + 0.5, 40.5 - same) < interval.high < beta.ppf(0.975, same + 1, 40 - same)


def test_asking_about_every_pair_gives_the_exact_figures():
    matches, misses = [Tally(4, 2, 2), Tally(6, 6, 0)], [Tally(5, 1, 4), Tally(20, 7, 13)]
    assert precision(matches) == Interval(estimate=0.8, low=0.8, high=0.8)
    assert recall(matches, misses) == Interval(estimate=0.5, low=0.5, high=0.5)


def test_undecided_pairs_may_go_either_way():
    matches, misses = [Tally(10, 8, 0, undecided=2)], [Tally(10, 2, 6, undecided=2)]
    assert precision(matches) == Interval(estimate=1, low=0.8, high=1)
    interval = recall(matches, misses)
    assert (interval.low, interval.high) == pytest.approx((8 / 12, 10 / 12), abs=1e-4)


def test_many_answers_overrule_the_belief_that_far_misses_are_rare():
    interval = recall([Tally(1000, 500, 0)], [Tally(1000, 0, 500), Tally(10_000, 1000, 1000)])
    assert holds(interval, 1000 / 6000)
    assert interval.high - interval.low < 0.03


def test_there_is_no_figure_without_evidence():
    assert precision([]) is None
    assert recall([], [Tally(50, 0, 10)]) is None
    assert recall([Tally(50, 10, 0)], [Tally(50, 0, 0, undecided=3)]) is None
    assert recall([], [Tally(50, 2, 8)]) == Interval(estimate=0, low=0, high=0)
    assert recall([Tally(50, 10, 0)], []) == Interval(estimate=1, low=1, high=1)
