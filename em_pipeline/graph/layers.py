"""A table by integer key that changes without changing its files: newer rows lie over older ones.

The files are memory-mapped, so opening the table, reading some rows and adding others costs only those rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from em_pipeline.core.pairs import distinct, ranges
from em_pipeline.store.files import first_to_merge, link_files

Keys = NDArray[np.int64]
BYTES_MERGED_AT_ONCE = 1 << 25


@dataclass(frozen=True)
class _Layer:
    batches: list[pa.RecordBatch]  # in order of key
    file: Path | None = None


class Layers:
    def __init__(self, name: str, columns: dict[str, pa.DataType]) -> None:
        self.name = name
        self.schema = pa.schema({"key": pa.int64(), **columns})
        self._layers: list[_Layer] = []

    @property
    def batches(self) -> list[pa.RecordBatch]:
        """From the newest to the oldest, with the rows that were overlaid."""
        return _newest_first(self._layers)

    def keys(self) -> Keys:
        return _distinct_keys(self.batches)

    def put(self, keys: Keys, **columns: pa.Array) -> None:
        """The keys are distinct and in order."""
        if len(keys):
            self._layers.append(_Layer([pa.record_batch({"key": keys, **columns}, self.schema)]))

    def get(self, keys: Keys, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of those keys that have one, in the order given."""
        return self._rows(self.batches, keys, columns or self.schema.names)

    def count_between(self, low: Keys, high: Keys) -> NDArray[np.int64]:
        counts = np.zeros(len(low), np.int64)
        for keys in map(_keys_of, self.batches):
            counts += np.searchsorted(keys, high) - np.searchsorted(keys, low)
        return counts

    def keys_between(self, low: Keys, high: Keys, most: NDArray[np.int64]) -> tuple[NDArray[np.int64], Keys]:
        """Up to `most` keys of each range, from the newest layers, and for each key the range that it is in."""
        within, found = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for keys in map(_keys_of, self.batches):
            ends = np.searchsorted(keys, high)
            counts = np.minimum(ends - np.searchsorted(keys, low), most)
            most = most - counts
            within.append(np.repeat(np.arange(len(low)), counts))
            found.append(keys[ranges(ends - counts, counts)])
        return np.concatenate(within), np.concatenate(found)

    def load(self, folder: Path) -> None:
        for file in sorted(folder.glob(f"{self.name}-*.arrow")):
            self._layers.append(_Layer(pa.ipc.open_file(pa.memory_map(str(file))).read_all().to_batches(), file))

    def save(self, folder: Path) -> None:
        """Shares the loaded files with `folder`, but for the newest, which are merged with what was put since."""
        stored = [layer.file for layer in self._layers if layer.file]
        if len(stored) < len(self._layers):
            sizes = [sum(map(len, layer.batches)) for layer in self._layers]
            stored = stored[: first_to_merge([*sizes[: len(stored)], sum(sizes[len(stored) :])])]
            with pa.ipc.new_file(str(folder / f"{self.name}-{len(stored):02}.arrow"), self.schema) as writer:
                for rows in self._merged(_newest_first(self._layers[len(stored) :])):
                    writer.write(rows)
        for file in stored:
            link_files(file.parent, folder, [file.name])

    def _merged(self, batches: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch | pa.Table]:
        if len(batches) == 1:
            yield batches[0]
            return
        keys = _distinct_keys(batches)
        for part in np.array_split(keys, 1 + sum(batch.nbytes for batch in batches) // BYTES_MERGED_AT_ONCE):
            yield self._rows(batches, part, self.schema.names).combine_chunks()

    def _rows(self, batches: list[pa.RecordBatch], keys: Keys, columns: Sequence[str]) -> pa.Table:
        missing = np.arange(len(keys))
        parts, places = [], [missing[:0]]
        for batch in batches:
            held = _keys_of(batch)
            rows = np.searchsorted(held, keys[missing]).clip(max=len(held) - 1)
            is_held = held[rows] == keys[missing]
            parts.append(batch.select(columns).take(rows[is_held]))
            places.append(missing[is_held])
            missing = missing[~is_held]
        found = pa.Table.from_batches(parts, pa.schema(map(self.schema.field, columns)))
        return found.take(np.argsort(np.concatenate(places), kind="stable"))


def _newest_first(layers: list[_Layer]) -> list[pa.RecordBatch]:
    return [batch for layer in layers[::-1] for batch in layer.batches[::-1]]


def _keys_of(batch: pa.RecordBatch) -> Keys:
    return batch["key"].to_numpy()


def _distinct_keys(batches: list[pa.RecordBatch]) -> Keys:
    return distinct(np.concatenate([np.empty(0, np.int64), *map(_keys_of, batches)]))
