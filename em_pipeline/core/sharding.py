"""Running a heavy stage in shards: on this machine's cores, or on a Dask cluster.

The shards, and the function that works on them, are the same in both cases, and so is the result. A result is either
gathered or *kept*: on the worker that made it, or else in a temporary file. What is kept may be part of a later shard,
whose function then gets the value.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from operator import getitem
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from em_pipeline.core.progress import progress
from em_pipeline.core.spill import Columns, Spilled, SpillFile
from em_pipeline.core.threads import CORES, on_cores, one_thread_a_product
from em_pipeline.core.workplace import workplace

PAIRS_OF_A_SHARD = 1 << 14
WORDS_OF_A_SHARD = 1 << 19  # on one side of its pairs
PAIRS_IN_MEMORY = 1 << 18
_WORTH_HALVING = 4000  # rows

Part = TypeVar("Part")
Kept: TypeAlias = Any  # a Dask future, a spilled value, or a small value itself
Shard: TypeAlias = Sequence[Any]  # a function's arguments. Each may be kept, or a list of what is


def slices(count: int, size: int) -> list[slice]:
    """At least one, so that work on no rows still gives its empty columns."""
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def even_slices(count: int, most: int) -> list[slice]:
    """An even number of equal ones, to keep two cores busy. They are the same on any machine, as the result must be."""
    if count < _WORTH_HALVING:
        return slices(count, most)
    needed = ceil(count / most)
    even = needed + needed % 2
    return slices(count, ceil(count / even))


def pairs_of_a_shard(word_counts: np.ndarray) -> int:
    """Fewer where the records are long, since the work's memory follows their words."""
    usual = max(word_counts.sum() / max(len(word_counts), 1), 1)
    return int(np.clip(WORDS_OF_A_SHARD / usual, 1, PAIRS_OF_A_SHARD))


def _loaded(argument: Any) -> Any:
    if isinstance(argument, Spilled):
        return argument.read()
    return list(map(_loaded, argument)) if isinstance(argument, list) else argument


def _here(work: Callable[..., Part], shards: Iterable[Shard], count: int, threads: int) -> Iterator[Part]:
    def on_shard(shard: Shard) -> Part:
        return work(*map(_loaded, shard))

    if count > 1 or threads < 2:
        return on_cores(on_shard, shards, min(threads, workplace().threads))
    with one_thread_a_product():
        return iter([*map(on_shard, shards)])


def each(
    work: Callable[..., Part], shards: Iterable[Shard], count: int, description: str, threads: int = CORES
) -> Iterable[Part]:
    """The results for so many shards, in order."""
    if cluster := workplace().cluster:
        parts: Iterable[Part] = map(cluster.result, cluster.submitted(work, map(list, shards)))
    else:
        parts = _here(work, shards, count, threads)
    return progress(parts, description, count) if count > 1 else parts


def keep_each(work: Callable[..., object], shards: Iterable[Shard], count: int, description: str) -> list[Kept]:
    if cluster := workplace().cluster:
        return list(progress(cluster.submitted(work, map(list, shards)), description, count))
    file = SpillFile(workplace().folder)

    def spilled(*shard: Any) -> Kept:
        made = work(*shard)
        return list(map(file.add, made)) if isinstance(made, list) else file.add(made)

    return list(each(spilled, shards, count, description))


def exchanged(kept: list[Kept], count: int) -> list[list[Kept]]:
    """Each kept value is a list of so many items. The nth list has the nth item of each, and none of the others."""
    item: Callable[[Kept, int], Kept] = cluster.item if (cluster := workplace().cluster) else getitem
    return [[item(whole, place) for whole in kept] for place in range(count)]


def joined(parts: Iterable[Columns], count: int) -> Columns:
    """Copies each part into place as it comes."""
    whole: Columns = {}
    start = 0
    for part in parts:
        length = len(next(iter(part.values())))
        for name, values in part.items():
            if name not in whole:
                whole[name] = np.empty((count, *values.shape[1:]), values.dtype)
            whole[name][start : start + length] = values
        start += length
    return whole


@dataclass(frozen=True)
class Sliced(Generic[Part]):
    """In place of an array whose slices are made only when they are needed."""

    count: int
    make: Callable[[slice], Part]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice) -> Part:
        return self.make(rows)


def _cut(arrays: Sequence[Any], size: int) -> tuple[Iterator[Shard], int]:
    rows = even_slices(len(arrays[0]), size)
    return ([array[some] for array in arrays] for some in rows), len(rows)


def each_shard(
    work: Callable[..., Part], arrays: Sequence[Any], size: int, description: str, threads: int = CORES
) -> Iterable[Part]:
    """Calls `work` on consecutive slices of the arrays, at least once, and yields its results in order."""
    if not len(arrays[0]):  # no reason to wake a cluster
        return [work(*(array[:0] for array in arrays))]
    return each(work, *_cut(arrays, size), description, threads)


def in_shards(
    work: Callable[..., Columns],
    arrays: Sequence[Any],
    description: str,
    size: int = PAIRS_OF_A_SHARD,
    threads: int = CORES,
) -> Columns:
    """For work that gives a row for each row of the arrays."""
    return joined(each_shard(work, arrays, size, description, threads), len(arrays[0]))


class Held:
    """Columns too many to gather. Each shard of them is kept, and later work is taken to it."""

    def __init__(
        self, work: Callable[..., Columns], arrays: Sequence[Any], description: str, size: int = PAIRS_OF_A_SHARD
    ) -> None:
        self._count, self._size = len(arrays[0]), size
        keep = keep_each if self._count > PAIRS_IN_MEMORY or workplace().cluster else each
        self._shards = list(keep(work, *_cut(arrays, size), description))

    def _each(self, work: Callable[..., Columns], arrays: Sequence[Any], description: str) -> Iterable[Columns]:
        both = zip(self._shards, even_slices(self._count, self._size), strict=True)
        shards = ([held, *(array[rows] for array in arrays)] for held, rows in both)
        return each(work, shards, len(self._shards), description)

    def map(self, work: Callable[..., Columns], arrays: Sequence[Any], description: str) -> Columns:
        """As `in_shards`, with each shard of the held columns as the first argument of `work`."""
        return joined(self._each(work, arrays, description), self._count)

    def sample(self, rows: np.ndarray, work: Callable[..., Columns] = dict, arrays: Sequence[Any] = ()) -> Columns:
        """As `map`, for only the rows of a mask."""
        return joined(self._each(partial(_on_rows, work), [rows, *arrays], "Sampling pairs"), int(rows.sum()))


def _on_rows(work: Callable[..., Columns], held: Columns, rows: np.ndarray, *rest: np.ndarray) -> Columns:
    return work({name: values[rows] for name, values in held.items()}, *(array[rows] for array in rest))
