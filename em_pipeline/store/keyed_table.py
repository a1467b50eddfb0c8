"""A table that only grows, and whose rows are found by an integer key without reading the others.

It is a few Arrow files, each sorted by key and mapped into memory: a large base, and ever smaller additions. Adding
rows gives a new table that shares the old files. A row is never removed, so each user says which rows still count.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from em_pipeline.core.memory import mapped
from em_pipeline.core.pairs import Positions, are_ascending, distinct, ranges
from em_pipeline.store.files import first_to_merge

KEY = "key"
DENSE = b"dense"
ALWAYS_MERGED = 4096  # rows, which are quicker to copy once than to search by themselves
_WORTH_A_LOOK = 256  # keys. A look at the next row spares a key that has only one row its second search

Rows = dict[str, Any]  # each column is a numpy array, or an Arrow array of text


class Segment(NamedTuple):
    rows: Rows
    is_dense: bool  # its keys are consecutive, so that a row is found without a search
    file: Path | None = None
    content: pa.Buffer | None = None  # the file's

    @classmethod
    def of(cls, rows: Mapping[str, Any]) -> Self:
        keys = rows[KEY]
        if not (keys[:-1] <= keys[1:]).all():
            return cls(taken(rows, stable_order(keys)), is_dense=False)
        return cls(dict(rows), is_dense=bool(len(keys)) and keys.itemsize <= 4 and _are_consecutive(keys))

    def spans(self, keys: np.ndarray) -> tuple[Positions, Positions]:
        """Where each key's rows start and end."""
        known = self.rows[KEY]
        if self.is_dense:
            places = keys.astype(np.int64) - int(known[0])
            return places, places + ((places >= 0) & (places < len(known)))
        starts = known.searchsorted(keys, "left")
        if len(keys) < _WORTH_A_LOOK or not len(known):
            return starts, known.searchsorted(keys, "right")
        is_present = known.take(starts, mode="clip") == keys
        ends = np.where(is_present, starts + 1, starts)
        has_more_rows = known.take(ends, mode="clip") == keys
        ends[has_more_rows] = known.searchsorted(keys[has_more_rows], "right")
        return starts, ends


def _are_consecutive(keys: np.ndarray) -> bool:
    """For keys in order."""
    return int(keys[-1]) - int(keys[0]) == len(keys) - 1 and are_ascending(keys)


def _taken(column: Any, rows: Positions) -> Any:
    return column.take(rows, axis=0) if isinstance(column, np.ndarray) else column.take(rows)


def _joined(columns: Sequence[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    return np.concatenate(columns) if isinstance(columns[0], np.ndarray) else pa.concat_arrays(columns)


def taken(rows: Mapping[str, Any], places: Positions) -> Rows:
    return {name: _taken(column, places) for name, column in rows.items()}


def sliced(rows: Mapping[str, Any], some: slice) -> Rows:
    """Text is copied, since a slice of it would bring all the rest along to a worker."""
    return {
        name: column[some] if isinstance(column, np.ndarray) else pa.concat_arrays([column[some]])
        for name, column in rows.items()
    }


def concatenated(parts: Sequence[Rows]) -> Rows:
    return {name: _joined([part[name] for part in parts]) for name in parts[0]}


def drained(parts: Sequence[Rows]) -> Rows:
    """As `concatenated`, but it empties the parts as it goes, and so never holds the rows twice."""
    return {name: _joined([part.pop(name) for part in parts]) for name in list(parts[0])}


def stable_order(keys: np.ndarray) -> Positions:
    if keys.dtype.itemsize > 4:
        return np.argsort(keys, kind="stable")
    # Each key above its row, in one integer: sorting those is several times quicker than sorting by a key.
    packed = keys.astype(np.uint64)
    packed <<= np.uint64(32)
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= np.uint64(0xFFFFFFFF)
    return packed.view(np.int64)


class LazyColumns(Mapping[str, Any]):
    def __init__(self, names: list[str], read: Callable[[str], Any]) -> None:
        self._names, self._read = names, cache(read)

    def __getitem__(self, name: str) -> Any:
        return self._read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class KeyedTable:
    """Keys are never negative. The rows of one key stay in the order in which they were added."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = list(segments)

    @classmethod
    def of(cls, keys: np.ndarray, columns: Mapping[str, Any]) -> Self:
        return cls([Segment.of({KEY: keys, **columns})])

    def __len__(self) -> int:
        return sum(len(segment.rows[KEY]) for segment in self._segments)

    @property
    def names(self) -> list[str]:
        return [name for name in self._segments[0].rows if name != KEY]

    def plus(self, keys: np.ndarray, columns: Mapping[str, Any]) -> Self:
        if not len(keys):
            return self
        base, given = self._segments[0].rows, {KEY: keys, **columns}
        rows = {
            name: np.asarray(given[name], like.dtype) if isinstance(like, np.ndarray) else given[name]
            for name, like in base.items()
        }
        return type(self)([*self._segments, Segment.of(rows)])

    def compacted(self) -> Self:
        """For a table that grows in memory, where each further segment would slow every search."""
        saved = [segment for segment in self._segments if segment.file]
        if len(added := self._segments[len(saved) :]) < 2:
            return self
        first = first_to_merge([max(len(segment.rows[KEY]), ALWAYS_MERGED) for segment in added])
        return type(self)([*saved, *added[:first], self._merged(added[first:])])

    def column(self, name: str) -> Any:
        """All of it, file after file."""
        return _joined([segment.rows[name] for segment in self._segments])

    def count(self, keys: np.ndarray) -> Positions:
        """How many rows each key has."""
        return np.sum([ends - starts for starts, ends in self._spans(keys)], axis=0)

    def every(self, keys: np.ndarray, *names: str) -> tuple[Positions, Rows]:
        """All the rows of these keys, older files first, and for each row its key's place in `keys`."""
        return self._within(self._spans(keys), names)

    def last(self, keys: np.ndarray, most: np.ndarray) -> tuple[Positions, Rows]:
        """As `every`, but only so many of each key's newest rows."""
        spans = list[tuple[Positions, Positions]]()
        for starts, ends in reversed(self._spans(keys)):
            sizes = np.minimum(ends - starts, most)
            spans.insert(0, (ends - sizes, ends))
            most = most - sizes
        return self._within(spans, ())

    def _within(self, spans: list[tuple[Positions, Positions]], names: Sequence[str]) -> tuple[Positions, Rows]:
        places, rows = [], []
        for starts, ends in spans:
            sizes = ends - starts
            places.append(np.repeat(np.arange(len(sizes)), sizes))
            rows.append(ranges(starts, sizes))
        return _joined(places), {name: self._gathered(name, rows) for name in names or self.names}

    def newest(self, keys: np.ndarray, *names: str) -> Rows:
        """Each key's last row."""
        columns = self.newest_columns(keys)
        return {name: columns[name] for name in names or self.names}

    def newest_columns(self, keys: np.ndarray) -> Mapping[str, Any]:
        """As `newest`, but a column is read only when it is asked for. Every key must have a row."""
        unfound = np.ones(len(keys), bool)
        places, rows = list[Positions](), list[Positions]()
        for starts, ends in reversed(self._spans(keys)):
            here = np.flatnonzero(unfound & (ends > starts))
            unfound[here] = False
            places.insert(0, here)
            rows.insert(0, ends[here] - 1)
        assert not unfound.any()
        if any(len(here) == len(keys) for here in places):
            return LazyColumns(self.names, lambda name: self._gathered(name, rows))
        order = np.empty(len(keys), np.int64)
        order[np.concatenate(places)] = np.arange(len(keys))
        return LazyColumns(self.names, lambda name: _taken(self._gathered(name, rows), order))

    def save(self, folder: Path) -> None:
        """From then on its rows are mapped from the files, and take no memory of their own."""
        folder.mkdir()
        first = first_to_merge([len(segment.rows[KEY]) for segment in self._segments])
        older, newer = self._segments[:first], self._segments[first:]
        if len(newer) > 1:
            newer = [self._merged(newer)]
        for number, segment in enumerate([*older, *newer]):
            if segment.file:
                (folder / f"{number}.arrow").hardlink_to(segment.file)
            else:
                _write(segment, folder / f"{number}.arrow")
        self._segments = [segment._replace(file=None) for segment in self.load(folder)._segments]

    @classmethod
    def load(cls, folder: Path) -> Self:
        files = sorted(folder.glob("*.arrow"), key=lambda file: int(file.stem))
        return cls([_mapped(file) for file in files])

    def _merged(self, segments: Sequence[Segment]) -> Segment:
        return Segment.of(concatenated([segment.rows for segment in segments]))

    def _spans(self, keys: np.ndarray) -> list[tuple[Positions, Positions]]:
        keys = np.asarray(keys, self._segments[0].rows[KEY].dtype)  # or numpy would convert the whole file
        return [segment.spans(keys) for segment in self._segments]

    def _gathered(self, name: str, rows: Sequence[Positions]) -> Any:
        parts = []
        for segment, wanted in zip(self._segments, rows, strict=True):
            column = segment.rows[name]
            if len(wanted) == len(column) and are_ascending(wanted):
                parts.append(column)
            elif len(wanted):
                parts.append(_taken(column, wanted))
        return _joined(parts or [self._segments[0].rows[name][:0]])


class LatestTable(KeyedTable):
    """Only a key's last row counts, so merging drops the others."""

    def _merged(self, segments: Sequence[Segment]) -> Segment:
        parts = KeyedTable(segments)
        keys = distinct(parts.column(KEY))
        return Segment.of({KEY: keys, **parts.newest(keys)})


def _write(segment: Segment, file: Path) -> None:
    columns = {}
    for name, column in segment.rows.items():
        is_matrix = isinstance(column, np.ndarray) and column.ndim == 2
        columns[name] = pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1]) if is_matrix else column
    batch = pa.record_batch(columns, metadata={DENSE: b""} if segment.is_dense else None)
    with file.open("wb") as sink, pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)


def _mapped(file: Path) -> Segment:
    content = mapped(file)
    batch = pa.ipc.open_file(content).get_batch(0)
    rows = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            rows[name] = column.values.to_numpy().reshape(-1, column.type.list_size)
        else:
            rows[name] = column if pa.types.is_large_string(column.type) else column.to_numpy()
    return Segment(rows, DENSE in (batch.schema.metadata or {}), file, content)
