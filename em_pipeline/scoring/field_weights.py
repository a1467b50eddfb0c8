"""What agreeing or disagreeing on each field is worth in this data, learned without labels.

This is the model of Fellegi and Sunter ("A Theory for Record Linkage", 1969), with one step of EM from the current
beliefs about each pair, and equal values weighed by their own frequency. That model takes fields to be independent, and
they are not: a house move changes street, town and postcode at once, and neighbours share all three. So fields that
go together also share their weight, and a logistic regression on the same levels is fitted beside it.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from em_pipeline.core.sharding import Columns
from em_pipeline.scoring.levels import Level

# How often true and random pairs reach each level before the data has spoken, and how many pairs that counts as.
_USUAL_IF_SAME = np.array([0, 0.02, 0.04, 0.03, 0.03, 0.05, 0.07, 0.08, 0.08, 0.6])
_USUAL_IF_RANDOM = np.array([0, 0.002, 0.7, 0.2, 0.06, 0.015, 0.005, 0.002, 0.006, 0.01])
_USUAL_PAIRS = 5, 100
_RIDGE = 3.0
_WHOLE_RECORD = [
    "trigrams",
    "words",
    "cosine",
    "numbers_contained",
    "codes_contained",
    "code_inside_more",
    "distinctive_share_more",
]


def _shares(levels: np.ndarray, weights: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A row a field: the share of its pairs at each level, blanks aside."""
    counts = np.array([np.bincount(field, weights, len(Level)) for field in levels.T]).reshape(-1, len(Level)) + usual
    counts[:, Level.BLANK] = 0
    return np.maximum(counts / counts.sum(axis=1, keepdims=True), 1e-9)


def _logistic_regression(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Newton's method, since the targets are probabilities and the columns few."""
    coefficients = np.zeros(design.shape[1], np.float32)
    ridge = np.full(design.shape[1], _RIDGE)
    for _ in range(7):
        fitted = expit(design @ coefficients)
        scaled = design * np.sqrt(fitted * (1 - fitted))[:, None]
        gradient = design.T @ (targets - fitted) - ridge * coefficients
        coefficients += np.linalg.solve(scaled.T @ scaled + np.diag(ridge), gradient)
    return coefficients


def _togetherness(events: np.ndarray, weights: np.ndarray) -> list[list[float]]:
    """For each two fields, how far an event in the first brings the same event in the second, beyond chance."""
    both = (events * weights[:, None]).T @ events.astype(np.float32)
    counts = both.diagonal()
    chance = counts / (weights.sum() + 1)
    excess = np.clip((both / (counts[:, None] + 3) - chance) / (1 - chance), 0, 1)
    np.fill_diagonal(excess, 1)
    return excess.tolist()


def _shared_out(weights: np.ndarray, togetherness: list[list[float]]) -> np.ndarray:
    """The total, with each field's weight divided among the fields that would have brought it about."""
    present = (weights > 0).astype(np.float32)
    bringers = present @ np.array(togetherness, np.float32).reshape(present.shape[1], present.shape[1])
    return (weights / np.maximum(bringers, 1)).sum(axis=1)


def _continuous(pairs: Columns) -> np.ndarray:
    whole = [4 * pairs[name] for name in _WHOLE_RECORD]
    return np.column_stack([np.ones_like(whole[0]), *whole, pairs["rarities"] * (pairs["levels"] == Level.EQUAL) / 4])


class FieldWeights(BaseModel):
    log_if_same: list[list[float]]  # by field and level
    log_if_random: list[list[float]]
    level_coefficients: list[list[float]]
    coefficients: list[float]
    matches: float  # how many the beliefs add up to
    agree_together: list[list[float]] = []  # among non-matches
    differ_together: list[list[float]] = []  # among matches
    usual_total: float = 0  # the mean and spread of a match's total weight
    spread: float = 1

    @classmethod
    def fit(cls, pairs: Columns, beliefs: np.ndarray, matches: float, random_levels: np.ndarray) -> Self:
        """`pairs` and their `beliefs` are a sample. The beliefs of all pairs add up to `matches`."""
        levels = pairs["levels"]
        indicators = (levels[:, :, None] == np.arange(len(Level))) & (levels[:, :, None] != Level.BLANK)
        used = indicators.sum(axis=0) > 0
        solved = _logistic_regression(np.hstack([indicators[:, used], _continuous(pairs)], dtype="f"), beliefs)
        level_coefficients = np.zeros(used.shape)
        level_coefficients[used] = solved[: used.sum()]
        everyone = np.ones(len(random_levels))
        weights = cls(
            log_if_same=np.log(_shares(levels, beliefs**2, _USUAL_PAIRS[0] * _USUAL_IF_SAME)).tolist(),
            log_if_random=np.log(_shares(random_levels, everyone, _USUAL_PAIRS[1] * _USUAL_IF_RANDOM)).tolist(),
            level_coefficients=level_coefficients.tolist(),
            coefficients=solved[used.sum() :].tolist(),
            matches=matches,
        )
        by_field = weights.by_field(pairs)
        weights.agree_together = _togetherness(by_field > 0, 1 - beliefs)
        weights.differ_together = _togetherness(by_field < 0, beliefs)
        totals, trust = by_field.sum(axis=1), beliefs**2 / (np.sum(beliefs**2) + 1e-6)
        weights.usual_total = float(trust @ totals)
        weights.spread = float(np.sqrt(trust @ (totals - weights.usual_total) ** 2 + 4))
        return weights

    @staticmethod
    def _looked_up(table: list[list[float]], levels: np.ndarray) -> np.ndarray:
        return np.array(table, np.float32).reshape(-1, len(Level))[np.arange(levels.shape[1]), levels]

    def by_field(self, pairs: Columns) -> np.ndarray:
        """The log of how much likelier each field's level is for a match than for two random records."""
        levels = pairs["levels"]
        if_random = np.where(levels == Level.EQUAL, -pairs["rarities"], self._looked_up(self.log_if_random, levels))
        return (self._looked_up(self.log_if_same, levels) - if_random) * (levels != Level.BLANK)

    def verdicts(self, pairs: Columns, by_field: np.ndarray | None = None) -> Columns:
        """The regression's log-odds, and how the total weight stands among those of matches."""
        total = (self.by_field(pairs) if by_field is None else by_field).sum(axis=1)
        regression = self._looked_up(self.level_coefficients, pairs["levels"]).sum(axis=1)
        regression += _continuous(pairs) @ np.array(self.coefficients, np.float32)
        return {
            "regression": np.clip(regression, -10, 10),
            "weight_among_matches": np.clip((total - self.usual_total) / self.spread, -6, 3),
        }

    def features(self, pairs: Columns, surprise: float, dates: np.ndarray) -> Columns:
        """`dates` says which fields are dates: where one counts at all, it seldom differs for the same thing."""
        weights, levels = self.by_field(pairs), pairs["levels"]
        total = weights.sum(axis=1)
        oddness = -self._looked_up(self.log_if_same, levels) * (weights < 0)
        in_favour = _shared_out(np.maximum(weights, 0), self.agree_together)
        against = _shared_out(np.maximum(-weights, 0), self.differ_together)
        return {
            "independent_weight": np.arcsinh((in_favour - against - surprise) / 4),
            "independent_in_favour": np.log1p(in_favour / surprise),
            "independent_against": np.log1p(against),
            "independent_agreements": np.log1p(_shared_out(weights > 0, self.agree_together)),
            "independent_differences": np.log1p(_shared_out(weights < 0, self.differ_together)),
            **self.verdicts(pairs, weights),
            "weight": np.arcsinh((total - surprise) / 4),
            "weight_against": np.log1p(-np.minimum(weights, 0).sum(axis=1)),
            "weight_of_worst": weights.min(axis=1, initial=0),
            "weight_of_best": weights.max(axis=1, initial=0) / surprise,
            "weight_of_dates": np.arcsinh(weights[:, dates].sum(axis=1) / 3),
            "independent_odds": np.tanh((in_favour - against - surprise) / 8),
            "oddness": oddness.max(axis=1, initial=0),
            "weights_support": np.full(len(total), self.matches / (self.matches + 20), np.float32),
        }
