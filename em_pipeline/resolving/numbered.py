"""Every record that the models have met, under a number that never changes and is never used again.

A record that is edited gets a new number, and its old one a tombstone. The algorithms never see numbers: they work on
an `Excerpt`, whose positions are in key order, so the order of arrival breaks no tie.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from em_pipeline.core.memory import release_memory
from em_pipeline.core.pairs import Positions, distinct
from em_pipeline.records.frequencies import Frequencies
from em_pipeline.records.serialized import Layout, Serialized, with_quantities
from em_pipeline.records.table import Records, key_hashes
from em_pipeline.records.text import arrow_strings
from em_pipeline.resolving.excerpt import CELL, Excerpt, Numbers
from em_pipeline.store.keyed_table import KEY, KeyedTable, Rows, concatenated, taken


class Arrivals(NamedTuple):
    """Records that are to be numbered, a row each."""

    compared: Rows  # `Serialized.columns`
    given: Rows  # id, the hash of the key, and the cells

    @classmethod
    def of(cls, records: Records, serialized: Serialized) -> Self:
        names = dict.fromkeys(name for columns in serialized.layout.columns.values() for name in columns)
        given = {"id": arrow_strings(records.keys["id"]), "key_hash": key_hashes(records.keys)}
        given |= {CELL + name: arrow_strings(records.column(dict.fromkeys(records.sources, name))) for name in names}
        return cls(dict(serialized.columns), given)


@dataclass(frozen=True)
class NumberedRecords:
    layout: Layout
    frequencies: Frequencies
    compared: KeyedTable  # by number, as in Arrivals
    given: KeyedTable
    derived: KeyedTable  # by number: its `original` among its exact copies, and its `word_count`
    by_key: KeyedTable  # the numbers that a key has had
    by_content: KeyedTable
    tombstones: KeyedTable

    @classmethod
    def of(cls, given: Rows, serialized: Serialized) -> Self:
        """Each record's number is its position."""
        numbers, compared = np.arange(len(serialized), dtype=np.int32), serialized.columns
        release_memory()
        segments = serialized.segments
        numbered = cls(
            serialized.layout,
            segments.frequencies,
            KeyedTable.of(numbers, compared),
            KeyedTable.of(numbers, given),
            KeyedTable.of(numbers, {"original": serialized.originals, "word_count": segments.word_counts}),
            KeyedTable.of(given["key_hash"], {"number": numbers}),
            KeyedTable.of(compared["content"], {"number": numbers}),
            KeyedTable.of(numbers[:0], {}),
        )
        serialized.hand_terms_to(numbered.everything.serialized)  # all else is read back once it is saved
        return numbered

    def __len__(self) -> int:
        """How many numbers have been used."""
        return len(self.compared)

    @property
    def live_count(self) -> int:
        return len(self) - len(self.tombstones)

    def are_live(self, numbers: Numbers) -> NDArray[np.bool_]:
        return self.tombstones.count(numbers) == 0 if len(self.tombstones) else np.ones(len(numbers), bool)

    def sources(self, numbers: Numbers) -> Positions:
        return self.compared.newest(numbers, "source")["source"]

    def originals(self, numbers: Numbers) -> Numbers:
        return self.derived.newest(numbers, "original")["original"]

    def numbers_of(self, keys: pd.DataFrame) -> Numbers:
        """For each source and id, the live record's number, or -1."""
        places, rows = self.by_key.every(key_hashes(keys))
        live, found = self.are_live(rows["number"]), np.full(len(keys), -1)
        found[places[live]] = rows["number"][live]
        return found

    def with_content(self, contents: np.ndarray) -> Numbers:
        """The live exact copies of these, in any source."""
        numbers = self.by_content.every(np.unique(contents[contents != 0]))[1]["number"].astype(np.int64)
        return numbers[self.are_live(numbers)]

    def in_key_order(self, numbers: Numbers) -> Numbers:
        return numbers[_key_order(self.sources(numbers), self.given.newest(numbers, "id")["id"])]

    def excerpt(self, *numbers: Numbers) -> Excerpt:
        """Of these records, and the originals of those that are copies."""
        wanted = distinct(np.concatenate(numbers).astype(np.int64))
        return Excerpt(self, self.in_key_order(distinct(np.append(wanted, self.originals(wanted)))), self.frequencies)

    @cached_property
    def everything(self) -> Excerpt:
        live = np.ones(len(self), bool)
        live[self.tombstones.column(KEY)] = False
        return Excerpt(self, self.in_key_order(np.flatnonzero(live)), among=None)

    def after(self, arrivals: Arrivals, gone: Numbers) -> "Renumbering":
        """Copies take a new number too when another of them becomes the first, so that a row never has to change."""
        arrivals = arrivals._replace(compared=with_quantities(arrivals.compared, self.compared.names))
        moved = self._losing_their_original(arrivals, gone)
        gone = np.append(gone, moved)
        compared, given = (
            concatenated([table.newest(moved), rows])
            for rows, table in zip(arrivals, (self.compared, self.given), strict=True)
        )
        order = _key_order(compared["source"], given["id"])
        compared, given = (taken(rows, order) for rows in (compared, given))
        fresh = len(self) + np.arange(len(order))
        after = replace(
            self,
            compared=self.compared.plus(fresh, compared),
            given=self.given.plus(fresh, given),
            by_key=self.by_key.plus(given["key_hash"], {"number": fresh}),
            by_content=self.by_content.plus(compared["content"], {"number": fresh}),
            tombstones=self.tombstones.plus(gone, {}),
        )
        originals, word_counts = after._first_copies(fresh), np.zeros(len(fresh))
        frequencies = self.frequencies
        if len(lost := gone[self.originals(gone) == gone]):
            frequencies = frequencies.plus(Excerpt(self, lost, among=None).serialized.tallies(), sign=-1)
        if len(gained := fresh[originals == fresh]):
            serialized = Excerpt(after, gained, among=None).serialized
            frequencies = frequencies.plus(serialized.tallies(), sign=1)
            word_counts[originals == fresh] = serialized.terms.word_counts
        derived = self.derived.plus(fresh, {"original": originals, "word_count": word_counts})
        return Renumbering(replace(after, frequencies=frequencies, derived=derived), fresh, gone)

    def _copy_groups(self, numbers: Numbers) -> NDArray[np.uint64]:
        return _copy_groups(self.compared.newest(numbers, "source", "content"))

    def _first_copies(self, numbers: Numbers) -> Numbers:
        contents = self.compared.newest(numbers, "content")["content"]
        copies = self.in_key_order(self.with_content(contents))
        groups, first = np.unique(self._copy_groups(copies), return_index=True)
        originals = numbers.copy()
        originals[contents != 0] = copies[first[groups.searchsorted(self._copy_groups(numbers)[contents != 0])]]
        return originals

    def _losing_their_original(self, arrivals: Arrivals, gone: Numbers) -> Numbers:
        contents = np.append(arrivals.compared["content"], self.compared.newest(gone, "content")["content"])
        if not len(copies := np.setdiff1d(self.with_content(contents), gone)):
            return copies
        groups = np.append(self._copy_groups(copies), _copy_groups(arrivals.compared))
        ids = pa.concat_arrays([self.given.newest(copies, "id")["id"], arrivals.given["id"]])
        order = _key_order(groups, ids)
        known, first = np.unique(groups[order], return_index=True)
        candidates = np.append(copies, np.full(len(groups) - len(copies), -1))
        return copies[candidates[order[first]][known.searchsorted(groups[: len(copies)])] != self.originals(copies)]


def _copy_groups(compared: Rows) -> NDArray[np.uint64]:
    return compared["content"] + compared["source"].astype(np.uint64)


def _key_order(sources: np.ndarray, ids: pa.Array) -> Positions:
    keys = pa.record_batch({"source": sources, "id": ids})
    return pc.sort_indices(keys, [("source", "ascending"), ("id", "ascending")]).to_numpy().astype(np.int64)


class Renumbering(NamedTuple):
    records: NumberedRecords
    fresh: Numbers
    gone: Numbers
