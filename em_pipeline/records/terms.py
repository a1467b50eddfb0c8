"""Each record as sparse bags of words, codes and character trigrams, with how rare each term is.

Everything is worked out once a distinct word and then multiplied out, so the cost follows the vocabulary.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import CORES, on_cores, slices
from em_pipeline.core.sparse import ROWS_AT_ONCE, Floats, holders, incidence, product, row_sums, rows_of, stacked
from em_pipeline.records.frequencies import Frequencies
from em_pipeline.records.search_keys import MARK
from em_pipeline.records.text import spaced, split

WORDS, TRIGRAMS = "words", "trigrams"  # as kinds of term in `Frequencies`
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


def _words(chunks: pa.Array, joined: pa.Array) -> pa.Array:
    is_code = pc.and_(pc.not_equal(chunks, joined), pc.match_substring_regex(chunks, r"\d"))
    both_forms = pc.binary_join_element_wise(spaced(chunks), joined, pa.scalar(" ", chunks.type))
    return split(pc.if_else(is_code, both_forms, spaced(chunks)))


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
            block = weights[rows]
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


@dataclass(frozen=True)
class Terms:
    words: Bag  # with hyphenated codes also in their joined form
    trigrams: Bag
    parts: csr_array  # the entries of `words.vectors`, with a bit set for each part that holds the word: none for a key
    record_count: int

    @property
    def identifying_rarity(self) -> float:
        return identifying_rarity(self.record_count)

    @property
    def word_counts(self) -> np.ndarray:
        return np.diff(self.words.vectors.indptr)

    @classmethod
    def of(cls, values: list[Cells], counted: NDArray[np.bool_], among: Frequencies | None = None) -> "Terms":
        """`values` has an entry for each part, and last the search keys. Frequencies are those of the `counted`
        records, unless they are given."""
        count, cell_count = len(counted), len(values)
        cells, chunks = incidence(split(pa.concat_arrays([cells.values for cells in values])))
        joined = pc.replace_substring(chunks, "-", "")
        spelt = pc.if_else(pc.starts_with(chunks, MARK), "", joined)
        cell_weights = np.array([cells.weight for cells in values], np.float32)
        cell_bits = np.append(part_bits(cell_count - 1), 0)
        (chunk_words, words), (chunk_trigrams, trigrams) = on_cores(
            lambda terms: incidence(terms()),
            [lambda: _words(chunks, joined), lambda: _trigrams(spelt)],
            threads=CORES if count > ROWS_AT_ONCE else 1,
        )

        def cells_of(rows: slice) -> csr_array:
            return cells[(np.arange(rows.start, rows.stop)[:, None] + count * np.arange(cell_count)).ravel()]

        def chunk_weights(rows: slice) -> csr_array:
            lengths = np.diff((block := cells_of(rows)).indptr)
            turned_down = (np.minimum(1, _SHORT_CELL / np.maximum(lengths, 1)) ** 0.5).astype(np.float32)
            turned_down *= np.tile(cell_weights, rows.stop - rows.start)
            return _by_record(block, cell_count, np.repeat(turned_down, lengths), np.maximum)

        def parts_of_words(rows: slice) -> csr_array:
            held = product(cells_of(rows), chunk_words)
            return _by_record(held, cell_count, cell_bits[rows_of(held) % cell_count], np.bitwise_or)

        weights = stacked(chunk_weights, count, cells.nnz)
        record_count = among.record_count if among else int(counted.sum())

        def bag(kind: str, terms: csr_array, vocabulary: pa.Array) -> Bag:
            most = int(np.diff(terms.indptr)[weights.indices].sum())
            multiplied = stacked(lambda rows: product(weights[rows], terms), count, most)
            frequency = among.holders(kind, vocabulary) if among else holders(multiplied, np.flatnonzero(counted))
            return Bag.of(multiplied, vocabulary, frequency, record_count)

        return cls(
            bag(WORDS, chunk_words, words),
            bag(TRIGRAMS, chunk_trigrams, trigrams),
            stacked(parts_of_words, count, int(np.diff(chunk_words.indptr)[cells.indices].sum())),
            record_count,
        )
