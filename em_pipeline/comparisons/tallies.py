"""Counting all that a comparison looks up about the other records."""

from collections.abc import Iterator

import numpy as np

from em_pipeline.comparisons.levels import PartValues
from em_pipeline.records.frequencies import RECORDS, SEARCHABLE, Averages, Frequencies, Tally
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.terms import TRIGRAMS, WORDS


def tallies(serialized: Serialized, parts: list[PartValues] | None = None) -> Iterator[Tally]:
    """Of these records alone."""
    sources = np.arange(len(serialized.compared))
    for kind, counted in ((RECORDS, serialized.is_original), (SEARCHABLE, serialized.is_searchable)):
        yield Tally(kind, sources, np.bincount(serialized.source_numbers[counted], minlength=len(sources)))
    for kind, bag in ((WORDS, serialized.terms.words), (TRIGRAMS, serialized.terms.trigrams)):
        yield Tally(kind, bag.vocabulary, bag.frequency)
    for part in parts or _parts(serialized):
        yield from part.tallies


def frequencies_of(serialized: Serialized) -> Frequencies:
    parts = dict(zip(serialized.compared_parts, _parts(serialized), strict=True))
    usual = {number: part.usual for number, part in parts.items()}
    averages = Averages(by_part=usual, source_count=len(serialized.compared))
    return Frequencies.of(tallies(serialized, list(parts.values())), averages)


def _parts(serialized: Serialized) -> list[PartValues]:
    return [PartValues.of(serialized, number) for number in serialized.compared_parts]
