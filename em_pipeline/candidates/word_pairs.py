"""Pairs of common words as search terms.

In a large table no surname, birthday or street is rare enough to look up, but any two of them together are. These are
the blocking rules that a person would write, made for each record from its own words.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.core.sparse import rows_of
from em_pipeline.records.segment_rows import TermRows

# A pair's hash above a record that holds it, in one integer: sorting those is far quicker than sorting by a key.
Holdings: TypeAlias = NDArray[np.uint64]

_WORDS_PAIRED = 10  # a record's rarest, of those that are common
_MOST_HOLDERS = 10  # a pair that more records have is no better a term than a word
_WEIGHT = 0.35  # about that of a rare word in a short record's unit vector
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def pair_weights(holder_counts: np.ndarray) -> NDArray[np.float32]:
    return _WEIGHT / (holder_counts.astype(np.float32) - 1) ** 0.25


def _rarest(words: TermRows, records: NDArray[np.bool_], common_from: int) -> tuple[np.ndarray, np.ndarray]:
    """A row a record, with the hashes of its words that are paired, the rarest first; and how many it has."""
    rarest_first = np.argsort(words.frequency, kind="stable")
    ranks = np.empty(len(rarest_first), np.int64)
    ranks[rarest_first] = np.arange(len(ranks))
    rows, columns = rows_of(words.vectors), words.vectors.indices
    is_paired = (words.frequency >= common_from)[columns] & records[rows]
    rows, ranked = np.divmod(np.sort(rows[is_paired] * np.int64(len(ranks)) + ranks[columns[is_paired]]), len(ranks))
    counts = np.bincount(rows, minlength=len(records))
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    first = places < _WORDS_PAIRED
    hashes = np.zeros((len(records), _WORDS_PAIRED), np.uint64)
    hashes[rows[first], places[first]] = words.hashes[rarest_first[ranked[first]]]
    return hashes, counts


def word_pairs(words: TermRows, records: NDArray[np.bool_], start: int, common_from: int, record_bits: int) -> Holdings:
    """In order, for a mask of the records of a segment that begins at the position `start`."""
    hashes, counts = _rarest(words, records, common_from)
    holdings, bits = [np.empty(0, np.uint64)], np.uint64(record_bits)
    for place in range(1, _WORDS_PAIRED):
        rows = np.flatnonzero(counts > place)
        names = (hashes[rows, :place] * _MIXER + hashes[rows, place, None]) * _MIXER
        holdings.append((names >> bits << bits | (start + rows[:, None]).astype(np.uint64)).ravel())
    ordered = np.concatenate(holdings)
    ordered.sort()
    return ordered


def shared_pairs(holdings: Holdings, record_bits: int, record_count: int) -> csr_array:
    """A row for each pair of words that a few records share, and a column a record. `holdings` are in order."""
    names = holdings >> np.uint64(record_bits)
    starts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
    sizes = np.diff(starts, append=len(holdings))
    is_telling = (sizes > 1) & (sizes <= _MOST_HOLDERS)
    holders = (holdings[is_telling.repeat(sizes)] & np.uint64((1 << record_bits) - 1)).astype(np.int32)
    ends = np.append(0, np.cumsum(sizes[is_telling])).astype(np.int32)
    return csr_array((np.ones(len(holders), bool), holders, ends), shape=(len(ends) - 1, record_count))
