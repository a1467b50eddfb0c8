"""Entities that may be one: their best pair is near the threshold, or above it and held apart."""

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, ends, keys_of, pair_keys, sides, where
from em_pipeline.entities.rules import Rules

NEAR, OUTWEIGHED = "near the threshold", "outweighed by other pairs"
_TIMES_LOWER_ODDS = 4


def lowest_possible(threshold: float) -> float:
    """The score whose odds are a quarter of the threshold's: 0.2 for 0.5, and 0.5 for 0.8."""
    return threshold / (threshold + _TIMES_LOWER_ODDS * (1 - threshold))


def possible_pairs(
    scores: pd.DataFrame, threshold: float, labels: pd.DataFrame, groups: Positions, rules: Rules
) -> pd.DataFrame:
    """left, right, score and reason: the best pair between each two such groups, the likeliest first.

    Groups that a label parts are in no doubt, and neither are those that both the score and a rule part."""
    values = scores["score"].to_numpy()
    is_close = (values >= lowest_possible(threshold)) & scores["found"].to_numpy(bool)
    keys = np.append(keys_of(rules.same), keys_of(scores)[is_close])
    pairs = sides(keys) | {"score": np.append(np.ones(len(rules.same), np.float32), values[is_close])}
    pairs = where(pairs, groups[pairs["left"]] != groups[pairs["right"]])
    pairs = where(pairs, np.argsort(-pairs["score"], kind="stable"))
    between, labelled = (pair_keys(*(groups[end] for end in ends(of))) for of in (pairs, labels))
    different = labelled[~labels["same"].to_numpy(bool)]
    pairs = where(pairs, ~pd.Index(between).duplicated() & ~np.isin(between, different))

    is_accepted = pairs["score"] >= threshold
    forbidding = rules.forbidding(groups, *ends(pairs))
    reasons = np.where(forbidding != "", forbidding, np.where(is_accepted, OUTWEIGHED, NEAR))
    is_listed = is_accepted | (forbidding == "")
    return pd.DataFrame(where(pairs, is_listed) | {"reason": pd.array(reasons[is_listed], "str")})
