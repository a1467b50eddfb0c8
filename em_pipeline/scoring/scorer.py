"""Fitting the scorer to a project's data, and scoring candidates with it.

The prior scores every pair with no labels, and labels fit a correction on top of it. Under `method: em-join` the score
is the cosine and nothing is fitted.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import expit

from em_pipeline.candidates.search import between_originals, searches
from em_pipeline.encoding.examples import seen_by_encoder
from em_pipeline.pairs import ends, from_keys, keys_of, label_of, places, row_dots, touching
from em_pipeline.records.serialized import Serialized
from em_pipeline.scoring.comparison import Comparer
from em_pipeline.scoring.competition import Contest
from em_pipeline.scoring.correction import Correction, fit_correction
from em_pipeline.scoring.distinctive import closeness_graph, distinctive_features
from em_pipeline.scoring.fine_print import fine_print
from em_pipeline.scoring.network import Network, load_network
from em_pipeline.scoring.prior import (
    LEAST_SCREENED,
    SHIPPED,
    STAGES,
    Adaptation,
    Evidence,
    screening_features,
    similarity_of,
)
from em_pipeline.settings import MatchingSettings
from em_pipeline.sharding import Columns

_RANDOM_PAIRS = 4000
# A source has duplicates when this share of the records that match in it match more than one of its records.
_SHARE_WITH_DUPLICATES = 0.03


class Scorer(BaseModel):
    by_cosine: bool = False
    prior: str | None = None
    adaptations: list[Adaptation] = []
    correction: Correction | None = None
    duplicates: dict[str, bool] = {}  # whether each source holds duplicates of its own
    summary: dict[str, str | int | float] = {}

    def network(self, stage: str) -> Network:
        return load_network(Path(self.prior or SHIPPED) / f"{stage}.safetensors")

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "scorer.json").write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / "scorer.json").read_bytes())


def random_levels(serialized: Serialized, comparer: Comparer) -> np.ndarray:
    """How the fields compare between records picked at random."""
    random = np.random.default_rng(0)
    sides = [(indexed, records) for indexed, askers in searches(serialized) for records, _ in askers]
    drawn = [
        [random.choice(records, _RANDOM_PAIRS // len(sides) + 1) for records in side]
        for side in sides
        if all(map(len, side))
    ]
    left, right = np.hstack([np.empty((2, 0), np.int64), *drawn])
    _, first = np.unique(left << 32 | right, return_index=True)
    first = first[left[first] != right[first]]
    return comparer.compare(left[first], right[first])["levels"]


def source_sizes(serialized: Serialized) -> np.ndarray:
    return np.array([len(indexed) for indexed, _ in searches(serialized)])


def scored_directly(serialized: Serialized, candidates: pd.DataFrame) -> np.ndarray:
    """Exact copies are not: they take the score of their originals."""
    return ~touching(candidates, serialized.originals != np.arange(len(serialized)))


@dataclass
class Screening:
    """The candidates between originals, each with its label (or NaN) and the screen's features."""

    serialized: Serialized
    pairs: pd.DataFrame
    known: np.ndarray
    features: Columns

    @classmethod
    def of(cls, serialized: Serialized, candidates: pd.DataFrame, labels: pd.DataFrame) -> Self:
        pairs = candidates[scored_directly(serialized, candidates)]
        features = screening_features(serialized, pairs)
        # Where labels on copies disagree, "same" outranks "different".
        of_originals = from_keys(between_originals(serialized, labels)).assign(same=labels["same"].to_numpy(bool))
        known = label_of(pairs, of_originals.groupby(["left", "right"], as_index=False).max())
        return cls(serialized, pairs, known, features)

    @classmethod
    def unlabelled(cls, serialized: Serialized, pairs: pd.DataFrame) -> Self:
        return cls(serialized, pairs, np.full(len(pairs), np.nan, np.float32), screening_features(serialized, pairs))

    def passed(self, scorer: Scorer) -> tuple[np.ndarray, np.ndarray]:
        """Which pairs are worth comparing in full, and their log-odds."""
        log_odds = scorer.network(STAGES[0]).log_odds(self.features)
        rows = (expit(log_odds) >= LEAST_SCREENED) | ~np.isnan(self.known)
        return rows, log_odds[rows]

    def evidence(self, rows: np.ndarray, comparer: Comparer, embeddings: np.ndarray, details: bool) -> Evidence:
        pairs, known = self.pairs[rows], self.known[rows]
        features = {name: values[rows] for name, values in self.features.items()}
        features |= comparer.compare(*ends(pairs), details) | {"cosine": row_dots(embeddings, *ends(pairs))}
        graph = closeness_graph(len(self.serialized), *ends(self.pairs), similarity_of(self.pairs))
        features |= distinctive_features(self.serialized.terms, graph, *ends(pairs))
        evidence = Evidence(features, Contest(*ends(pairs), self.serialized.source_numbers), comparer.surprise, known)
        if details:
            features |= fine_print(self.serialized.terms, *ends(pairs))
            flattered = ~np.isnan(known) & seen_by_encoder(self.serialized, pairs)
            features["fair_cosine"] = np.where(flattered, np.nan, features["cosine"])
        return evidence


def candidate_scores(
    serialized: Serialized, candidates: pd.DataFrame, pairs: pd.DataFrame, values: np.ndarray
) -> pd.DataFrame:
    """The candidates that were scored in full, or stand for one that was, or are copies."""
    at = places(keys_of(pairs), between_originals(serialized, candidates))
    content = serialized.frame["content"].to_numpy()
    left, right = ends(candidates)
    exact = (content[left] == content[right]) & (content[left] != 0)
    scores = candidates[["left", "right", "found"]].assign(score=np.where(exact, 1, np.append(values, 0)[at]))
    return scores[exact | (at >= 0)].astype({"score": np.float32}).reset_index(drop=True)


def cosine_scores(embeddings: np.ndarray, candidates: pd.DataFrame) -> pd.DataFrame:
    return candidates[["left", "right", "found"]].assign(score=np.minimum(row_dots(embeddings, *ends(candidates)), 1))


def _with_duplicates(serialized: Serialized, scores: pd.DataFrame, settings: MatchingSettings) -> dict[str, bool]:
    left, right = ends(scores[scores["score"] >= 0.5])
    asking, answering = np.append(left, right), np.append(right, left)
    found = {}
    for number, source in enumerate(serialized.layout.sources):
        inside = serialized.source_numbers[asking] == number
        counts = np.bincount(asking[(serialized.source_numbers[answering] == number) & ~inside])
        repeated = (counts > 1).sum() > _SHARE_WITH_DUPLICATES * (counts > 0).sum()
        found[source] = bool(repeated or (inside & (serialized.source_numbers[answering] == number)).any())
    return found | settings.duplicates


def fit_scorer(
    serialized: Serialized,
    embeddings: np.ndarray,
    candidates: pd.DataFrame,
    labels: pd.DataFrame,
    settings: MatchingSettings,
) -> tuple[Scorer, pd.DataFrame]:
    """The scorer, and its scores. A labelled pair's score comes from a model that was not shown its label."""
    if settings.method == "em-join":
        return Scorer(by_cosine=True, summary={"score": "cosine"}), cosine_scores(embeddings, candidates)
    scorer, comparer = Scorer(prior=settings.prior), Comparer(serialized)
    screening = Screening.of(serialized, candidates, labels)
    rows, log_odds = screening.passed(scorer)
    evidence = screening.evidence(rows, comparer, embeddings, details=not labels.empty)
    levels, sizes = random_levels(serialized, comparer), source_sizes(serialized)
    for stage in STAGES[1:]:
        scorer.adaptations.append(evidence.adapt(log_odds, levels, sizes))
        features = evidence.round_features(log_odds, scorer.adaptations[-1], stage == STAGES[-1])
        log_odds = scorer.network(stage).log_odds(features)
    if not labels.empty:
        scorer.correction, log_odds = fit_correction(serialized.terms, evidence, features, log_odds)
    scores = candidate_scores(serialized, candidates, screening.pairs[rows], expit(log_odds))
    scorer.duplicates = _with_duplicates(serialized, scores, settings)
    scorer.summary = {
        "score": "prior, corrected by labels" if scorer.correction else "prior, adapted to the data",
        "pairs_compared_in_full": int(rows.sum()),
        "expected_matches": round(float(scores["score"].sum())),
    }
    return scorer, scores


def judge(scorer: Scorer, serialized: Serialized, evidence: Evidence, log_odds: np.ndarray) -> np.ndarray:
    """The fitted scorer's log-odds, from the screen's."""
    for stage, adaptation in zip(STAGES[1:], scorer.adaptations, strict=True):
        features = evidence.round_features(log_odds, adaptation, stage == STAGES[-1])
        log_odds = scorer.network(stage).log_odds(features)
    return scorer.correction.apply(serialized.terms, evidence, features, log_odds) if scorer.correction else log_odds
