"""Aligning two records' words, in the manner of soft TF-IDF (Cohen, Ravikumar and Fienberg, 2003).

A word is explained when the other record has it, or has a variant of it: a slip, an abbreviation or a longer compound.
What is left unexplained on both sides is a real difference.
"""

from dataclasses import dataclass
from enum import IntEnum
from operator import contains

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cpdist
from scipy.sparse import csr_array

from em_pipeline.core.pairs import Positions, ranges
from em_pipeline.core.sparse import rows_of, with_data
from em_pipeline.records.dictionary import in_dictionary
from em_pipeline.records.prose import JOINED_SIZE
from em_pipeline.records.terms import ANSWER_MARK, Terms
from em_pipeline.records.text import among, having

_WORDS_WITH_VARIANTS = 16  # a record's weightiest; the others must be equal to be explained
_SHORTEST_CODE = 4  # characters, with a letter among them; digits alone need one more
_QUALIFIERS = """
black white red blue green yellow orange purple pink brown grey gray silver gold navy beige ivory teal
pro plus mini max ultra lite air xl xxl xs small medium large men mens women womens boys girls left right
north south east west upper lower junior senior
""".split()  # noqa: SIM905
_UNRELATED_SPELLING, _SLIP_SPELLING = 0.55, 0.9  # the share of characters in common
_SHORTEST_IN_A_COMPOUND = 5
_SHORTENED = 0.7  # how far an abbreviation, or a part of a compound, explains a word
_RESPACED = 0.9
_FEWEST_HOLDERS = 3  # of a word that is attested: a slip is seldom made three times


class WordClass(IntEnum):
    LETTERS = 0
    NUMBERS = 1  # short ones, which are never slips of each other
    CODES = 2
    SIZES = 3
    QUALIFIERS = 4  # words that tell the members of a family apart, such as colours


def word_classes(vocabulary: pa.Array) -> np.ndarray:
    has_digit = having(vocabulary, r"\d")
    shortest_code = np.where(pc.utf8_is_digit(vocabulary), _SHORTEST_CODE + 1, _SHORTEST_CODE)
    classes = np.full(len(vocabulary), WordClass.LETTERS, np.int8)
    classes[has_digit] = WordClass.NUMBERS
    classes[has_digit & (np.asarray(pc.utf8_length(vocabulary)) >= shortest_code)] = WordClass.CODES
    classes[among(vocabulary, _QUALIFIERS)] = WordClass.QUALIFIERS
    classes[having(vocabulary, JOINED_SIZE)] = WordClass.SIZES
    classes[np.asarray(pc.match_substring(vocabulary, ANSWER_MARK))] = WordClass.NUMBERS
    return classes


@dataclass
class Side:
    """The words of one record of each pair. The arrays have an element for each entry of `words`."""

    words: csr_array  # a row a pair; an entry is the word's placement, plus one
    shared: np.ndarray
    explained: np.ndarray  # from 0 to 1, by a word anywhere in the other record
    in_place: np.ndarray  # by a word in the same part
    confusable: np.ndarray  # by a variant although both are attested words, as Austria and Australia are


def _weightiest(vectors: csr_array) -> np.ndarray:
    """Whether each entry is among the few greatest of its row."""
    lengths = np.diff(vectors.indptr)
    chosen = np.repeat(lengths <= _WORDS_WITH_VARIANTS, lengths)
    entries = np.flatnonzero(~chosen)
    rows = rows_of(vectors)[entries]
    ranked = entries[np.lexsort((-vectors.data[entries], rows))]
    chosen[ranked[np.arange(len(rows)) - np.searchsorted(rows, rows) < _WORDS_WITH_VARIANTS]] = True
    return chosen


class Aligner:
    def __init__(self, terms: Terms, neighbourhoods: list[int], prose: int, unspaced: pa.Array) -> None:
        """Each of `neighbourhoods` has the bits of parts between which words stray, as a name's do. A word of the
        `prose` parts is also looked for in the other record's `unspaced` text."""
        vocabulary = terms.words.vocabulary
        self.rarity = terms.words.rarity
        self.classes = word_classes(vocabulary)
        self.attested = (terms.words.frequency >= _FEWEST_HOLDERS) | in_dictionary(vocabulary)
        self._texts = vocabulary.to_numpy(zero_copy_only=False)
        self._lengths = np.asarray(pc.utf8_length(vocabulary))
        self._initials = pc.utf8_slice_codeunits(vocabulary, 0, 1).dictionary_encode().indices.to_numpy()

        # A word's placement is the parts that hold it, its class, and whether its variants are looked for.
        parts = pa.array(terms.parts.data).dictionary_encode()
        placements = parts.indices.to_numpy() * len(WordClass) + self.classes[terms.parts.indices]
        placements = 2 * placements + _weightiest(terms.words.vectors)
        self._words = with_data(terms.parts, (placements + 1) * (terms.parts.data != 0)).copy()
        self._words.eliminate_zeros()  # search keys are no words
        self.placement_parts = np.repeat(parts.dictionary.to_numpy().astype(np.int64), 2 * len(WordClass))
        self.placement_classes = np.resize(np.repeat(np.arange(len(WordClass)), 2), len(self.placement_parts))
        may_vary = np.isin(self.placement_classes, [WordClass.LETTERS, WordClass.CODES, WordClass.QUALIFIERS])
        may_vary[::2] = False
        reach = self.placement_parts.copy()
        for bits in neighbourhoods:
            reach[self.placement_parts & bits != 0] |= bits
        self._reach = reach * may_vary
        self._may_be_respaced = may_vary & (self.placement_parts & prose != 0)
        self._unspaced = unspaced

    def align(self, left: Positions, right: Positions) -> tuple[Side, Side]:
        words = self._words[left], self._words[right]
        pairs = [rows_of(side) for side in words]
        parts = [self.placement_parts[side.data - 1] for side in words]
        one, other = sides = [
            Side(side, np.zeros(side.nnz, bool), *np.zeros((3, side.nnz), np.float32)) for side in words
        ]
        equal = _equal_entries(*words)
        for side, entries in zip(sides, equal, strict=True):
            side.shared[entries] = side.explained[entries] = True
            side.in_place[entries] = parts[0][equal[0]] & parts[1][equal[1]] != 0

        for side, pair_of, partners in zip(sides, pairs, (right, left), strict=True):
            self._explain_respaced(side, partners[pair_of])

        reach = [self._reach[side.words.data - 1] * ~side.shared for side in sides]
        ours, theirs = _combinations(np.flatnonzero(reach[0]), np.flatnonzero(reach[1]), pairs, len(left))
        within_reach = reach[0][ours] & reach[1][theirs] != 0
        ours, theirs = ours[within_reach], theirs[within_reach]
        likeness = self._likeness(one.words.indices[ours], other.words.indices[theirs])
        ours, theirs, likeness = ours[likeness > 0], theirs[likeness > 0], likeness[likeness > 0]
        same_part = parts[0][ours] & parts[1][theirs] != 0
        attested = self.attested[one.words.indices[ours]] & self.attested[other.words.indices[theirs]]
        for side, entries in ((one, ours), (other, theirs)):
            np.maximum.at(side.explained, entries, likeness)
            np.maximum.at(side.in_place, entries, likeness * same_part)
            np.maximum.at(side.confusable, entries, likeness * attested)
        return one, other

    def _explain_respaced(self, side: Side, partners: Positions) -> None:
        """Words that the other record runs together or breaks apart: "Under-17" and "under 17"."""
        is_long = self._lengths[side.words.indices] >= _SHORTEST_IN_A_COMPOUND
        entries = np.flatnonzero(self._may_be_respaced[side.words.data - 1] & is_long & ~side.shared)
        texts = self._unspaced.take(partners[entries]).to_numpy(zero_copy_only=False)
        found = map(contains, texts, self._texts[side.words.indices[entries]])
        entries = entries[np.fromiter(found, bool, len(entries))]
        side.explained[entries] = side.in_place[entries] = _RESPACED

    def _likeness(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Of pairs of unequal words: 0 unless one is a variant of the other."""
        likeness = np.zeros(len(one), np.float32)
        ours, theirs = self.classes[one], self.classes[other]
        are_two_qualifiers = (ours == WordClass.QUALIFIERS) & (theirs == WordClass.QUALIFIERS)
        comparable = np.flatnonzero(((ours == WordClass.CODES) == (theirs == WordClass.CODES)) & ~are_two_qualifiers)
        one, other = one[comparable], other[comparable]
        common = cpdist(self._texts[one], self._texts[other], scorer=LCSseq.similarity, dtype=np.float32)
        lengths = self._lengths[one], self._lengths[other]
        spelling = 2 * common / np.add(*lengths)
        as_a_slip = np.clip((spelling - _UNRELATED_SPELLING) / (_SLIP_SPELLING - _UNRELATED_SPELLING), 0, 1)
        is_within = common == np.minimum(*lengths)
        is_shortened = is_within & (
            (self._initials[one] == self._initials[other]) | (common >= _SHORTEST_IN_A_COMPOUND)
        )
        likeness[comparable] = np.maximum(as_a_slip, _SHORTENED * is_shortened)
        return likeness


def _equal_entries(one: csr_array, other: csr_array) -> list[np.ndarray]:
    """The entries of each matrix for which the other has one too, in the same order."""
    numbered = [with_data(side, np.arange(1, side.nnz + 1, dtype=np.int64)) for side in (one, other)]
    both = (numbered[0] + with_data(other, numbered[1].data << 32)).data
    ours, theirs = both & 0xFFFFFFFF, both >> 32
    shared = (ours > 0) & (theirs > 0)
    return [ours[shared] - 1, theirs[shared] - 1]


def _combinations(
    ours: np.ndarray, theirs: np.ndarray, pairs: list[np.ndarray], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each of our entries with each of theirs that is in the same pair."""
    our_pairs, their_pairs = pairs
    sizes = np.bincount(their_pairs[theirs], minlength=count)
    repeats, starts = sizes[our_pairs[ours]], (np.cumsum(sizes) - sizes)[our_pairs[ours]]
    return np.repeat(ours, repeats), theirs[ranges(starts, repeats)]
