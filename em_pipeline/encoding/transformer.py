"""Record vectors from any sentence-transformer, fine-tuned on labelled pairs.

The tuning is that of Santana, Lima and Ribeiro, "EM-Join: Efficient Entity Matching Using Embedding-Based Similarity
Join" (ICEIS 2025), section 5.1.2, with the contrastive loss of their code. Importing this module loads torch.
"""

import copy
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import ContrastiveLoss
from sentence_transformers.util import batch_to_device
from transformers.utils import logging as transformers_logging

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.progress import progress
from em_pipeline.encoding.hub import model_folder

PAPER_MODEL = "sentence-transformers/all-MiniLM-L12-v2"
PAPER_EPOCHS = 40
PAIRS_PER_STEP = 8
LEARNING_RATE = 2e-5
# The paper leaves these two at the defaults of sentence-transformers' `fit`.
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0

# A processor is fastest on batches that fit its cache, a GPU on large ones.
TOKENS_PER_BATCH = {"cpu": 2048, "cuda": 32768}
TEXTS_MEASURED_AT_ONCE = 1024


class TransformerEncoder:
    def __init__(self, model: SentenceTransformer) -> None:
        self.model = model
        self._reduced: SentenceTransformer | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker is sent the weights from main memory, and chooses its own device."""
        on_processor = self.model if self.model.device.type == "cpu" else copy.deepcopy(self.model).cpu()
        return _on_local_device, (on_processor,)

    @classmethod
    def pretrained(cls, name_or_folder: str | Path) -> Self:
        return cls.load(model_folder(name_or_folder))

    @classmethod
    def load(cls, folder: Path) -> Self:
        transformers_logging.disable_progress_bar()
        transformers_logging.set_verbosity_error()
        try:
            return cls(SentenceTransformer(str(folder), device=local_device(), local_files_only=True).float())
        except Exception as error:  # each file of a model has its own parser, with its own exceptions
            cause = str(error).partition("\n")[0]
            raise PipelineError(f"{folder} does not hold a sentence-transformer that can be loaded: {cause}") from error

    def save(self, folder: Path) -> None:
        self.model.save(str(folder), create_model_card=False)

    def tune(self, left_texts: Collection[str], right_texts: Collection[str], same: ArrayLike, epochs: int) -> None:
        """Pulls the pairs that are the same together, and pushes the others apart."""
        sides = [np.array(list(texts), dtype=object) for texts in (left_texts, right_texts)]
        targets = torch.tensor(np.asarray(same, dtype=np.float32), device=self.model.device)
        loss = ContrastiveLoss(self.model)
        optimizer = torch.optim.AdamW(self.model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        steps = epochs * len(range(0, len(targets), PAIRS_PER_STEP))
        mixed = fastest_precision(self.model.device) == torch.bfloat16  # twice as fast; the weights stay float32
        self._reduced = None
        self.model.train()
        with torch.random.fork_rng():
            torch.manual_seed(0)  # for dropout
            for batch in progress(_shuffled_batches(len(targets), epochs), "Tuning the encoder", steps):
                features = [batch_to_device(self.model.preprocess(list(s[batch])), self.model.device) for s in sides]
                with torch.autocast(self.model.device.type, torch.bfloat16, enabled=mixed):
                    value = loss(features, targets[batch])
                value.backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), MAX_GRADIENT_NORM)
                optimizer.step()
                optimizer.zero_grad()
        self.model.eval()

    def encode(self, texts: Collection[str]) -> NDArray[np.float32]:
        """One unit vector for each text. Equal texts get equal vectors."""
        places, distinct = pd.factorize(np.array(list(texts), dtype=object), sort=True)
        model = self._inference_model()
        vectors = np.empty((len(distinct), model.get_embedding_dimension() or 0), dtype=np.float32)
        batches = list(_batches_by_length(self._token_counts(distinct), TOKENS_PER_BATCH[model.device.type]))
        for batch in progress(batches, "Encoding records", len(batches)):
            encoded = model.encode(list(distinct[batch]), batch_size=len(batch), show_progress_bar=False)
            vectors[batch] = torch.nn.functional.normalize(torch.as_tensor(encoded).float()).numpy()
        return vectors[places]

    def _inference_model(self) -> SentenceTransformer:
        """The model in the hardware's fastest precision. Tuning and saving keep the float32 weights."""
        precision = fastest_precision(self.model.device)
        if precision == torch.float32:
            return self.model
        if self._reduced is None:
            self._reduced = copy.deepcopy(self.model).to(precision)
        return self._reduced

    def _token_counts(self, texts: NDArray[np.object_]) -> NDArray[np.int64]:
        counts = np.ones(len(texts), dtype=np.int64)
        for start in range(0, len(texts), TEXTS_MEASURED_AT_ONCE):
            part = slice(start, start + TEXTS_MEASURED_AT_ONCE)
            features = self.model.preprocess(list(texts[part]))
            if "attention_mask" in features:  # a model without one pads nothing
                counts[part] = features["attention_mask"].sum(dim=1).clamp(min=1).numpy()
        return counts


def local_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def _on_local_device(model: SentenceTransformer) -> TransformerEncoder:
    return TransformerEncoder(model.to(local_device()))


def fastest_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def _shuffled_batches(count: int, epochs: int) -> Iterator[NDArray[np.int64]]:
    random = np.random.default_rng(0)
    for _ in range(epochs):
        order = random.permutation(count)
        for start in range(0, count, PAIRS_PER_STEP):
            yield order[start : start + PAIRS_PER_STEP]


def _batches_by_length(token_counts: NDArray[np.int64], budget: int) -> Iterator[NDArray[np.int64]]:
    """Texts of nearly equal length share a batch, so that almost no work goes into padding."""
    order = np.argsort(-token_counts, kind="stable")
    start = 0
    while start < len(order):
        size = max(1, budget // token_counts[order[start]])
        yield order[start : start + size]
        start += size
