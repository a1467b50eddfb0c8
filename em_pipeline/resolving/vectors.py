"""Records' vectors. Search reads only some of a large source's, so the others are encoded when they are asked for."""

from dataclasses import dataclass

import numpy as np

from em_pipeline.core.pairs import Vectors
from em_pipeline.encoding.encoder import Encoder, embed
from em_pipeline.resolving.excerpt import Excerpt, Numbers
from em_pipeline.resolving.numbered import NumberedRecords
from em_pipeline.resolving.searching import Embeddings


def first_of_each_source(everything: Excerpt, most: int) -> Numbers:
    sources = everything.serialized.source_numbers
    place_in_source = np.arange(len(sources)) - sources.searchsorted(sources)
    return everything.numbers[place_in_source < most]


def encoded(encoder: Encoder, records: NumberedRecords, numbers: Numbers) -> np.ndarray:
    return embed(encoder, Excerpt(records, numbers, among=None).serialized)


@dataclass(frozen=True)
class RecordVectors:
    """By record number."""

    stored: Embeddings
    encoder: Encoder
    records: NumberedRecords

    def __getitem__(self, numbers: Numbers) -> np.ndarray:
        is_stored = self.stored.rows.count(numbers) > 0
        known = self.stored[numbers[is_stored]]
        if is_stored.all():
            return known
        vectors = np.empty((len(numbers), known.shape[1]), known.dtype)
        vectors[is_stored], vectors[~is_stored] = known, encoded(self.encoder, self.records, numbers[~is_stored])
        return vectors


@dataclass(frozen=True)
class ExcerptVectors:
    """By position in an excerpt."""

    by_number: Vectors
    numbers: Numbers

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        return self.by_number[self.numbers[positions]]
