"""The default encoder: a record's vector is the sum of its tokens' vectors.

The table starts from a sentence-transformer's own token embeddings, reduced and scaled by each token's rarity in the
user's data, and is tuned in about a second. It is saved as a sentence-transformers `StaticEmbedding` model. Encoding
here does the same sum once a distinct word. Neither tuning nor encoding imports that library or torch.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy.sparse import csr_array
from scipy.special import softmax
from tokenizers import Tokenizer

from em_pipeline.core.sharding import slices
from em_pipeline.core.sparse import incidence
from em_pipeline.encoding.hub import model_folder
from em_pipeline.records.text import arrow_strings, split

BASE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MODULE = "sentence_transformers.models.StaticEmbedding"
DIMENSIONS = 128
_TEXTS_FOR_RARITY = 50_000
_WORDS_OF_A_RUN = 256
_END_OF_WORD = "[SEP]"
_PAIRS_PER_STEP = 256
_LEARNING_RATE = 0.06
_SHARPNESS = 12.0
_LEAST_LENGTH, _LEAST_SQUARE = 1e-12, 1e-10  # keep divisions finite


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), _LEAST_LENGTH)[:, None]
    return vectors


def ranking_gradient(sums: np.ndarray, excluded: np.ndarray) -> np.ndarray:
    """Of the multiple negatives ranking loss, by each vector. It is written out, since importing torch takes longer
    than all the tuning. `sums` are the queries' vectors and then the choices', of any length. The nth choice is right
    for the nth query, and `excluded` marks by query the choices that it is not asked about."""
    lengths = np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), _LEAST_LENGTH)
    units = sums / lengths
    queries, choices = np.split(units, [len(excluded)])
    chances = softmax(np.where(excluded, -np.inf, _SHARPNESS * queries @ choices.T), axis=1)
    by_cosine = (chances - np.eye(*chances.shape, dtype=chances.dtype)) * _SHARPNESS / len(queries)
    by_unit = np.vstack([by_cosine @ choices, by_cosine.T @ queries])
    along_itself = units * (units * by_unit).sum(axis=1, keepdims=True)
    return (by_unit - along_itself) / lengths


class StaticEncoder:
    def __init__(self, tokenizer: Tokenizer, table: np.ndarray) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._tokenizer = tokenizer
        self._table = table

    @classmethod
    def started_for(cls, texts: pd.Series) -> Self:
        folder = model_folder(BASE_MODEL, ["tokenizer.json", "model.safetensors"])
        with safe_open(folder / "model.safetensors", "numpy") as weights:
            table = weights.get_tensor("embeddings.word_embeddings.weight")
        table = table - table.mean(axis=0)
        # A random projection keeps tokens apart, where principal components would keep only their broad meaning.
        projection = np.linalg.qr(np.random.default_rng(0).standard_normal((table.shape[1], DIMENSIONS)))[0]
        encoder = cls(Tokenizer.from_file(str(folder / "tokenizer.json")), unit_rows(table @ projection.astype("f")))
        counts = encoder._token_counts(texts.iloc[:: len(texts) // _TEXTS_FOR_RARITY + 1])
        frequency = np.bincount(counts.indices, minlength=len(table))
        rarity = np.log((counts.shape[0] + 10) / (frequency + 1))
        rarity[encoder._tokenizer.token_to_id("[UNK]")] = 0
        encoder._table *= (rarity / rarity.max()).astype(np.float32)[:, None]
        return encoder

    def _token_counts(self, texts: Collection[str]) -> csr_array:
        word_counts, words = incidence(split(arrow_strings(pd.Series(texts, dtype="str"))))
        # A call costs the tokenizer far more than a word does, so words go in runs, with a mark after each.
        runs = [_END_OF_WORD.join([*words[some].to_pylist(), ""]) for some in slices(len(words), _WORDS_OF_A_RUN)]
        encoded = self._tokenizer.encode_batch_fast(runs, add_special_tokens=False)
        tokens = np.concatenate([np.array(run.ids, np.int32) for run in encoded])
        is_mark = tokens == self._tokenizer.token_to_id(_END_OF_WORD)
        ends = np.insert(np.flatnonzero(is_mark) - np.arange(len(words)), 0, 0).astype(np.int32)
        entries = (np.ones(ends[-1], np.float32), tokens[~is_mark], ends)
        return word_counts @ csr_array(entries, shape=(len(words), len(self._table)))

    def encode(self, texts: Collection[str]) -> np.ndarray:
        counts = self._token_counts(texts)
        counts.sort_indices()  # a fixed order of summing: a text's vector does not depend on its company
        return unit_rows(counts @ self._table)

    def tune(self, left_texts: pd.Series, right_texts: pd.Series, same: pd.Series, epochs: int) -> None:
        """Each text must pick its partner out of a batch that also holds the records labelled different from it."""
        counts = self._token_counts(pd.concat([left_texts, right_texts]))
        squares = np.full((len(self._table), 1), _LEAST_SQUARE, np.float32)
        left_ids, right_ids = (pd.factorize(texts)[0] for texts in (left_texts, right_texts))
        matching = same.to_numpy(bool)
        known_matches = left_ids[matching] << 32 | right_ids[matching]

        random = np.random.default_rng(0)
        for _ in range(epochs if matching.any() else 0):
            order = random.permutation(np.flatnonzero(matching))
            for batch in np.array_split(order, len(order) // _PAIRS_PER_STEP + 1):
                rivals = random.permutation(np.flatnonzero(~matching & np.isin(left_ids, left_ids[batch])))
                choices = np.concatenate([batch, rivals[: 2 * _PAIRS_PER_STEP]])
                also_right = np.isin(left_ids[batch, None] << 32 | right_ids[choices], known_matches)
                np.fill_diagonal(also_right, False)
                texts = counts[np.append(batch, len(same) + choices)]
                tokens = np.unique(texts.indices)
                texts = texts[:, tokens]
                gradient = texts.T @ ranking_gradient(texts @ self._table[tokens], also_right)
                squares[tokens] += np.square(gradient).sum(axis=1, keepdims=True)  # Adagrad, by row
                self._table[tokens] -= _LEARNING_RATE * gradient / np.sqrt(squares[tokens])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        save_file({"embedding.weight": self._table}, folder / "model.safetensors")
        (folder / "modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": MODULE}]))

    @classmethod
    def load(cls, folder: Path) -> Self:
        table = load_file(folder / "model.safetensors")["embedding.weight"]
        return cls(Tokenizer.from_file(str(folder / "tokenizer.json")), table)
