"""The threshold for `matching.precision` or `matching.recall`."""

from typing import Literal, NamedTuple

import numpy as np

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.rules import Check, Rule
from em_pipeline.thresholds.sweep import Ranking, Sweep

Basis = Literal["audit", "labels", "estimate", "given"]

GOAL_MEASURED = Rule(
    name="goal_measured",
    description="A precision or a recall that is asked for rests on an audit or on labels, and is within reach.",
    blocking=False,
)

_HALF_A_MATCH = 0.5  # less is no reason to accept more pairs
# An audit cannot vouch for the extremes, where a threshold would leave a handful of matches or merge everything.
_LEAST_RECALL = 0.1
_LEAST_CHANCE = 0.1  # of being true, by the audit and by the pair's own score


class Goal(NamedTuple):
    name: Literal["precision", "recall"]
    value: float

    @classmethod
    def of(cls, settings: MatchingSettings) -> "Goal | None":
        if settings.precision:
            return cls("precision", settings.precision)
        return cls("recall", settings.recall) if settings.recall else None


class Choice(NamedTuple):
    value: float
    is_in_reach: bool = True


def threshold_for(goal: Goal, ranking: Ranking, basis: Basis, default: float) -> Choice:
    """Asking for recall never gives fewer links than the `default` threshold does, nor than asking for less.

    The scores alone are no reason to think that precision can be spared, so they never lower the threshold for it.
    """
    if not len(ranking.scores):
        return Choice(default)
    sweep = _without_hopeless_pairs(ranking) if basis == "audit" else ranking.sweep()
    target = _within_reach(goal, sweep) if basis == "audit" else goal.value
    reached = getattr(sweep, goal.name)
    allowed = np.flatnonzero(reached >= target)
    if not len(allowed):
        raise PipelineError(_out_of_reach(goal, reached.max(), basis))
    if goal.name == "recall":
        best = allowed[sweep.precision[allowed] == sweep.precision[allowed].max()][-1]
        value = min(sweep.thresholds[best], default)
    else:
        best = allowed[sweep.correct[allowed] > sweep.correct[allowed].max() - _HALF_A_MATCH][0]
        value = max(sweep.thresholds[best], default) if basis == "estimate" else sweep.thresholds[best]
    return Choice(float(value), is_in_reach=target == goal.value)


def _within_reach(goal: Goal, sweep: Sweep) -> float:
    """The goal, or the nearest that is worth having. An audit must not stop the nightly run."""
    if goal.name == "recall":
        return min(goal.value, sweep.recall.max())
    keeps_enough = sweep.recall >= min(_LEAST_RECALL, sweep.recall.max())
    return min(goal.value, sweep.precision[keeps_enough].max())


def _without_hopeless_pairs(ranking: Ranking) -> Sweep:
    sweep = ranking.sweep()
    chances = np.diff(sweep.correct, prepend=0) / np.diff(sweep.accepted, prepend=0)
    hopeful = np.count_nonzero(np.minimum(chances, sweep.thresholds) >= _LEAST_CHANCE)
    return ranking.at(sweep.thresholds[: max(hopeful, 1)])


def _out_of_reach(goal: Goal, highest: float, basis: Basis) -> str:
    if basis == "labels":
        evidence = f"the highest, on the labelled pairs, is {np.floor(highest * 1000) / 1000:g}"
    else:
        evidence = "no pair scores that high"
    return (
        f"No threshold reaches a {goal.name} of {goal.value:g}: {evidence}. Lower `matching.{goal.name}` in "
        "pipeline.yaml, or add labels."
    )


def check_goal(goal: Goal | None, basis: Basis, is_in_reach: bool) -> Check:
    if goal is None:
        return GOAL_MEASURED.outcome()
    setting = f"`{goal.name}: {goal.value:g}`"
    if basis == "estimate":
        return GOAL_MEASURED.outcome(
            f"{setting} rests on the scores alone, which can be far off. After `em-pipeline audit`, a run chooses "
            "the threshold by your answers."
        )
    out_of_reach = (
        f"By the audit, no sensible threshold reaches {setting}, so the nearest was taken. Answers in "
        "`em-pipeline review`, or rules, may bring it within reach of a new audit."
    )
    return GOAL_MEASURED.outcome(None if is_in_reach else out_of_reach)
