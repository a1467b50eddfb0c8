"""Local IDF: whether two records share what sets each apart from its other close candidates.

An album's songs, a product's colours and a household's members have most of their words in common, and those words may
be rare in the table as a whole. Here a word counts for less the more of the record's close candidates also have it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from em_pipeline.comparisons.words import less_and_more
from em_pipeline.core.pairs import ranges
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import pattern, row_sums, rows_of, with_data
from em_pipeline.records.segment_rows import TermRows
from em_pipeline.records.segments import Segments

_LEAST_BEST = 0.3  # a record whose best candidate is less similar has no close one
_CLOSE = 0.6  # of its best similarity
_USUAL_HOLDERS = 2  # the record and its partner


def _close_candidates(candidates: list[np.ndarray], is_wanted: np.ndarray) -> list[np.ndarray]:
    """A record of the mask, a candidate, and its closeness: 1 for the most similar, falling quickly for the others."""
    left, right, similarity = candidates
    best = np.full(len(is_wanted), _LEAST_BEST, np.float32)
    for records in (left, right):
        np.maximum.at(best, records, similarity)
    sides = []
    for records, others in ((left, right), (right, left)):
        relative = similarity / best[records]
        close = (relative > _CLOSE) & is_wanted[records]
        sides.append([records[close], others[close], relative[close] ** 2])
    return [np.concatenate(both) for both in zip(*sides, strict=True)]


def _also_held(
    own: TermRows, theirs: TermRows, records: np.ndarray, others: np.ndarray, closeness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The entries of the records' words that the candidates have too, and the candidate's closeness for each."""
    mine = own.aligned(own.vectors[records])
    entries = ranges(own.vectors.indptr[records], np.diff(mine.indptr)).astype(np.int32)
    both = with_data(mine, entries + 1).multiply(pattern(theirs.rows(others), np.int32))
    return both.data - 1, closeness[rows_of(both)]


@dataclass(frozen=True)
class _Worth:
    """One segment's words, each turned down for the close candidates that hold it."""

    words: csr_array
    whole: np.ndarray  # each record's weight before that
    left_over: np.ndarray  # the share of it that remains

    @classmethod
    def of(cls, terms: TermRows, holders: np.ndarray) -> Self:
        vectors = terms.vectors
        worth = vectors.data * np.exp(-np.maximum(holders - _USUAL_HOLDERS, 0) / 2)
        whole = row_sums(vectors, vectors.data) + 1e-6
        return cls(terms.aligned(with_data(vectors, worth)), whole, row_sums(vectors, worth) / whole)


def _features(one: _Worth, other: _Worth, left: np.ndarray, right: np.ndarray) -> Columns:
    rows = one.words[left], other.words[right]
    common = (own.multiply(pattern(theirs)) for own, theirs in (rows, rows[::-1]))
    shared = np.stack([row_sums(both, both.data) for both in common]) / [one.whole[left], other.whole[right]]
    total = np.stack([one.left_over[left], other.left_over[right]])
    sides = {"shared": np.sqrt(shared), "unshared": np.sqrt(np.abs(total - shared)), "share": shared / (total + 0.02)}
    return {name: values for of, both in sides.items() for name, values in less_and_more(f"local_{of}", both).items()}


def local_idf(segments: Segments, candidates: list[np.ndarray], left: np.ndarray, right: np.ndarray) -> Columns:
    """For these pairs. `candidates` are the left records, the right ones and the similarities of all the pairs."""
    is_wanted = np.zeros(len(segments.word_counts), bool)
    is_wanted[left] = is_wanted[right] = True
    close = _close_candidates(candidates, is_wanted)
    holders = [np.ones(counts.sum(), np.float32) for counts in segments.cut(segments.word_counts)]
    for rows, (entries, closeness) in segments.across(_also_held, segments.words, close, "Weighing shared words"):
        if len(entries):
            np.add.at(holders[close[0][rows][0] // segments.size], entries, closeness)
    worth = segments.keep_each(_Worth.of, "Weighing shared words", segments.words, holders)
    return segments.per_pair(_features, worth, [left, right], "Weighing shared words")
