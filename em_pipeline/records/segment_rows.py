"""What is kept of one segment of a project's records, for work on pairs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.core.sparse import Floats
from em_pipeline.records.terms import Bag

BLANK = -1
_ANY_NUMBER = np.iinfo(np.int32).max


@dataclass(frozen=True)
class TermRows:
    """Its words, or its trigrams. The terms are in the order of their hashes."""

    hashes: NDArray[np.uint64]
    frequency: np.ndarray  # in the whole project
    rarity: Floats
    vectors: csr_array
    numbers: NDArray[np.int32] | None = None  # the terms' places among all the project's, if there are other segments

    @classmethod
    def of(cls, bag: Bag, numbers: NDArray[np.int32] | None = None) -> Self:
        return cls(bag.hashes, bag.frequency, bag.rarity, bag.vectors, numbers)

    def rows(self, records: np.ndarray) -> csr_array:
        return self.aligned(self.vectors[records])

    def aligned(self, rows: csr_array) -> csr_array:
        """Rows over this segment's terms, in columns that mean the same in every segment."""
        if self.numbers is None:
            return rows
        return csr_array((rows.data, self.numbers.take(rows.indices), rows.indptr), (rows.shape[0], _ANY_NUMBER))


@dataclass(frozen=True)
class ValueRows:
    """A row a record, and a column a compared part."""

    numbers: NDArray[np.int32]  # equal for equal values in any segment, or BLANK
    rarity: Floats

    @classmethod
    def of(cls, count: int, codes: list[np.ndarray], numbers: list[np.ndarray], rarities: list[np.ndarray]) -> Self:
        """For so many records. By part, `codes` are their places among the distinct values that the others describe."""
        rows = cls(np.empty((count, len(codes)), np.int32), np.empty((count, len(codes)), np.float32))
        for part, places in enumerate(codes):
            rows.numbers[:, part], rows.rarity[:, part] = numbers[part][places], rarities[part][places]
        return rows
