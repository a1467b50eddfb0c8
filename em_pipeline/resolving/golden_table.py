"""The golden records as they are stored, and where their values came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from em_pipeline.config.golden import GoldenSettings
from em_pipeline.core.memory import release_memory
from em_pipeline.core.pairs import Positions, distinct
from em_pipeline.core.threads import on_cores
from em_pipeline.entities.golden import COUNT_COLUMN, GoldenPlan, golden_records
from em_pipeline.resolving.excerpt import CELL, Excerpt, as_frame, as_rows
from em_pipeline.store.keyed_table import KEY, KeyedTable, Rows, concatenated, drained, taken
from em_pipeline.writing.slices import slices

_RECORDS_AT_ONCE = 60_000


@dataclass(frozen=True)
class Golden:
    rows: KeyedTable  # by entity id. An entity that has ended has no records
    given: KeyedTable  # by record number: a bit for each golden column whose value is the record's
    plan: GoldenPlan

    @classmethod
    def of(cls, everything: Excerpt, entity_ids: Positions, settings: GoldenSettings) -> Self:
        plan = GoldenPlan.of(everything.records, everything.numbered.layout, settings)

        def merged(positions: Positions) -> tuple[Rows, Rows]:
            part = everything.part(positions)
            table, gave = golden_records(part.records, part.serialized, entity_ids[positions], settings, plan)
            return _by_entity(table), _by_record(part, gave)

        rows, given = zip(*on_cores(merged, _whole_entities(entity_ids)), strict=True)
        release_memory()
        return cls(KeyedTable.of(*_keyed(drained(rows))), KeyedTable.of(*_keyed(concatenated(given))), plan)

    def plus(self, touched: Excerpt, entity_ids: Positions, ended: Positions, settings: GoldenSettings) -> Self:
        """With the entities of these records merged again, and without those that have ended."""
        table, gave = golden_records(touched.records, touched.serialized, entity_ids, settings, self.plan)
        blank = dict.fromkeys(table.columns, "") | {"entity_id": ended, COUNT_COLUMN: 0}
        rows = pd.concat([table, pd.DataFrame(blank).astype(table.dtypes)])
        by_entity, by_record = _keyed(_by_entity(rows)), _keyed(_by_record(touched, gave))
        return type(self)(self.rows.plus(*by_entity), self.given.plus(*by_record), self.plan)

    @property
    def columns(self) -> list[str]:
        return [name.removeprefix(CELL) for name in self.rows.names if name != COUNT_COLUMN]

    def sizes(self, entity_ids: Positions) -> Positions:
        """The record count of each of these that has a golden record."""
        counts = self.rows.newest(entity_ids[self.rows.count(entity_ids) > 0], COUNT_COLUMN)[COUNT_COLUMN]
        return counts[counts > 0]

    def sources(self, records: Excerpt, entity_ids: Positions) -> pd.DataFrame:
        """entity_id, column, source and id: a row for each golden value that one of these records gave."""
        bits = self.given.newest(records.numbers)["columns"]
        givers, columns = np.nonzero(np.unpackbits(bits, axis=1, count=len(self.columns)))
        named = {"entity_id": entity_ids[givers], "column": pa.array(self.columns, pa.large_string()).take(columns)}
        return as_frame(named | taken(as_rows(records.keys), givers))

    def slices(self) -> Iterator[pd.DataFrame]:
        """The table, in order of entity id."""
        ids = distinct(self.rows.column(KEY))
        ids = ids[self.rows.newest(ids, COUNT_COLUMN)[COUNT_COLUMN] > 0]
        for rows in slices(len(ids)):
            columns = {name.removeprefix(CELL): column for name, column in self.rows.newest(ids[rows]).items()}
            yield as_frame({"entity_id": ids[rows], **columns})

    def table(self) -> pd.DataFrame:
        return pd.concat(self.slices(), ignore_index=True)


def _whole_entities(entity_ids: Positions) -> list[Positions]:
    """Lists of positions that divide no entity. Each is in order, and so are their entities."""
    by_entity = np.argsort(entity_ids, kind="stable")
    ordered = entity_ids[by_entity]
    cuts = distinct(ordered.searchsorted(ordered[_RECORDS_AT_ONCE::_RECORDS_AT_ONCE]))
    return [np.sort(positions) for positions in np.split(by_entity, cuts[cuts > 0])]


def _by_entity(table: pd.DataFrame) -> Rows:
    rows = as_rows(table)
    own = {KEY: rows.pop("entity_id"), COUNT_COLUMN: rows.pop(COUNT_COLUMN)}
    return own | {CELL + name: column for name, column in rows.items()}


def _by_record(records: Excerpt, gave: np.ndarray) -> Rows:
    return {KEY: records.numbers.astype(np.int32), "columns": np.packbits(gave, axis=1)}


def _keyed(rows: Rows) -> tuple[np.ndarray, Rows]:
    return rows[KEY], rows
