"""A linear score over which words a pair shares and which only one record has: "upgrade" may settle a pair."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.sparse import csr_array, hstack

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import pattern
from em_pipeline.records.frequencies import hashes
from em_pipeline.records.segment_rows import TermRows
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.terms import WORDS
from em_pipeline.scoring.regression import fit_logistic

_RIDGE = 1.0


def _presence(known: NDArray[np.uint64], words: TermRows) -> csr_array:
    """A row for each of a segment's records, and a column for each word with one of these hashes."""
    places = pd.Index(known).get_indexer(words.hashes)
    held = np.flatnonzero(places >= 0)
    selection = csr_array((np.ones(len(held), np.float32), (held, places[held])), (len(places), len(known)))
    return pattern(words.vectors) @ selection


def _design(one: csr_array, other: csr_array, left: np.ndarray, right: np.ndarray) -> csr_array:
    return hstack([0.5 * one[left].multiply(other[right]), abs(one[left] - other[right])], format="csr")


class WordWeights(BaseModel):
    words: list[str]
    weights: list[float]  # for each word when shared, then for each when unshared

    def score(self, serialized: Serialized, left: Positions, right: Positions) -> np.ndarray:
        segments, weights = serialized.segments, np.array(self.weights)
        known = hashes(WORDS, np.array(self.words, object))
        present = segments.keep_each(partial(_presence, known), "Applying the wording", segments.words)

        def score(*shard: Any) -> Columns:
            return {"score": _design(*shard) @ weights}

        return segments.per_pair(score, present, [left, right], "Applying the wording")["score"]


def word_design(serialized: Serialized, left: Positions, right: Positions) -> tuple[list[str], csr_array]:
    """The words that several of these pairs' records have, and a row a pair in the order of `WordWeights.weights`."""
    records, places = np.unique(np.append(left, right), return_inverse=True)
    words = serialized.take(records).terms.words
    repeated = np.flatnonzero(np.bincount(words.weights.indices) > 1)
    present = _presence(words.hashes[repeated], TermRows.of(words))
    return words.vocabulary.take(repeated).to_pylist(), _design(present, present, *places.reshape(2, -1))


def fit_word_weights(
    serialized: Serialized, left: Positions, right: Positions, same: np.ndarray, offset: np.ndarray, folds: np.ndarray
) -> tuple[WordWeights, np.ndarray]:
    """The weights, fitted to what `offset` leaves unexplained, and each pair's score without its own fold."""
    words, design = word_design(serialized, left, right)
    shown = [folds != fold for fold in range(folds.max() + 1)]
    by_fold = np.array([fit_logistic(design[rows], same[rows], _RIDGE, offset=offset[rows]) for rows in shown])
    held_out = (design @ by_fold.T)[np.arange(len(same)), folds]
    return WordWeights(words=words, weights=by_fold.mean(axis=0).tolist()), held_out
