"""Some or all of the sources' rows.

A record's key is (source, id). The algorithms refer to a record by its position: sources in name order, then rows in id
order, so neither the order of the files nor that of their rows can change a result. A table of pairs has the columns
`left` and `right`, two positions with left < right. Labels are such a table with a boolean column `same`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import slices

_KEYS_AT_ONCE = 1 << 17


class Records:
    """Each table is indexed by id and holds the user's other columns as text, with "" for a blank."""

    def __init__(self, tables: Mapping[str, pd.DataFrame], in_order: bool = False) -> None:
        self.tables = {source: tables[source] if in_order else tables[source].sort_index() for source in sorted(tables)}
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

    def column(self, columns: Mapping[str, str]) -> pd.Series:
        """By position, the values of one column of each source. Blank where a source has none."""
        parts = [
            table[columns[source]] if columns.get(source) in table else pd.Series("", table.index, "str")
            for source, table in self.tables.items()
        ]
        return pd.concat(parts, ignore_index=True).astype("str")

    def named(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Pairs of positions as left_source, left_id, right_source and right_id."""
        sides = [
            self.keys.take(pairs[side]).add_prefix(f"{side}_").reset_index(drop=True) for side in ("left", "right")
        ]
        return pd.concat(sides, axis="columns")


def key_hashes(keys: pd.DataFrame) -> NDArray[np.uint64]:
    """For a table of source and id."""

    def of_some(some: pd.DataFrame) -> NDArray[np.uint64]:
        return pd.util.hash_array((some["source"] + "\x1f" + some["id"]).to_numpy(object), categorize=False)

    return np.concatenate([of_some(keys.iloc[rows]) for rows in slices(len(keys), _KEYS_AT_ONCE)])


@dataclass(frozen=True)
class Delta:
    """How the records differ from the published ones. A replaced record is in both parts."""

    arrived: Records
    gone: pd.DataFrame  # source and id
