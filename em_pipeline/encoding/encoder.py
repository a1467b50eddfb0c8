"""Choosing and tuning the encoder, and turning records into unit vectors."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.sharding import Columns, in_shards
from em_pipeline.core.threads import CORES
from em_pipeline.encoding.examples import labelled_examples, own_examples, seen_by_encoder
from em_pipeline.encoding.static import BASE_MODEL, StaticEncoder
from em_pipeline.records.serialized import Serialized

if TYPE_CHECKING:
    from em_pipeline.encoding.transformer import TransformerEncoder

_STATIC_SHARD = 1 << 17  # texts; large, since a shard tokenizes each of its distinct words
_TRANSFORMER_SHARD = 1 << 13
_STATIC_EPOCHS = 10
_STATIC_OWN_EXAMPLES = 4096
_TRANSFORMER_EPOCHS = 1
_TRANSFORMER_EXAMPLES_OF_EACH_KIND = 500


@dataclass(frozen=True)
class Encoder:
    model: "StaticEncoder | TransformerEncoder"
    summary: dict[str, str | int]

    def save(self, folder: Path) -> None:
        """The folder loads with `SentenceTransformer(folder)`."""
        self.model.save(folder)
        (folder / "summary.json").write_text(json.dumps(self.summary))


def load_encoder(folder: Path) -> Encoder:
    summary = json.loads((folder / "summary.json").read_bytes())
    if summary["kind"] == "static":
        return Encoder(StaticEncoder.load(folder), summary)
    from em_pipeline.encoding.transformer import TransformerEncoder

    return Encoder(TransformerEncoder.load(folder), summary)


def _tuned(model: "StaticEncoder | TransformerEncoder", base: str, examples: pd.DataFrame, epochs: int) -> Encoder:
    if epochs and len(examples):
        model.tune(examples["left"], examples["right"], examples["same"], epochs)
    kind = "static" if isinstance(model, StaticEncoder) else "transformer"
    return Encoder(model, {"kind": kind, "base_model": base, "epochs": epochs, "examples": len(examples)})


def _fit_static(serialized: Serialized, examples: pd.DataFrame, epochs: int | None) -> Encoder:
    model = StaticEncoder.started_for(serialized.texts)
    if epochs == 0:
        return _tuned(model, BASE_MODEL, examples[:0], 0)
    on_own = _tuned(model, BASE_MODEL, own_examples(serialized, _STATIC_OWN_EXAMPLES), epochs or 1)
    return _tuned(model, BASE_MODEL, examples, epochs or _STATIC_EPOCHS) if examples["same"].any() else on_own


def _balanced(serialized: Serialized, labelled: pd.DataFrame) -> pd.DataFrame:
    """As many matches as non-matches, the labelled ones first: a transformer's loss needs both, and is slow."""
    own = own_examples(serialized, _TRANSFORMER_EXAMPLES_OF_EACH_KIND)
    mismatched = own.assign(right=np.roll(own["right"], 1), same=False)[: len(own) - 1]
    examples = pd.concat([labelled.sample(frac=1, random_state=0), own, mismatched], ignore_index=True)
    return examples.groupby("same").head(_TRANSFORMER_EXAMPLES_OF_EACH_KIND)


def fit_encoder(serialized: Serialized, labels: pd.DataFrame, settings: MatchingSettings) -> Encoder:
    examples = labelled_examples(serialized, labels[seen_by_encoder(serialized, labels)])
    if settings.encoder is None:
        return _fit_static(serialized, examples, settings.epochs)
    from em_pipeline.encoding.transformer import TransformerEncoder

    epochs = _TRANSFORMER_EPOCHS if settings.epochs is None else settings.epochs
    model = TransformerEncoder.pretrained(settings.encoder)
    return _tuned(model, settings.encoder, _balanced(serialized, examples), epochs)


def fit_papers_encoder(serialized: Serialized, labels: pd.DataFrame, settings: MatchingSettings) -> Encoder:
    """As EM-Join does: a transformer, tuned on all of the labels and on nothing else."""
    from em_pipeline.encoding.transformer import PAPER_EPOCHS, PAPER_MODEL, TransformerEncoder

    base, epochs = settings.encoder or PAPER_MODEL, PAPER_EPOCHS if settings.epochs is None else settings.epochs
    return _tuned(TransformerEncoder.pretrained(base), base, labelled_examples(serialized, labels), epochs)


def embed(encoder: Encoder, serialized: Serialized) -> np.ndarray:
    def encode(part: Collection[str]) -> Columns:
        return {"vectors": encoder.model.encode(part)}

    # A transformer uses every core by itself.
    size, threads = (_STATIC_SHARD, CORES) if isinstance(encoder.model, StaticEncoder) else (_TRANSFORMER_SHARD, 1)
    return in_shards(encode, [serialized.texts.array], "Encoding records", size, threads)["vectors"]
