"""Learning between one question and the next, where fitting the scorer again would take seconds or minutes.

A Bayesian logistic regression, at its mode, shifts the stored log-odds by each field's comparison level. It covers a
pool of pairs, so an answer costs the same however large the project is. It only steers the questions: the next run
learns from the same answers with the whole scorer.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.core.pairs import distinct, ends, keys_of, places
from em_pipeline.explaining.findings import Findings
from em_pipeline.records.serialized import Serialized
from em_pipeline.review.choosing import are_open
from em_pipeline.scoring.calibration import LEVEL_SPREAD, SHIFT_SPREAD, SLOPE_SPREAD
from em_pipeline.scoring.match_weights import level_indicators
from em_pipeline.scoring.regression import fit_logistic

WINDOW = 20  # answers whose effect is judged together
_NEAREST = 2000  # pairs closest to the threshold
_SAMPLED = 3000  # pairs that stand for the other doubtful ones
_DOUBTFUL = 7  # log-odds, either way
_REMEMBERED = 500  # answers
_LOG_ODDS_PER_COSINE = 30


def stored_log_odds(findings: Findings) -> np.ndarray:
    """For each scored pair, with zero at the threshold."""
    scores, threshold = findings.scores["score"].to_numpy(float), findings.threshold.value
    if findings.scorer.by_cosine:
        return _LOG_ODDS_PER_COSINE * (scores - threshold)
    return logit(scores.clip(1e-6, 1 - 1e-6)) - logit(np.clip(threshold, 1e-3, 1 - 1e-3))


class Learner:
    def __init__(self, findings: Findings, asked: pd.DataFrame, untaught: pd.DataFrame) -> None:
        """The pool leaves out the pairs that rules decide, and the `asked` ones. It has the `untaught` ones, whose
        answers no run has learned from yet."""
        scores, log_odds = findings.scores, stored_log_odds(findings)
        keys, doubt = keys_of(scores), np.abs(log_odds)
        unasked = np.flatnonzero(are_open(scores, asked) & ~findings.are_decided_by_rules(scores))
        nearest, further = np.split(unasked[np.argsort(doubt[unasked], kind="stable")], [_NEAREST])
        further = further[doubt[further] < _DOUBTFUL]
        sample = np.random.default_rng(0).permutation(further)[:_SAMPLED]
        stands_for = (places(distinct(keys_of(untaught)), keys) >= 0).astype(float)
        stands_for[nearest], stands_for[sample] = 1, len(further) / max(len(sample), 1)
        rows = np.flatnonzero(stands_for)

        self._pool, self._keys = scores.iloc[rows], keys[rows]
        self._stored, self._stands_for = log_odds[rows], stands_for[rows]
        self._design = _design(findings.serialized, self._pool, self._stored)
        self._log_odds = self._stored
        self.recent_effect: int | None = None  # about how many pairs the last WINDOW answers moved across the threshold

    @property
    def scores(self) -> pd.DataFrame:
        """The pool, with each pair's probability in the light of the answers."""
        return self._pool.assign(score=expit(self._log_odds.clip(-15, 15)))

    def learn(self, labels: pd.DataFrame) -> None:
        """From all of `labels`, oldest first, and from no earlier ones, so that an answer can be taken back."""
        rows = places(self._keys, keys_of(labels))
        rows, same = rows[rows >= 0][-_REMEMBERED:], labels["same"].to_numpy(bool)[rows >= 0][-_REMEMBERED:]
        self._log_odds, verdicts = self._fitted(rows, same)
        self.recent_effect = None
        if len(rows) >= WINDOW:
            _, earlier = self._fitted(rows[:-WINDOW], same[:-WINDOW])
            self.recent_effect = round(self._stands_for[verdicts != earlier].sum())

    def _fitted(self, rows: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every pair's log-odds and its verdict, which for an answered pair is the answer."""
        weights = fit_logistic(self._design[rows], same, ridge=1, offset=self._stored[rows])
        log_odds = self._stored + self._design @ weights
        verdicts = log_odds >= 0
        verdicts[rows] = same
        return log_odds, verdicts


def _design(serialized: Serialized, pool: pd.DataFrame, log_odds: np.ndarray) -> np.ndarray:
    """Each column is scaled by its prior spread, so that the weights are standard normal beforehand."""
    if pool.empty:
        return np.empty((0, 1))
    # Indexing only the pool's records is what keeps the first question quick on a large project.
    records, at = np.unique(np.concatenate(ends(pool)), return_inverse=True)
    comparer = Comparer(serialized.take(records))
    levels = comparer.compare(at[: len(pool)], at[len(pool) :])["levels"]
    indicators = level_indicators(levels)
    indicators = indicators[:, indicators.any(axis=0)]
    return np.column_stack([np.full(len(pool), SHIFT_SPREAD), SLOPE_SPREAD * log_odds, LEVEL_SPREAD * indicators])
