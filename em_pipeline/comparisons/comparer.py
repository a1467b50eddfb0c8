"""Comparing two records in full, into features that mean the same in any table."""

import numpy as np
import pyarrow.compute as pc

from em_pipeline.comparisons.codes import CodeFinder
from em_pipeline.comparisons.levels import Level, Measures, PartValues, compare_part
from em_pipeline.comparisons.unshared import unshared_terms
from em_pipeline.comparisons.words import WordComparer, less_and_more
from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import Columns
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.serialized import Serialized

# The prior learns what agreeing and differing are worth for parts with each of these meanings.
MEANINGS = [
    *("given", "middle", "family", "suffix", "sex", "birth", "email", "phone", "identifier"),
    *("organization", "legal_form", "division", "place", "street", "house", "unit"),
    *("size", "model", "title", "variant", "year", "date", "amount", "code"),
]
_QUALIFIERS = ["suffix", "unit", "size", "division"]  # for these, it matters that only one record has any
_OFTEN_MISTYPED = ["given", "family"]  # for these, it matters whether both values are attested
_TITLES = ["title", "organization"]  # in a table without a title, any other wording may be one too
_LENGTH_OF_A_TITLE = 50  # characters; a longer part counts as less of one
_LONGEST_SEARCHED = 400  # characters of a record, in which the other's words and codes are looked for
_AGREEMENT_POWER = 4  # so that only near equality counts as agreement
_FULLY_ATTESTED = 2  # as a logarithm of the records that have a value
_TINY = 1e-6


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights).sum(axis=0) / (weights.sum(axis=0) + _TINY)


def meanings_of(serialized: Serialized) -> np.ndarray:
    """Of the compared parts."""
    meanings = [field.parts[name].meaning for field, name in serialized.schema.parts]
    return np.array([meanings[number] for number in serialized.compared_parts], str)


class Comparer:
    def __init__(self, serialized: Serialized, details: bool = False) -> None:
        """With `details`, it also gives the measurements that only labels can make use of."""
        self._unshared = unshared_terms(serialized.terms) if details else None
        self.identifying = serialized.terms.identifying_rarity
        self.compared_parts = serialized.compared_parts
        unspaced = pc.utf8_slice_codeunits(
            pc.replace_substring(serialized.columns["text"], " ", ""), 0, _LONGEST_SEARCHED
        )
        self._words = WordComparer(serialized, unspaced)
        self._codes = CodeFinder(serialized, self._words.aligner.classes, unspaced)
        self._parts = [PartValues.of(serialized, number) for number in self.compared_parts]
        self.meanings = meanings_of(serialized)
        self._is_category = np.array([values.kind is KINDS["category"] for values in self._parts], bool)
        # Things of one family, such as an album's songs, agree on all but the part that tells most records apart.
        rarity, lengths = np.array([values.usual for values in self._parts], np.float32).reshape(-1, 2).T
        self._selectivity = np.exp(rarity - rarity.max(initial=0))[:, None]
        is_title = np.isin(self.meanings, _TITLES)
        if "title" not in self.meanings:
            is_title |= self.meanings == "wording"
        brevity = np.minimum(1, _LENGTH_OF_A_TITLE / (lengths + 1)) ** 2
        self._title_weights = (np.exp(rarity - rarity[is_title].max(initial=0)) * brevity * is_title)[:, None]

    def compare(self, left: Positions, right: Positions) -> Columns:
        """Features with an element a pair, and `levels` and `rarities` with a column a compared part."""
        words, ends = self._words.compare(left, right), np.stack([left, right])
        found = words.found.max(axis=0)
        by_part = [compare_part(values, ends, words.overlap[n], found[n]) for n, values in enumerate(self._parts)]
        table = np.array(by_part, np.float32).reshape(len(by_part), len(Measures._fields), len(left))
        measures = Measures(*table.swapaxes(0, 1))
        filled = measures.level > Level.ELSEWHERE
        features = words.features | self._codes.compare(left, right) | self._overall(measures, filled)
        features |= self._titles(measures, filled, words.found) | self._by_meaning(measures, filled)
        features = {name: values.astype(np.float32, copy=False) for name, values in features.items()}
        features |= {"levels": measures.level.T.astype(np.uint8, order="C"), "rarities": measures.rarity.T.copy()}
        if self._unshared:
            features |= self._unshared(left, right)
            features["details"] = np.vstack([*measures, words.overlap, *words.found]).T.astype(np.float32, order="C")
        return features

    def _overall(self, measures: Measures, filled: np.ndarray) -> Columns:
        count = np.maximum(filled.sum(axis=0), 1)
        agreeing = measures.rarity * (measures.level >= Level.VERY_ALIKE)
        clashing = measures.rarity * (measures.level <= Level.SOMEWHAT_ALIKE)
        selective = filled * self._selectivity
        return {
            "parts_filled": np.log(count),
            "parts_equal": (measures.level == Level.EQUAL).sum(axis=0) / count,
            "parts_categories": (filled & self._is_category[:, None]).sum(axis=0) / count,
            "parts_spelling": _mean(measures.spelling, measures.rarity),
            "parts_worst": np.where(filled, measures.similarity, 1).min(axis=0, initial=1),
            "parts_agreeing": np.log1p(agreeing.sum(axis=0) / self.identifying),
            "parts_clashing": np.log1p(clashing.sum(axis=0) / self.identifying),
            "selective_similarity": _mean(measures.similarity, selective),
            "selective_filled": np.sqrt(selective.max(axis=0, initial=0)),
        }

    def _titles(self, measures: Measures, filled: np.ndarray, found: np.ndarray) -> Columns:
        weights = filled * self._title_weights
        graded = {name: getattr(measures, name) for name in ("similarity", "spelling", "inside", "start")}
        features = {f"title_{name}": _mean(values, weights) for name, values in graded.items()}
        features |= {name: _mean(values, weights) for name, values in less_and_more("title_found", found).items()}
        return features | {"title_filled": np.sqrt(weights.max(axis=0, initial=0))}

    def _by_meaning(self, measures: Measures, filled: np.ndarray) -> Columns:
        features = {"identifier_is_next": measures.distinct[self.meanings == "identifier"].max(axis=0, initial=0)}
        for meaning in MEANINGS:
            parts = self.meanings == meaning
            similarity = measures.similarity[parts]
            differing = filled[parts] * (1 - similarity)
            features[f"{meaning}_agrees"] = (similarity**_AGREEMENT_POWER).max(axis=0, initial=0)
            features[f"{meaning}_differs"] = differing.max(axis=0, initial=0)
            if meaning in _QUALIFIERS:
                features[f"{meaning}_one_sided"] = measures.one_sided[parts].max(axis=0, initial=0)
            if meaning in _OFTEN_MISTYPED:
                attested = np.minimum(measures.attested[parts], _FULLY_ATTESTED) * (
                    measures.level[parts] < Level.CONTAINED
                )
                features[f"{meaning}_both_attested"] = attested.max(axis=0, initial=0)
        return features
