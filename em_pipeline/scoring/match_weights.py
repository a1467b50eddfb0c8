"""What agreeing or disagreeing on each part is worth in this data, learned without labels.

This is the model of Fellegi and Sunter ("A Theory for Record Linkage", 1969): m and u are how often matches and random
pairs reach a comparison level, and the match weight is the logarithm of their ratio. Here m comes from one step of EM
on the current beliefs, and u for equal values from the value's own frequency. That model takes parts to be independent,
and they are not: a house move changes street, town and postcode at once, and neighbours share all three. So parts that
go together also share their weight, and a logistic regression on the same levels is fitted beside it.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from em_pipeline.comparisons.levels import Level
from em_pipeline.core.sharding import Columns
from em_pipeline.scoring.regression import fit_logistic

# By level, the pairs that are imagined before the data has spoken.
_PRIOR_MATCHES = 5 * np.array([0, 0.02, 0.04, 0.03, 0.03, 0.05, 0.07, 0.08, 0.08, 0.6])
_PRIOR_RANDOM_PAIRS = 100 * np.array([0, 0.002, 0.7, 0.2, 0.06, 0.015, 0.005, 0.002, 0.006, 0.01])
_RIDGE = 3.0
_EM_STEPS = 6
_WHOLE_RECORD = [
    "trigrams",
    "words",
    "explained_less",
    "numbers_contained",
    "codes_contained",
    "code_inside_more",
    "local_share_more",
]
_WHOLE_RECORD_SCALE = 4  # brings those features, and rarities, to the scale of a level's coefficient
SUREST_REGRESSION = 10  # log-odds
_LEAST_VARIANCE = 4  # of matches' total weights
_ENOUGH_MATCHES = 20  # with this many, the learned weights are half trusted
_WEIGHED_MEANINGS = [
    "given",
    "family",
    "birth",
    "identifier",
    "phone",
    "street",
    "house",
    "date",
    "amount",
    "category",
    "code",
]


def _log_shares(levels: np.ndarray, weights: np.ndarray, imagined: np.ndarray) -> list[list[float]]:
    """A row a part: the share of its pairs at each level, blanks aside."""
    counts = np.array([np.bincount(part, weights, len(Level)) for part in levels.T]).reshape(-1, len(Level)) + imagined
    counts[:, Level.BLANK] = 0
    return np.log(np.maximum(counts / counts.sum(axis=1, keepdims=True), 1e-9)).tolist()


def _dependence(events: np.ndarray, weights: np.ndarray) -> list[list[float]]:
    """For each two parts, how far an event in the first brings the same event in the second, beyond chance."""
    both = (events * weights[:, None]).T @ events.astype(np.float32)
    counts = both.diagonal()
    chance = counts / (weights.sum() + 1)
    excess = np.clip((both / (counts[:, None] + 3) - chance) / (1 - chance), 0, 1)
    np.fill_diagonal(excess, 1)
    return excess.tolist()


def _independent_total(weights: np.ndarray, dependence: list[list[float]]) -> np.ndarray:
    """The total, with each part's weight divided among the parts that would have brought it about."""
    present = (weights > 0).astype(np.float32)
    causes = present @ np.array(dependence, np.float32).reshape(present.shape[1], present.shape[1])
    return (weights / np.maximum(causes, 1)).sum(axis=1)


def _continuous(pairs: Columns) -> np.ndarray:
    whole = [_WHOLE_RECORD_SCALE * pairs[name] for name in _WHOLE_RECORD]
    rarities = pairs["rarities"] * (pairs["levels"] == Level.EQUAL) / _WHOLE_RECORD_SCALE
    return np.column_stack([np.ones_like(whole[0]), *whole, rarities])


def level_indicators(levels: np.ndarray) -> np.ndarray:
    """By pair, part and level. A blank has none."""
    return (levels[:, :, None] == np.arange(len(Level))) & (levels[:, :, None] != Level.BLANK)


def at_levels(table: list[list[float]], levels: np.ndarray) -> np.ndarray:
    """From a table by part and level, to a row a pair and a column a part."""
    return np.array(table, np.float32).ravel()[levels + len(Level) * np.arange(levels.shape[1], dtype=np.int32)]


class MatchWeights(BaseModel):
    log_m: list[list[float]]  # by part and level
    log_u: list[list[float]]
    level_coefficients: list[list[float]]  # of the regression
    coefficients: list[float]
    matches: float  # how many the weights rest on
    agree_together: list[list[float]] = []  # among non-matches
    differ_together: list[list[float]] = []  # among matches
    usual_total: float = 0  # the mean and spread of a match's total weight
    spread: float = 1
    slipping: float = 0  # the share of matches' values that are a slip apart: in tidy data, a difference says more
    # Where plain EM ends, which takes the parts to be independent but is not swayed by the beliefs.
    converged_log_m: list[list[float]] = []
    converged_prior: float = 0  # the log-odds that any two records match

    @classmethod
    def fit(
        cls, pairs: Columns, beliefs: np.ndarray, influence: np.ndarray, random_levels: np.ndarray, possible: float
    ) -> Self:
        """`pairs` are a sample of the candidates among so many `possible` pairs. `influence` is how much each of them
        counts as an example, from 0 to 1."""
        levels, as_matches = pairs["levels"], influence * beliefs**2
        indicators = level_indicators(levels)
        used = indicators.any(axis=0)
        solved = fit_logistic(
            np.hstack([indicators[:, used], _continuous(pairs)], dtype="f"), beliefs, _RIDGE, influence
        )
        level_coefficients = np.zeros((levels.shape[1], len(Level)))
        level_coefficients[used] = solved[: used.sum()]
        fitted = cls(
            log_m=_log_shares(levels, as_matches, _PRIOR_MATCHES),
            log_u=_log_shares(random_levels, np.ones(len(random_levels)), _PRIOR_RANDOM_PAIRS),
            level_coefficients=level_coefficients.tolist(),
            coefficients=solved[used.sum() :].tolist(),
            matches=float(as_matches.sum()),
        )
        by_part = fitted.by_part(pairs)
        fitted.agree_together = _dependence(by_part > 0, 1 - beliefs)
        fitted.differ_together = _dependence(by_part < 0, influence * beliefs)
        totals, shares = by_part.sum(axis=1), as_matches / (fitted.matches + 1e-6)
        fitted.usual_total = float(shares @ totals)
        fitted.spread = float(np.sqrt(shares @ (totals - fitted.usual_total) ** 2 + _LEAST_VARIANCE))
        slips = np.isin(levels, [Level.VERY_ALIKE, Level.NEARLY_EQUAL]).sum(axis=1)
        fitted.slipping = float(shares @ (slips / np.maximum((levels > Level.ELSEWHERE).sum(axis=1), 1))) ** 0.5
        fitted._converge(pairs, beliefs, influence, possible)
        return fitted

    def _converge(self, pairs: Columns, beliefs: np.ndarray, influence: np.ndarray, possible: float) -> None:
        log_u = self._log_u(pairs)
        for _ in range(_EM_STEPS):
            self.converged_log_m = _log_shares(pairs["levels"], influence * beliefs, _PRIOR_MATCHES)
            self.converged_prior = float(np.log((influence @ beliefs + 1) / (possible + 2)))
            beliefs = expit(self._converged(pairs["levels"], log_u))

    def _converged(self, levels: np.ndarray, log_u: np.ndarray) -> np.ndarray:
        return self.converged_prior + ((at_levels(self.converged_log_m, levels) - log_u) * (levels != Level.BLANK)).sum(
            axis=1
        )

    def _log_u(self, pairs: Columns) -> np.ndarray:
        return np.where(pairs["levels"] == Level.EQUAL, -pairs["rarities"], at_levels(self.log_u, pairs["levels"]))

    def by_part(self, pairs: Columns) -> np.ndarray:
        """The match weight of each part, in nats."""
        levels = pairs["levels"]
        return (at_levels(self.log_m, levels) - self._log_u(pairs)) * (levels != Level.BLANK)

    def regression(self, pairs: Columns) -> np.ndarray:
        log_odds = at_levels(self.level_coefficients, pairs["levels"]).sum(axis=1)
        log_odds += _continuous(pairs) @ np.array(self.coefficients, np.float32)
        return np.clip(log_odds, -SUREST_REGRESSION, SUREST_REGRESSION)

    def features(self, pairs: Columns, weights: np.ndarray, identifying: float, meanings: np.ndarray) -> Columns:
        """`weights` are `by_part`. `identifying` is the weight that singles one record out of all."""
        total = weights.sum(axis=1)
        in_favour = _independent_total(np.maximum(weights, 0), self.agree_together)
        against = _independent_total(np.maximum(-weights, 0), self.differ_together)
        # Among matches, how unusual the least usual disagreement is.
        rarest_disagreement = (-at_levels(self.log_m, pairs["levels"]) * (weights < 0)).max(axis=1, initial=0)
        by_meaning = weights @ (meanings[:, None] == np.array(_WEIGHED_MEANINGS)).astype(np.float32)
        return {
            "independent_weight": np.arcsinh((in_favour - against - identifying) / 4),
            "independent_in_favour": np.log1p(in_favour / identifying),
            "independent_against": np.log1p(against),
            "independent_agreements": np.log1p(_independent_total(weights > 0, self.agree_together)),
            "independent_differences": np.log1p(_independent_total(weights < 0, self.differ_together)),
            "weight": np.arcsinh((total - identifying) / 4),
            "converged_odds": np.arcsinh(self._converged(pairs["levels"], self._log_u(pairs)) / 2),
            "weight_among_matches": np.clip((total - self.usual_total) / self.spread, -6, 3),
            "weight_against": np.log1p(-np.minimum(weights, 0).sum(axis=1)),
            "weight_of_worst": weights.min(axis=1, initial=0),
            "weight_of_best": weights.max(axis=1, initial=0) / identifying,
            **{f"weight_of_{name}": np.arcsinh(by_meaning[:, n] / 3) for n, name in enumerate(_WEIGHED_MEANINGS)},
            "rarest_disagreement": rarest_disagreement,
            "matches_slipping": np.full(len(total), self.slipping, np.float32),
            "weights_support": np.full(len(total), self.matches / (self.matches + _ENOUGH_MATCHES), np.float32),
        }
