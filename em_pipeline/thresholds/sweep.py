"""Precision, recall and F1 at every threshold, from one sort.

Each pair counts as so much of a true pair: 1 or 0 when it is labelled, its probability when it is not.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Sweep:
    """The outcome of accepting the pairs that score at least each threshold."""

    thresholds: Floats
    accepted: Floats
    correct: Floats
    true_pairs: float

    @property
    def precision(self) -> Floats:
        return _ratio(self.correct, self.accepted)

    @property
    def recall(self) -> Floats:
        return _ratio(self.correct, np.full(len(self.correct), self.true_pairs))

    @property
    def f1(self) -> Floats:
        return _ratio(2 * self.correct, self.accepted + self.true_pairs)


class Ranking:
    """Scored pairs from the highest down. `missed` counts the true pairs that no threshold can accept."""

    def __init__(self, scores: NDArray[np.floating], truth: ArrayLike, missed: float = 0) -> None:
        order = np.argsort(-scores)
        self.scores = scores[order]
        self._correct = np.concatenate([[0], np.cumsum(np.asarray(truth, dtype=np.float64)[order])])
        self.true_pairs = float(self._correct[-1] + missed)

    def at(self, thresholds: ArrayLike) -> Sweep:
        thresholds = np.atleast_1d(np.asarray(thresholds, dtype=np.float64))
        # Compared in the scores' own precision, as `scores >= threshold` would be.
        accepted = np.searchsorted(-self.scores, -thresholds.astype(self.scores.dtype), side="right")
        return Sweep(thresholds, accepted.astype(np.float64), self._correct[accepted], self.true_pairs)

    def sweep(self) -> Sweep:
        """Every distinct outcome that accepts something, each cut midway between two neighbouring scores."""
        distinct = np.unique(self.scores)[::-1]
        above, below = distinct[:-1], distinct[1:]
        midway = (above + below) / 2
        return self.at(np.concatenate([np.where(midway > below, midway, above), distinct[-1:]]))


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)
