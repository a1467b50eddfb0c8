"""The default encoder: a record's vector is the sum of its tokens' vectors.

The table starts from a sentence-transformer's own token embeddings, reduced and scaled by each token's rarity in the
user's data, and is tuned in about a second. It is saved as a sentence-transformers `StaticEmbedding` model. Encoding
here does the same sum once a distinct word, and needs neither that library nor torch to be imported.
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


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)[:, None]
    return vectors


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
        import torch

        counts = self._token_counts(pd.concat([left_texts, right_texts]))
        used = np.unique(counts.indices)
        counts = counts[:, used]
        table = torch.tensor(self._table[used], requires_grad=True)
        squares = torch.full((len(used), 1), 1e-10)
        left_ids, right_ids = (pd.factorize(texts)[0] for texts in (left_texts, right_texts))
        matching = same.to_numpy(bool)
        known_matches = left_ids[matching] << 32 | right_ids[matching]

        def vectors(rows: np.ndarray) -> torch.Tensor:
            part = counts[rows]
            tokens, starts, weights = map(torch.from_numpy, (part.indices, part.indptr[:-1], part.data))
            sums = torch.nn.functional.embedding_bag(tokens, table, starts, mode="sum", per_sample_weights=weights)
            return torch.nn.functional.normalize(sums)

        random = np.random.default_rng(0)
        for _ in range(epochs if matching.any() else 0):
            order = random.permutation(np.flatnonzero(matching))
            for batch in np.array_split(order, len(order) // _PAIRS_PER_STEP + 1):
                rivals = random.permutation(np.flatnonzero(~matching & np.isin(left_ids, left_ids[batch])))
                choices = np.concatenate([batch, rivals[: 2 * _PAIRS_PER_STEP]])
                also_right = np.isin(left_ids[batch, None] << 32 | right_ids[choices], known_matches)
                np.fill_diagonal(also_right, False)
                logits = _SHARPNESS * vectors(batch) @ vectors(len(same) + choices).T
                logits = logits.masked_fill(torch.from_numpy(also_right), -torch.inf)
                loss = torch.nn.functional.cross_entropy(logits, torch.arange(len(batch)))
                (gradient,) = torch.autograd.grad(loss, table)
                with torch.no_grad():  # Adagrad, by row: torch.optim takes longer to import than all this takes to run
                    squares += gradient.square().sum(dim=1, keepdim=True)
                    table -= _LEARNING_RATE * gradient / squares.sqrt()
        self._table[used] = table.detach().numpy()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        save_file({"embedding.weight": self._table}, folder / "model.safetensors")
        (folder / "modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": MODULE}]))

    @classmethod
    def load(cls, folder: Path) -> Self:
        table = load_file(folder / "model.safetensors")["embedding.weight"]
        return cls(Tokenizer.from_file(str(folder / "tokenizer.json")), table)
