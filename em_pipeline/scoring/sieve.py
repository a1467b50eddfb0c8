"""A second screen, for projects so large that most of their time would go on pairs that merely might match.

A sample of the records keeps all its pairs. From those a logistic regression learns to foresee the prior's verdict by
which parts are equal, which costs next to nothing, and the other pairs that it gives no chance are dropped. The rounds
adapt to the same sample, since what the sieve leaves has too few plain non-matches.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, logit

from em_pipeline.core.pairs import Positions, touching
from em_pipeline.core.sharding import Columns
from em_pipeline.records.segment_rows import BLANK, ValueRows
from em_pipeline.scoring.network import Network
from em_pipeline.scoring.regression import fit_logistic
from em_pipeline.scoring.screening import Screening

_NEVER_SIEVED = logit(0.1)  # by the screen's log-odds
_DROPPED = logit(0.003)
_PAIRS_OF_THE_SAMPLE = 25_000
_WORTH_FITTING = 200_000  # pairs; with fewer it saves a second at most, and it always costs a few matches
_RIDGE = 1.0
# These bring the features to the scale of a part's agreement.
_COSINE_SCALE, _RARITY_SCALE, _EVIDENCE_SCALE = 4, 1 / 4, 1 / 10


def _design(
    one: ValueRows,
    other: ValueRows,
    left: np.ndarray,
    right: np.ndarray,
    words: np.ndarray,
    trigrams: np.ndarray,
    evidence: np.ndarray,
    screened: np.ndarray,
) -> Columns:
    ours, theirs = one.numbers[left], other.numbers[right]
    filled = (ours != BLANK) & (theirs != BLANK)
    equal = filled & (ours == theirs)
    whole = np.ones(len(left)), screened, _COSINE_SCALE * words, _COSINE_SCALE * trigrams, _EVIDENCE_SCALE * evidence
    by_part = equal, _RARITY_SCALE * one.rarity[left] * equal, filled & ~equal
    return {"design": np.hstack([np.column_stack(whole), *by_part], dtype=np.float32)}


def _unlikely(screening: Screening, screened: np.ndarray, passed: np.ndarray) -> Positions:
    return np.flatnonzero(passed & (screened < _NEVER_SIEVED) & np.isnan(screening.known))


def _measured(work: Callable[..., Columns], screening: Screening, screened: np.ndarray, rows: np.ndarray) -> Columns:
    segments, pairs = screening.serialized.segments, [column[rows] for column in (*screening.columns, screened)]
    return segments.per_pair(work, segments.values, pairs, "Sieving pairs")


class Sieve(BaseModel):
    coefficients: list[float] = []  # none where there are too few pairs for it to pay

    @classmethod
    def fit(
        cls, screening: Screening, screened: np.ndarray, passed: np.ndarray, likeness: Network
    ) -> tuple[Self, np.ndarray]:
        """With the mask of the sample's records. `screened` are the screen's log-odds, and `passed` is its mask."""
        unlikely, count = _unlikely(screening, screened, passed), len(screening.serialized)
        if len(unlikely) < _WORTH_FITTING:
            return cls(), np.ones(count, bool)
        sample = np.random.default_rng(0).random(count) < _PAIRS_OF_THE_SAMPLE / (2 * passed.sum())
        examples = np.zeros(len(passed), bool)
        examples[unlikely] = touching(screening.pairs, sample)[unlikely]
        verdicts = expit(screening.evidence(examples).likeness(likeness))
        design = _measured(_design, screening, screened, examples)["design"]
        return cls(coefficients=fit_logistic(design, verdicts, _RIDGE).tolist()), sample

    def passed(self, screening: Screening, screened: np.ndarray, passed: np.ndarray) -> np.ndarray:
        if not self.coefficients:
            return passed
        coefficients = np.array(self.coefficients, np.float32)

        def judge(*shard: Any) -> Columns:
            return {"odds": _design(*shard)["design"] @ coefficients}

        unlikely, passed = _unlikely(screening, screened, passed), passed.copy()
        passed[unlikely] = _measured(judge, screening, screened, unlikely)["odds"] >= _DROPPED
        return passed
