"""One question at a time: which comes next, and whether more are worth asking."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import ends, keys_of, label_of, pair_keys
from em_pipeline.explaining.findings import Findings
from em_pipeline.review.choosing import choose_pairs
from em_pipeline.review.learner import Learner
from em_pipeline.store.answers import Answer

# Answers have stopped helping when a window of them moves no more than this share of the matches.
_SETTLED_SHARE = 0.002


@dataclass(frozen=True)
class Said:
    """What people have said about the current records, as pairs of positions."""

    labels: pd.DataFrame  # as the next run will have them
    untaught: pd.DataFrame  # those of them that the last run did not have
    asked: pd.DataFrame  # labelled, or marked unsure

    @classmethod
    def of(cls, findings: Findings, answers: list[Answer]) -> "Said":
        answered = findings.answered(answers)
        labels = findings.labels_with(answered)
        asked = pd.concat([labels[["left", "right"]], answered.loc[answered["label"] == "unsure", ["left", "right"]]])
        return cls(labels, labels[label_of(labels, findings.labels) != labels["same"].to_numpy()], asked)


class Questions:
    def __init__(self, findings: Findings, said: Said) -> None:
        self._findings = findings
        self.learner = Learner(findings, said.asked, said.untaught)

    def next(self, said: Said) -> tuple[int, int] | None:
        """The pair to ask about now, or None when every scored pair has been asked about."""
        if (pair := self._from_pool(said)) is None:
            self.learner = Learner(self._findings, said.asked, said.untaught)
            pair = self._from_pool(said)
        return pair

    @property
    def are_settled(self) -> bool:
        effect = self.learner.recent_effect
        return effect is not None and effect <= max(1, _SETTLED_SHARE * len(self._findings.matches))

    def _from_pool(self, said: Said) -> tuple[int, int] | None:
        self.learner.learn(said.untaught)
        pool, groups = self.learner.scores, self._findings.groups
        # Until a run has clustered again, a second question about the same two entities would mostly repeat the first.
        in_pool, answered = (pair_keys(*(groups[side] for side in ends(pairs))) for pairs in (pool, said.untaught))
        for pairs in (pool[~np.isin(in_pool, answered)], pool):
            for key in keys_of(choose_pairs(pairs, groups, said.asked, 1)).tolist():
                return key >> 32, key & 0xFFFFFFFF
        return None
