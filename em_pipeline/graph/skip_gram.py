"""Node vectors, trained by gensim's skip-gram model on walks.

gensim's own incremental training reallocates the whole model and saves it as a pickle. Here the weights are plain
arrays, and each round lends gensim only the rows that its walks touch, so its cost does not grow with the graph.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from em_pipeline.config.graph import GraphSettings

# For each node, its vector and then its context vector. Half precision halves the time to load and save them.
Weights = NDArray[np.float16]
NOISE_EXPONENT = 0.75


def resized(weights: Weights, remaining: NDArray[np.bool_], count: int, random: np.random.Generator) -> Weights:
    """The remaining nodes' weights, followed by word2vec's starting values for new nodes, to make `count` in all."""
    kept, dimensions = np.flatnonzero(remaining), weights.shape[2]
    grown = np.zeros((count, 2, dimensions), dtype=np.float16)
    np.take(weights, kept, axis=0, out=grown[: len(kept)], mode="clip")  # the default mode would copy twice
    grown[len(kept) :, 0] = (2 * random.random((count - len(kept), dimensions), dtype=np.float32) - 1) / dimensions
    return grown


def unit_vectors(weights: Weights, nodes: NDArray[np.int64]) -> NDArray[np.float32]:
    """What is compared: each node's two vectors added, less the direction that all these nodes share."""
    vectors = weights[nodes, 0].astype(np.float32)
    vectors += weights[nodes, 1]
    # The extra nodes keep the few records of a tiny graph from being turned into each other's opposites.
    vectors -= vectors.sum(axis=0) / (len(nodes) + 10)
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
