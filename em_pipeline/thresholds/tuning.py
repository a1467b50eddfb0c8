"""Choosing the threshold.

The evidence is the labelled pairs when there are enough of them, and otherwise the scores themselves, which are
probabilities. A precision or a recall that is asked for goes by an audit before either. Answers that review chose to
ask for are mostly hard cases, so they never measure accuracy, and neither do the scores.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.thresholds.audited import Audited, audited_ranking
from em_pipeline.thresholds.em_join import FLOOR, find_optimal_threshold
from em_pipeline.thresholds.goals import Basis, Choice, Goal, threshold_for
from em_pipeline.thresholds.sweep import Ranking, Sweep

MORE_LIKELY_THAN_NOT = 0.5
MIN_LABELS_OF_EACH_KIND = 10
IMAGINED_MATCHES = 300
POOR_F1 = 0.5
CURVE_THRESHOLDS = np.arange(1, 100) / 100


class Point(BaseModel):
    threshold: float
    precision: float
    recall: float
    f1: float


class Threshold(BaseModel):
    """A pair matches when its score is at least `value`. There are figures only if labelled pairs measured them."""

    value: float
    basis: Basis
    is_in_reach: bool = True  # whether an audit leaves hope of the precision or the recall that was asked for
    better: float | None = None  # the default threshold, if the scores alone say that this one is far worse
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    measured_on: int = 0  # how many labelled pairs
    curve: list[Point] = []


class ForGoals(NamedTuple):
    """What a precision or a recall goes by, beside the scores and the labels."""

    counted: np.ndarray | bool = True  # a mask of the scores: copies inside a source are no matches between sources
    audited: Audited | None = None


SCORES_ALONE = ForGoals()


def tune_threshold(
    scores: pd.DataFrame, labels: pd.DataFrame, settings: MatchingSettings, for_goals: ForGoals = SCORES_ALONE
) -> Threshold:
    """`scores` has left, right, score and found, with every labelled pair; `labels` has left, right, same, chosen."""
    sample, found = labels[~labels["chosen"].astype(bool)], scores["found"].to_numpy(bool)
    labelled = _labelled_ranking(scores, sample) if _has_both_kinds(sample, MIN_LABELS_OF_EACH_KIND) else None
    evidence = labelled or _expected_ranking(_values(scores)[found])
    default = _best_f1(evidence) if labelled else _best_expected_f1(evidence)
    basis: Basis = "labels" if labelled else "estimate"
    choice = Choice(default)
    if settings.threshold is not None:
        basis, choice = "given", Choice(settings.threshold)
    elif goal := Goal.of(settings):
        counted = _values(scores)[found & for_goals.counted]
        if for_goals.audited and len(counted):
            basis, ranking = "audit", audited_ranking(counted, for_goals.audited)
        else:
            ranking = labelled or _expected_ranking(counted)
        choice = threshold_for(goal, ranking, basis, default)
    threshold = Threshold(value=choice.value, basis=basis, is_in_reach=choice.is_in_reach)
    if labelled:
        return _measured(threshold, labelled, len(sample))
    chosen_f1, default_f1 = evidence.at([choice.value, default]).f1
    return threshold.model_copy(update={"better": default}) if chosen_f1 < POOR_F1 <= default_f1 else threshold


def tune_cosine(
    scores: pd.DataFrame, labels: pd.DataFrame, settings: MatchingSettings, for_goals: ForGoals = SCORES_ALONE
) -> Threshold:
    """As `tune_threshold`, for scores that are no probabilities. As in the paper, it goes by labels alone."""
    sample = labels[~labels["chosen"].astype(bool)]
    value = settings.threshold
    if value is None:
        if not _has_both_kinds(labels, 1):
            raise PipelineError(
                "The method em-join tunes its threshold on labelled pairs, both matches and non-matches. Give some "
                "with --labels, set `matching.threshold` in pipeline.yaml, or use the default method."
            )
        ranking = _labelled_ranking(scores, labels)
        # The paper joins the records that appear in a label, and starts from that join's most similar pair.
        labelled = np.union1d(labels["left"], labels["right"])
        joined = scores["found"].astype(bool) & scores["left"].isin(labelled) & scores["right"].isin(labelled)
        value = find_optimal_threshold(ranking, float(_values(scores[joined]).max(initial=FLOOR)))
        if goal := Goal.of(settings):
            value = threshold_for(goal, ranking, "labels", default=value).value
    threshold = Threshold(value=value, basis="labels" if settings.threshold is None else "given")
    if not _has_both_kinds(sample, 1):
        return threshold
    return _measured(threshold, _labelled_ranking(scores, sample), len(sample), lowest=min(FLOOR, value))


def _has_both_kinds(labels: pd.DataFrame, at_least: int) -> bool:
    matches = int(labels["same"].sum())
    return min(matches, len(labels) - matches) >= at_least


def _values(scores: pd.DataFrame) -> np.ndarray:
    values = scores["score"].to_numpy()
    return values if values.dtype.kind == "f" else values.astype(np.float64)


def _labelled_ranking(scores: pd.DataFrame, labels: pd.DataFrame) -> Ranking:
    found = scores.loc[scores["found"].astype(bool) & scores["left"].isin(labels["left"]), ["left", "right", "score"]]
    pairs = found.merge(labels[["left", "right", "same"]], on=["left", "right"])
    return Ranking(_values(pairs), pairs["same"], missed=labels["same"].sum() - pairs["same"].sum())


def _expected_ranking(probabilities: np.ndarray) -> Ranking:
    return Ranking(probabilities, probabilities)


def _best_f1(ranking: Ranking) -> float:
    """Of the thresholds within one standard error of the best F1, the nearest to a half: labels are only a sample."""
    sweep = ranking.at(np.append(ranking.sweep().thresholds, MORE_LIKELY_THAN_NOT))
    best = int(sweep.f1.argmax())
    as_good = sweep.thresholds[sweep.f1 >= sweep.f1[best] - _f1_standard_error(sweep, best)]
    return float(as_good[np.abs(as_good - MORE_LIKELY_THAN_NOT).argmin()])


def _best_expected_f1(ranking: Ranking) -> float:
    """For probabilities, the best threshold is half the best F1. Certain matches are imagined beside the real ones,
    so that tables with few or no matches get a threshold near a half, and not one low enough to find some."""
    if not len(ranking.scores):
        return MORE_LIKELY_THAN_NOT
    sweep = ranking.sweep()
    f1 = 2 * (sweep.correct + IMAGINED_MATCHES) / (sweep.accepted + sweep.true_pairs + 2 * IMAGINED_MATCHES)
    return round(float(f1.max()) / 2, 3)


def _f1_standard_error(sweep: Sweep, place: int) -> float:
    """F1 is 2J / (1 + J), where J is a proportion: the correct pairs among those that are accepted or true."""
    count = sweep.accepted[place] + sweep.true_pairs - sweep.correct[place]
    share = (sweep.correct[place] + 2) / (count + 4)  # smoothed, since a perfect small sample is no certainty
    return float(2 * np.sqrt(share * (1 - share) / count) / (1 + share) ** 2)


def _measured(threshold: Threshold, labelled: Ranking, label_count: int, lowest: float = 0) -> Threshold:
    at = labelled.at(threshold.value)
    curve = labelled.at(np.union1d(CURVE_THRESHOLDS[lowest <= CURVE_THRESHOLDS], [threshold.value]))
    points = np.column_stack([curve.thresholds, curve.precision, curve.recall, curve.f1])[curve.accepted > 0]
    figures = {
        "precision": float(at.precision[0]) if at.accepted[0] else None,
        "recall": float(at.recall[0]),
        "f1": float(at.f1[0]),
        "measured_on": label_count,
        "curve": [Point(threshold=t, precision=p, recall=r, f1=f) for t, p, r, f in points],
    }
    return threshold.model_copy(update=figures)
