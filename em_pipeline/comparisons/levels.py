"""Comparing one part of two records, and reducing that to a comparison level, whose match weight is then learned."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq, Prefix
from rapidfuzz.process import cpdist
from scipy.sparse import csr_array

from em_pipeline.core.pairs import shared_entries
from em_pipeline.core.sparse import row_maxima, with_data
from em_pipeline.records.dictionary import in_dictionary
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.kinds.kind import Differing, Kind, Part
from em_pipeline.records.part_counts import LONGEST_COMPARED, PartCounts, usual_value, value_rarity
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.text import spaced

_SIMILARITY_STEPS = [0.15, 0.35, 0.55, 0.72, 0.86]
_FOUND_WHOLE, _FOUND_EXACTLY = 0.95, 0.999  # of a value's words, by rarity
_CONTAINED_SIMILARITY = 0.8
_LIKENESS_OF_DISTINCT_VALUES = 0.5  # of what their spelling would give
_HOLDERS_OF_A_WORD = 3  # a value in the dictionary is as well attested as by this many records


class Level(IntEnum):
    BLANK = 0
    ELSEWHERE = 1  # blank in one record, whose other parts hold the value
    DIFFERENT = 2
    BARELY_ALIKE = 3
    SOMEWHAT_ALIKE = 4
    ALIKE = 5
    VERY_ALIKE = 6
    NEARLY_EQUAL = 7
    CONTAINED = 8  # one value is within the other, or is found in another part
    EQUAL = 9


class Measures(NamedTuple):
    """An element a pair. Where a side is blank, all but the first two are 0."""

    level: np.ndarray
    one_sided: np.ndarray  # only one record has a value
    rarity: np.ndarray  # of the commoner value
    attested: np.ndarray  # how many records have the rarer value, as a logarithm
    similarity: np.ndarray
    spelling: np.ndarray  # the share of characters in common
    inside: np.ndarray  # the same, of the shorter value
    start: np.ndarray  # the share of the shorter value that starts the longer
    distinct: np.ndarray  # known to be different things, however alike they are spelt
    ratio: np.ndarray  # of the quantities, as a logarithm


@dataclass(frozen=True)
class PartValues:
    kind: Kind
    name: str
    part: Part
    counts: PartCounts
    quantities: np.ndarray | None
    usual: tuple[float, float]  # the mean rarity and length, over the project's records that have a value

    @classmethod
    def of(cls, serialized: Serialized, number: int) -> Self:
        (field, name), counts, among = serialized.schema.parts[number], serialized.part_counts[number], serialized.among
        usual = among.averages.by_part[number] if among else usual_value(counts.holders[0], counts.length)
        return cls(KINDS[field.kind], name, field.parts[name], counts, serialized.quantities(number), usual)

    @cached_property
    def texts(self) -> np.ndarray:
        return pc.utf8_slice_codeunits(spaced(self.counts.distinct), 0, LONGEST_COMPARED).to_numpy(zero_copy_only=False)

    @cached_property
    def rarity(self) -> np.ndarray:
        return value_rarity(self.counts.holders[0], self.counts.total)

    @cached_property
    def members(self) -> csr_array | None:
        """For a set: a row a distinct value, with the root of each member's rarity."""
        if (members := self.counts.members) is None:
            return None
        return with_data(members, np.sqrt(value_rarity(self.counts.holders[-1], self.counts.total))[members.indices])

    @cached_property
    def attestation(self) -> np.ndarray:
        is_a_word = in_dictionary(self.counts.distinct) if self.kind.is_wording else False
        return np.log(np.maximum(self.counts.holders[0], 1) + _HOLDERS_OF_A_WORD * is_a_word, dtype=np.float32)


def _differing(values: PartValues, ends: np.ndarray, overlap: np.ndarray) -> Differing:
    codes = values.counts.codes[ends]
    one, other = values.texts[codes]
    common = cpdist(one, other, scorer=LCSseq.similarity, dtype=np.float32)
    quantities = np.full(ends.shape, np.nan) if values.quantities is None else values.quantities[ends]
    return Differing(one, other, values.counts.lengths[codes], common, overlap, quantities)


def _grade(measures: Measures, rows: np.ndarray, values: PartValues, pairs: Differing, found: np.ndarray) -> None:
    """Fills in the rows of the pairs whose values are unequal."""
    kind, shorter = values.kind, pairs.lengths.min(axis=0)
    start = cpdist(pairs.one, pairs.other, scorer=Prefix.similarity) if kind.is_wording else np.zeros(len(rows))
    distinct = kind.are_distinct(values.name, pairs)
    similarity = kind.similarity(values.name, pairs) * np.where(distinct, _LIKENESS_OF_DISTINCT_VALUES, 1)
    levels = Level.DIFFERENT + np.digitize(similarity, _SIMILARITY_STEPS)
    is_cut = (pairs.common == shorter) & ((start > 0) | (not kind.is_wording))
    is_within = np.where(distinct, found >= _FOUND_EXACTLY, is_cut | (found >= _FOUND_WHOLE))
    contained = is_within & (levels < Level.NEARLY_EQUAL) & values.part.may_be_cut
    measures.level[rows] = np.where(contained, Level.CONTAINED, levels)
    measures.similarity[rows] = np.maximum(similarity, _CONTAINED_SIMILARITY * contained)
    measures.spelling[rows] = 2 * pairs.common / pairs.lengths.sum(axis=0)
    measures.distinct[rows] = distinct
    measures.inside[rows] = pairs.common / shorter
    measures.start[rows] = start / shorter
    measures.ratio[rows] = np.nan_to_num(np.subtract(*np.arcsinh(pairs.quantities)))


def compare_part(values: PartValues, ends: np.ndarray, overlap: np.ndarray, found: np.ndarray) -> Measures:
    """`ends` has a row a side. `overlap` is that of the words in this part. `found` is the greater of the shares of
    each side's words in this part that the other record has anywhere."""
    one, other = codes = values.counts.codes[ends]
    has_value = values.counts.lengths[codes] > 0
    filled = has_value[0] & has_value[1]
    measures = Measures(*np.zeros((len(Measures._fields), len(one)), np.float32))
    measures.one_sided[:] = has_value[0] != has_value[1]
    if values.part.may_be_cut:
        measures.level[(measures.one_sided > 0) & (found >= _FOUND_WHOLE)] = Level.ELSEWHERE
    if not filled.any():
        return measures
    measures.rarity[:] = np.minimum(values.rarity[one], values.rarity[other]) * filled
    measures.attested[:] = np.minimum(values.attestation[one], values.attestation[other]) * filled
    equal = filled & (one == other)
    if values.members is not None:
        rows = np.flatnonzero(filled)
        shared = shared_entries(values.members, one[rows], other[rows])
        rarest = row_maxima(shared, shared.data)
        equal[rows[rarest > 0]] = True
        measures.rarity[rows[rarest > 0]] = rarest[rarest > 0]
    for measure in (measures.similarity, measures.spelling, measures.inside, measures.start):
        measure[equal] = 1
    measures.level[equal] = Level.EQUAL
    rows = np.flatnonzero(filled & ~equal)
    _grade(measures, rows, values, _differing(values, ends[:, rows], overlap[rows]), found[rows])
    return measures
