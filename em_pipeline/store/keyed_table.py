"""A table that only grows, and whose rows are found by an integer key without reading the others.

It is a few Arrow files, each sorted by key and mapped into memory: a large base, and ever smaller additions. Adding
rows gives a new table that shares the old files. A row is never removed, so each user says which rows still count.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from em_pipeline.core.pairs import Positions
from em_pipeline.store.files import first_to_merge

KEY = "key"

Rows = dict[str, Any]  # each column is a numpy array, or an Arrow array of text


class Segment(NamedTuple):
    rows: Rows
    file: Path | None = None


def _taken(column: Any, rows: Positions) -> Any:
    return column.take(rows, axis=0) if isinstance(column, np.ndarray) else column.take(rows)


def _joined(columns: Sequence[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    return np.concatenate(columns) if isinstance(columns[0], np.ndarray) else pa.concat_arrays(columns)


def taken(rows: Mapping[str, Any], places: Positions) -> Rows:
    return {name: _taken(column, places) for name, column in rows.items()}


def joined(parts: Sequence[Rows]) -> Rows:
    return {name: _joined([part[name] for part in parts]) for name in parts[0]}


def _stable_order(keys: np.ndarray) -> Positions:
    if keys.dtype.itemsize > 4:
        return np.argsort(keys, kind="stable")
    # Each key above its row, in one integer: sorting those is several times quicker than sorting by a key.
    packed = keys.astype(np.uint64) << np.uint64(32) | np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    return packed.astype(np.uint32).astype(np.int64)


def _sorted(rows: Mapping[str, Any]) -> Rows:
    keys = rows[KEY]
    return dict(rows) if (keys[:-1] <= keys[1:]).all() else taken(rows, _stable_order(keys))


class KeyedTable:
    """Keys are never negative. The rows of one key stay in the order in which they were added."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = list(segments)

    @classmethod
    def of(cls, keys: np.ndarray, columns: Mapping[str, Any]) -> Self:
        return cls([Segment(_sorted({KEY: keys, **columns}))])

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
        return type(self)([*self._segments, Segment(_sorted(rows))])

    def column(self, name: str) -> Any:
        """All of it, file after file."""
        return _joined([segment.rows[name] for segment in self._segments])

    def count(self, keys: np.ndarray) -> Positions:
        """How many rows each key has."""
        return np.sum([ends - starts for starts, ends in self._spans(keys)], axis=0)

    def every(self, keys: np.ndarray, *names: str) -> tuple[Positions, Rows]:
        """All the rows of these keys, older files first, and for each row its key's place in `keys`."""
        places, rows = [], []
        for starts, ends in self._spans(keys):
            sizes = ends - starts
            places.append(np.repeat(np.arange(len(keys)), sizes))
            rows.append(np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes))
        return _joined(places), {name: self._gathered(name, rows) for name in names or self.names}

    def newest(self, keys: np.ndarray, *names: str) -> Rows:
        """Each key's last row. Every key must have one."""
        unfound = np.ones(len(keys), bool)
        places, rows = list[Positions](), list[Positions]()
        for starts, ends in reversed(self._spans(keys)):
            here = np.flatnonzero(unfound & (ends > starts))
            unfound[here] = False
            places.insert(0, here)
            rows.insert(0, ends[here] - 1)
        assert not unfound.any()
        if any(len(here) == len(keys) for here in places):
            return {name: self._gathered(name, rows) for name in names or self.names}
        order = np.empty(len(keys), np.int64)
        order[np.concatenate(places)] = np.arange(len(keys))
        return {name: _taken(self._gathered(name, rows), order) for name in names or self.names}

    def save(self, folder: Path) -> None:
        """From then on its rows are mapped from the files, and take no memory of their own."""
        folder.mkdir()
        first = first_to_merge([len(segment.rows[KEY]) for segment in self._segments])
        older, newer = self._segments[:first], self._segments[first:]
        if len(newer) > 1:
            newer = [Segment(_sorted(joined([segment.rows for segment in newer])))]
        for number, segment in enumerate([*older, *newer]):
            if segment.file:
                (folder / f"{number}.arrow").hardlink_to(segment.file)
            else:
                _write(segment.rows, folder / f"{number}.arrow")
        self._segments = [Segment(segment.rows) for segment in self.load(folder)._segments]

    @classmethod
    def load(cls, folder: Path) -> Self:
        files = sorted(folder.glob("*.arrow"), key=lambda file: int(file.stem))
        return cls([Segment(_mapped(file), file) for file in files])

    def _spans(self, keys: np.ndarray) -> list[tuple[Positions, Positions]]:
        keys = np.asarray(keys, self._segments[0].rows[KEY].dtype)  # or numpy would convert the whole file
        known = [segment.rows[KEY] for segment in self._segments]
        return [(some.searchsorted(keys, "left"), some.searchsorted(keys, "right")) for some in known]

    def _gathered(self, name: str, rows: Sequence[Positions]) -> Any:
        parts = []
        for segment, wanted in zip(self._segments, rows, strict=True):
            column = segment.rows[name]
            if len(wanted) == len(column) and (wanted[:-1] < wanted[1:]).all():
                parts.append(column)
            elif len(wanted):
                parts.append(_taken(column, wanted))
        return _joined(parts or [self._segments[0].rows[name][:0]])


def _write(rows: Rows, file: Path) -> None:
    columns = {}
    for name, column in rows.items():
        is_matrix = isinstance(column, np.ndarray) and column.ndim == 2
        columns[name] = pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1]) if is_matrix else column
    batch = pa.record_batch(columns)
    with file.open("wb") as sink, pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)


def _mapped(file: Path) -> Rows:
    with pa.memory_map(str(file)) as source:
        batch = pa.ipc.open_file(source).get_batch(0)
    rows = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            rows[name] = column.values.to_numpy().reshape(-1, column.type.list_size)
        else:
            rows[name] = column if pa.types.is_large_string(column.type) else column.to_numpy()
    return rows
