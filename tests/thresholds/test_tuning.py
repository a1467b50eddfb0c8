import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.resolving.methods import method_of
from em_pipeline.thresholds.em_join import FLOOR
from em_pipeline.thresholds.tuning import Threshold


def tune(values, same=None, found=True, chosen=False, **settings):
    left = np.arange(len(values))
    scores = pd.DataFrame({"left": left, "right": left + len(left), "score": values, "found": found})
    labels = scores[["left", "right"]].assign(same=False if same is None else same, chosen=chosen)
    return method_of(MatchingSettings(**settings)).tune_threshold(scores, labels[:0] if same is None else labels[::-1])


def calibrated(count, seed=0):
    random = np.random.default_rng(seed)
    values = random.beta(0.4, 0.8, count).round(3)
    return values, random.random(count) < values


def test_the_figures_are_those_of_the_threshold_with_lost_pairs_as_misses():
    values, same = calibrated(2000)
    found = np.arange(2000) % 10 > 0
    threshold = tune(values, same, found)
    accepted = found & (values >= threshold.value)
    assert (threshold.basis, threshold.measured_on) == ("labels", 2000)
    assert [threshold.precision, threshold.recall, threshold.f1] == pytest.approx(
        [measure(same, accepted) for measure in (precision_score, recall_score, f1_score)]
    )
    assert 50 < len(threshold.curve) <= 100
    assert threshold.value in [point.threshold for point in threshold.curve]
    assert Threshold.model_validate_json(threshold.model_dump_json()) == threshold


def test_many_labels_move_the_threshold_when_the_scores_are_off():
    values, same = calibrated(3000)
    threshold = tune(values / 3, same)
    best = max(f1_score(same, values >= cut) for cut in np.arange(0.2, 0.6, 0.02))
    assert threshold.value < 0.25
    assert threshold.f1 > best - 0.015


def test_one_odd_label_does_not_drag_the_threshold():
    assert tune([0.9] * 15 + [0.02] + [0.01] * 30, [True] * 16 + [False] * 30).value == 0.5


@pytest.mark.parametrize(("goal", "other"), [("precision", "recall"), ("recall", "precision")])
def test_a_goal_is_met_at_the_least_cost(goal, other):
    values, same = calibrated(400)
    outcomes = [
        {"precision": same[values >= cut].mean(), "recall": (values[same] >= cut).mean()} for cut in set(values)
    ]
    threshold = tune(values, same, **{goal: 0.9})
    assert getattr(threshold, goal) >= 0.9
    assert getattr(threshold, other) == pytest.approx(max(each[other] for each in outcomes if each[goal] >= 0.9))


@pytest.mark.parametrize("settings", [{}, {"precision": 0.9}, {"recall": 0.9}, {"threshold": 0.7}])
def test_the_scores_alone_give_no_figures(settings):
    threshold = tune(calibrated(2000)[0], **settings)
    assert threshold == Threshold(value=threshold.value, basis="given" if "threshold" in settings else "estimate")


@pytest.mark.parametrize(("goal", "measure"), [("precision", precision_score), ("recall", recall_score)])
def test_a_goal_comes_true_if_the_scores_are_calibrated(goal, measure):
    values, same = calibrated(20_000)
    assert measure(same, values >= tune(values, **{goal: 0.9}).value) == pytest.approx(0.9, abs=0.015)


def test_a_threshold_that_the_scores_speak_against_is_told_the_default():
    values, _ = calibrated(2000)
    assert tune(values, threshold=0.99).better == tune(values).value


def test_a_precision_goal_is_not_filled_up_with_hopeless_pairs():
    assert tune([0.99] * 100 + list(np.linspace(0.001, 0.002, 50)), precision=0.8).value > 0.1


def test_chosen_answers_and_a_handful_of_labels_measure_nothing():
    values, same = calibrated(500)
    assert tune(values, same, chosen=True) == tune(values, same, chosen=np.arange(500) >= 15) == tune(values)


def test_unrelated_tables_give_no_matches():
    assert tune([0.01, 0.2, 0.3]).value == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize("settings", [{}, {"precision": 0.99}, {"recall": 0.99}])
def test_no_candidates_is_no_error(settings):
    assert tune([], **settings) == Threshold(value=0.5, basis="estimate")


def test_an_unreachable_goal_says_what_can_be_reached():
    same = np.arange(40) < 20
    with pytest.raises(PipelineError, match=r"recall of 0\.9: the highest, on the labelled pairs, is 0\.75\. Lower"):
        tune(np.where(same, 0.9, 0.1), same, found=np.arange(40) >= 5, recall=0.9)
    with pytest.raises(PipelineError, match=r"precision of 0\.9: no pair scores that high\."):
        tune([0.5, 0.25], precision=0.9)


def test_em_join_descends_in_coarse_steps_and_then_refines():
    # The descent peaks at 0.85, which takes in the non-match at 0.855. One fine step up leaves it out.
    threshold = tune([1, 0.93, 0.865, 0.855, 0.81], [True, True, True, False, False], method="em-join")
    assert (threshold.value, threshold.f1, threshold.basis) == (pytest.approx(0.86), 1, "labels")


def test_em_join_stops_at_the_first_fall_as_published():
    values, same = [1, 0.96, *[0.7] * 5], [True, False, *[True] * 5]
    assert tune(values, same, method="em-join").value == 1


def test_em_join_crosses_a_plateau_and_ends_at_the_floor():
    threshold = tune([0.99, 0.605, 0.3], [True, True, False], found=[True, True, False], method="em-join")
    assert (threshold.value, threshold.f1) == (FLOOR, 1)


def test_em_join_needs_labels_or_a_threshold():
    with pytest.raises(PipelineError, match=r"em-join tunes its threshold on labelled pairs.*--labels"):
        tune([0.9], method="em-join")
    assert tune([0.9], method="em-join", threshold=0.8) == Threshold(value=0.8, basis="given")
