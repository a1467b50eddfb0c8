"""The golden records as they are stored, by entity id."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from em_pipeline.core.pairs import distinct
from em_pipeline.entities.golden import COUNT_COLUMN, DateFormats
from em_pipeline.resolving.excerpt import as_frame, as_rows
from em_pipeline.store.keyed_table import KEY, KeyedTable, Rows
from em_pipeline.writing.slices import slices


class GoldenPlan(BaseModel):
    date_formats: DateFormats


@dataclass(frozen=True)
class Golden:
    rows: KeyedTable  # by entity id. An entity that has ended has no records
    plan: GoldenPlan

    @classmethod
    def of(cls, table: pd.DataFrame, date_formats: DateFormats) -> Self:
        return cls(KeyedTable.of(*_by_entity(table)), GoldenPlan(date_formats=date_formats))

    def plus(self, table: pd.DataFrame, ended: np.ndarray) -> Self:
        blank = dict.fromkeys(table.columns, "") | {"entity_id": ended, COUNT_COLUMN: 0}
        rows = pd.concat([table, pd.DataFrame(blank).astype(table.dtypes)])
        return type(self)(self.rows.plus(*_by_entity(rows)), self.plan)

    def slices(self) -> Iterator[pd.DataFrame]:
        """The table, in order of entity id."""
        ids = distinct(self.rows.column(KEY))
        ids = ids[self.rows.newest(ids, COUNT_COLUMN)[COUNT_COLUMN] > 0]
        for rows in slices(len(ids)):
            yield as_frame({"entity_id": ids[rows], **self.rows.newest(ids[rows])})

    def table(self) -> pd.DataFrame:
        return pd.concat(self.slices(), ignore_index=True)


def _by_entity(table: pd.DataFrame) -> tuple[np.ndarray, Rows]:
    rows = as_rows(table)
    return rows.pop("entity_id"), rows
