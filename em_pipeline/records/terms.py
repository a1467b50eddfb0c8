"""Each record as sparse bags of words, codes and character trigrams, with how rare each term is.

Everything is worked out once a distinct word and then multiplied out, so the cost follows the vocabulary.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import on_cores, slices
from em_pipeline.core.sparse import (
    ROWS_AT_ONCE,
    Floats,
    holders,
    incidence,
    product,
    row_sums,
    rows_in,
    rows_of,
    stacked,
    with_data,
)
from em_pipeline.records.frequencies import Frequencies
from em_pipeline.records.search_keys import MARK
from em_pipeline.records.text import spaced, split

WORDS, TRIGRAMS = "words", "trigrams"  # as kinds of term in `Frequencies`
_SPACE = pa.scalar(" ", pa.large_string())
_LAST_BIT = 62  # parts past this one share it
ANSWER_MARK = "^"  # ties a short value to its part. Clean text never holds it
_UNSEEN_RECORDS = 10  # keep a term in a tiny table from seeming common
_SHORT_CELL = 8  # words; a longer cell is turned down so that a description cannot drown a name


class Cells(NamedTuple):
    values: pa.Array  # a record each
    weight: float  # of their words


def identifying_rarity(record_count: int) -> float:
    """That of a term which singles one record out."""
    return float(np.log(record_count + _UNSEEN_RECORDS))


def part_bits(count: int) -> Positions:
    return 1 << np.minimum(np.arange(count, dtype=np.int64), _LAST_BIT)


def _trigrams(chunks: pa.Array) -> pa.Array:
    """Each chunk's trigrams, padded with a space at both ends, as three code points in one integer."""

    def of_some(rows: slice) -> np.ndarray:
        padded = f" {'  '.join(chunks[rows].to_pylist())} "
        points = np.frombuffer(padded.encode("utf-32-le"), np.uint32).astype(np.int64)
        return (points[:-2] << 42 | points[1:-1] << 21 | points[2:])[points[1:-1] != ord(" ")]

    grams = np.concatenate([*map(of_some, slices(len(chunks), ROWS_AT_ONCE))])
    return pa.LargeListArray.from_arrays(np.insert(np.cumsum(pc.utf8_length(chunks).to_numpy()), 0, 0), grams)


def _spelt(chunks: pa.Array) -> pa.Array:
    """Run together. A search key has no spelling."""
    return pc.if_else(pc.starts_with(chunks, MARK), "", pc.replace_substring(chunks, "-", ""))


def _words(chunks: pa.Array) -> pa.Array:
    words, has_hyphen = spaced(chunks), pc.match_substring(chunks, "-")
    if has_hyphen.true_count:
        is_code = pc.and_(has_hyphen, pc.match_substring_regex(chunks, r"\d"))
        run_together = pc.replace_substring(chunks, "-", "")
        words = pc.if_else(is_code, pc.binary_join_element_wise(words, run_together, _SPACE), words)
    return split(words)


@dataclass(frozen=True)
class Bag:
    vocabulary: pa.Array
    frequency: np.ndarray  # how many records have each term
    rarity: Floats  # its inverse document frequency, in nats
    vectors: csr_array  # unit TF-IDF rows

    @classmethod
    def of(cls, weights: csr_array, vocabulary: pa.Array, frequency: np.ndarray, record_count: int) -> "Bag":
        rarity = np.log((record_count + _UNSEEN_RECORDS) / np.maximum(frequency, 1)).astype(np.float32)

        def weigh(rows: slice) -> None:
            block = rows_in(weights, rows)
            data = np.minimum(block.data, 1) * rarity[block.indices]
            data /= np.repeat(np.sqrt(row_sums(block, data * data)), np.diff(block.indptr))
            weights.data[weights.indptr[rows.start] : weights.indptr[rows.stop]] = data

        list(on_cores(weigh, slices(weights.shape[0], ROWS_AT_ONCE)))
        return cls(vocabulary, frequency, rarity, weights)


def _by_record(cells: csr_array, cell_count: int, data: np.ndarray, combine: np.ufunc) -> csr_array:
    """From a row a cell, record after record, to a row a record, combining the entries that meet."""
    keys = (rows_of(cells) // cell_count).astype(np.int64) << 32 | cells.indices
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    ends = np.searchsorted(starts, cells.indptr[::cell_count]).astype(np.int32)
    entries = combine.reduceat(data[order], starts), (keys[starts] & 0xFFFFFFFF).astype(np.int32), ends
    return csr_array(entries, shape=(len(ends) - 1, cells.shape[1]))


def _by_chunk(cells: csr_array, cell_weights: Floats) -> csr_array:
    """Each record's chunks, with the weight of the best cell that holds each."""
    lengths = np.diff(cells.indptr)
    turned_down = np.sqrt(np.minimum(1, _SHORT_CELL / np.maximum(lengths, 1))).astype(np.float32)
    weights = (turned_down.reshape(-1, len(cell_weights)) * cell_weights).ravel()
    return _by_record(cells, len(cell_weights), np.repeat(weights, lengths), np.maximum)


class Terms:
    """`words` has hyphenated codes in their joined form too. `parts` has the entries of `words.vectors`, with a bit set
    for each part that holds the word: none for a search key."""

    def __init__(self, values: list[Cells], counted: NDArray[np.bool_], among: Frequencies | None = None) -> None:
        """`values` has an entry for each part, and last the search keys. Frequencies are those of the `counted`
        records, unless they are given."""
        self._counted, self._among = counted, among
        self.record_count = among.record_count if among else int(counted.sum())
        count, cell_count = len(counted), len(values)
        cells, self._chunks = incidence(split(pa.concat_arrays([cells.values for cells in values])))
        chunk_words, words = incidence(_words(self._chunks))
        cell_weights = np.array([cells.weight for cells in values], np.float32)
        cell_bits = np.append(part_bits(cell_count - 1), 0)
        cell_bits = cell_bits.astype(np.min_scalar_type(~cell_bits.max()))  # the least signed type

        def cells_of(rows: slice) -> csr_array:
            return cells[(np.arange(rows.start, rows.stop)[:, None] + count * np.arange(cell_count)).ravel()]

        def parts_of_words(rows: slice) -> csr_array:
            held = product(cells_of(rows), chunk_words)
            return _by_record(held, cell_count, cell_bits[rows_of(held) % cell_count], np.bitwise_or)

        self._chunk_weights = stacked(lambda rows: _by_chunk(cells_of(rows), cell_weights), count, cells.nnz)
        self.words = self._bag(WORDS, chunk_words, words)
        self.parts = with_data(self.words.vectors, stacked(parts_of_words, count, self.words.vectors.nnz).data)

    @cached_property
    def trigrams(self) -> Bag:
        return self._bag(TRIGRAMS, *incidence(_trigrams(_spelt(self._chunks))))

    def forget_trigrams(self) -> None:
        """They take most of the memory, and only search is sure to need them."""
        vars(self).pop("trigrams", None)

    @property
    def identifying_rarity(self) -> float:
        return identifying_rarity(self.record_count)

    @property
    def word_counts(self) -> np.ndarray:
        return np.diff(self.words.vectors.indptr)

    def _bag(self, kind: str, chunk_terms: csr_array, vocabulary: pa.Array) -> Bag:
        weights, among = self._chunk_weights, self._among
        most = int(np.diff(chunk_terms.indptr)[weights.indices].sum())
        multiplied = stacked(lambda rows: product(rows_in(weights, rows), chunk_terms), weights.shape[0], most)
        frequency = among.holders(kind, vocabulary) if among else holders(multiplied, np.flatnonzero(self._counted))
        return Bag.of(multiplied, vocabulary, frequency, self.record_count)
