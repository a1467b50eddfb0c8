"""Each record as sparse bags of words, codes and character trigrams, with how rare each term is.

Everything is worked out once a distinct word and then multiplied out, so the cost follows the vocabulary.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.records.table import Positions
from em_pipeline.records.text import spaced, split

Floats = NDArray[np.float32]

FIELD_BITS = 62
_SHORT_CELL = 8  # words; a longer cell is turned down so that a description cannot drown a name


def rows_of(matrix: csr_array) -> NDArray[np.int32]:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def with_data(matrix: csr_array, data: np.ndarray) -> csr_array:
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def row_sums(matrix: csr_array, data: np.ndarray) -> Floats:
    sums = np.zeros(matrix.shape[0], np.float32)
    filled = np.flatnonzero(np.diff(matrix.indptr))
    sums[filled] = np.add.reduceat(data, matrix.indptr[filled], dtype=np.float32)
    return sums


def incidence(lists: pa.Array) -> tuple[csr_array, pa.Array]:
    """How often each list holds each distinct item, and those items."""
    items = pc.dictionary_encode(lists.flatten())
    ends = np.cumsum(pc.list_value_length(lists).to_numpy(), dtype=np.int32)
    entries = (np.ones(len(items), np.float32), items.indices.to_numpy().copy(), np.insert(ends, 0, 0))
    matrix = csr_array(entries, shape=(len(lists), len(items.dictionary)))
    matrix.sum_duplicates()
    return matrix, items.dictionary


def _trigrams(chunks: pa.Array) -> pa.Array:
    """Each chunk's trigrams, padded with a space at both ends, as three code points in one integer."""
    padded = "".join(f" {chunk} " for chunk in chunks.to_pylist())
    points = np.frombuffer(padded.encode("utf-32-le"), np.uint32).astype(np.int64)
    grams = (points[:-2] << 42 | points[1:-1] << 21 | points[2:])[points[1:-1] != ord(" ")]
    ends = np.cumsum(pc.utf8_length(chunks).to_numpy())
    return pa.LargeListArray.from_arrays(np.insert(ends, 0, 0), grams)


@dataclass(frozen=True)
class Bag:
    vocabulary: pa.Array
    frequency: np.ndarray  # how many records have each term
    rarity: Floats  # its inverse document frequency, in nats
    vectors: csr_array  # unit TF-IDF rows

    @classmethod
    def of(
        cls,
        weights: csr_array,
        vocabulary: pa.Array,
        counted: NDArray[np.bool_],
        whole: "Bag | None",
        record_count: int,
    ) -> "Bag":
        weights.sort_indices()
        frequency = np.bincount((weights if counted.all() else weights[counted]).indices, minlength=len(vocabulary))
        if whole:
            columns = whole.columns(vocabulary)
            frequency += whole.frequency[columns] * (columns >= 0)
        # The extra records keep a term in a tiny table from seeming common.
        rarity = np.log((record_count + 10) / np.maximum(frequency, 1)).astype(np.float32)
        data = np.minimum(weights.data, 1, out=weights.data)
        data *= rarity[weights.indices]
        data /= np.repeat(np.sqrt(row_sums(weights, data * data)), np.diff(weights.indptr))
        return cls(vocabulary, frequency, rarity, weights)

    @cached_property
    def _column_of(self) -> dict[str | int, int]:
        return {term: column for column, term in enumerate(self.vocabulary.to_pylist())}

    def columns(self, terms: pa.Array) -> Positions:
        """Each term's column, or -1."""
        return np.array([self._column_of.get(term, -1) for term in terms.to_pylist()], np.int64)


def _by_record(cells: csr_array, count: int, data: np.ndarray, combine: np.ufunc) -> csr_array:
    """From a row a cell, field after field, to a row a record, combining the entries that meet."""
    keys = (rows_of(cells) % max(count, 1)).astype(np.int64) << 32 | cells.indices
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    ends = np.searchsorted(keys[starts], np.arange(count + 1) << 32).astype(np.int32)
    entries = combine.reduceat(data[order], starts), (keys[starts] & 0xFFFFFFFF).astype(np.int32), ends
    return csr_array(entries, shape=(count, cells.shape[1]))


@dataclass(frozen=True)
class Terms:
    words: Bag  # with hyphenated codes also in their joined form
    trigrams: Bag
    fields: csr_array  # the entries of `words.vectors`, each with a bit set for every field that holds the word
    record_count: int

    @classmethod
    def of(cls, values: pa.Array, counted: NDArray[np.bool_], whole: "Terms | None" = None) -> "Terms":
        """`values` holds every record's first field, then every second. Frequencies are those of the `counted`
        records, added to the frequencies in `whole`."""
        count = len(counted)
        cells, chunks = incidence(split(values))
        joined = pc.replace_substring(chunks, "-", "")
        is_code = pc.and_(pc.not_equal(chunks, joined), pc.match_substring_regex(chunks, r"\d"))
        both_forms = pc.binary_join_element_wise(spaced(chunks), joined, pa.scalar(" ", chunks.type))
        chunk_words, words = incidence(split(pc.if_else(is_code, both_forms, spaced(chunks))))
        chunk_trigrams, trigrams = incidence(_trigrams(joined))

        lengths = np.diff(cells.indptr)
        turned_down = (np.minimum(1, _SHORT_CELL / np.maximum(lengths, 1)) ** 0.5).astype(np.float32)
        weights = _by_record(cells, count, np.repeat(turned_down, lengths), np.maximum)
        held = cells @ chunk_words
        bits = 1 << np.minimum(rows_of(held) // max(count, 1), FIELD_BITS).astype(np.int64)
        record_count = int(counted.sum()) + (whole.record_count if whole else 0)
        return cls(
            Bag.of(weights @ chunk_words, words, counted, whole.words if whole else None, record_count),
            Bag.of(weights @ chunk_trigrams, trigrams, counted, whole.trigrams if whole else None, record_count),
            _by_record(held, count, bits, np.bitwise_or),
            record_count,
        )

    def vectors_of(self, values: list[str]) -> list[csr_array]:
        """One outside record's word and trigram vectors, in these terms' columns."""
        own = Terms.of(pa.array(values, pa.large_string()), np.ones(1, bool), self)
        rows = []
        for bag, wider in ((own.words, self.words), (own.trigrams, self.trigrams)):
            columns = wider.columns(bag.vocabulary)[bag.vectors.indices]
            entries = bag.vectors.data[columns >= 0], columns[columns >= 0], [0, (columns >= 0).sum()]
            rows.append(csr_array(entries, shape=(1, len(wider.vocabulary))))
        return rows
