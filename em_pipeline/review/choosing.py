"""Which pairs to ask a person about.

Most questions go to the pairs whose score is nearest to even odds. The rest are spread over the range of scores: a
scorer that is confidently wrong shows it only there. A batch avoids asking twice about one pair of entities. Nothing
else steers the choice: a preference that the scorer cannot see, such as for large entities, would bias what it learns.
"""

import numpy as np
import pandas as pd
from scipy.special import logit

from em_pipeline.core.pairs import distinct, ends, keys_of, pair_keys, places
from em_pipeline.records.table import Positions

_LOG_ODDS_AIMED_AT = [0, 0, 0.7, -0.7, 0, 1.5, -1.5, 0, 2.5, -2.5]  # in turn


def choose_pairs(scores: pd.DataFrame, groups: Positions, asked: pd.DataFrame, count: int) -> pd.DataFrame:
    """Up to `count` rows of `scores`, the most useful first."""
    pool = scores[(places(distinct(keys_of(asked)), keys_of(scores)) < 0) & (scores["score"] < 1)]
    entities = pair_keys(*(groups[records] for records in ends(pool)))
    log_odds = logit(pool["score"].to_numpy(float).clip(1e-6, 1 - 1e-6))
    handicap = np.zeros(len(pool))
    chosen: list[int] = []
    for turn in range(len(asked), len(asked) + min(count, len(pool))):
        cost = np.abs(log_odds - _LOG_ODDS_AIMED_AT[turn % len(_LOG_ODDS_AIMED_AT)]) + handicap
        chosen.append(best := int(cost.argmin()))
        handicap[entities == entities[best]] += 2
        handicap[best] = np.inf
    return pool.iloc[chosen]
