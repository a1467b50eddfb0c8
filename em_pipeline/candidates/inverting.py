"""From each record's terms to each term's records, without any one process holding the whole index.

The terms are dealt into as many ranges of hashes as there are segments. Each range is inverted by itself, and then
gives every segment back the postings of the terms that its records have.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from em_pipeline.candidates.word_pairs import shared_pairs, word_pairs
from em_pipeline.core.pairs import distinct
from em_pipeline.core.sharding import Kept, exchanged
from em_pipeline.core.sparse import holders, rows_of
from em_pipeline.records.segment_rows import TermRows
from em_pipeline.records.segments import Segments
from em_pipeline.records.serialized import Serialized

Usable = NDArray[np.bool_]  # by source and term: whether few enough of the source's records hold it to look it up


@dataclass(frozen=True)
class Postings:
    """Lists with something kept for each segment. Put together, a segment's have a row for each of its terms, and a
    column for each record of the project."""

    rare: list[list[Kept]]  # of its words and trigrams that are usable in any source, in the order of their hashes
    paired: list[list[Kept]]  # of its pairs of words, without weights
    usable: list[list[Usable]]  # of its words, and of its trigrams


def invert(serialized: Serialized, budget: int, common_from: int) -> Postings:
    """A word or a trigram is looked up in a source where at most `budget` records hold it."""
    segments, count = serialized.segments, len(serialized)
    sources = segments.cut(np.where(serialized.is_searchable, serialized.source_numbers, -1).astype(np.int16))
    starts, ranges = [rows.start for rows in segments.rows], len(segments.rows)
    bags = segments.words, segments.trigrams
    of_bags = (_usable(segments, bag, sources, len(serialized.compared), budget) for bag in bags)
    usable = [list(both) for both in zip(*of_bags, strict=True)]

    def exchange(dealt: list[Kept], work: partial) -> list[list[Kept]]:
        return exchanged(segments.keep_each(work, "Indexing", exchanged(dealt, ranges)), ranges)

    rare = segments.keep_each(partial(_deal_rare, count, ranges), "Indexing", segments.bags, usable, sources, starts)
    deal_pairs = partial(_deal_pairs, common_from, count.bit_length(), ranges)
    paired = segments.keep_each(deal_pairs, "Pairing words", segments.words, sources, starts)
    return Postings(
        exchange(rare, partial(_invert_rare, count)),
        exchange(paired, partial(_invert_pairs, count, segments.size)),
        usable,
    )


def usable_terms(bags: list[TermRows], usable: list[Usable]) -> tuple[NDArray[np.uint64], list[np.ndarray]]:
    """The hashes, in order, of those that are usable in any source; and for each bag its terms' places there, or -1."""
    hashes = np.concatenate([bag.hashes for bag in bags])
    kept = np.flatnonzero(np.concatenate([of_bag.any(axis=0) for of_bag in usable]))
    kept = kept[np.argsort(hashes[kept], kind="stable")]
    places = np.full(len(hashes), -1, np.int32)
    places[kept] = np.arange(len(kept))
    return hashes[kept], np.split(places, np.cumsum([len(bag.hashes) for bag in bags[:-1]]))


def in_columns(vectors: csr_array, columns: np.ndarray, width: int) -> csr_array:
    """Each entry moves to its term's column. It is left out if that is -1."""
    indices = columns.take(vectors.indices)
    kept = np.flatnonzero(indices >= 0)
    entries = vectors.data[kept], indices[kept], kept.searchsorted(vectors.indptr).astype(np.int32)
    return csr_array(entries, shape=(vectors.shape[0], width))


def _usable(segments: Segments, bag: list[Kept], sources: list[np.ndarray], count: int, budget: int) -> list[Usable]:
    if count == 1:
        return list(segments.each(lambda terms: terms.frequency[None] <= budget, "Counting terms", bag))

    def by_source(terms: TermRows, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers = np.arange(len(terms.hashes)) if terms.numbers is None else terms.numbers.copy()
        return numbers, np.array([holders(terms.vectors, np.flatnonzero(own == n)) for n in range(count)], np.int32)

    counted = list(segments.each(by_source, "Counting terms", bag, sources))
    totals = np.zeros((count, 1 + max(numbers.max(initial=0) for numbers, _ in counted)), np.int32)
    for numbers, of_segment in counted:
        totals[:, numbers] += of_segment
    is_usable = (totals > 0) & (totals <= budget)
    return [is_usable[:, numbers] for numbers, _ in counted]


def _in_ranges(hashes: NDArray[np.uint64], count: int) -> list[slice]:
    firsts = np.array([(number << 32) // count << 32 for number in range(count)], np.uint64)
    return [slice(*bounds) for bounds in pairwise([*hashes.searchsorted(firsts), len(hashes)])]


def _deal_rare(
    record_count: int, range_count: int, bags: list[TermRows], usable: list[Usable], sources: np.ndarray, start: int
) -> list[tuple[NDArray[np.uint64], csr_array]]:
    """For each range: the segment's terms, and its own part of their postings."""
    hashes, places = usable_terms(bags, usable)
    by_term = csr_array((len(hashes), len(sources)), dtype=np.float32)
    for bag, of_bag, columns in zip(bags, usable, places, strict=True):
        entries = in_columns(bag.vectors, columns, len(hashes))
        own_sources, terms = sources[rows_of(entries)], np.flatnonzero(columns >= 0)
        by_place = np.zeros((len(of_bag), len(hashes)), bool)
        by_place[:, columns[terms]] = of_bag[:, terms]
        entries.data *= (own_sources >= 0) & by_place[own_sources, entries.indices]
        by_term += entries.T.tocsr()
    by_term = csr_array((by_term.data, by_term.indices + start, by_term.indptr), (len(hashes), record_count))
    return [(hashes[rows], by_term[rows]) for rows in _in_ranges(hashes, range_count)]


def _invert_rare(record_count: int, dealt: list[tuple[NDArray[np.uint64], csr_array]]) -> list[csr_array]:
    if len(dealt) == 1:
        return [dealt[0][1]]
    hashes = distinct(np.concatenate([own for own, _ in dealt]))
    places = [hashes.searchsorted(own).astype(np.int32) for own, _ in dealt]
    parts = vstack([postings for _, postings in dealt], "csr")
    cells = np.concatenate(places)[rows_of(parts)], parts.indices
    whole = csr_array((parts.data, cells), shape=(len(hashes), record_count))
    return [whole[own] for own in places]


def _deal_pairs(
    common_from: int, record_bits: int, range_count: int, words: TermRows, sources: np.ndarray, start: int
) -> list[NDArray[np.uint64]]:
    holdings = word_pairs(words, sources >= 0, start, common_from, record_bits)
    return [holdings[rows] for rows in _in_ranges(holdings, range_count)]


def _invert_pairs(record_count: int, segment_size: int, dealt: list[NDArray[np.uint64]]) -> list[csr_array]:
    holdings = np.concatenate(dealt)
    holdings.sort()
    whole = shared_pairs(holdings, record_count.bit_length(), record_count)
    if len(dealt) == 1:
        return [whole]
    by_segment = csr_array(
        (whole.data.copy(), whole.indices // segment_size, whole.indptr.copy()), (whole.shape[0], len(dealt))
    )
    by_segment.sum_duplicates()
    wanted = by_segment.T.tocsr()
    return [whole[rows] for rows in np.split(wanted.indices, wanted.indptr[1:-1])]
