"""Looking for one record's model number in the other's text, however that spaces or extends it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.fuzz import partial_ratio
from rapidfuzz.process import cpdist

from em_pipeline.comparisons.alignment import WordClass
from em_pipeline.comparisons.words import less_and_more
from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import row_maxima, rows_of
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.terms import part_bits

_FULL_LENGTH = 12  # a code of this length is preferred twice as much as a short one
_LEAST_ALIKE = 70  # percent
_NO_CODE = -1


class CodeFinder:
    def __init__(self, serialized: Serialized, word_classes: np.ndarray, unspaced: pa.Array) -> None:
        words, parts = serialized.terms.words, serialized.terms.parts
        searched = [field.kind in ("name", "text", "product", "code") for field, _ in serialized.schema.parts]
        bits = np.bitwise_or.reduce(part_bits(len(searched))[searched], initial=0)
        lengths = np.asarray(pc.utf8_length(words.vocabulary))
        is_mixed = (word_classes == WordClass.CODES) & ~np.asarray(pc.utf8_is_digit(words.vocabulary))
        preference = (is_mixed * (1 + np.minimum(lengths / _FULL_LENGTH, 1))).astype(np.float32)
        worth = words.vectors.data * preference[parts.indices] * (parts.data & bits != 0)
        chosen = np.flatnonzero((worth == row_maxima(parts, worth)[rows_of(parts)]) & (worth > 0))
        codes = words.vocabulary.take(parts.indices[chosen])
        by_spelling = np.asarray(pc.sort_indices(codes))  # so that a tie does not depend on the vocabulary's order
        self._codes = np.full(len(serialized), "", object)
        self._codes[rows_of(parts)[chosen][by_spelling]] = codes.to_numpy(zero_copy_only=False)[by_spelling]
        self._has_code = np.bincount(rows_of(parts)[chosen], minlength=len(serialized)) > 0
        self._unspaced = unspaced

    def compare(self, left: Positions, right: Positions) -> Columns:
        inside = np.full((2, len(left)), _NO_CODE, np.float32)
        for side, (own, other) in enumerate([(left, right), (right, left)]):
            coded = self._has_code[own]
            codes, texts = self._codes[own[coded]], self._unspaced.take(other[coded]).to_pylist()
            found = cpdist(codes, texts, scorer=partial_ratio, score_cutoff=_LEAST_ALIKE)
            inside[side, coded] = np.maximum(found - _LEAST_ALIKE, 0) / (100 - _LEAST_ALIKE)
        return less_and_more("code_inside", inside)
