"""Comparing two records, as wholes and field by field.

Whole-record features do not care which column a word is in, so they survive misplaced values and differing columns.
"""

import numpy as np
import pyarrow.compute as pc
from rapidfuzz.fuzz import partial_ratio
from rapidfuzz.process import cpdist
from scipy.sparse import csr_array

from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import row_maxima, row_sums, rows_of, with_data
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.table import Positions
from em_pipeline.records.terms import FIELD_BITS
from em_pipeline.scoring.levels import MEASURES, FieldValues, Level, compare_field

_LONGEST_COMPARED = 120  # characters of a value; words are compared in full
_LONGEST_SEARCHED = 400  # characters of a record in which the other's code is looked for


class Comparer:
    def __init__(self, serialized: Serialized, whole: "Comparer | None" = None) -> None:
        """For an excerpt, `whole` is the comparer of all the records, which knows how rare each value is."""
        terms = serialized.terms
        words, held = terms.words, terms.fields
        self._rarity, self._held = words.rarity, held
        self._present = with_data(held, np.ones(held.nnz, np.int64))
        self.surprise = float(np.log(terms.record_count + 10))  # the rarity that singles one record out
        has_digit = np.asarray(pc.match_substring_regex(words.vocabulary, r"\d"))
        lengths = np.asarray(pc.utf8_length(words.vocabulary))
        is_code = has_digit & (lengths >= 5 - ~np.asarray(pc.utf8_is_digit(words.vocabulary)))
        self._classes = {"letters": ~has_digit, "numbers": has_digit & ~is_code, "codes": is_code}
        rarity = words.rarity[held.indices]
        self._masses = {name: row_sums(held, rarity * mask[held.indices]) for name, mask in self._classes.items()}
        self._rarest = row_maxima(held, rarity)
        self._fields: list[FieldValues] = [
            self._field(serialized, number, rarity, whole._fields[number] if whole else None)
            for number in range(len(serialized.schema.fields))
        ]
        in_fields = [row_sums(held, held.data >> min(number, FIELD_BITS) & 1) for number in range(len(self._fields))]
        self._longest = np.max(in_fields, axis=0)  # in words
        self.compared_fields = serialized.compared_fields
        compared = [(whole or self)._fields[number] for number in self.compared_fields]
        self.dates = np.array([field.kind == "date" for field in compared], bool)
        self._telling = np.array([field.usual_rarity for field in compared], np.float32)

        # Each record's most telling code, to look for in the other's text with the spaces taken out.
        worth = with_data(held, words.vectors.data * (is_code * (1 + np.minimum(lengths, 12) / 12))[held.indices])
        best = row_maxima(worth, worth.data)[rows_of(worth)]
        chosen = (worth.data == best) & (best > 0)
        codes = words.vocabulary.take(worth.indices[chosen]).to_numpy(zero_copy_only=False)
        by_spelling = np.argsort(pc.rank(words.vocabulary.take(worth.indices[chosen]), tiebreaker="first"))
        self._codes = np.full(len(serialized), "", object)
        self._codes[rows_of(worth)[chosen][by_spelling]] = codes[by_spelling]
        self._squashed = serialized.texts.str.replace(" ", "").str.slice(0, _LONGEST_SEARCHED).to_numpy(object)

    def _field(
        self, serialized: Serialized, number: int, word_rarity: np.ndarray, whole: FieldValues | None
    ) -> FieldValues:
        encoded = pc.dictionary_encode(serialized.values(number))
        codes = encoded.indices.to_numpy()
        texts = pc.utf8_slice_codeunits(pc.replace_substring(encoded.dictionary, "-", " "), 0, _LONGEST_COMPARED)
        lengths = pc.utf8_length(texts).to_numpy()
        texts = texts.to_numpy(zero_copy_only=False)
        if whole:
            rarity = whole.rarity[[whole.index.get(text, -1) for text in texts]]
        else:
            counts = np.bincount(codes[serialized.originals == np.arange(len(codes))], minlength=len(texts) + 1)
            rarity = np.log((counts[:-1][lengths > 0].sum() + 3) / np.maximum(counts - 1, 1)).astype(np.float32)
        return FieldValues(
            serialized.schema.fields[number].kind,
            codes,
            texts,
            lengths,
            rarity,
            serialized.quantities(number),
            row_sums(self._held, word_rarity * (self._held.data >> min(number, FIELD_BITS) & 1)),
        )

    def compare(self, left: Positions, right: Positions, details: bool = False) -> Columns:
        """Whole-record features, and `levels` and `rarities` with a column a compared field. With `details`, also
        the measurements behind each level."""
        # The shared words twice over, with the fields that hold them on the left and on the right.
        shared = self._held[left].multiply(self._present[right])
        right_bits = self._present[left].multiply(self._held[right]).data
        rarity = self._rarity[shared.indices]
        features = self._whole_record(left, right, shared, rarity)
        measured = []
        for number in self.compared_fields:
            in_left, in_right = (bits >> min(number, FIELD_BITS) & 1 for bits in (shared.data, right_bits))
            masses = [row_sums(shared, rarity * mask) for mask in (in_left & in_right, in_left, in_right)]
            measured.append(compare_field(self._fields[number], left, right, masses, details))
        table = {
            name: np.array([field[name] for field in measured], np.float32).reshape(len(measured), len(left)).T
            for name in MEASURES
        }
        levels = table["level"].astype(np.uint8)
        filled = levels > Level.ELSEWHERE
        count = np.maximum(filled.sum(axis=1), 1)
        worth = filled * table["rarity"]
        spelling = np.nan_to_num(table["spelling"])
        features |= {
            "fields_filled": np.log(count),
            "fields_equal": (levels == Level.EQUAL).sum(axis=1) / count,
            "fields_spelling": (spelling * worth).sum(axis=1) / (worth.sum(axis=1) + 1e-3),
            "fields_worst": np.where(filled, spelling, 1).min(axis=1, initial=1),
            "fields_agreeing": np.log1p((worth * (levels >= Level.VERY_ALIKE)).sum(axis=1) / self.surprise),
            "fields_clashing": np.log1p((worth * (levels <= Level.SOMEWHAT_ALIKE)).sum(axis=1) / self.surprise),
        }
        # Things of one family, such as an album's songs, agree on all but the field that tells most records apart.
        telling = filled * np.exp(self._telling - self._telling.max(initial=0))
        similarity = np.nan_to_num(table["similarity"])
        features["telling_similarity"] = ((similarity * telling).sum(axis=1) + 5e-5) / (telling.sum(axis=1) + 1e-4)
        features["telling_filled"] = np.sqrt(telling.max(axis=1, initial=0))
        features = {name: values.astype(np.float32) for name, values in features.items()}
        features |= {"levels": levels, "rarities": table["rarity"]}
        return features | {"details": np.hstack(list(table.values()))} if details else features

    def _whole_record(self, left: Positions, right: Positions, shared: csr_array, rarity: np.ndarray) -> Columns:
        rarest = row_maxima(shared, rarity)
        own = self._rarest[np.stack([left, right])] - rarest
        longest = np.maximum(self._longest[left], self._longest[right])
        features = {
            # A changed code is a new phone number in a short record, and another model beside a long title.
            "wordiness": np.log1p(np.clip(longest, 3, 10)),
            # Two descriptions of one thing may have little in common.
            "prose": np.log(np.clip(longest, 20, 100) / 20),
            "rarest_shared": np.log1p(self.surprise - rarest),
            "rarer_unshared_less": np.log1p(own.min(axis=0)),
            "rarer_unshared_more": np.log1p(own.max(axis=0)),
        }
        for name, mask in self._classes.items():
            both = row_sums(shared, rarity * mask[shared.indices])
            alone = np.maximum(self._masses[name][np.stack([left, right])] - both, 0)
            less, more = alone.min(axis=0), alone.max(axis=0)
            features |= {
                f"{name}_shared": np.log1p(both / self.surprise),
                f"{name}_unshared_less": np.log1p(less / self.surprise),
                f"{name}_unshared_more": np.log1p(more / self.surprise),
                f"{name}_contained": (both + 0.5) / (both + less + 1),
            }
        inside = np.full((2, len(left)), -1, np.float32)
        for side, (own, other) in enumerate([(left, right), (right, left)]):
            coded = self._masses["codes"][own] > 0
            found = cpdist(self._codes[own[coded]], self._squashed[other[coded]], scorer=partial_ratio, score_cutoff=70)
            inside[side, coded] = np.maximum(found - 70, 0) / 30
        return features | {"code_inside_less": inside.min(axis=0), "code_inside_more": inside.max(axis=0)}
