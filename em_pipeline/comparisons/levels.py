"""Comparing one part of two records, and reducing that to a comparison level, whose match weight is then learned."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq, Prefix
from rapidfuzz.process import cpdist
from scipy.sparse import csr_array

from em_pipeline.core.pairs import shared_entries
from em_pipeline.core.sparse import incidence, row_maxima, with_data
from em_pipeline.records.dictionary import in_dictionary
from em_pipeline.records.frequencies import Tally
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.kinds.kind import Differing, Kind, Part
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.text import spaced, split

_SIMILARITY_STEPS = [0.15, 0.35, 0.55, 0.72, 0.86]
_FOUND_WHOLE, _FOUND_EXACTLY = 0.95, 0.999  # of a value's words, by rarity
_CONTAINED_SIMILARITY = 0.8
_LIKENESS_OF_DISTINCT_VALUES = 0.5  # of what their spelling would give
_LONGEST_COMPARED = 120  # characters of a value; words are compared in full
_HOLDERS_OF_A_WORD = 3  # a value in the dictionary is as well attested as by this many records
_UNSEEN_RECORDS = 3  # keep a value in a tiny table from seeming common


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


def _rarity(holders: np.ndarray, total: int) -> np.ndarray:
    """Minus the logarithm of the chance that another record has the same value: term frequency adjustment."""
    return np.log((total + _UNSEEN_RECORDS) / np.maximum(holders - 1, 1)).astype(np.float32)


@dataclass(frozen=True)
class PartValues:
    kind: Kind
    name: str
    part: Part
    codes: np.ndarray  # each record's place among the distinct values
    distinct: pa.Array
    holders: np.ndarray  # of each distinct value
    total: int  # the records that have a value
    quantities: np.ndarray | None
    members: csr_array | None  # for a set: a row a distinct value, with the root of each member's rarity
    tallies: list[Tally]  # of the values, and of a set's members
    averages: tuple[float, float] | None  # the project's usual rarity and length, if these records are only some of it

    @classmethod
    def of(cls, serialized: Serialized, number: int) -> Self:
        (field, name), among = serialized.schema.parts[number], serialized.among
        encoded = pc.dictionary_encode(serialized.values(number))
        codes, distinct = encoded.indices.to_numpy(), encoded.dictionary
        own_holders = np.bincount(codes[serialized.is_original], minlength=len(distinct))
        filled = own_holders[np.asarray(pc.not_equal(distinct, ""))].sum(keepdims=True)
        tallies = [Tally(f"values {number}", distinct, own_holders), Tally("filled", np.array([number]), filled)]
        members = None
        if field.parts[name].is_set:
            members, items = incidence(split(distinct))
            members = with_data(members, np.ones_like(members.data))
            tallies.append(Tally(f"members {number}", items, own_holders @ members))
        counts = [among.holders(tally.kind, tally.terms) if among else tally.holders for tally in tallies]
        holders, total = counts[0], int(counts[1][0])
        if members is not None:
            members.data = np.sqrt(_rarity(counts[2], total))[members.indices]
        averages = among.averages.by_part[number] if among else None
        described = KINDS[field.kind], name, field.parts[name]
        return cls(
            *described, codes, distinct, holders, total, serialized.quantities(number), members, tallies, averages
        )

    @cached_property
    def _shown(self) -> pa.Array:
        return pc.utf8_slice_codeunits(spaced(self.distinct), 0, _LONGEST_COMPARED)

    @cached_property
    def texts(self) -> np.ndarray:
        return self._shown.to_numpy(zero_copy_only=False)

    @cached_property
    def lengths(self) -> np.ndarray:
        return pc.utf8_length(self._shown).to_numpy()

    @cached_property
    def rarity(self) -> np.ndarray:
        return _rarity(self.holders, self.total)

    @cached_property
    def attestation(self) -> np.ndarray:
        is_a_word = in_dictionary(self.distinct) if self.kind.is_wording else False
        return np.log(np.maximum(self.holders, 1) + _HOLDERS_OF_A_WORD * is_a_word, dtype=np.float32)

    @cached_property
    def usual(self) -> tuple[float, float]:
        """The mean rarity and length, over the records that have a value."""
        if self.averages:
            return self.averages
        rarity, length = ((each * self.holders)[self.lengths > 0].sum() for each in (self.rarity, self.lengths))
        return float(rarity / max(self.total, 1)), float(length / max(self.total, 1))


def _differing(values: PartValues, ends: np.ndarray, overlap: np.ndarray) -> Differing:
    codes = values.codes[ends]
    one, other = values.texts[codes]
    common = cpdist(one, other, scorer=LCSseq.similarity, dtype=np.float32)
    quantities = np.full(ends.shape, np.nan) if values.quantities is None else values.quantities[ends]
    return Differing(one, other, values.lengths[codes], common, overlap, quantities)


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
    one, other = codes = values.codes[ends]
    has_value = values.lengths[codes] > 0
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
