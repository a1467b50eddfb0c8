"""How many of a project's records hold each term and each value. With these, a few records can be compared as they
would be among all the others. Terms are kept only as hashes, and exact copies count once."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from em_pipeline.core.pairs import Positions
from em_pipeline.store.keyed_table import KeyedTable

RECORDS = "records"  # counted by source number
SEARCHABLE = "searchable"  # likewise


def hashes(kind: str, terms: pa.Array | np.ndarray) -> NDArray[np.uint64]:
    """Equal terms of two kinds, such as a word and a surname, have different hashes."""
    values = terms if isinstance(terms, np.ndarray) else terms.to_numpy(zero_copy_only=False)
    return pd.util.hash_array(values, categorize=False) + np.uint64(crc32(kind.encode()))


class Tally(NamedTuple):
    kind: str
    hashes: NDArray[np.uint64]
    holders: np.ndarray

    @classmethod
    def of(cls, kind: str, terms: pa.Array | np.ndarray, holders: np.ndarray) -> "Tally":
        return cls(kind, hashes(kind, terms), holders.astype(np.int32))

    def places(self, wanted: NDArray[np.uint64]) -> NDArray[np.int32]:
        """In a tally that was added up."""
        order, found = np.argsort(wanted), np.empty(len(wanted), np.int32)
        found[order] = self.hashes.searchsorted(wanted[order])  # a search in order stays in the processor's cache
        return found


def added_up(tallies: list[Tally]) -> Tally:
    """Of one kind. The terms are distinct, and in order."""
    terms = np.concatenate([tally.hashes for tally in tallies])
    order = np.argsort(terms)
    terms = terms[order]
    starts = np.flatnonzero(np.append(True, terms[1:] != terms[:-1])[: len(terms)])
    holders = np.add.reduceat(np.concatenate([tally.holders for tally in tallies])[order], starts, dtype=np.int32)
    return Tally(tallies[0].kind, terms[starts], holders)


class Averages(BaseModel):
    """As they were when the models were fitted."""

    by_part: dict[int, tuple[float, float]]  # the usual rarity and length of its values
    source_count: int


@dataclass(frozen=True)
class Frequencies:
    changes: KeyedTable  # a term's holders are the sum of its rows
    averages: Averages

    @classmethod
    def of(cls, tallies: Iterable[Tally], averages: Averages) -> Self:
        return cls(KeyedTable.of(*_rows(tallies, sign=1)), averages)

    def plus(self, tallies: Iterable[Tally], sign: int) -> Self:
        return replace(self, changes=self.changes.plus(*_rows(tallies, sign)))

    def holders(self, keys: NDArray[np.uint64]) -> Positions:
        """Of the terms with these hashes."""
        order = np.argsort(keys)  # a search in order reads each page once
        places, rows = self.changes.every(keys[order])
        return np.bincount(order[places], rows["holders"], len(keys)).astype(np.int64)

    @cached_property
    def record_count(self) -> int:
        return int(self.holders(hashes(RECORDS, np.arange(self.averages.source_count))).sum())

    @cached_property
    def searchable_counts(self) -> Positions:
        return self.holders(hashes(SEARCHABLE, np.arange(self.averages.source_count)))


def _rows(tallies: Iterable[Tally], sign: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    keys, holders = zip(*((tally.hashes, tally.holders) for tally in tallies), strict=True)
    return np.concatenate(keys), {"holders": sign * np.concatenate(holders).astype(np.int32)}
