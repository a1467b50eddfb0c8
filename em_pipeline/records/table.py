"""Every source's current rows, numbered once.

A record's key is (source, id). The stages refer to a record by its position: sources in name order, then rows in id
order, so neither the order of the files nor that of their rows can change a result. A table of pairs has the columns
`left` and `right`, two positions with left < right. Labels are such a table with a boolean column `same`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions
from em_pipeline.reading.identity import same_rows

Result = TypeVar("Result")


class Records:
    """Each table is indexed by id and holds the user's other columns as text, with "" for a blank."""

    def __init__(self, tables: Mapping[str, pd.DataFrame]) -> None:
        self.tables = {source: tables[source].sort_index() for source in sorted(tables)}
        self.sources = list(self.tables)
        self.starts = np.cumsum([0, *map(len, self.tables.values())])

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def source_numbers(self) -> Positions:
        """For each record, its source's place in `sources`."""
        return np.repeat(np.arange(len(self.sources)), np.diff(self.starts))

    @cached_property
    def keys(self) -> pd.DataFrame:
        """The columns `source` and `id`, by position."""
        parts = [pd.DataFrame({"source": source, "id": table.index}) for source, table in self.tables.items()]
        return pd.concat(parts, ignore_index=True).astype("str")

    def positions(self, sources: pd.Series, ids: pd.Series) -> Positions:
        """The position of each key, or -1 where there is no such record."""
        found = np.full(len(ids), -1)
        for start, (source, table) in zip(self.starts, self.tables.items(), strict=False):
            wanted = (sources == source).to_numpy()
            rows = table.index.get_indexer(pd.Index(ids[wanted]))
            found[wanted] = np.where(rows < 0, -1, start + rows)
        return found

    def unchanged_since(self, before: "Records") -> Positions:
        """For each record, its position in `before`, or -1 if it is new or any of its values differs."""
        earlier = np.full(len(self), -1)
        for start, (source, table) in zip(self.starts, self.tables.items(), strict=False):
            if source in before.tables:
                rows = same_rows(table, before.tables[source])
                first = before.starts[before.sources.index(source)]
                earlier[start : start + len(table)] = np.where(rows >= 0, first + rows, -1)
        return earlier


@dataclass(frozen=True)
class Earlier(Generic[Result]):
    """A stage's last result under the same model, so that the stage works only on the records that changed."""

    result: Result
    positions: Positions  # from Records.unchanged_since


@dataclass(frozen=True)
class Delta:
    """How the records differ from the published ones. A replaced record is in both parts."""

    arrived: Records
    gone: pd.DataFrame  # source and id
