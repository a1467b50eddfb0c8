import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from em_pipeline import Project
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.store.audits import Tally
from em_pipeline.thresholds.audited import Audited
from em_pipeline.thresholds.goals import Goal, check_goal
from em_pipeline.thresholds.tuning import ForGoals, tune_threshold


def tune(values, same=None, counted=True, audited=None, **settings):
    scores = pd.DataFrame({"left": np.arange(len(values)), "right": len(values), "score": values, "found": True})
    labels = scores[["left", "right"]].assign(same=False if same is None else same, chosen=False)
    labels = labels[:0] if same is None else labels
    return tune_threshold(scores, labels, MatchingSettings(**settings), ForGoals(counted, audited))


def miscalibrated(shift, seed=0, count=20_000):
    """Scores from the highest down, and whether each pair is true."""
    random = np.random.default_rng(seed)
    values = np.sort(expit(random.normal(-2, 4, count)))[::-1]
    return values, random.random(count) < expit(logit(values) + shift)


def audit_of(values, same, asked=40, missed=0):
    """Of the results at a threshold of a half, with so many questions in each stratum."""
    accepted = int((values >= 0.5).sum())

    def tallies(cuts):
        strata = np.split(same, (accepted * np.array(cuts)).astype(int))[1:-1]
        counts = [round(asked * stratum.mean()) for stratum in strata]
        return [Tally(len(stratum), count, asked - count) for stratum, count in zip(strata, counts, strict=True)]

    recall = same[:accepted].sum() / (same.sum() + missed)
    return Audited(accepted, tallies([0, 0.35, 0.65, 0.85, 1])[::-1], tallies([1, 1.2, 1.6, 2.5]), recall)


@pytest.mark.parametrize("evidence", ["scores", "labels", "audit"])
@pytest.mark.parametrize("seed", range(6))
def test_asking_for_more_recall_never_accepts_fewer_pairs(evidence, seed):
    random = np.random.default_rng(seed)
    values, same = miscalibrated(random.uniform(-3, 3), seed, count=int(random.integers(100, 1500)))
    audited = audit_of(values, same, asked=10, missed=random.integers(100))
    given = {"scores": {}, "labels": {"same": same}, "audit": {"audited": audited}}[evidence]
    thresholds = [tune(values, **given, recall=goal).value for goal in np.sort(random.uniform(0.3, 0.999, 8))]
    assert (np.diff([tune(values, **given).value, *thresholds]) <= 0).all()


def test_the_scores_alone_never_lower_the_threshold_for_a_precision():
    values, same = miscalibrated(0)
    assert tune(values, precision=0.6).value == tune(values).value
    assert tune(values, audited=audit_of(values, same), precision=0.6).value < 0.2


@pytest.mark.parametrize(("goal", "shift"), [("precision", -3), ("recall", 1.7)])
def test_an_audit_meets_the_goal_that_the_scores_alone_miss(goal, shift):
    values, same = miscalibrated(shift)

    def reached(threshold):
        accepted = values >= threshold.value
        return same[accepted].mean() if goal == "precision" else accepted[same].mean()

    alone, audited = tune(values, **{goal: 0.9}), tune(values, audited=audit_of(values, same), **{goal: 0.9})
    assert reached(alone) < 0.83
    assert (reached(audited), audited.basis) == (pytest.approx(0.9, abs=0.02), "audit")
    assert "rests on the scores alone" in check_goal(Goal(goal, 0.9), alone.basis, alone.is_in_reach).problem
    assert check_goal(Goal(goal, 0.9), audited.basis, audited.is_in_reach).problem is None


def test_a_goal_that_an_audit_puts_out_of_reach_warns_and_does_not_accept_everything():
    values, same = miscalibrated(0)
    threshold = tune(values, audited=audit_of(values, same, missed=same.sum()), recall=0.9)
    assert threshold.value == pytest.approx(0.1, abs=0.04)
    assert "no sensible threshold reaches" in check_goal(Goal("recall", 0.9), "audit", threshold.is_in_reach).problem


def test_copies_inside_a_source_do_not_count_towards_a_goal():
    values, _ = miscalibrated(0, count=2000)
    with_copies = np.append(np.ones(5000), values)
    assert tune(with_copies, counted=with_copies < 1, precision=0.99).value == tune(values, precision=0.99).value


def test_asking_for_more_recall_never_gives_fewer_links(first_run):
    """Through the clustering too, which may turn down a pair that the threshold accepts."""
    findings = Project(first_run).findings()
    for seed in range(8):
        noise = np.random.default_rng(seed).normal(0, 3, len(findings.scores))
        scores = findings.scores.assign(score=expit(logit(findings.scores["score"].clip(0.01, 0.99)) + noise))
        links = []
        for goal in (None, 0.5, 0.8, 0.9, 0.93, 0.96, 0.99, 1):
            threshold = tune_threshold(scores, findings.labels, MatchingSettings(recall=goal))
            links.append(len(findings.link(findings.serialized, scores, threshold.value, findings.labels).matches))
        assert links == sorted(links)
        assert links[0] < links[-1]
