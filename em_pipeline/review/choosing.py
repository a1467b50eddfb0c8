"""Which pairs to ask a person about.

On new data the true boundary may lie far from even odds, so the first questions search for it over the whole range of
scores. Later ones stay near it. A batch avoids asking twice about one pair of entities. Nothing
else steers the choice: a preference that the scorer cannot see, such as for large entities, would bias what it learns.
"""

import numpy as np
import pandas as pd
from scipy.special import logit

from em_pipeline.core.pairs import Positions, distinct, ends, keys_of, pair_keys, places

# The log-odds that are aimed at, in turn.
_SEARCHING = [0, -1.5, 1.5, -3, 3, -4.5, 0, -2.3, 1, -6, 4.5, -0.8]
_REFINING = [0, 0, 0.7, -0.7, 0, 1.5, -1.5, 0, 2.5, -2.5]
_QUESTIONS_SEARCHING = 24


def are_open(scores: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    """Whether each pair is neither asked already nor certain."""
    return (places(distinct(keys_of(asked)), keys_of(scores)) < 0) & (scores["score"].to_numpy() < 1)


def choose_pairs(scores: pd.DataFrame, groups: Positions, asked: pd.DataFrame, count: int) -> pd.DataFrame:
    """Up to `count` rows of `scores`, the most useful first."""
    pool = scores[are_open(scores, asked)]
    entities = pair_keys(*(groups[records] for records in ends(pool)))
    log_odds = logit(pool["score"].to_numpy(float).clip(1e-6, 1 - 1e-6))
    handicap = np.zeros(len(pool))
    chosen: list[int] = []
    for turn in range(len(asked), len(asked) + min(count, len(pool))):
        aims = _SEARCHING if turn < _QUESTIONS_SEARCHING else _REFINING
        cost = np.abs(log_odds - aims[turn % len(aims)]) + handicap
        chosen.append(best := int(cost.argmin()))
        handicap[entities == entities[best]] += 2
        handicap[best] = np.inf
    return pool.iloc[chosen]
