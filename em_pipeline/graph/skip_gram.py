"""Node vectors, trained by gensim's skip-gram model on walks.

gensim's own incremental training reallocates the whole model and saves it as a pickle. Here the weights are plain
arrays, and each round lends gensim only the rows that its walks touch, so its cost does not grow with the graph.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.config.graph import GraphSettings
from em_pipeline.core.pairs import Positions
from em_pipeline.core.sparse import row_sums
from em_pipeline.store.keyed_table import LatestTable

# For each node, its vector and then its context vector. Half precision halves the time to load and save them.
Weights = NDArray[np.float16]
NOISE_EXPONENT = 0.75
START_LENGTH = 2  # of a new word's random vector
# Counted into the mean, they keep the few records of a tiny graph from being turned into each other's opposites.
ZERO_VECTORS = 10


@dataclass
class StoredWeights:
    """Only a node that has been trained has any."""

    table: LatestTable

    @classmethod
    def empty(cls, dimensions: int) -> Self:
        return cls(LatestTable.of(np.empty(0, np.int64), {"weights": np.empty((0, 2 * dimensions), np.float16)}))

    def get(self, keys: Positions) -> Weights:
        """Zeros for the nodes that have none."""
        is_trained = self.table.count(keys) > 0
        known = self.table.newest(keys[is_trained])["weights"]
        weights = np.zeros((len(keys), known.shape[1]), np.float16)
        weights[is_trained] = known
        return weights.reshape(len(keys), 2, known.shape[1] // 2)

    def put(self, keys: Positions, weights: Weights) -> None:
        keys, rows = np.unique(keys, return_index=True)
        self.table = self.table.plus(keys, {"weights": weights[rows].reshape(len(keys), -1)})


def initialize(weights: Weights, steps: csr_array, random: np.random.Generator) -> None:
    """Gives the untrained nodes a start. `steps` says how much each record, the first nodes, is drawn to each word.

    A record starts as the weighted sum of its words. Records then lie near their like after a few walks.
    """
    record_count, dimensions = steps.shape[0], weights.shape[2]
    untrained = np.flatnonzero(~weights.any(axis=(1, 2)))
    records, words = untrained[untrained < record_count], untrained[untrained >= record_count]
    weights[words, 0] = random.standard_normal((len(words), dimensions), np.float32) * (START_LENGTH / dimensions**0.5)
    records = records[np.diff(steps.indptr)[records] > 0]
    steps = steps[records]
    lengths = np.sqrt(row_sums(steps, steps.data**2))
    weights[records, 0] = steps @ weights[:, 0].astype(np.float32) / lengths[:, None]


def centre(weights: Weights) -> NDArray[np.float32]:
    """The direction that these nodes share."""
    return weights.sum(axis=(0, 1), dtype=np.float32) / (len(weights) + ZERO_VECTORS)


def unit_vectors(weights: Weights, centre: NDArray[np.float32]) -> NDArray[np.float32]:
    """What is compared: each node's two vectors added, less the centre."""
    vectors = weights[:, 0].astype(np.float32)
    vectors += weights[:, 1]
    vectors -= centre
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def train(
    weights: Weights, walks: NDArray[np.int32], rates: NDArray[np.float64], settings: GraphSettings, seed: int
) -> None:
    """Updates `weights` in place, while the learning rate falls from the first of `rates` to the second."""
    from gensim.models import Word2Vec

    counts = np.bincount(walks.ravel())
    touched = np.flatnonzero(counts)
    rows = (np.cumsum(counts > 0, dtype=np.int32) - 1)[walks]
    # Only one worker gives the same result every time.
    model = Word2Vec(
        vector_size=settings.dimensions,
        window=settings.window,
        negative=settings.negatives,
        alpha=rates[0],
        min_alpha=rates[1],
        sg=1,
        sample=0,
        workers=1,
        seed=seed,
    )
    model.wv.index_to_key = list(range(len(touched)))
    model.wv.key_to_index = {row: row for row in model.wv.index_to_key}
    model.wv.vectors = weights[touched, 0].astype(np.float32)
    model.wv.vectors_lockf = np.ones(1, dtype=np.float32)
    model.syn1neg = weights[touched, 1].astype(np.float32)
    noise = np.cumsum(counts[touched] ** NOISE_EXPONENT)
    model.cum_table = np.round(noise / noise[-1] * (2**31 - 1)).astype(np.uint32)
    model.train(_Sentences(rows), total_examples=len(rows), epochs=settings.epochs)
    weights[touched, 0] = model.wv.vectors
    weights[touched, 1] = model.syn1neg


@dataclass
class _Sentences:
    """gensim reads lists, once for each epoch. All of them at once would take ten times the array's memory."""

    walks: NDArray[np.int32]

    def __iter__(self) -> Iterator[list[int]]:
        for start in range(0, len(self.walks), 1024):
            yield from self.walks[start : start + 1024].tolist()
