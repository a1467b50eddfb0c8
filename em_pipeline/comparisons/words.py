"""What the aligned words say about a pair.

These features do not care which column a word is in, so they survive misplaced values and differing columns. A mass is
a sum of rarities (IDF). "Less" and "more" are the two sides in order, so that neither record need be on the left.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from em_pipeline.comparisons.alignment import Aligner, Side, WordClass
from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import row_maxima
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.terms import part_bits

_TINY = 1e-6


class WordEvidence(NamedTuple):
    features: Columns
    overlap: np.ndarray  # a row a part: how far the two records' words in it explain each other
    found: np.ndarray  # a side, a part, a pair: the share of its words that the other record explains anywhere


def less_and_more(name: str, sides: np.ndarray) -> Columns:
    return {f"{name}_less": np.minimum(*sides), f"{name}_more": np.maximum(*sides)}


class WordComparer:
    def __init__(self, serialized: Serialized, unspaced: pa.Array) -> None:
        parts, bits = serialized.schema.parts, part_bits(len(serialized.schema.parts))

        def bits_of(wanted: list[bool]) -> int:
            return int(np.bitwise_or.reduce(bits[wanted], initial=0))

        kinds = [field.kind for field, _ in parts]
        unpaired = [number not in serialized.compared_parts for number in range(len(parts))]
        prose = [kind in ("name", "text", "product", "organization", "affiliation") for kind in kinds]
        central = [field.parts[name].weight == 1 for field, name in parts]
        neighbourhoods = [bits_of([kind == wanted for kind in kinds]) for wanted in ("person", "address")]
        neighbourhoods.append(bits_of(prose) | bits_of(unpaired))
        self.aligner = aligner = Aligner(serialized.terms, neighbourhoods, bits_of(prose), unspaced)
        self._identifying = serialized.terms.identifying_rarity
        self._is_attested_code = (aligner.classes == WordClass.CODES) & (serialized.terms.words.frequency > 1)
        # For each placement of a word, the totals that it counts towards.
        classes = aligner.placement_classes[:, None] == np.arange(len(WordClass))
        in_prose = aligner.placement_parts[:, None] & bits_of(prose) & bits_of(central) != 0
        self._of_parts = (aligner.placement_parts[:, None] & bits[serialized.compared_parts] != 0).astype(np.float32)
        self._of_classes = classes.astype(np.float32)
        self._of_prose = (classes & in_prose).astype(np.float32)

    def compare(self, left: Positions, right: Positions) -> WordEvidence:
        sides = self.aligner.align(left, right)
        rarities = [self.aligner.rarity[side.words.indices] for side in sides]
        attested = [self.aligner.attested[side.words.indices] for side in sides]

        def totals(weights: list[np.ndarray], towards: np.ndarray) -> np.ndarray:
            """By side, total and pair."""
            return np.stack([_summed(side, of_side, towards) for side, of_side in zip(sides, weights, strict=True)])

        def masses(shares: list[np.ndarray], towards: np.ndarray) -> np.ndarray:
            return totals([rarity * share for rarity, share in zip(rarities, shares, strict=True)], towards)

        explained = [side.explained for side in sides]
        unexplained = [1 - share for share in explained]
        features = self._by_class(
            shared=masses([side.shared for side in sides], self._of_classes),
            explained=masses(explained, self._of_classes),
            unexplained=masses(unexplained, self._of_classes),
        )
        counts = np.log1p(totals(unexplained, self._of_prose))
        for word_class in WordClass:
            features |= less_and_more(f"prose_{word_class.name.lower()}_unexplained", counts[:, word_class])
        real_words = masses([share * known for share, known in zip(unexplained, attested, strict=True)], self._of_prose)
        features |= less_and_more("attested_unexplained", self._scaled(real_words[:, WordClass.LETTERS]))
        features |= less_and_more("attested_codes_unexplained", self._scaled(real_words[:, WordClass.CODES]))
        confusable = totals([side.confusable for side in sides], self._of_prose).min(axis=0)
        features["confusable_letters"] = np.log1p(confusable[WordClass.LETTERS])
        features["confusable_codes"] = np.log1p(confusable[WordClass.CODES])
        features |= self._rarest(sides, rarities)

        mass = totals(rarities, self._of_parts) + _TINY
        in_place = masses([side.in_place for side in sides], self._of_parts) / mass
        return WordEvidence(features, np.sqrt(in_place[0] * in_place[1]), masses(explained, self._of_parts) / mass)

    def _scaled(self, mass: np.ndarray) -> np.ndarray:
        return np.log1p(mass / self._identifying)

    def _by_class(self, shared: np.ndarray, explained: np.ndarray, unexplained: np.ndarray) -> Columns:
        everything = explained.sum(axis=1)
        features = less_and_more("explained", everything / (everything + unexplained.sum(axis=1) + _TINY))
        for word_class in (WordClass.LETTERS, WordClass.NUMBERS, WordClass.CODES):
            name = word_class.name.lower()
            both, alike, alone = shared[0, word_class], explained[:, word_class].min(axis=0), unexplained[:, word_class]
            features[f"{name}_shared"] = self._scaled(both)
            features[f"{name}_contained"] = (alike + 0.5) / (alike + alone.min(axis=0) + 1)
            features |= less_and_more(f"{name}_unexplained", self._scaled(alone))
            if word_class != WordClass.NUMBERS:
                features[f"{name}_variants"] = self._scaled(np.maximum(alike - both, 0))
        return features

    def _rarest(self, sides: tuple[Side, Side], rarities: list[np.ndarray]) -> Columns:
        shared = row_maxima(sides[0].words, rarities[0] * sides[0].shared)
        # A part number is the rarest code that several records have. Codes rarer still are a shop's own.
        are_codes = [self._is_attested_code[side.words.indices] for side in sides]
        codes = [rarity * is_code for rarity, is_code in zip(rarities, are_codes, strict=True)]
        shared_code = row_maxima(sides[0].words, codes[0] * sides[0].shared)
        rarer_codes = (
            np.stack([row_maxima(side.words, of) for side, of in zip(sides, codes, strict=True)]) - shared_code
        )
        alone = [row_maxima(s.words, rarity * (1 - s.explained)) for s, rarity in zip(sides, rarities, strict=True)]
        rarest_shared = np.log1p(np.maximum(self._identifying - shared, 0))
        return {
            "rarest_shared": rarest_shared,
            "rarest_shared_code": shared_code / self._identifying,
            **less_and_more("rarest_unexplained", np.stack(alone) / self._identifying),
            **less_and_more("rarer_code", np.log1p(rarer_codes)),
        }


def _summed(side: Side, weights: np.ndarray, towards: np.ndarray) -> np.ndarray:
    entries = weights, side.words.data - 1, side.words.indptr
    return (csr_array(entries, shape=(side.words.shape[0], len(towards))) @ towards).T
