"""Pairs of common words as search terms.

In a large table no surname, birthday or street is rare enough to look up, but any two of them together are. These are
the blocking rules that a person would write, made for each record from its own words.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.core.sharding import on_cores
from em_pipeline.core.sparse import rows_of, stacked, with_data
from em_pipeline.records.terms import Bag

_WORDS_PAIRED = 10  # a record's rarest, of those that are common
_MOST_HOLDERS = 10  # a pair that more records have is no better a term than a word
_WEIGHT = 0.35  # about that of a rare word in a short record's unit vector
_ENTRIES_AT_ONCE = 1 << 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _rarest(words: Bag, records: NDArray[np.bool_], common: np.ndarray) -> csr_array:
    """A row a record and a column a word of `common`. An entry is the word's place, from 1, among the record's."""
    column_of = np.full(len(words.frequency), -1, np.int32)
    column_of[common] = np.arange(len(common))

    def of_some(rows: slice) -> csr_array:
        block = words.vectors[rows]
        columns = column_of[block.indices]
        present = (columns >= 0) & records[rows][rows_of(block)]
        block = csr_array((present.astype(np.int32), np.maximum(columns, 0), block.indptr), block.shape)
        block.eliminate_zeros()
        block.sort_indices()
        places = np.arange(1, block.nnz + 1) - block.indptr[rows_of(block)]
        block.data[:] = places * (places <= _WORDS_PAIRED)
        block.eliminate_zeros()
        return block

    return stacked(of_some, len(records), words.vectors.nnz)[:, : len(common)]


def word_pairs(words: Bag, records: NDArray[np.bool_], common_from: int) -> csr_array:
    """A row a record, and a column for each pair of words that a few of `records` share."""
    common = np.flatnonzero(words.frequency >= common_from)
    by_record = _rarest(words, records, common[np.argsort(words.frequency[common], kind="stable")])
    by_word = by_record.T.tocsr()
    record_bits = len(records).bit_length()

    def pairs_led_by(leaders: slice) -> tuple[np.ndarray, np.ndarray]:
        """The holders of each pair whose rarer word is one of these, and how many each pair has."""
        block = by_word[leaders]
        theirs = by_record[block.indices]
        at = rows_of(theirs)
        later = theirs.data > block.data[at]
        at = at[later]
        names = (rows_of(block)[at].astype(np.int64) << 32 | theirs.indices[later]).view(np.uint64) * _MIXER
        # A hash of the pair above the record, in one integer: sorting those is far quicker than sorting by a key.
        keys = np.sort((names >> (record_bits + 1) << record_bits).view(np.int64) | block.indices[at])
        sizes = np.diff(np.flatnonzero(np.diff(keys >> record_bits, prepend=-1)), append=len(keys))
        telling = (sizes > 1) & (sizes <= _MOST_HOLDERS)
        holders = keys[np.repeat(telling, sizes)] & ((1 << record_bits) - 1)
        return holders.astype(np.int32), sizes[telling].astype(np.uint8)

    starts = np.unique(np.searchsorted(by_word.indptr, np.arange(0, by_word.nnz + 1, _ENTRIES_AT_ONCE)))
    parts = on_cores(pairs_led_by, [*map(slice, starts, [*starts[1:], len(common)])])
    holders, sizes = map(np.concatenate, zip(*parts, strict=True))
    ends = np.insert(np.cumsum(sizes, dtype=np.int32), 0, 0)
    by_size = csr_array((sizes.repeat(sizes), holders, ends), shape=(len(sizes), len(records))).T.tocsr()
    weights = _WEIGHT / np.maximum(np.arange(_MOST_HOLDERS + 1, dtype=np.float32) - 1, 1) ** 0.25
    return with_data(by_size, weights[by_size.data])
