"""Numbered records in the form that the algorithms take: by position, in key order."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from em_pipeline.core.pairs import Pairs, Positions, are_ascending, pair_keys, places, positions_of, where
from em_pipeline.records.frequencies import Frequencies
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.table import Records
from em_pipeline.records.text import arrow_strings
from em_pipeline.store.keyed_table import Rows

if TYPE_CHECKING:
    from em_pipeline.resolving.numbered import NumberedRecords

Numbers = Positions
_WORTH_A_TABLE = 50  # a table of all the numbers pays once it serves one lookup for this many of them
CELL = "cell."  # before each of the user's columns


def as_rows(frame: pd.DataFrame) -> Rows:
    return {name: arrow_strings(c) if c.dtype == "str" else c.to_numpy() for name, c in frame.items()}


def as_frame(rows: Mapping[str, Any]) -> pd.DataFrame:
    columns = {name: c if isinstance(c, np.ndarray) else pd.array(c, "str") for name, c in rows.items()}
    return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True)
class Excerpt:
    """Some records as a project of their own. A record's position is its place in `numbers`."""

    numbered: "NumberedRecords"
    numbers: Numbers
    among: Frequencies | None  # None if these records are counted by themselves

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def serialized(self) -> Serialized:
        return Serialized(self.numbered.compared.newest_columns(self.numbers), self.numbered.layout, self.among)

    @cached_property
    def keys(self) -> pd.DataFrame:
        return as_frame(self.key_columns)

    @property
    def key_columns(self) -> Rows:
        sources = pa.array(self.numbered.layout.sources, pa.large_string()).take(self.numbered.sources(self.numbers))
        return {"source": sources, **self.numbered.given.newest(self.numbers, "id")}

    @cached_property
    def records(self) -> Records:
        layout, tables = self.numbered.layout, {}
        ends = self.numbered.sources(self.numbers).searchsorted(np.arange(1, len(layout.sources)))
        for source, numbers in zip(layout.sources, np.split(self.numbers, ends), strict=True):
            rows = self.numbered.given.newest(numbers, "id", *(CELL + name for name in layout.columns[source]))
            tables[source] = as_frame(rows).set_index("id").set_axis(layout.columns[source], axis="columns")
        return Records(tables, in_order=True)

    @cached_property
    def _by_number(self) -> Positions:
        return np.argsort(self.numbers)

    def positions(self, numbers: np.ndarray) -> NDArray[np.int32]:
        """-1 for a record that is not here."""
        if len(numbers) > len(self.numbered) // _WORTH_A_TABLE:
            table = np.full(len(self.numbered), -1, np.int32)
            table[self.numbers] = np.arange(len(self))
            return table[numbers]
        return np.append(self._by_number, -1).astype(np.int32)[places(self.numbers[self._by_number], numbers)]

    def pairs_here(self, pairs: Pairs) -> pd.DataFrame:
        """Of pairs of numbers, those within the excerpt: as positions, in order."""
        return _in_order(pairs, *map(self.positions, positions_of(pairs)))

    def pairs_by_number(self, pairs: Pairs) -> pd.DataFrame:
        numbers = self.numbers.astype(np.int32)
        return _in_order(pairs, *(numbers[end] for end in positions_of(pairs)))

    def part(self, positions: slice | np.ndarray) -> "Excerpt":
        return Excerpt(self.numbered, self.numbers[positions], among=None)


def _in_order(pairs: Pairs, one: np.ndarray, other: np.ndarray) -> pd.DataFrame:
    """With these ends in place of their own. A pair with an end of -1 is left out."""
    columns = {"left": np.minimum(one, other), "right": np.maximum(one, other)}
    columns |= {name: np.asarray(pairs[name]) for name in pairs if name not in columns}
    keys = pair_keys(one, other)
    if not (are_ascending(keys) and keys.min(initial=0) >= 0):
        columns = where(columns, np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :])
    return pd.DataFrame(columns, copy=False)
