"""Entities that may be one: their best pair is near the threshold, or above it and held apart."""

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, ends, pair_keys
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
    is_close = (scores["score"].to_numpy() >= lowest_possible(threshold)) & scores["found"].to_numpy(bool)
    by_rule = rules.same[["left", "right"]].assign(score=np.float32(1))
    pairs = pd.concat([by_rule, scores.loc[is_close, by_rule.columns]])
    left, right = ends(pairs)
    pairs = pairs[groups[left] != groups[right]].sort_values("score", ascending=False, kind="stable")
    between, different = (pair_keys(*(groups[end] for end in ends(of))) for of in (pairs, labels[~labels["same"]]))
    pairs = pairs[~pd.Index(between).duplicated() & ~np.isin(between, different)]

    is_accepted = pairs["score"].to_numpy() >= threshold
    forbidding = rules.forbidding(groups, *ends(pairs))
    reasons = np.where(forbidding != "", forbidding, np.where(is_accepted, OUTWEIGHED, NEAR))
    return pairs.assign(reason=pd.array(reasons, "str"))[is_accepted | (forbidding == "")].reset_index(drop=True)
