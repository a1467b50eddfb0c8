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
from scipy.sparse import csr_array, vstack

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import slices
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
from em_pipeline.core.threads import on_cores
from em_pipeline.records.frequencies import Frequencies, hashes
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
    """The terms are in the order of their hashes, so that it does not depend on which records are at hand."""

    vocabulary: pa.Array
    hashes: NDArray[np.uint64]
    weights: csr_array  # a row a record, by the cells that hold each term
    frequency: np.ndarray  # how many records have each term
    record_count: int

    @cached_property
    def rarity(self) -> Floats:
        """The inverse document frequency, in nats."""
        return np.log((self.record_count + _UNSEEN_RECORDS) / np.maximum(self.frequency, 1)).astype(np.float32)

    @cached_property
    def vectors(self) -> csr_array:
        """Unit TF-IDF rows."""
        weights, rarity, data = self.weights, self.rarity, np.empty_like(self.weights.data)

        def weigh(rows: slice) -> None:
            block = rows_in(weights, rows)
            weighed = np.minimum(block.data, 1) * rarity.take(block.indices)
            lengths = np.sqrt(row_sums(block, weighed * weighed)).repeat(np.diff(block.indptr))
            np.divide(weighed, lengths, out=data[weights.indptr[rows.start] : weights.indptr[rows.stop]])

        list(on_cores(weigh, slices(weights.shape[0], ROWS_AT_ONCE)))
        return with_data(weights, data)


def _in_hash_order(kind: str, lists: pa.Array) -> tuple[csr_array, pa.Array, NDArray[np.uint64]]:
    """As `incidence`, and the terms' hashes."""
    counts, terms = incidence(lists)
    order = np.argsort(known := hashes(kind, terms))
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    counts.indices, counts.has_sorted_indices = places[counts.indices], False
    return counts, terms.take(order), known[order]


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


def _chunks_of(values: list[Cells]) -> tuple[_Held, pa.Array]:
    """The records' chunks, each with the weight of the best cell that holds it, and the chunks' texts."""
    count, cell_count = len(values[0].values), len(values)
    cell_after_cell = pa.concat_arrays([cells.values for cells in values])
    record_after_record = np.arange(count * cell_count).reshape(cell_count, count).T.ravel()
    cells, texts = incidence(split(cell_after_cell.take(record_after_record)))
    lengths = np.diff(cells.indptr)
    turned_down = np.sqrt(np.minimum(1, _SHORT_CELL / np.maximum(lengths, 1))).astype(np.float32)
    weights = turned_down * np.tile(np.array([cells.weight for cells in values], np.float32), count)
    bits = np.append(part_bits(cell_count - 1), 0)
    bits = bits.astype(np.min_scalar_type(~bits.max()))  # the least signed type
    entries = csr_array((weights.repeat(lengths), cells.indices, cells.indptr[::cell_count]), (count, len(texts)))
    return _Held.merged(entries, np.tile(bits, count).repeat(lengths), np.maximum), texts


class Terms:
    """`words` has hyphenated codes in their joined form too. `parts` has the entries of `words.vectors`, with a bit set
    for each part that holds the word: none for a search key."""

    def __init__(self, values: list[Cells], counted: NDArray[np.bool_], among: Frequencies | None = None) -> None:
        """`values` has an entry for each part, and last the search keys. Frequencies are those of the `counted`
        records, unless they are given."""
        self._counted, self._among = counted, among
        self.record_count = among.record_count if among else int(counted.sum())
        chunks, self._chunk_texts = _chunks_of(values)
        chunk_words, vocabulary, known = _in_hash_order(WORDS, _words(self._chunk_texts))
        blocks = slices(len(counted), ROWS_AT_ONCE)
        words = _Held.stacked(list(on_cores(lambda rows: chunks.spread(rows, chunk_words), blocks)))
        self._chunk_weights = chunks.weights
        self.words = self._bag(vocabulary, known, words.weights)
        self.parts = with_data(words.weights, words.parts)

    @cached_property
    def trigrams(self) -> Bag:
        chunk_trigrams, vocabulary, known = _in_hash_order(TRIGRAMS, _trigrams(_spelt(self._chunk_texts)))
        chunks = self._chunk_weights
        most = int(np.diff(chunk_trigrams.indptr)[chunks.indices].sum())
        weights = stacked(lambda rows: product(rows_in(chunks, rows), chunk_trigrams), chunks.shape[0], most)
        return self._bag(vocabulary, known, weights)

    @property
    def identifying_rarity(self) -> float:
        return identifying_rarity(self.record_count)

    @property
    def word_counts(self) -> np.ndarray:
        return np.diff(self.words.weights.indptr)

    def _bag(self, vocabulary: pa.Array, known: NDArray[np.uint64], weights: csr_array) -> Bag:
        frequency = self._among.holders(known) if self._among else holders(weights, np.flatnonzero(self._counted))
        return Bag(vocabulary, known, weights, frequency.astype(np.int32), self.record_count)
