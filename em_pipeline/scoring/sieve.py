"""A second screen, for projects so large that most of their time would go on pairs that merely might match.

A sample of the records keeps all its pairs. From those a logistic regression learns to foresee the prior's verdict by
which parts are equal, which costs next to nothing, and the other pairs that it gives no chance are dropped. The rounds
adapt to the same sample, since what the sieve leaves has too few plain non-matches.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, logit

from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.core.pairs import Positions, touching
from em_pipeline.core.sharding import Columns, in_shards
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
    comparer: Comparer,
    screened: np.ndarray,
    left: Positions,
    right: Positions,
    words: np.ndarray,
    trigrams: np.ndarray,
    evidence: np.ndarray,
) -> np.ndarray:
    columns = [np.ones(len(left)), screened, _COSINE_SCALE * words, _COSINE_SCALE * trigrams]
    columns.append(_EVIDENCE_SCALE * evidence)
    for part in comparer.parts:
        one, other = part.codes[left], part.codes[right]
        filled = (part.lengths[one] > 0) & (part.lengths[other] > 0)
        equal = filled & (one == other)
        columns += [equal, _RARITY_SCALE * equal * part.rarity[one], filled & ~equal]
    return np.array(columns, np.float32).T


def _unlikely(screening: Screening, screened: np.ndarray, passed: np.ndarray) -> Positions:
    return np.flatnonzero(passed & (screened < _NEVER_SIEVED) & np.isnan(screening.known))


def _given(screening: Screening, screened: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    return [column[rows] for column in (screened, *screening.columns)]


class Sieve(BaseModel):
    coefficients: list[float] = []  # none where there are too few pairs for it to pay

    @classmethod
    def fit(
        cls, screening: Screening, screened: np.ndarray, passed: np.ndarray, comparer: Comparer, likeness: Network
    ) -> tuple[Self, np.ndarray]:
        """With the mask of the sample's records. `screened` are the screen's log-odds, and `passed` is its mask."""
        unlikely, count = _unlikely(screening, screened, passed), len(screening.serialized)
        if len(unlikely) < _WORTH_FITTING:
            return cls(), np.ones(count, bool)
        sample = np.random.default_rng(0).random(count) < _PAIRS_OF_THE_SAMPLE / (2 * passed.sum())
        examples = np.zeros(len(passed), bool)
        examples[unlikely] = touching(screening.pairs, sample)[unlikely]
        verdicts = expit(screening.evidence(examples, comparer).likeness(likeness))
        design = _design(comparer, *_given(screening, screened, examples))
        return cls(coefficients=fit_logistic(design, verdicts, _RIDGE).tolist()), sample

    def passed(self, screening: Screening, screened: np.ndarray, passed: np.ndarray, comparer: Comparer) -> np.ndarray:
        if not self.coefficients:
            return passed
        coefficients = np.array(self.coefficients, np.float32)

        def judge(*pairs: np.ndarray) -> Columns:
            return {"odds": _design(comparer, *pairs) @ coefficients}

        unlikely, passed = _unlikely(screening, screened, passed), passed.copy()
        passed[unlikely] = in_shards(judge, _given(screening, screened, unlikely), "Sieving pairs")["odds"] >= _DROPPED
        return passed
