"""What many labels add to the prior: boosted trees that start from its log-odds.

Labelled pairs are rarely a fair sample, and trees shown only those would know nothing of an ordinary non-match. So
unlabelled candidates join in, lightly, at the prior's own belief: where no label speaks, the prior stands.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from em_pipeline.core.sharding import Columns
from em_pipeline.core.threads import on_cores
from em_pipeline.records.serialized import Serialized
from em_pipeline.scoring.boosting import lightgbm
from em_pipeline.scoring.rounds import Round, probabilities
from em_pipeline.scoring.wording import WordWeights, fit_word_weights

if TYPE_CHECKING:
    from lightgbm import Booster

_FOLDS = 5
_ANCHORS = 6000
_ANCHOR_WEIGHT = 0.005  # of a label's
# The share of the prior's log-odds that the trees start from, so that labels can overturn a confident mistake.
_TRUST = 0.5
_TREES = 120
_BOOSTING = {
    "objective": "cross_entropy",
    "learning_rate": 0.07,
    "num_leaves": 12,
    "lambda_l2": 5,
    "min_sum_hessian_in_leaf": 0.3,
    "min_data_in_leaf": 5,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


class Correction(BaseModel):
    word_weights: WordWeights
    trees: list[str]  # a booster for each fold, in LightGBM's text format

    @cached_property
    def _boosters(self) -> "list[Booster]":
        return [lightgbm().Booster(model_str=text) for text in self.trees]

    def apply(self, serialized: Serialized, latest: Round, log_odds: np.ndarray) -> np.ndarray:
        wording = self.word_weights.score(
            serialized, latest.evidence.competition.left, latest.evidence.competition.right
        )
        table_of = _tables(latest)

        def predict(*shard: Any) -> Columns:
            table = table_of(*shard)["table"]
            return {"shift": np.mean([_shift(booster, table) for booster in self._boosters], axis=0)}

        arrays = [*latest.arrays, log_odds, wording]
        return _TRUST * log_odds + latest.evidence.features.map(predict, arrays, "Applying the labels")["shift"]


def _shift(booster: "Booster", table: np.ndarray) -> np.ndarray:
    return np.asarray(booster.predict(table, raw_score=True, num_threads=1)) if len(table) else np.empty(0)


def _tables(latest: Round) -> Callable[..., Columns]:
    """For a shard: the prior's features and verdict, each field's measurements, and the rivals as labels leave them."""
    evidence, features_of = latest.evidence, latest.features_of
    believed = evidence.competition.standings(probabilities(evidence.known, latest.start.earlier))
    confirmed = evidence.competition.standings(evidence.known == 1)

    def table_of(
        pairs: Columns, likeness: np.ndarray, earlier: np.ndarray, log_odds: np.ndarray, wording: np.ndarray
    ) -> Columns:
        ends = pairs["left"], pairs["right"]
        rivals = believed.of(*ends, probabilities(pairs["known"], earlier))
        labelled = confirmed.of(*ends, pairs["known"] == 1)["total"].round()
        columns = [*features_of(pairs, likeness, earlier).values(), pairs["details"], log_odds, wording]
        return {"table": np.column_stack([*columns, *rivals["rival"], *rivals["total"], *labelled]).astype(np.float32)}

    return table_of


def fit_correction(serialized: Serialized, latest: Round, log_odds: np.ndarray) -> tuple[Correction, np.ndarray]:
    """The correction, and every pair's corrected log-odds: out of fold for a labelled pair."""
    evidence = latest.evidence
    labelled = np.flatnonzero(~np.isnan(evidence.known))
    same = evidence.known[labelled]
    random = np.random.default_rng(0)
    folds = np.empty(len(labelled), int)
    folds[np.lexsort((random.random(len(same)), same))] = np.arange(len(same)) % _FOLDS
    left, right, start = evidence.competition.left, evidence.competition.right, _TRUST * log_odds
    word_weights, held_out = fit_word_weights(serialized, left[labelled], right[labelled], same, start[labelled], folds)
    wording = word_weights.score(serialized, left, right)
    wording[labelled] = held_out

    anchors = random.permutation(np.flatnonzero(np.isnan(evidence.known)))[:_ANCHORS]
    rows = np.append(labelled, anchors)
    wanted = np.bincount(rows, minlength=len(log_odds)) > 0
    table = evidence.features.sample(wanted, _tables(latest), [*latest.arrays, log_odds, wording])["table"]
    table = table[np.argsort(np.argsort(rows))]
    targets = np.append(same, expit(log_odds[anchors]))
    weights = np.append(np.ones(len(labelled)), np.full(len(anchors), _ANCHOR_WEIGHT))

    def fit(fold: int) -> "Booster":
        shown = np.append(folds != fold, np.ones(len(anchors), bool))
        data = lightgbm().Dataset(table[shown], targets[shown], weight=weights[shown], init_score=start[rows[shown]])
        return lightgbm().train(_BOOSTING | {"seed": fold}, data, _TREES)

    boosters = list(on_cores(fit, range(_FOLDS)))
    correction = Correction(word_weights=word_weights, trees=[booster.model_to_string() for booster in boosters])
    corrected = correction.apply(serialized, latest, log_odds)
    for fold, booster in enumerate(boosters):
        unseen = np.flatnonzero(folds == fold)
        corrected[labelled[unseen]] = start[labelled[unseen]] + _shift(booster, table[unseen])
    return correction, corrected
