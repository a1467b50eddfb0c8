"""Correcting the scores by an audit, so that a threshold can be chosen for a precision or a recall.

The audited pairs have since been taught to the scorer, which would flatter any figure taken from their new scores.
So only the audit's shares are used: the pairs that rank where a stratum did are taken to be true as often as its
answers were. The correction is Platt's, a straight line in log-odds, fitted to those shares.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, xlogy

from em_pipeline.store.audits import Audit, Tally
from em_pipeline.thresholds.sweep import Floats, Ranking

_SUREST = 1e-4  # no score is taken to be nearer to 0 or 1 than this
# How far from no correction the line is expected to be: the spreads of the logarithm of its slope, and of its shift.
_SPREADS = np.array([0.7, 2.0])
_SCORES_OF_A_STRATUM = 50  # that stand for all of its scores


class Audited(NamedTuple):
    accepted: int  # how many of today's pairs stand for those that reached the audited threshold
    matches: list[Tally]
    misses: list[Tally]
    recall: float | None

    @classmethod
    def of(cls, audit: Audit, record_count: int) -> "Audited | None":
        """None if it says nothing about the scores."""
        accepted = round(audit.accepted_per_record * record_count)
        if not (accepted and audit.accuracy and audit.accuracy.precision):
            return None
        recall = audit.accuracy.recall.estimate if audit.accuracy.recall else None
        return cls(accepted, audit.tallies(matched=True), audit.tallies(matched=False), recall)


def audited_ranking(scores: np.ndarray, audited: Audited) -> Ranking:
    scores = np.sort(scores)[::-1]
    log_odds = logit(scores.astype(np.float64).clip(_SUREST, 1 - _SUREST))
    chances = _corrected(log_odds, _line(log_odds, audited))
    true_pairs = chances[: audited.accepted].sum() / audited.recall if audited.recall else 0
    return Ranking(scores, chances, missed=max(true_pairs - chances.sum(), 0))


def _corrected(log_odds: Floats, line: Floats) -> Floats:
    log_slope, shift = line
    return expit(np.exp(log_slope) * log_odds + shift)


def _line(log_odds: Floats, audited: Audited) -> Floats:
    """The likeliest, given the answers. `log_odds` run from the highest down."""
    tallies = [*reversed(audited.matches), *audited.misses]
    cuts = np.cumsum([0, *(tally.size for tally in tallies)]) * audited.accepted / sum(t.size for t in audited.matches)
    ranks = np.linspace(cuts[:-1], cuts[1:], _SCORES_OF_A_STRATUM, endpoint=False, axis=1).astype(int)
    is_scored = ranks[:, -1] < len(log_odds)
    of_strata = log_odds[ranks[is_scored]]
    same, different = np.array([(tally.same, tally.different) for tally in tallies])[is_scored].T

    def cost(line: Floats) -> float:
        shares = _corrected(of_strata, line).mean(axis=1).clip(_SUREST, 1 - _SUREST)
        return np.sum((line / _SPREADS) ** 2) / 2 - np.sum(xlogy(same, shares) + xlogy(different, 1 - shares))

    from scipy.optimize import minimize  # slow to import, and most runs have no audit

    return minimize(cost, np.zeros(2), method="Nelder-Mead").x
