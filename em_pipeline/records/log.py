"""The record log, read as records."""

from functools import cached_property

import pandas as pd

from em_pipeline.reading.identity import same_rows
from em_pipeline.records.table import Delta, Records
from em_pipeline.store.log import Log, LogIndex


class RecordLog(Log):
    _delta: tuple[LogIndex, Delta] | None = None

    @cached_property
    def records(self) -> Records:
        """All the current ones."""
        return Records({source: self.current(source) for source in self.index.snapshots})

    def forget_records(self) -> None:
        vars(self).pop("records", None)
        self.data.forget()

    def from_partitions(self, current: Records) -> Records:
        """Those of these current records that came in a partition."""
        sequences = [segment.sequence for segment in self.index.segments if segment.partition is not None]
        tables = {}
        for source, table in current.tables.items():
            written = self.marks(source, table.index)["sequence"]
            tables[source] = table.loc[written.index[written.isin(sequences)]]
        return Records(tables)

    def delta_since(self, before: "RecordLog") -> Delta:
        """Reads only the records that were written in between."""
        if self._delta is None or self._delta[0] is not before.index:
            self._delta = before.index, self._difference(before)
        return self._delta[1]

    def _difference(self, before: "RecordLog") -> Delta:
        arrived, gone = {}, {}
        for source in {*self.index.snapshots, *before.index.snapshots}:
            is_in_both = source in self.index.snapshots and source in before.index.snapshots
            ids = self.ids_written_since(before, source) if is_in_both else None
            now, then = (log.current(source, ids) if source in log.index.snapshots else _NONE for log in (self, before))
            places = same_rows(now, then)
            gone[source] = then.drop(index=then.index[places[places >= 0]])
            if source in self.index.snapshots:
                arrived[source] = now[places < 0]
        return Delta(Records(arrived), Records(gone).keys)


_NONE = pd.DataFrame(index=pd.Index([], dtype="str"))
