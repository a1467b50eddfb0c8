"""Each record as sparse bags of words, codes and character trigrams, with how rare each term is.

Everything is worked out once a distinct word and then multiplied out, so the cost follows the vocabulary.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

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
_RECORDS_OF_A_SEGMENT = 1 << 16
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


class _Held(NamedTuple):
    """The terms that each record holds."""

    weights: csr_array
    parts: np.ndarray  # for each entry, the bits of the parts that hold the term

    @classmethod
    def merged(cls, entries: csr_array, parts: np.ndarray, combine: np.ufunc) -> "_Held":
        """Of a record's entries for one term, the weights are combined and the bits joined."""
        keys = rows_of(entries).astype(np.int64) << 32 | entries.indices
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        ends = starts.searchsorted(entries.indptr).astype(np.int32)
        merged = combine.reduceat(entries.data[order], starts), entries.indices[order[starts]], ends
        return cls(csr_array(merged, entries.shape), np.bitwise_or.reduceat(parts[order], starts))

    @classmethod
    def stacked(cls, blocks: list["_Held"]) -> "_Held":
        weights, parts = zip(*blocks, strict=True)
        return cls(vstack(weights, "csr"), np.concatenate(parts)) if blocks[1:] else blocks[0]

    def spread(self, rows: slice, terms: csr_array) -> "_Held":
        """What some records hold of finer terms. `terms` has a row for each of the present ones."""
        block = rows_in(self.weights, rows)
        finer = terms[block.indices]
        counts = np.diff(finer.indptr)
        parts = self.parts[self.weights.indptr[rows.start] : self.weights.indptr[rows.stop]]
        entries = finer.data * block.data.repeat(counts), finer.indices, finer.indptr[block.indptr]
        return self.merged(csr_array(entries, (block.shape[0], terms.shape[1])), parts.repeat(counts), np.add)


def _chunks_of(values: list[Cells], rows: slice) -> tuple[_Held, pa.Array]:
    """Some records' chunks, each with the weight of the best cell that holds it, and the chunks' texts."""
    count, cell_count = rows.stop - rows.start, len(values)
    cell_after_cell = pa.concat_arrays([cells.values[rows] for cells in values])
    record_after_record = np.arange(count * cell_count).reshape(cell_count, count).T.ravel()
    cells, texts = incidence(split(cell_after_cell.take(record_after_record)))
    lengths = np.diff(cells.indptr)
    turned_down = np.sqrt(np.minimum(1, _SHORT_CELL / np.maximum(lengths, 1))).astype(np.float32)
    weights = turned_down * np.tile(np.array([cells.weight for cells in values], np.float32), count)
    bits = np.append(part_bits(cell_count - 1), 0)
    bits = bits.astype(np.min_scalar_type(~bits.max()))  # the least signed type
    entries = csr_array((weights.repeat(lengths), cells.indices, cells.indptr[::cell_count]), (count, len(texts)))
    return _Held.merged(entries, np.tile(bits, count).repeat(lengths), np.maximum), texts


def _all_chunks(values: list[Cells]) -> tuple[_Held, pa.Array]:
    segments = list(on_cores(partial(_chunks_of, values), slices(len(values[0].values), _RECORDS_OF_A_SEGMENT)))
    if len(segments) == 1:
        return segments[0]
    shared = pa.concat_arrays([texts for _, texts in segments]).dictionary_encode()
    columns = np.split(shared.indices.to_numpy(), np.cumsum([len(texts) for _, texts in segments]))
    blocks = []
    for ((weights, parts), _), column_of in zip(segments, columns, strict=False):
        entries = weights.data, column_of[weights.indices], weights.indptr
        blocks.append(_Held(csr_array(entries, (weights.shape[0], len(shared.dictionary))), parts))
    return _Held.stacked(blocks), shared.dictionary


class Terms:
    """`words` has hyphenated codes in their joined form too. `parts` has the entries of `words.vectors`, with a bit set
    for each part that holds the word: none for a search key."""

    def __init__(self, values: list[Cells], counted: NDArray[np.bool_], among: Frequencies | None = None) -> None:
        """`values` has an entry for each part, and last the search keys. Frequencies are those of the `counted`
        records, unless they are given."""
        self._counted, self._among = counted, among
        self.record_count = among.record_count if among else int(counted.sum())
        chunks, self._chunk_texts = _all_chunks(values)
        chunk_words, vocabulary = incidence(_words(self._chunk_texts))
        blocks = slices(len(counted), ROWS_AT_ONCE)
        words = _Held.stacked(list(on_cores(lambda rows: chunks.spread(rows, chunk_words), blocks)))
        self._chunk_weights = chunks.weights
        self.words = self._bag(WORDS, words.weights, vocabulary)
        self.parts = with_data(self.words.vectors, words.parts)

    @cached_property
    def trigrams(self) -> Bag:
        chunks, (chunk_trigrams, vocabulary) = self._chunk_weights, incidence(_trigrams(_spelt(self._chunk_texts)))
        most = int(np.diff(chunk_trigrams.indptr)[chunks.indices].sum())
        weights = stacked(lambda rows: product(rows_in(chunks, rows), chunk_trigrams), chunks.shape[0], most)
        return self._bag(TRIGRAMS, weights, vocabulary)

    def forget_trigrams(self) -> None:
        """They take most of the memory, and only search is sure to need them."""
        vars(self).pop("trigrams", None)

    @property
    def identifying_rarity(self) -> float:
        return identifying_rarity(self.record_count)

    @property
    def word_counts(self) -> np.ndarray:
        return np.diff(self.words.vectors.indptr)

    def _bag(self, kind: str, weights: csr_array, vocabulary: pa.Array) -> Bag:
        among = self._among
        frequency = among.holders(kind, vocabulary) if among else holders(weights, np.flatnonzero(self._counted))
        return Bag.of(weights, vocabulary, frequency, self.record_count)
