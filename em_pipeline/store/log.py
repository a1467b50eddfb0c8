"""The record log: (source, id, sequence, origin, row or tombstone), where the highest sequence is the current record.

It is kept as segments, a file each. One is for each source's own table, and holds only the source's last word on each
id, since no correction can bring back an earlier one. A row keeps its sequence while the source leaves it alone, so a
source that stands still never undoes a partition. A partition's segment is soon merged with others, in which its
sequence tells its rows apart, so that a source has only a few segments however many partitions it had.
A log is a value: each change returns a new one, which counts only once a generation names it.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, model_validator

from em_pipeline.reading.identity import copy_order, renamed_columns, same_rows
from em_pipeline.reading.values import TEXT
from em_pipeline.store.data_files import DataFiles
from em_pipeline.store.erased import Erased
from em_pipeline.store.files import first_to_merge

ROW = "row."  # a segment has the columns of MARKS, and the user's own under this prefix
MARKS = ["id", "sequence", "deleted"]


class Snapshot(BaseModel):
    """A source's table as it was last read."""

    version: str
    id_column: str | None
    columns: list[str]  # in the user's order, with the id column
    rows: int

    @property
    def attributes(self) -> list[str]:
        return [column for column in self.columns if column != self.id_column]


class Segment(BaseModel, frozen=True):
    source: str
    partition: str | None  # the last that was written to it, or None for the source's own table
    sequence: int  # of that writing
    file: str
    rows: int


class Receipt(BaseModel, frozen=True):
    """Says that a partition is in the log, and where."""

    sequence: int
    content: str | None  # names the file that it was applied from. None if only its place is held
    entries: str  # names what came of that


class LogIndex(BaseModel, frozen=True):
    snapshots: dict[str, Snapshot] = {}
    segments: list[Segment] = []
    receipts: dict[str, Receipt] = {}  # by key, for the ledger's recent partitions. The ledger has the others'
    next_sequence: int = 1
    erased: dict[str, list[Erased]] = {}  # by source
    former_names: list[str] = []  # of sources that were renamed or removed

    @property
    def files(self) -> set[str]:
        return {segment.file for segment in self.segments}

    def is_erased(self, source: str, id: str) -> bool:
        return any(record.id == id for record in self.erased.get(source, []))

    @model_validator(mode="before")
    @classmethod
    def _with_a_segment_a_file(cls, fields: Any) -> Any:
        """Older versions listed a segment for each partition, and no receipts."""
        if not isinstance(fields, dict) or "receipts" in fields:
            return fields
        segments: dict[tuple[str, str, bool], dict[str, Any]] = {}
        receipts = {}
        for old in fields.get("segments", []):
            file = old["source"], old["file"], old["partition"] is None
            segments[file] = old | {"rows": old["rows"] + segments.get(file, {"rows": 0})["rows"]}
            if key := old["partition"]:
                receipts[key] = Receipt(sequence=old["sequence"], content=old.get("content"), entries=old["file"])
        return fields | {"segments": list(segments.values()), "receipts": receipts}


class Log:
    def __init__(self, data: DataFiles, index: LogIndex) -> None:
        self.data = data
        self.index = index

    def segment(self, source: str, partition: str | None) -> Segment | None:
        return next((old for old in self.index.segments if (old.source, old.partition) == (source, partition)), None)

    def current(self, source: str, ids: pd.Index | None = None) -> pd.DataFrame:
        """The source's current rows, or those with these ids, in the columns of its last table."""
        latest = self._latest(source, ids)
        live = latest[~latest["deleted"]] if latest["deleted"].any() else latest
        return _rows(live).reindex(columns=self.index.snapshots[source].attributes).fillna("").astype("str")

    def marks(self, source: str, ids: pd.Index) -> pd.DataFrame:
        """For each of these ids that the source has ever had: whether it is `deleted`, and the `sequence` of the
        segment that has the last word on it."""
        parts = [self._read(old.file, MARKS, ids).assign(segment=old.sequence) for old in self._segments_of(source)]
        return _last_entries(parts)[["segment", "deleted"]].rename(columns={"segment": "sequence"})

    def ids_ever(self, source: str) -> pa.ChunkedArray:
        """With repeats, and with those of deleted records."""
        columns = [self.data.read(old.file, ["id"])["id"].cast(TEXT) for old in self._segments_of(source)]
        return pa.chunked_array([chunk for column in columns for chunk in column.chunks], TEXT)

    @cached_property
    def seen_ids(self) -> dict[str, pd.Index]:
        """Each source's distinct `ids_ever`."""
        return {source: pd.Index(self.ids_ever(source).unique(), dtype="str") for source in self.index.snapshots}

    def ids_written_since(self, before: "Log", source: str) -> pd.Index:
        """Of the source's records, those that may differ between the two logs."""
        written = [new.sequence for key, new in self.index.receipts.items() if new != before.index.receipts.get(key)]
        erased = set(self.index.erased.get(source, [])) - set(before.index.erased.get(source, []))
        now, then = ({(old.file, old.partition is None) for old in log._segments_of(source)} for log in (self, before))
        ids = []
        for file, is_own in sorted(now ^ then):
            entries = self._read(file, MARKS)
            ids.append(entries.index if is_own else entries.index[entries["sequence"].isin(written)])
        return pd.Index([record.id for record in erased], dtype="str").append(ids).unique()

    def own_rows(self, source: str) -> pd.DataFrame:
        """The source's table as it was last read."""
        own = self.segment(source, None)
        assert own
        entries = self._read(own.file)
        return _rows(entries[~entries["deleted"]])

    def known_rows(self, source: str) -> pd.DataFrame:
        """The source's own rows and then its partitions', current or not, in the columns of its last table."""
        own = self.own_rows(source)
        parts = [own, *(_rows(self._read(old.file)) for old in self._partitions_of(source))]
        rows = pd.concat(part.iloc[copy_order(part.index)] for part in parts)[own.columns].fillna("").astype("str")
        return rows[~rows.assign(**{"": rows.index}).duplicated()] if len(parts) > 1 else rows

    def still_stands(self, source: str, receipt: Receipt) -> bool:
        """Whether the partition has the last word on each of its ids."""
        if source not in self.index.snapshots:
            return False
        parts = [self._read(old.file, MARKS) for old in self._partitions_of(source)]
        ids = pd.Index([], dtype="str").append([part.index[part["sequence"] == receipt.sequence] for part in parts])
        return bool((self._latest(source, ids, MARKS)["sequence"] == receipt.sequence).all())

    def with_snapshot(self, source: str, rows: pd.DataFrame, snapshot: Snapshot) -> Self:
        """Takes in a source's table, indexed by id. Only its differences from its previous one get a new sequence."""
        sequence, log = self.index.next_sequence, self
        entries = _entries(rows.sort_index(), sequence, deleted=False)
        if previous := self.segment(source, None):
            renamed = renamed_columns(self.own_rows(source), rows, by_id=True)
            for segment in self._partitions_of(source) if renamed else []:  # partitions follow the columns
                log = log._with_rewritten(segment, _renamed(self._read(segment.file), renamed))
            old = _renamed(self._read(previous.file), renamed)
            live = old[~old["deleted"]]
            # A column that was added or dropped is no news about a record.
            shared = [column for column in entries.columns if column.startswith(ROW) and column in old.columns]
            entries["sequence"] = np.append(live["sequence"], sequence)[same_rows(entries[shared], live[shared])]
            gone = old.loc[entries.index.get_indexer(old.index) < 0, ["sequence", "deleted"]]
            if len(gone):
                gone = gone.assign(sequence=gone["sequence"].where(gone["deleted"], sequence), deleted=True)
                entries = pd.concat([entries, gone])
        log = log._with_segment(source, None, sequence, entries, replacing=[previous] if previous else [])
        return log._with(snapshots=log.index.snapshots | {source: snapshot})

    def with_partition(
        self, source: str, partition: str, rows: pd.DataFrame, deleted: np.ndarray, content: str | None = None
    ) -> Self:
        """Takes in a partition's rows, indexed by distinct ids. A known partition is corrected, at its old sequence."""
        log, sequence = self, self.index.next_sequence
        if previous := self.index.receipts.get(partition):
            sequence = previous.sequence
            for segment in self._partitions_of(source):
                if (others := self._read(segment.file, MARKS)["sequence"].to_numpy() != sequence).all():
                    continue
                log = log._with_rewritten(segment, self._read(segment.file)[others])
        log = log._with_segment(source, partition, sequence, _entries(rows, sequence, deleted), replacing=[])
        receipt = Receipt(sequence=sequence, content=content, entries=log.index.segments[-1].file)
        return log.with_receipts(log.index.receipts | {partition: receipt})._compacted(source)

    def with_receipts(self, receipts: Mapping[str, Receipt]) -> Self:
        return self._with(receipts=dict(receipts))

    def with_sources(self, sources: list[str]) -> Self:
        """Leaves out every other source. One that has partitions keeps its segments, in case it comes back."""
        kept = {*sources, *(segment.source for segment in self.index.segments if segment.partition is not None)}
        removed = [source for source in self.index.snapshots if source not in sources]
        return self._with(
            former_names=[*self.index.former_names, *removed],
            snapshots={source: snapshot for source, snapshot in self.index.snapshots.items() if source in sources},
            segments=[segment for segment in self.index.segments if segment.source in kept],
        )

    def with_erased(self, source: str, erased: list[Erased]) -> Self:
        """Every entry of these records becomes a tombstone without values."""
        known = dict.fromkeys([*self.index.erased.get(source, []), *erased])
        log = self._with(erased=self.index.erased | {source: list(known)})
        for segment in self._segments_of(source):
            entries = self._read(segment.file)
            if (held := entries.index.isin([record.id for record in erased])).any():
                kept, gone = entries[~held], entries.loc[held, ["sequence"]].assign(deleted=True)
                log = log._with_rewritten(segment, pd.concat([kept, gone]))
        return log

    def with_contents(self, contents: Mapping[tuple[str, str], str]) -> Self:
        """For partitions whose archived files were rewritten: the new content, by key and old content."""
        receipts = {
            key: old.model_copy(update={"content": contents.get((key, old.content or ""), old.content)})
            for key, old in self.index.receipts.items()
        }
        return self.with_receipts(receipts)

    def with_source_renamed(self, old: str, new: str) -> Self:
        moved = {old: new}
        return self._with(
            former_names=[*self.index.former_names, old],
            snapshots={moved.get(source, source): table for source, table in self.index.snapshots.items()},
            erased={moved.get(source, source): records for source, records in self.index.erased.items()},
            segments=[
                one.model_copy(update={"source": new}) if one.source == old else one for one in self.index.segments
            ],
        )

    def _with(self, **changes: object) -> Self:
        return type(self)(self.data, self.index.model_copy(update=changes))

    def _with_segment(
        self, source: str, partition: str | None, sequence: int, entries: pd.DataFrame, replacing: list[Segment]
    ) -> Self:
        segment = Segment(source=source, partition=partition, sequence=sequence, **dict(self.data.write(entries)))
        others = [old for old in self.index.segments if old not in replacing]
        return self._with(segments=[*others, segment], next_sequence=max(self.index.next_sequence, sequence + 1))

    def _with_rewritten(self, segment: Segment, entries: pd.DataFrame) -> Self:
        rewritten = segment.model_copy(update=dict(self.data.write(entries)))
        return self._with(segments=[rewritten if old == segment else old for old in self.index.segments])

    def _compacted(self, source: str) -> Self:
        segments = self._partitions_of(source)
        newest = segments[first_to_merge([segment.rows for segment in segments]) :]
        if len(newest) == 1:
            return self
        entries = pd.concat(self._read(segment.file) for segment in newest)
        return self._with_segment(source, newest[-1].partition, newest[-1].sequence, entries, replacing=newest)

    def _segments_of(self, source: str) -> list[Segment]:
        return [old for old in self.index.segments if old.source == source]

    def _partitions_of(self, source: str) -> list[Segment]:
        return [old for old in self._segments_of(source) if old.partition is not None]

    def _latest(self, source: str, ids: pd.Index | None, columns: list[str] | None = None) -> pd.DataFrame:
        return _last_entries([self._read(old.file, columns, ids) for old in self._segments_of(source)])

    def _read(self, file: str, columns: list[str] | None = None, ids: pd.Index | None = None) -> pd.DataFrame:
        if ids is None:
            return self.data.read(file, columns).to_pandas()
        wanted = pc.is_in(self.data.read(file, ["id"])["id"], pa.array(ids, TEXT))
        # Where none of the ids is, the values need not be read.
        return self.data.read(file, columns if pc.any(wanted).as_py() else MARKS).filter(wanted).to_pandas()


def _last_entries(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Of a source's segments, the entry with the highest sequence for each id."""
    if len(parts) == 1:  # its own table, which has each id once
        return parts[0]
    entries = pd.concat(parts).sort_values("sequence", kind="stable")
    return entries[~entries.index.duplicated(keep="last")]


def _entries(rows: pd.DataFrame, sequence: int, deleted: bool | np.ndarray) -> pd.DataFrame:
    return rows.add_prefix(ROW).rename_axis("id").assign(sequence=sequence, deleted=deleted)


def _rows(entries: pd.DataFrame) -> pd.DataFrame:
    return entries.drop(columns=["sequence", "deleted"]).rename(columns=lambda column: column.removeprefix(ROW))


def _renamed(entries: pd.DataFrame, renamed: dict[str, str]) -> pd.DataFrame:
    names = {ROW + old: ROW + new for old, new in renamed.items() if ROW + old in entries.columns}
    return entries.drop(columns=list(names.values()), errors="ignore").rename(columns=names)
