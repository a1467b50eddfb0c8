"""Each record as sparse bags of words, codes and character trigrams, with how rare each term is.

Everything is worked out once a distinct word and then multiplied out, so the cost follows the vocabulary.
"""

from dataclasses import dataclass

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
    rarity: Floats  # a term's inverse document frequency, in nats
    vectors: csr_array  # unit TF-IDF rows

    @classmethod
    def of(cls, weights: csr_array, vocabulary: pa.Array, counted: NDArray[np.bool_]) -> "Bag":
        weights.sort_indices()
        frequency = np.bincount((weights if counted.all() else weights[counted]).indices, minlength=len(vocabulary))
        # The extra records keep a term in a tiny table from seeming common.
        rarity = np.log((counted.sum() + 10) / np.maximum(frequency, 1)).astype(np.float32)
        data = np.minimum(weights.data, 1, out=weights.data)
        data *= rarity[weights.indices]
        data /= np.repeat(np.sqrt(row_sums(weights, data * data)), np.diff(weights.indptr))
        return cls(vocabulary, rarity, weights)


@dataclass(frozen=True)
class Terms:
    words: Bag  # with hyphenated codes also in their joined form
    trigrams: Bag
    fields: csr_array  # the entries of `words.vectors`, each with a bit set for every field that holds the word
    record_count: int

    @classmethod
    def of(cls, values: list[pa.Array], originals: Positions) -> "Terms":
        count = len(originals)
        cells, chunks = incidence(split(pa.concat_arrays(values)))
        joined = pc.replace_substring(chunks, "-", "")
        is_code = pc.and_(pc.not_equal(chunks, joined), pc.match_substring_regex(chunks, r"\d"))
        both_forms = pc.binary_join_element_wise(spaced(chunks), joined, pa.scalar(" ", chunks.type))
        chunk_words, words = incidence(split(pc.if_else(is_code, both_forms, spaced(chunks))))
        chunk_trigrams, trigrams = incidence(_trigrams(joined))

        lengths = np.diff(cells.indptr)
        cells.data = np.repeat(np.minimum(1, _SHORT_CELL / np.maximum(lengths, 1)) ** 0.5, lengths).astype(np.float32)
        weights = csr_array((count, len(chunks)), dtype=np.float32)
        fields = csr_array((count, len(words)), dtype=np.int64)
        for number in range(len(values)):
            field = cells[number * count : (number + 1) * count]
            weights = weights.maximum(field)
            held = field @ chunk_words
            held.sort_indices()
            held = with_data(held, np.full(held.nnz, 1 << min(number, FIELD_BITS)))
            fields = fields + held if number < FIELD_BITS else fields.maximum(held)
        counted = originals == np.arange(count)
        return cls(
            Bag.of(weights @ chunk_words, words, counted),
            Bag.of(weights @ chunk_trigrams, trigrams, counted),
            fields,
            int(counted.sum()),
        )
