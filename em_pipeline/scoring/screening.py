"""Dropping the candidates that plainly do not match, and comparing the rest in full.

The screen is the prior's first network. It reads only whole-record similarity and competition, which cost little.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from em_pipeline.candidates.search import between_originals
from em_pipeline.core.pairs import ends, from_keys, label_of, row_dots, touching
from em_pipeline.core.sharding import Columns, Held, in_shards
from em_pipeline.encoding.examples import seen_by_encoder
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.table import Positions
from em_pipeline.scoring.comparison import Comparer
from em_pipeline.scoring.competition import Contest, weaker_first
from em_pipeline.scoring.distinctive import distinctive_words
from em_pipeline.scoring.fine_print import fine_print
from em_pipeline.scoring.network import Network
from em_pipeline.scoring.prior import Evidence

LEAST_SCREENED = 0.003
_RANKED = 8  # of a record's candidates; the others share the last rank


def scored_directly(serialized: Serialized, candidates: pd.DataFrame) -> np.ndarray:
    """Exact copies are not: they take the score of their originals."""
    return ~touching(candidates, serialized.originals != np.arange(len(serialized)))


def _similarity(words: np.ndarray, trigrams: np.ndarray) -> np.ndarray:
    return (words + 2 * trigrams) / 3


def _screening_features(serialized: Serialized, contest: Contest, similarity: np.ndarray) -> Callable[..., Columns]:
    standings, sources = contest.standings(similarity, _RANKED), serialized.source_numbers
    sizes = np.log1p(np.diff(serialized.terms.words.vectors.indptr), dtype=np.float32)
    count = serialized.terms.record_count

    def features(
        left: Positions, right: Positions, words: np.ndarray, trigrams: np.ndarray, evidence: np.ndarray
    ) -> Columns:
        similarity = _similarity(words, trigrams)
        sides = standings.places(left, right, similarity) | {"rival": standings.of(left, right, similarity)["rival"]}
        lead = similarity - sides["rival"]
        sides |= {"rank": np.log1p(sides["rank"]), "lead": np.tanh(10 * lead)}
        both = sizes[np.stack([left, right])]
        return weaker_first(sides, lead) | {
            "words": words,
            "trigrams": trigrams,
            "evidence": np.log1p(evidence / np.float32(np.log(count + 10))),
            "shorter": np.minimum(both.min(axis=0), 3.5),
            "lopsided": np.minimum(both.max(axis=0) - both.min(axis=0), 1.5),
            "same_source": (sources[left] == sources[right]).astype(np.float32),
            "few_records": np.full(len(left), 1 / np.sqrt(count + 1), np.float32),
        }

    return features


class Screening:
    """The candidates between originals, each with its label or NaN. `features` takes any slice of `columns`."""

    def __init__(self, serialized: Serialized, pairs: pd.DataFrame, known: np.ndarray) -> None:
        self.serialized, self.pairs, self.known = serialized, pairs, known
        self.columns = [pairs[name].to_numpy() for name in ("left", "right", "words", "trigrams", "evidence")]
        left, right, words, trigrams, _ = self.columns
        self._similarity = _similarity(words, trigrams)
        contest = Contest(left, right, serialized.source_numbers)
        self.features = _screening_features(serialized, contest, self._similarity)

    @classmethod
    def of(cls, serialized: Serialized, candidates: pd.DataFrame, labels: pd.DataFrame) -> Self:
        pairs = candidates[scored_directly(serialized, candidates)].reset_index(drop=True)
        # Where labels on copies disagree, "same" outranks "different".
        of_originals = from_keys(between_originals(serialized, labels)).assign(same=labels["same"].to_numpy(bool))
        return cls(serialized, pairs, label_of(pairs, of_originals.groupby(["left", "right"], as_index=False).max()))

    def passed(self, screen: Network) -> tuple[np.ndarray, np.ndarray]:
        """Which pairs are worth comparing in full, and their log-odds."""
        features = self.features
        screened = in_shards(
            lambda *pairs: {"odds": screen.log_odds(features(*pairs))}, self.columns, "Screening pairs"
        )
        rows = (expit(screened["odds"]) >= LEAST_SCREENED) | ~np.isnan(self.known)
        return rows, screened["odds"][rows]

    def evidence(self, rows: np.ndarray, comparer: Comparer, embeddings: np.ndarray, details: bool) -> Evidence:
        """With `details`, also the measurements that only labels can make use of."""
        pairs, known, terms = self.pairs[rows], self.known[rows], self.serialized.terms
        screened = self.features  # workers get this, and not the whole screening
        measures = [distinctive_words(terms, self.columns[0], self.columns[1], self._similarity)]
        cosine = fair_cosine = row_dots(embeddings, *ends(pairs))
        if details:
            measures.append(fine_print(terms))
            fair_cosine = np.where(~np.isnan(known) & seen_by_encoder(self.serialized, pairs), np.nan, cosine)

        def compare(known: np.ndarray, cosine: np.ndarray, fair_cosine: np.ndarray, *columns: np.ndarray) -> Columns:
            left, right = columns[:2]
            features = {"left": left, "right": right, "known": known, "cosine": cosine}
            features |= screened(*columns) | comparer.compare(left, right, details)
            for measure in measures:
                features |= measure(left, right)
            return features | {"fair_cosine": fair_cosine} if details else features

        held = Held(
            compare, [known, cosine, fair_cosine, *(column[rows] for column in self.columns)], "Comparing pairs"
        )
        return Evidence(
            held, Contest(*ends(pairs), self.serialized.source_numbers), comparer.surprise, comparer.dates, known
        )
