"""Pairs of record numbers, stored under both of their records."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Pairs, are_ascending, distinct, ends, pair_keys
from em_pipeline.core.sharding import Columns
from em_pipeline.resolving.excerpt import Numbers
from em_pipeline.resolving.numbered import NumberedRecords
from em_pipeline.store.keyed_table import KEY, KeyedTable, Rows, stable_order


@dataclass(frozen=True)
class PairTable:
    """A pair's last row counts, and only while both of its records are live."""

    rows: KeyedTable

    @classmethod
    def of(cls, pairs: pd.DataFrame) -> Self:
        return cls(KeyedTable.of(*_both_ways(pairs)))

    def plus(self, pairs: pd.DataFrame) -> Self:
        return type(self)(self.rows.plus(*_both_ways(pairs)))

    def touching(self, numbers: Numbers, records: NumberedRecords) -> pd.DataFrame:
        return pd.DataFrame(self.columns_touching(numbers, records), copy=False)

    def columns_touching(self, numbers: Numbers, records: NumberedRecords) -> Columns:
        """In order."""
        numbers = distinct(numbers)
        places, rows = self.rows.every(numbers)
        return _counting(numbers[places], rows, np.arange(len(places)), records)

    def every(self, records: NumberedRecords) -> pd.DataFrame:
        own, rows = self.rows.column(KEY), {name: self.rows.column(name) for name in self.rows.names}
        return pd.DataFrame(_counting(own, rows, np.flatnonzero(own < rows["other"]), records), copy=False)


def records_of(*tables: Pairs) -> Numbers:
    return distinct(np.concatenate([end for pairs in tables for end in ends(pairs)]))


def _both_ways(pairs: pd.DataFrame) -> tuple[np.ndarray, Rows]:
    """In the order of their keys, which spares the table a copy."""
    left, right = (pairs[end].to_numpy(np.int32) for end in ("left", "right"))
    rows = {name: column.to_numpy() for name, column in pairs.items() if name not in ("left", "right")}
    rows["found"] = rows["found"].astype(np.uint8)  # Arrow packs booleans, which then cannot be mapped
    order = stable_order(np.append(right, left))
    own, other = np.append(right, left)[order], np.append(left, right)[order]
    return own, {"other": other, **{name: column.take(order, mode="wrap") for name, column in rows.items()}}


def _counting(own: np.ndarray, rows: Rows, wanted: np.ndarray, records: NumberedRecords) -> Columns:
    other = rows["other"]
    wanted = wanted[records.are_live(own[wanted]) & records.are_live(other[wanted])]
    if not are_ascending(keys := pair_keys(own[wanted], other[wanted])):
        order = np.argsort(keys, kind="stable")
        wanted = wanted[order[np.diff(keys[order], append=-1) != 0]]
    del keys
    own, other = own[wanted].astype(np.int32, copy=False), other[wanted]
    columns = {name: column[wanted] for name, column in rows.items() if name != "other"}
    columns["found"] = columns["found"].astype(bool)
    return {"left": np.minimum(own, other), "right": np.maximum(own, other), **columns}
