"""What a few answers add to the prior: a Bayesian logistic regression that starts from its log-odds.

The prior's usual mistake on new data is to set every score too high or too low, so the level of all scores is the
loosest coefficient, and a run of "same" answers moves them all. The other coefficients, on the prior's own features,
on comparison levels and on words, learn what "same" means here. Each is held tightly, so one answer cannot mislead.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from pydantic import BaseModel

from em_pipeline.core.sharding import Columns
from em_pipeline.records.serialized import Serialized
from em_pipeline.scoring.match_weights import at_levels, level_indicators
from em_pipeline.scoring.regression import fit_blocks
from em_pipeline.scoring.rounds import Round
from em_pipeline.scoring.wording import WordWeights, word_design

# The standard deviation of each coefficient before any answer, in log-odds.
SHIFT_SPREAD, SLOPE_SPREAD, LEVEL_SPREAD = 1.5, 0.2, 0.4
_FEATURE_SPREAD = 0.1  # for a standard deviation of the feature among doubtful pairs
_WORD_SPREAD = 0.5
_DOUBTFUL, _SUREST = 5, 10  # log-odds, either way
_PAIRS_DESCRIBED = 5000  # doubtful ones, from which each feature's usual range is taken
_LEAST_RANGE, _FURTHEST = 0.15, 4  # of a feature; in its ranges


def _tables(latest: Round, names: list[str]) -> Callable[..., Columns]:
    features_of = latest.features_of

    def table_of(pairs: Columns, *arrays: np.ndarray) -> Columns:
        features = features_of(pairs, *arrays)
        return {"table": np.column_stack([features[name] for name in names]), "levels": pairs["levels"]}

    return table_of


def _standardized(table: np.ndarray, centres: list[float], ranges: list[float]) -> np.ndarray:
    return np.clip((table - np.array(centres, np.float32)) / np.array(ranges, np.float32), -_FURTHEST, _FURTHEST)


class Calibration(BaseModel):
    shift: float
    slope: float
    features: list[str]
    centres: list[float]
    ranges: list[float]
    coefficients: list[float]
    level_coefficients: list[list[float]]  # by part and level
    word_weights: WordWeights

    @classmethod
    def fit(
        cls, serialized: Serialized, latest: Round, names: list[str], log_odds: np.ndarray, answered: np.ndarray
    ) -> Self:
        """`answered` is a mask of the pairs, and `names` are the features to use."""
        evidence, log_odds = latest.evidence, log_odds.clip(-_SUREST, _SUREST)
        doubtful = np.flatnonzero(np.abs(log_odds) < _DOUBTFUL)
        described = answered.copy()
        described[doubtful[:: len(doubtful) // _PAIRS_DESCRIBED + 1]] = True
        sample = evidence.features.sample(described, _tables(latest, names), latest.arrays)
        centres, ranges = sample["table"].mean(axis=0).tolist(), sample["table"].std(axis=0).clip(_LEAST_RANGE).tolist()
        indicators = level_indicators(sample["levels"])
        usual_levels = indicators.mean(axis=0)

        left, right, rows = (
            evidence.competition.left[answered],
            evidence.competition.right[answered],
            answered[described],
        )
        words, by_word = word_design(serialized, left, right)
        blocks = [
            (SHIFT_SPREAD, np.ones((len(left), 1))),
            (SLOPE_SPREAD, log_odds[answered, None]),
            (_FEATURE_SPREAD, _standardized(sample["table"][rows], centres, ranges)),
            (LEVEL_SPREAD, (indicators[rows] - usual_levels).reshape(len(left), -1)),
            (_WORD_SPREAD, by_word),
        ]
        # A split or a join saves many answers about the same records, and is one judgement.
        answers_of = np.bincount(np.append(left, right))
        influence = 1 / np.maximum(answers_of[left], answers_of[right])
        shift, slope, by_feature, by_level, word_weights = fit_blocks(
            blocks, evidence.known[answered], influence, log_odds[answered]
        )
        return cls(
            shift=shift.item() - by_level @ usual_levels.ravel(),
            slope=1 + slope.item(),
            features=names,
            centres=centres,
            ranges=ranges,
            coefficients=by_feature.tolist(),
            level_coefficients=by_level.reshape(usual_levels.shape).tolist(),
            word_weights=WordWeights(words=words, weights=word_weights.tolist()),
        )

    def apply(self, serialized: Serialized, latest: Round, log_odds: np.ndarray) -> np.ndarray:
        table_of, competition = _tables(latest, self.features), latest.evidence.competition

        def change(pairs: Columns, *arrays: np.ndarray) -> Columns:
            table = _standardized(table_of(pairs, *arrays)["table"], self.centres, self.ranges)
            by_level = at_levels(self.level_coefficients, pairs["levels"]).sum(axis=1)
            return {"change": table @ np.array(self.coefficients, np.float32) + by_level}

        changes = latest.evidence.features.map(change, latest.arrays, "Applying the answers")["change"]
        changes += self.word_weights.score(serialized, competition.left, competition.right)
        return self.shift + self.slope * log_odds.clip(-_SUREST, _SUREST) + changes
