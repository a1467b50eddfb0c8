"""The answers as the steps in which they were given: one to a question, or the many of a split or a join."""

from collections import defaultdict
from typing import Any

import numpy as np

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.pairs import keys_of
from em_pipeline.review.browsing import previewed
from em_pipeline.review.standing import Standing
from em_pipeline.store.answers import Answer


def steps_in(history: list[Answer]) -> dict[str, list[Answer]]:
    """By name, the newest first."""
    steps = defaultdict(list)
    for answer in reversed(history):
        steps[answer.step_name].append(answer)
    return {name: answers[::-1] for name, answers in steps.items()}


def step_called(name: str, history: list[Answer]) -> list[Answer]:
    if answers := [answer for answer in history if answer.step_name == name]:
        return answers
    raise PipelineError("That answer is no longer in the answers' file.")


def listed(standing: Standing, count: int) -> dict[str, Any]:
    """The newest `count` steps, each with what has become of it."""
    steps = steps_in(standing.history)
    unsure_first = sorted(standing.answers, key=lambda answer: answer.label != "unsure")
    winners = {frozenset(answer.keys): answer.step_name for answer in unsure_first}
    counting = set(winners.values())
    rows = [_row(standing, answers, name in counting) for name, answers in list(steps.items())[:count]]
    return {"found": len(steps), "steps": rows}


def _row(standing: Standing, answers: list[Answer], counts: bool) -> dict[str, Any]:
    first, pairs = answers[0], standing.findings.answered(answers)
    is_waiting = np.isin(keys_of(pairs), standing.waiting).any() and first.label != "unsure"
    if not counts:
        state = "withdrawn" if answers[-1].withdrawn else "replaced"
    elif pairs.empty:
        state = "dormant"
    else:
        state = "waiting" if is_waiting else "counts"
    return {
        "step": first.step_name,
        "regrouping": first.regrouping,
        "label": first.label,
        "records": previewed(standing.findings, first.keys),
        "answers": len(answers),
        "time": first.time.isoformat(),
        "state": state,
    }
