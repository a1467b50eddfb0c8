"""Making a project's segments. Each is counted by itself, the counts are added up, and it is weighed under the sums."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from em_pipeline.core.sharding import Kept
from em_pipeline.records.frequencies import Averages, Frequencies, Tally, added_up
from em_pipeline.records.part_counts import usual_value, value_rarity, values_kind
from em_pipeline.records.segment_rows import BLANK, TermRows, ValueRows
from em_pipeline.records.segments import Segments
from em_pipeline.records.terms import TRIGRAMS, WORDS, Bag

if TYPE_CHECKING:
    from em_pipeline.records.serialized import Serialized

Sums = dict[str, Tally]  # by kind


@dataclass(frozen=True)
class _Counts:
    """What the sums need of one segment."""

    tallies: dict[str, Tally]
    lengths: dict[int, int]  # of each part's values together
    word_counts: np.ndarray

    @classmethod
    def of(cls, segment: "Serialized") -> Self:
        lengths = {number: part.length for number, part in segment.part_counts.items()}
        return cls({tally.kind: tally for tally in segment.tallies()}, lengths, segment.terms.word_counts)


def _sums(counts: list[_Counts]) -> Sums:
    return {kind: added_up([segment.tallies[kind] for segment in counts]) for kind in counts[0].tallies}


def _frequencies(sums: Sums, counts: list[_Counts], source_count: int) -> Frequencies:
    lengths = {part: sum(segment.lengths[part] for segment in counts) for part in counts[0].lengths}
    usual = {part: usual_value(sums[values_kind(part)].holders, length) for part, length in lengths.items()}
    return Frequencies.of(sums.values(), Averages(by_part=usual, source_count=source_count))


class Whole(Segments):
    """One segment, in memory. Only what is asked for is worked out."""

    def __init__(self, serialized: "Serialized") -> None:
        super().__init__(len(serialized), size=max(len(serialized), 1))
        self._serialized = serialized
        self.word_counts, self.words = serialized.terms.word_counts, [TermRows.of(serialized.terms.words)]

    @property
    def trigrams(self) -> list[Kept]:
        return [TermRows.of(self._serialized.terms.trigrams)]

    @property
    def values(self) -> list[Kept]:
        parts = self._serialized.part_counts.values()
        numbers = [np.where(part.lengths > 0, np.arange(len(part.lengths)), BLANK) for part in parts]
        rarities = [value_rarity(part.holders[0], part.total) for part in parts]
        return [ValueRows.of(len(self._serialized), [part.codes for part in parts], numbers, rarities)]

    @cached_property
    def frequencies(self) -> Frequencies:
        counts = [_Counts.of(self._serialized)]
        return _frequencies(_sums(counts), counts, len(self._serialized.compared))


@dataclass(frozen=True)
class _Counted:
    """A segment that is yet to be weighed."""

    counts: _Counts
    bags: dict[str, Bag]
    codes: list[np.ndarray]  # of each compared part
    are_blank: list[np.ndarray]  # of each part's distinct values

    @classmethod
    def of(cls, segment: "Serialized") -> Self:
        terms, parts = segment.terms, segment.part_counts.values()
        bags = {WORDS: terms.words, TRIGRAMS: terms.trigrams}
        unnamed = {kind: replace(bag, vocabulary=pa.nulls(0)) for kind, bag in bags.items()}
        return cls(_Counts.of(segment), unnamed, [part.codes for part in parts], [part.lengths == 0 for part in parts])

    def term_rows(self, numbers: np.ndarray, frequency: np.ndarray, kind: str, record_count: int) -> TermRows:
        return TermRows.of(replace(self.bags[kind], frequency=frequency, record_count=record_count), numbers)

    def value_rows(self, numbers: list[np.ndarray], rarities: list[np.ndarray]) -> ValueRows:
        numbers = [np.where(is_blank, BLANK, own) for is_blank, own in zip(self.are_blank, numbers, strict=True)]
        return ValueRows.of(len(self.counts.word_counts), self.codes, numbers, rarities)


class Split(Segments):
    """Several segments, which are kept."""

    def __init__(self, serialized: "Serialized", size: int) -> None:
        super().__init__(len(serialized), size)
        counted = self.keep_each(_Counted.of, "Counting words", map(serialized.segment, self.rows))
        counts = list(self.each(attrgetter("counts"), "Gathering counts", counted))
        sums, record_count = _sums(counts), serialized.record_count

        def numbers_of(kind: str) -> list[np.ndarray]:
            return [sums[kind].places(segment.tallies[kind].hashes) for segment in counts]

        def weighed(kind: str) -> list[Kept]:
            weigh, numbers = partial(_Counted.term_rows, kind=kind, record_count=record_count), numbers_of(kind)
            return self.keep_each(weigh, f"Weighing {kind}", counted, numbers, map(sums[kind].holders.take, numbers))

        kinds = [values_kind(part) for part in serialized.compared_parts]
        by_part = [numbers_of(kind) for kind in kinds]
        numbers = [[of_part[segment] for of_part in by_part] for segment in range(len(counts))]
        rarities = _rarities([sums[kind].holders for kind in kinds], numbers)
        self._values = self.keep_each(_Counted.value_rows, "Weighing values", counted, numbers, rarities)
        self.words, self._trigrams = weighed(WORDS), weighed(TRIGRAMS)
        self.word_counts = np.concatenate([segment.word_counts for segment in counts])
        self._frequencies = _frequencies(sums, counts, len(serialized.compared))

    trigrams = property(attrgetter("_trigrams"))
    values = property(attrgetter("_values"))
    frequencies = property(attrgetter("_frequencies"))


def _rarities(holders: list[np.ndarray], numbers: list[list[np.ndarray]]) -> Iterator[list[np.ndarray]]:
    """For each segment and part, those of its distinct values."""
    totals = [int(of_part.sum()) for of_part in holders]
    for of_segment in numbers:
        yield [value_rarity(known[own], total) for known, own, total in zip(holders, of_segment, totals, strict=True)]
