"""A source that is the user's own Dagster asset, as its IO manager has loaded it."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.frames import read_frame


@dataclass(frozen=True)
class Handed:
    value: object  # a frame, or for a partitioned asset perhaps a frame for each key, in their order
    by_time: bool  # the partitions are periods, so a later one may bring a newer version of a record

    def table(self, asset: str) -> pd.DataFrame:
        """All the partitions as one table of text, indexed by key and row."""
        if self.value is None or (isinstance(self.value, Mapping) and not self.value):
            raise PipelineError(f"The asset {asset} has no value to load. Materialize it first, and return its table.")
        if not isinstance(self.value, Mapping):
            return read_frame(self.value, f"The asset {asset}")
        parts = {key: read_frame(frame, f"The partition {key} of {asset}") for key, frame in self.value.items()}
        return pd.concat(parts).fillna("").astype("str")

    def newest(self, table: pd.DataFrame, id_column: str | None) -> pd.DataFrame:
        """Leaves out the rows of an id that a later period has too. Repeats in one period are left for the check."""
        if not (self.by_time and id_column and table.index.nlevels > 1):
            return table
        period = pd.Series(pd.factorize(table.index.get_level_values(0))[0], table.index)
        is_newest = period == period.groupby(table[id_column]).transform("max")
        return table[is_newest | (table[id_column].str.strip() == "")]
