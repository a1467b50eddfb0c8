"""A project's terms and values, a segment of consecutive records at a time, so that no process holds them all.

Work on pairs goes to the two segments that they lie in. A small project, or an excerpt, is one segment in memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import (
    Columns,
    Kept,
    each,
    each_shard,
    even_slices,
    joined,
    keep_each,
    pairs_of_a_shard,
    slices,
)
from em_pipeline.records.frequencies import Frequencies

Part = TypeVar("Part")

_SHARDS_OF_A_READING = 2  # pairs go to kept segments in larger shards, since each shard maps the two anew


class Segments(ABC):
    word_counts: np.ndarray  # of each record
    words: list[Kept]  # each segment's TermRows

    def __init__(self, record_count: int, size: int) -> None:
        self.size, self.rows = size, slices(record_count, size)

    @property
    @abstractmethod
    def trigrams(self) -> list[Kept]:
        """Each segment's TermRows."""

    @property
    @abstractmethod
    def values(self) -> list[Kept]:
        """Each segment's ValueRows."""

    @property
    @abstractmethod
    def frequencies(self) -> Frequencies:
        """Of these records alone."""

    @property
    def bags(self) -> list[list[Kept]]:
        """Each segment's words and trigrams."""
        return [list(both) for both in zip(self.words, self.trigrams, strict=True)]

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == 1

    @cached_property
    def shard_size(self) -> int:
        """In pairs."""
        return pairs_of_a_shard(self.word_counts)

    def each(self, work: Callable[..., Part], description: str, *arguments: Iterable[Any]) -> Iterable[Part]:
        """Each of `arguments` has something for each segment."""
        return each(work, zip(*arguments, strict=True), len(self.rows), description)

    def keep_each(self, work: Callable[..., object], description: str, *arguments: Iterable[Any]) -> list[Kept]:
        keep = each if self.is_whole else keep_each
        return list(keep(work, zip(*arguments, strict=True), len(self.rows), description))

    def cut(self, of_records: np.ndarray) -> list[np.ndarray]:
        return [of_records[rows] for rows in self.rows]

    def across(
        self, work: Callable[..., Part], kept: list[Kept], pairs: list[np.ndarray], description: str
    ) -> Iterator[tuple[slice | Positions, Part]]:
        """Yields some pairs' rows, and what `work` gives for them, until it has had all.

        `pairs` are the left records, the right ones and any other columns. `work` gets what is kept of a left and a
        right segment, and the pairs that lie in those, with their records counted from the segments' starts."""
        if self.is_whole:
            parts = each_shard(partial(work, kept[0], kept[0]), pairs, self.shard_size, description)
            return zip(even_slices(len(pairs[0]), self.shard_size), parts, strict=True)
        left, right, *columns = pairs
        blocks = list(self._blocks(left, right))
        shards = (
            [kept[one], kept[other], left[rows] % self.size, right[rows] % self.size, *(c[rows] for c in columns)]
            for one, other, rows in blocks
        )
        return zip((rows for _, _, rows in blocks), each(work, shards, len(blocks), description), strict=True)

    def per_pair(
        self, work: Callable[..., Columns], kept: list[Kept], pairs: list[np.ndarray], description: str
    ) -> Columns:
        """As `across`, for work that gives a row for each pair."""
        results = self.across(work, kept, pairs, description)
        if self.is_whole:
            return joined((part for _, part in results), len(pairs[0]))
        columns: Columns = {}
        for rows, part in results:
            for name, values in part.items():
                if name not in columns:
                    columns[name] = np.empty((len(pairs[0]), *values.shape[1:]), values.dtype)
                columns[name][rows] = values
        return columns

    def _blocks(self, left: np.ndarray, right: np.ndarray) -> Iterator[tuple[int, int, Positions]]:
        """Two segments, and a shard of the pairs between them. There is at least one."""
        count = len(self.rows)
        blocks = (left // self.size * count + right // self.size).astype(np.min_scalar_type(count * count))
        order = np.argsort(blocks, kind="stable")
        sizes = np.bincount(blocks, minlength=1)
        starts = np.cumsum(sizes) - sizes
        for block in np.flatnonzero(sizes) if len(left) else [0]:
            rows = order[starts[block] : starts[block] + sizes[block]]
            for some in slices(len(rows), _SHARDS_OF_A_READING * self.shard_size):
                yield int(block // count), int(block % count), rows[some]
