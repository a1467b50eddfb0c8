"""Choosing the threshold, and saying how accurate it is likely to be.

The evidence is the labelled pairs when there are enough of them, and otherwise the scores themselves, which are
probabilities. Answers that review chose to ask for are mostly hard cases, so they never measure accuracy.
"""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.thresholds.em_join import FLOOR, find_optimal_threshold
from em_pipeline.thresholds.sweep import Ranking, Sweep

MORE_LIKELY_THAN_NOT = 0.5
MIN_LABELS_OF_EACH_KIND = 10
IMAGINED_MATCHES = 300
CURVE_THRESHOLDS = np.arange(1, 100) / 100


class Point(BaseModel):
    threshold: float
    precision: float
    recall: float
    f1: float


class Threshold(BaseModel):
    """A pair matches when its score is at least `value`. The figures are None where there is nothing to go by."""

    value: float
    basis: Literal["labels", "estimate", "given"]
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    # How many labelled pairs the figures were measured on: 0 when they are estimates.
    measured_on: int = 0
    curve: list[Point] = []


def tune_threshold(scores: pd.DataFrame, labels: pd.DataFrame, settings: MatchingSettings) -> Threshold:
    """`scores` has left, right, score and found, with every labelled pair; `labels` has left, right, same, chosen."""
    sample = labels[~labels["chosen"].astype(bool)]
    measured = _has_both_kinds(sample, MIN_LABELS_OF_EACH_KIND)
    if measured:
        ranking = _labelled_ranking(scores, sample)
    else:
        probabilities = _values(scores)[scores["found"].to_numpy(bool)]
        ranking = Ranking(probabilities, probabilities)
    if settings.threshold is not None:
        return _described(settings.threshold, "given", ranking, len(sample) * measured)
    value = _meet_goal(ranking, settings, measured)
    if value is None:
        value = _best_f1(ranking) if measured else _best_expected_f1(ranking)
    return _described(value, "labels" if measured else "estimate", ranking, len(sample) * measured)


def tune_cosine(scores: pd.DataFrame, labels: pd.DataFrame, settings: MatchingSettings) -> Threshold:
    """As `tune_threshold`, for scores that are no probabilities."""
    sample = labels[~labels["chosen"].astype(bool)]
    value = settings.threshold
    if value is None:
        if not _has_both_kinds(labels, 1):
            raise PipelineError(
                "The method em-join tunes its threshold on labelled pairs, both matches and non-matches. Give some "
                "with --labels, set `matching.threshold` in pipeline.yaml, or use the default method."
            )
        ranking = _labelled_ranking(scores, labels)
        value = _meet_goal(ranking, settings, measured=True)
        if value is None:
            # The paper joins the records that appear in a label, and starts from that join's most similar pair.
            labelled = np.union1d(labels["left"], labels["right"])
            joined = scores["found"].astype(bool) & scores["left"].isin(labelled) & scores["right"].isin(labelled)
            value = find_optimal_threshold(ranking, float(_values(scores[joined]).max(initial=FLOOR)))
    basis: Literal["labels", "given"] = "labels" if settings.threshold is None else "given"
    if not _has_both_kinds(sample, 1):  # a cosine is no probability, so nothing can be estimated from it
        return Threshold(value=value, basis=basis)
    return _described(value, basis, _labelled_ranking(scores, sample), len(sample), lowest=min(FLOOR, value))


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


def _meet_goal(ranking: Ranking, settings: MatchingSettings, measured: bool) -> float | None:
    """The most recall at the precision asked for, or the reverse. None without such a goal or without candidates."""
    goal = settings.precision or settings.recall
    if goal is None or not len(ranking.scores):
        return None
    sweep = ranking.sweep()
    name, reached = ("precision", sweep.precision) if settings.precision else ("recall", sweep.recall)
    allowed = np.flatnonzero(reached >= goal)
    if not len(allowed):
        evidence = "on the labelled pairs" if measured else "estimated from the scores"
        raise PipelineError(
            f"No threshold reaches a {name} of {goal:g}: the highest, {evidence}, is "
            f"{np.floor(reached.max() * 1000) / 1000:g}. Lower `matching.{name}` in pipeline.yaml, or add labels."
        )
    if settings.precision:
        # Less than half an expected match is no reason to accept more pairs.
        best = allowed[sweep.correct[allowed] > sweep.correct[allowed].max() - 0.5][0]
    else:
        best = allowed[sweep.precision[allowed] == sweep.precision[allowed].max()][-1]
    return float(sweep.thresholds[best])


def _described(
    value: float, basis: Literal["labels", "estimate", "given"], ranking: Ranking, measured_on: int, lowest: float = 0
) -> Threshold:
    if not ranking.true_pairs:
        return Threshold(value=value, basis=basis)
    at, curve = ranking.at(value), ranking.at(np.union1d(CURVE_THRESHOLDS[lowest <= CURVE_THRESHOLDS], [value]))
    points = np.column_stack([curve.thresholds, curve.precision, curve.recall, curve.f1])[curve.accepted > 0]
    return Threshold(
        value=value,
        basis=basis,
        precision=at.precision[0] if at.accepted[0] else None,
        recall=at.recall[0],
        f1=at.f1[0],
        measured_on=measured_on,
        curve=[Point(threshold=t, precision=p, recall=r, f1=f) for t, p, r, f in points],
    )
