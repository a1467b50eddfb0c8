"""The record log: (source, id, sequence, origin, row or tombstone), where the highest sequence is the current record.

It is kept as segments, which are Parquet files that never change: one for each partition, and one for each source's own
table. A source's segment holds only the source's last word on each id, since no correction can bring back an earlier
one. A row keeps its sequence while the source leaves it alone, so a source that stands still never undoes a partition.
A log is a value: each change returns a new one, which counts only once a generation names it.
"""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.identity import copy_order, renamed_columns
from em_pipeline.records.table import Records
from em_pipeline.store.files import content_digest, draft_in, flush

ROW = "row."  # a segment has the columns id, sequence and deleted, and the user's own under this prefix


class Snapshot(BaseModel):
    """A source's table as it was last read."""

    version: str
    id_column: str | None
    columns: list[str]  # in the user's order, with the id column
    rows: int

    @property
    def attributes(self) -> list[str]:
        return [column for column in self.columns if column != self.id_column]


class Segment(BaseModel):
    source: str
    partition: str | None  # the origin: None for the source's own table
    sequence: int
    file: str
    content: str | None = None  # names the file that a partition was applied from


class LogIndex(BaseModel):
    snapshots: dict[str, Snapshot] = {}
    segments: list[Segment] = []
    next_sequence: int = 1


class RecordLog:
    def __init__(self, folder: Path, index: LogIndex, read: dict[str, pd.DataFrame] | None = None) -> None:
        self.folder = folder
        self.index = index
        self._read = {} if read is None else read  # segments in memory, shared with the logs made from this one

    @cached_property
    def records(self) -> Records:
        return self._live(self._latest)

    @property
    def arrived(self) -> Records:
        """The current records that came in a partition."""
        sequences = [segment.sequence for segment in self.index.segments if segment.partition is not None]
        return self._live({source: rows[rows["sequence"].isin(sequences)] for source, rows in self._latest.items()})

    @property
    def seen_ids(self) -> dict[str, pd.Index]:
        """Each source's ids, those of deleted records included."""
        return {source: latest.index for source, latest in self._latest.items()}

    def segment(self, source: str, partition: str | None) -> Segment | None:
        return next((old for old in self.index.segments if (old.source, old.partition) == (source, partition)), None)

    def own_rows(self, source: str) -> pd.DataFrame:
        """The source's table as it was last read."""
        own = self.segment(source, None)
        assert own
        entries = self._entries_of(own)
        return _rows(entries[~entries["deleted"]])

    def known_rows(self, source: str) -> pd.DataFrame:
        """The source's own rows and then its partitions', current or not, in the columns of its last table."""
        own = self.own_rows(source)
        parts = [own, *(_rows(self._entries_of(segment)) for segment in self._partitions_of(source))]
        rows = pd.concat(part.iloc[copy_order(part.index)] for part in parts)[own.columns].fillna("").astype("str")
        return rows[~rows.assign(**{"": rows.index}).duplicated()] if len(parts) > 1 else rows

    def still_stands(self, segment: Segment) -> bool:
        """Whether the segment has the last word on each of its ids."""
        if segment.source not in self.index.snapshots:
            return False
        latest = self._latest[segment.source]["sequence"]
        return bool((latest[self._entries_of(segment).index] == segment.sequence).all())

    def with_snapshot(self, source: str, rows: pd.DataFrame, snapshot: Snapshot) -> "RecordLog":
        """Takes in a source's table, indexed by id. Only its differences from its previous one get a new sequence."""
        sequence, log = self.index.next_sequence, self
        entries = _entries(rows.sort_index(), sequence, deleted=False)
        if previous := self.segment(source, None):
            renamed = renamed_columns(self.own_rows(source), rows, by_id=True)
            log = self._with_partitions_renamed(source, renamed)
            old = _renamed(self._entries_of(previous), renamed)
            live = old[~old["deleted"]].sort_index()
            # A column that was added or dropped is no news about a record.
            shared = [column for column in entries.columns if column.startswith(ROW) and column in old.columns]
            places = Records({source: entries[shared]}).unchanged_since(Records({source: live[shared]}))
            entries["sequence"] = np.append(live["sequence"], sequence)[places]
            gone = old.loc[entries.index.get_indexer(old.index) < 0, ["sequence", "deleted"]]
            if len(gone):
                gone = gone.assign(sequence=gone["sequence"].where(gone["deleted"], sequence), deleted=True)
                entries = pd.concat([entries, gone])
        log = log._with_segment(source, None, sequence, entries)
        log.index.snapshots[source] = snapshot
        return log

    def with_partition(
        self, source: str, partition: str, rows: pd.DataFrame, deleted: np.ndarray, content: str | None = None
    ) -> "RecordLog":
        """Takes in a partition's rows, indexed by distinct ids. A known partition is corrected, at its old sequence."""
        previous = self.segment(source, partition)
        sequence = previous.sequence if previous else self.index.next_sequence
        return self._with_segment(source, partition, sequence, _entries(rows, sequence, deleted), content)

    def with_sources(self, sources: list[str]) -> "RecordLog":
        """Leaves out every other source. One that has partitions keeps its segments, in case it comes back."""
        index = self.index.model_copy(deep=True)
        kept = {*sources, *(segment.source for segment in index.segments if segment.partition is not None)}
        index.snapshots = {source: snapshot for source, snapshot in index.snapshots.items() if source in sources}
        index.segments = [segment for segment in index.segments if segment.source in kept]
        return RecordLog(self.folder, index, self._read)

    def _live(self, entries: dict[str, pd.DataFrame]) -> Records:
        tables = {}
        for source, latest in entries.items():
            live = latest[~latest["deleted"]] if latest["deleted"].any() else latest
            tables[source] = _rows(live).reindex(columns=self.index.snapshots[source].attributes).fillna("")
        return Records({source: table.astype("str") for source, table in tables.items()})

    def _partitions_of(self, source: str) -> list[Segment]:
        return [old for old in self.index.segments if old.source == source and old.partition is not None]

    def _with_partitions_renamed(self, source: str, renamed: dict[str, str]) -> "RecordLog":
        """The source's partitions follow its columns to their new names."""
        log = self
        for segment in self._partitions_of(source) if renamed else []:
            entries = _renamed(self._entries_of(segment), renamed)
            log = log._with_segment(source, segment.partition, segment.sequence, entries, segment.content)
        return log

    def _with_segment(
        self, source: str, partition: str | None, sequence: int, entries: pd.DataFrame, content: str | None = None
    ) -> "RecordLog":
        with draft_in(self.folder) as draft:
            entries.to_parquet(draft, index=True)
            flush(draft)
            file = draft.replace(self.folder / f"{content_digest(draft)}.parquet").name
        flush(self.folder)
        self._read[file] = entries
        index = self.index.model_copy(deep=True)
        previous = self.segment(source, partition)
        index.segments = [segment for segment in index.segments if segment != previous]
        index.segments.append(
            Segment(source=source, partition=partition, sequence=sequence, file=file, content=content)
        )
        index.next_sequence = max(index.next_sequence, sequence + 1)
        return RecordLog(self.folder, index, self._read)

    @cached_property
    def _latest(self) -> dict[str, pd.DataFrame]:
        """For each source, the entry with the highest sequence for each id."""
        latest = {}
        for source in self.index.snapshots:
            parts = [self._entries_of(segment) for segment in self.index.segments if segment.source == source]
            if len(parts) == 1:
                latest[source] = parts[0]
            else:
                entries = pd.concat(parts).sort_values("sequence", kind="stable")
                latest[source] = entries[~entries.index.duplicated(keep="last")]
        return latest

    def _entries_of(self, segment: Segment) -> pd.DataFrame:
        if segment.file not in self._read:
            path = self.folder / segment.file
            if content_digest(path) != path.stem:
                raise PipelineError(f"{path}, part of the record log, is missing or damaged. Restore it from a backup.")
            self._read[segment.file] = pd.read_parquet(path)
        return self._read[segment.file]


def _entries(rows: pd.DataFrame, sequence: int, deleted: bool | np.ndarray) -> pd.DataFrame:
    return rows.add_prefix(ROW).rename_axis("id").assign(sequence=sequence, deleted=deleted)


def _rows(entries: pd.DataFrame) -> pd.DataFrame:
    return entries.drop(columns=["sequence", "deleted"]).rename(columns=lambda column: column.removeprefix(ROW))


def _renamed(entries: pd.DataFrame, renamed: dict[str, str]) -> pd.DataFrame:
    names = {ROW + old: ROW + new for old, new in renamed.items() if ROW + old in entries.columns}
    return entries.drop(columns=list(names.values()), errors="ignore").rename(columns=names)
