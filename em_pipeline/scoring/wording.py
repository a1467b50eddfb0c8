"""A linear score over which words a pair shares and which only one record has: "upgrade" may settle a pair."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from scipy.sparse import csr_array, hstack

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import PAIRS_OF_A_SHARD, on_cores, slices
from em_pipeline.core.sparse import with_data
from em_pipeline.records.terms import Terms
from em_pipeline.scoring.regression import fit_logistic

_RIDGE = 1.0


def _presence(terms: Terms, words: list[str]) -> csr_array:
    """A row a record, and a column for each of the words."""
    vocabulary = terms.words.vocabulary
    columns = pc.index_in(vocabulary, pa.array(words, vocabulary.type)).fill_null(-1).to_numpy()
    known = np.flatnonzero(columns >= 0)
    selection = csr_array((np.ones(len(known), np.float32), (known, columns[known])), (len(vocabulary), len(words)))
    return with_data(terms.parts, np.ones(terms.parts.nnz, np.float32)) @ selection


def _design(present: csr_array, left: Positions, right: Positions) -> csr_array:
    return hstack([0.5 * present[left].multiply(present[right]), abs(present[left] - present[right])], format="csr")


class WordWeights(BaseModel):
    words: list[str]
    weights: list[float]  # for each word when shared, then for each when unshared

    def score(self, terms: Terms, left: Positions, right: Positions) -> np.ndarray:
        present, weights = _presence(terms, self.words), np.array(self.weights)
        shards = slices(len(left), PAIRS_OF_A_SHARD)
        return np.concatenate([*on_cores(lambda rows: _design(present, left[rows], right[rows]) @ weights, shards)])


def word_design(terms: Terms, left: Positions, right: Positions) -> tuple[list[str], csr_array]:
    """The words that several of these pairs' records have, and a row a pair in the order of `WordWeights.weights`."""
    repeated = np.flatnonzero(np.bincount(terms.parts[np.union1d(left, right)].indices) > 1)
    words = terms.words.vocabulary.take(repeated).to_pylist()
    return words, _design(_presence(terms, words), left, right)


def fit_word_weights(
    terms: Terms, left: Positions, right: Positions, same: np.ndarray, offset: np.ndarray, folds: np.ndarray
) -> tuple[WordWeights, np.ndarray]:
    """The weights, fitted to what `offset` leaves unexplained, and each pair's score without its own fold."""
    words, design = word_design(terms, left, right)
    shown = [folds != fold for fold in range(folds.max() + 1)]
    by_fold = np.array([fit_logistic(design[rows], same[rows], _RIDGE, offset=offset[rows]) for rows in shown])
    held_out = (design @ by_fold.T)[np.arange(len(same)), folds]
    return WordWeights(words=words, weights=by_fold.mean(axis=0).tolist()), held_out
