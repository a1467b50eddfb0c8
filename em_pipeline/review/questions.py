"""One question at a time: where the page gets them, and the source that follows the answers."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import ends, keys_of, label_of, pair_keys
from em_pipeline.explaining.findings import Findings
from em_pipeline.review.choosing import choose_pairs
from em_pipeline.review.learner import WINDOW, Learner
from em_pipeline.store.answers import Answer, Answers

# Answers have stopped helping when a window of them moves no more than this share of the matches.
_SETTLED_SHARE = 0.002


@dataclass(frozen=True)
class Said:
    """What people have said about the current records, as pairs of positions."""

    answered: pd.DataFrame  # each answer's left, right and label, oldest first
    labels: pd.DataFrame  # as the next run will have them
    untaught: pd.DataFrame  # those of them that the last run did not have
    waiting: pd.DataFrame  # the pairs whose label the next run changes: the untaught, and those that lose theirs
    asked: pd.DataFrame  # labelled, or marked unsure

    @classmethod
    def of(cls, findings: Findings, answers: list[Answer]) -> "Said":
        answered = findings.answered(answers)
        labels = findings.labels_with(answered)
        untaught = labels[label_of(labels, findings.labels) != labels["same"].to_numpy()]
        withdrawn = findings.labels[np.isnan(label_of(findings.labels, labels))]
        unsure = answered[answered["label"] == "unsure"]
        return cls(answered, labels, untaught, _pairs(untaught, withdrawn), _pairs(labels, unsure))


def _pairs(*tables: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([table[["left", "right"]] for table in tables])


class Turn(NamedTuple):
    pair: tuple[int, int] | None  # positions, or None when there is nothing left to ask
    note: str  # a sentence that the page shows with it
    is_enough: bool = False  # the note says that the reviewer may stop, and is made to stand out


class QuestionSource(Protocol):
    """Give one to `review.app.serve_page`. The page never shows a pair's score beside the question."""

    title: str  # such as "Review"
    answers: Answers  # where the page keeps the answers
    is_blind: bool  # if so the page shows nothing of the results or of other labels, and starts no run

    def next(self, findings: Findings, said: Said) -> Turn:
        """Called after every step. `findings` is another object once there are new results."""


class ActiveLearning:
    """The pairs that teach the most, in the light of the answers so far."""

    title = "Review"
    is_blind = False

    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self._findings: Findings | None = None

    def next(self, findings: Findings, said: Said) -> Turn:
        pair = self._from_pool(findings, said) if findings is self._findings else None
        if pair is None:
            self._findings, self._learner = findings, Learner(findings, said.asked, said.untaught)
            pair = self._from_pool(findings, said)
        if pair is None:
            return Turn(None, "")
        if (effect := self._learner.recent_effect) is None:
            return Turn(pair, f"After {WINDOW} new answers, you will see here whether more are worth giving.")
        is_settled = effect <= max(1, _SETTLED_SHARE * len(findings.matches))
        verdict = "More answers have stopped helping" if is_settled else "Answers are still helping"
        moved = {0: "no pair", 1: "about 1 pair"}.get(effect, f"about {effect:,} pairs")
        note = (
            f"{verdict}: the last {WINDOW} changed the verdict on {moved}. Matches in all: {len(findings.matches):,}."
        )
        return Turn(pair, note, is_settled)

    def _from_pool(self, findings: Findings, said: Said) -> tuple[int, int] | None:
        self._learner.learn(said.untaught)
        pool, groups = self._learner.scores, findings.groups
        # Until a run has clustered again, a second question about the same two entities would mostly repeat the first.
        in_pool, answered = (pair_keys(*(groups[side] for side in ends(pairs))) for pairs in (pool, said.untaught))
        for pairs in (pool[~np.isin(in_pool, answered)], pool):
            for key in keys_of(choose_pairs(pairs, groups, said.asked, 1)).tolist():
                return key >> 32, key & 0xFFFFFFFF
        return None
