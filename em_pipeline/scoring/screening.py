"""Dropping the candidates that plainly do not match, and comparing the rest in full.

The screen is the prior's first network. It reads only whole-record similarity and competition, which cost little.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import logit

from em_pipeline.candidates.search import between_originals
from em_pipeline.comparisons.comparer import meanings_of
from em_pipeline.comparisons.local_idf import local_idf
from em_pipeline.comparisons.pairing import shard_comparer, shards_of
from em_pipeline.core.pairs import (
    Pairs,
    Positions,
    Vectors,
    cosines,
    ends,
    from_keys,
    label_of,
    touching,
    where,
)
from em_pipeline.core.sharding import Columns, Held, Sliced, in_shards
from em_pipeline.encoding.examples import seen_by_encoder
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.terms import identifying_rarity
from em_pipeline.scoring.competition import Competition, Standings, weaker_first
from em_pipeline.scoring.decoys import Decoys
from em_pipeline.scoring.network import Network
from em_pipeline.scoring.rounds import Evidence

_ALWAYS_PASSED = logit(0.005)
# The screen errs most on data unlike any that it was trained on, so a few less likely pairs pass too.
_PAIRS_OF_A_RECORD, _PAIRS_SPARED = 1.5, 40_000
_NEVER_PASSED = logit(0.00005)
_EVERY_PAIR = slice(None)
_RANKED = 8  # of a record's candidates; the others share the last rank
_LONGEST = 4.5  # the logarithm of a record's words, past which length tells nothing more


def scored_directly(serialized: Serialized, candidates: pd.DataFrame) -> np.ndarray:
    """Exact copies are not: they take the score of their originals."""
    return ~touching(candidates, ~serialized.is_original)


def labels_between_originals(serialized: Serialized, pairs: pd.DataFrame, labels: pd.DataFrame) -> np.ndarray:
    """As `label_of`. Where labels on copies disagree, "same" outranks "different"."""
    if labels.empty:
        return np.full(len(pairs), np.nan, np.float32)
    of_originals = from_keys(between_originals(serialized, labels)).assign(same=labels["same"].to_numpy(bool))
    return label_of(pairs, of_originals.groupby(["left", "right"], as_index=False).max())


def passing_mark(log_odds: np.ndarray, record_count: int) -> float:
    """The log-odds from which a pair is compared in full."""
    spared = int(min(_PAIRS_OF_A_RECORD * record_count, _PAIRS_SPARED))
    mark = np.partition(log_odds, -spared)[-spared] if 0 < spared < len(log_odds) else _NEVER_PASSED
    return float(np.clip(mark, _NEVER_PASSED, _ALWAYS_PASSED))


def _similarity(words: np.ndarray, trigrams: np.ndarray) -> np.ndarray:
    return (words + 2 * trigrams) / 3


class Outline(NamedTuple):
    """All that the screen needs to know of the records."""

    source_numbers: Positions
    source_count: int
    word_counts: np.ndarray
    record_count: int  # in the whole project


def _screening_features(outline: Outline, standings: Standings, decoys: Decoys) -> Callable[..., Columns]:
    sources, count = outline.source_numbers, outline.record_count
    sizes, identifying = np.log1p(outline.word_counts, dtype=np.float32), np.float32(identifying_rarity(count))

    def features(
        left: Positions, right: Positions, words: np.ndarray, trigrams: np.ndarray, evidence: np.ndarray
    ) -> Columns:
        similarity = _similarity(words, trigrams)
        sides = standings.places(left, right, similarity) | decoys.sides(standings, left, right, similarity)
        sides["rank"] = np.log1p(sides["rank"])
        shorter, longer = np.sort(np.minimum(sizes[np.stack([left, right])], _LONGEST), axis=0)
        return weaker_first(sides, -sides["rival"]) | {
            "words": words,
            "trigrams": trigrams,
            "evidence": np.log1p(evidence / identifying),
            "shorter": shorter,
            "lopsided": longer - shorter,
            "same_source": (sources[left] == sources[right]).astype(np.float32),
            "few_records": np.full(len(left), 1 / np.sqrt(count + 1), np.float32),
        }

    return features


class Screen:
    """For candidates between originals. `features` takes any slice of `columns`."""

    def __init__(self, outline: Outline, pairs: Pairs, decoys: Decoys | None) -> None:
        """Without `decoys` from an earlier fit, they are fitted to these pairs."""
        self.columns = [np.asarray(pairs[name]) for name in ("left", "right", "words", "trigrams", "evidence")]
        left, right, words, trigrams, _ = self.columns
        self._similarity = _similarity(words, trigrams)
        competition = Competition(left, right, outline.source_numbers, outline.source_count)
        standings = competition.standings(self._similarity, _RANKED)
        self.decoys = decoys or Decoys.fit(standings)
        self.features = _screening_features(outline, standings, self.decoys)

    def log_odds(self, screen: Network, rows: np.ndarray | slice = _EVERY_PAIR) -> np.ndarray:
        features = self.features  # workers get this, and not the whole screen

        def judge(*pairs: np.ndarray) -> Columns:
            return {"odds": screen.log_odds(features(*pairs))}

        return in_shards(judge, [column[rows] for column in self.columns], "Screening pairs")["odds"]


class Screening(Screen):
    """The screen with the records themselves, and each pair's label or NaN."""

    def __init__(self, serialized: Serialized, pairs: pd.DataFrame, known: np.ndarray, decoys: Decoys | None) -> None:
        self.serialized, self.pairs, self.known = serialized, pairs, known
        sources = serialized.source_numbers, len(serialized.compared)
        super().__init__(Outline(*sources, serialized.segments.word_counts, serialized.record_count), pairs, decoys)

    @classmethod
    def of(
        cls, serialized: Serialized, candidates: pd.DataFrame, labels: pd.DataFrame, decoys: Decoys | None = None
    ) -> Self:
        pairs = candidates[scored_directly(serialized, candidates)].reset_index(drop=True)
        return cls(serialized, pairs, labels_between_originals(serialized, pairs, labels), decoys)

    def passed(self, log_odds: np.ndarray, mark: float) -> np.ndarray:
        """Which pairs are worth comparing in full."""
        return (log_odds >= mark) | ~np.isnan(self.known)

    def evidence(self, rows: np.ndarray, embeddings: Vectors | None = None) -> Evidence:
        """With `embeddings`, also the details that only labels can make use of."""
        serialized, known, segments = self.serialized, self.known[rows], self.serialized.segments
        left, right, *similarities = (column[rows] for column in self.columns)
        given = {"left": left, "right": right, "known": known}
        given |= local_idf(segments, [*self.columns[:2], self._similarity], left, right)
        if embeddings is not None:
            is_an_example = ~np.isnan(known) & seen_by_encoder(serialized, given)
            given["cosine"] = np.where(is_an_example, np.nan, cosines(embeddings, given))
        screened, compare = self.features, shard_comparer(serialized, details=embeddings is not None)

        def screened_shard(some: slice) -> Columns:
            pairs = left[some], right[some], *(column[some] for column in similarities)
            return where(given, some) | screened(*pairs)

        shards = [shards_of(serialized, left, right), Sliced(len(left), screened_shard)]
        held = Held(lambda shard, features: features | compare(shard), shards, "Comparing pairs", segments.shard_size)
        competition = Competition(*ends(given), serialized.source_numbers, len(serialized.compared))
        return Evidence(held, competition, identifying_rarity(serialized.record_count), meanings_of(serialized), known)
