"""What labels add to the prior: boosted trees that start from its log-odds.

Labelled pairs are rarely a fair sample, and trees shown only those would know nothing of an ordinary non-match. So the
unlabelled candidates join in, lightly, at the prior's own belief: where no label speaks, the prior stands.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from em_pipeline.pairs import CORES, Columns
from em_pipeline.records.terms import Terms, with_data
from em_pipeline.scoring.prior import Evidence

import os, json

P = dict(
    folds=4,
    trust=0.3,
    anchor=0.01,
    trees=120,
    lr=0.07,
    leaves=16,
    l2=5.0,
    minhess=0.3,
    ff=0.35,
    wl2=1.0,
    passes=1,
    nanchor=6000,
    extra=False,
    sure=0.5,
) | json.loads(os.environ.get("P", "{}"))


class WordWeights(BaseModel):
    """A linear score over which words a pair shares and which only one record has: "upgrade" may settle a pair."""

    words: list[str]
    weights: list[float]  # for each word when shared, then for each when unshared


class Correction(BaseModel):
    word_weights: WordWeights
    passes: list[list[str]]  # each pass's boosters, one a fold, in LightGBM's text format

    def apply(self, terms: Terms, evidence: Evidence, features: Columns, log_odds: np.ndarray) -> np.ndarray:
        import lightgbm

        columns = pc.index_in(pa.array(self.word_weights.words, terms.words.vocabulary.type), terms.words.vocabulary)
        wording = _word_design(terms, evidence, columns.fill_null(-1).to_numpy()) @ np.array(self.word_weights.weights)
        table, start = _table(evidence, features, log_odds, wording), P["trust"] * log_odds
        for boosters in self.passes:
            design = np.column_stack([table, *_context(evidence, log_odds)])
            predicted = [lightgbm.Booster(model_str=text).predict(design, raw_score=True) for text in boosters]
            log_odds = start + np.mean(predicted, axis=0)
        return log_odds


def _word_design(terms: Terms, evidence: Evidence, columns: np.ndarray) -> csr_array:
    """`columns` are places in the vocabulary, or -1 for a word that no record has now."""
    chosen = np.flatnonzero(columns >= 0)
    selection = csr_array((np.ones(len(chosen), "f"), (columns[chosen], chosen)), (terms.fields.shape[1], len(columns)))
    present = with_data(terms.fields, np.ones(terms.fields.nnz, np.float32))
    left, right = (present[records] @ selection for records in (evidence.contest.left, evidence.contest.right))
    return hstack([0.5 * left.multiply(right), abs(left - right)], format="csr")


def _fit_word_weights(design: csr_array, same: np.ndarray, offset: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = offset + design @ weights
        penalty = P["wl2"] * weights
        value = np.sum(np.logaddexp(0, log_odds) - same * log_odds) + penalty @ weights / 2
        return value, design.T @ (expit(log_odds) - same) + penalty

    return minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 25}).x


def _table(evidence: Evidence, features: Columns, log_odds: np.ndarray, wording: np.ndarray) -> np.ndarray:
    columns = [*features.values(), evidence.features["details"], log_odds, wording]
    return np.column_stack([column.astype(np.float32, copy=False) for column in columns])


def _context(evidence: Evidence, log_odds: np.ndarray) -> list[np.ndarray]:
    """Each record's rivals as now believed, and how many matches labels already give it."""
    believed = evidence.contest.standing(evidence.beliefs(log_odds))
    confirmed = evidence.contest.standing(evidence.known == 1)["total"]
    return [*believed["rival"], *believed["total"], *confirmed.round()]


def fit_correction(
    terms: Terms, evidence: Evidence, features: Columns, log_odds: np.ndarray
) -> tuple[Correction | None, np.ndarray]:
    """The correction, and every pair's corrected log-odds: out of fold for a labelled pair."""
    import lightgbm

    labelled = np.flatnonzero(~np.isnan(evidence.known))
    same = evidence.known[labelled]
    if min(same.sum(), (1 - same).sum()) < 5:
        return None, log_odds
    random = np.random.default_rng(0)
    folds = np.empty(len(labelled), int)
    folds[np.lexsort((random.random(len(same)), same))] = np.arange(len(same)) % P["folds"]
    start = P["trust"] * log_odds

    records = np.append(evidence.contest.left[labelled], evidence.contest.right[labelled])
    columns = np.flatnonzero(np.bincount(terms.fields[np.unique(records)].indices) > 1)
    design = _word_design(terms, evidence, columns)
    fitted = [labelled[folds != fold] for fold in range(P["folds"])]
    by_fold = np.array([_fit_word_weights(design[rows], evidence.known[rows], start[rows]) for rows in fitted])
    wording = design @ by_fold.mean(axis=0)
    wording[labelled] = (design[labelled] @ by_fold.T)[np.arange(len(labelled)), folds]
    word_weights = WordWeights(words=terms.words.vocabulary.take(columns).to_pylist(), weights=by_fold.mean(axis=0))

    table, passes = _table(evidence, features, log_odds, wording), []
    unlabelled = np.isnan(evidence.known)
    anchors = random.permutation(np.flatnonzero(unlabelled & (np.abs(expit(log_odds) - 0.5) >= 0.5 - P["sure"])))[
        : P["nanchor"]
    ]
    rows = np.append(labelled, anchors)
    targets = np.append(same, expit(log_odds[anchors]))
    weights = np.append(np.ones(len(labelled)), np.full(len(anchors), P["anchor"]))
    parameters = {
        "objective": "cross_entropy",
        "learning_rate": P["lr"],
        "num_leaves": P["leaves"],
        "lambda_l2": P["l2"],
        "min_sum_hessian_in_leaf": P["minhess"],
        "min_data_in_leaf": 5,
        "feature_fraction": P["ff"],
        "max_bin": 63,
        "extra_trees": P["extra"],
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    for _ in range(P["passes"]):
        design = np.column_stack([table, *_context(evidence, log_odds)])
        boosters, predicted = [], []
        for fold in range(P["folds"]):
            shown = np.append(folds != fold, np.ones(len(anchors), bool))
            data = lightgbm.Dataset(
                design[rows[shown]], targets[shown], weight=weights[shown], init_score=start[rows[shown]]
            )
            booster = lightgbm.train(parameters | {"seed": fold}, data, P["trees"])
            boosters.append(booster.model_to_string())
            predicted.append(booster.predict(design, raw_score=True))
        log_odds = start + np.mean(predicted, axis=0)
        log_odds[labelled] = start[labelled] + np.array(predicted)[folds, labelled]
        passes.append(boosters)
    return Correction(word_weights=word_weights, passes=passes), log_odds
