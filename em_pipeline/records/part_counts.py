"""One part's distinct values, and how many of some records hold each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.core.sparse import incidence, with_data
from em_pipeline.records.frequencies import Frequencies, Tally
from em_pipeline.records.text import split

LONGEST_COMPARED = 120  # characters of a value; words are compared in full
_UNSEEN_RECORDS = 3  # keep a value in a tiny table from seeming common


def values_kind(part: int) -> str:
    return f"values {part}"


def value_rarity(holders: np.ndarray, total: int) -> np.ndarray:
    """Minus the logarithm of the chance that another record has the same value: term frequency adjustment."""
    return np.log((total + _UNSEEN_RECORDS) / np.maximum(holders - 1, 1)).astype(np.float32)


def usual_value(holders: np.ndarray, length: int) -> tuple[float, float]:
    """The mean rarity and length, over the records that have a value."""
    total = int(holders.sum())
    return float(value_rarity(holders, total) @ holders.astype(float)) / max(total, 1), length / max(total, 1)


@dataclass(frozen=True)
class PartCounts:
    codes: np.ndarray  # each record's place among the distinct values
    distinct: pa.Array
    lengths: np.ndarray  # of each, as far as it is compared
    members: csr_array | None  # for a set: a row a distinct value
    tallies: list[Tally]  # of the values, in which a blank has no holders; of their total; and of a set's members
    holders: list[np.ndarray]  # for each tally, in the whole project

    @classmethod
    def of(
        cls, values: pa.Array, part: int, is_set: bool, counted: NDArray[np.bool_], among: Frequencies | None
    ) -> Self:
        encoded = pc.dictionary_encode(values)
        codes, distinct = encoded.indices.to_numpy(), encoded.dictionary
        lengths = np.minimum(pc.utf8_length(distinct).to_numpy(), LONGEST_COMPARED)
        own = np.bincount(codes[counted], minlength=len(distinct)) * (lengths > 0)
        tallies = [Tally.of(values_kind(part), distinct, own)]
        tallies.append(Tally.of(f"filled {part}", np.zeros(1, int), own.sum(keepdims=True)))
        members = None
        if is_set:
            members, items = incidence(split(distinct))
            members = with_data(members, np.ones_like(members.data))
            tallies.append(Tally.of(f"members {part}", items, own @ members))
        holders = [among.holders(tally.hashes) if among else tally.holders for tally in tallies]
        return cls(codes, distinct, lengths, members, tallies, holders)

    @property
    def total(self) -> int:
        """The project's records that have a value."""
        return int(self.holders[1][0])

    @property
    def length(self) -> int:
        """Of these records' values together."""
        return int(self.lengths @ self.tallies[0].holders)
