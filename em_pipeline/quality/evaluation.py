"""Precision, recall and F1 of a result against pairs whose answer is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from em_pipeline.core.errors import PipelineError


class Evaluation(NamedTuple):
    """Each from 0 to 1."""

    precision: float
    recall: float
    f1: float


def evaluate(matches: pd.DataFrame, entities: pd.DataFrame, truth: pd.DataFrame) -> Evaluation:
    """`truth` comes from read_pairs.

    A truth with only matches is taken as complete, so any other predicted pair is wrong. With non-matches too it is a
    sample, and only its pairs are judged. When two sources are linked, the prediction is the matches between them;
    otherwise it is every pair that shares an entity.
    """
    if not truth["same"].any():
        raise PipelineError("The truth holds no matching pair, so there is nothing to measure.")
    listed = _unordered(truth).assign(same=truth["same"].to_numpy()).drop_duplicates()
    if listed.duplicated(["first", "second"]).any():
        raise PipelineError("The truth lists a pair both as a match and as a non-match. Keep one of the two rows.")
    if entities["source"].nunique() == 2 and (truth["left_source"] != truth["right_source"]).all():
        across = _unordered(matches[matches["left_source"] != matches["right_source"]]).drop_duplicates()
        found = (listed.merge(across, how="left", indicator=True)["_merge"] == "both").to_numpy()
        predicted = len(across)
    else:
        numbers = pd.factorize(entities["entity_id"])[0]
        entity_of = pd.Series(numbers, index=_keys(entities["source"], entities["id"]))
        found = (listed["first"].map(entity_of) == listed["second"].map(entity_of)).to_numpy()
        sizes = np.bincount(numbers)
        predicted = int((sizes * (sizes - 1) // 2).sum())
    same = listed["same"].to_numpy(dtype=bool)
    if not same.all():
        predicted = int(found.sum())
    hits, true = int((found & same).sum()), int(same.sum())
    return Evaluation(hits / max(predicted, 1), hits / true, 2 * hits / (predicted + true))


def _keys(sources: pd.Series, ids: pd.Series) -> pd.Series:
    return sources.astype("str") + "\x1f" + ids.astype("str")


def _unordered(pairs: pd.DataFrame) -> pd.DataFrame:
    left, right = (_keys(pairs[f"{side}_source"], pairs[f"{side}_id"]) for side in ("left", "right"))
    return pd.DataFrame({"first": left.where(left < right, right), "second": right.where(left < right, left)})
