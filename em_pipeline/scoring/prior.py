"""Scoring with no labels: what was learned on other data, adapted to this data.

Small networks, trained by benchmarks/train_prior.py, read only features that mean the same in any table. The first
screens every candidate on whole-record similarity and competition. Each later round learns from the current beliefs
what this data's fields are worth and how many matches a record tends to have, and scores the screened pairs again.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import expit

from em_pipeline.pairs import ends
from em_pipeline.records.serialized import Serialized
from em_pipeline.scoring.competition import Contest
from em_pipeline.scoring.field_weights import FieldWeights
from em_pipeline.sharding import Columns

SHIPPED = Path(__file__).parent / "networks"
STAGES = ["screen", "round1", "round2"]
LEAST_SCREENED = 0.003


def similarity_of(candidates: pd.DataFrame) -> np.ndarray:
    return (candidates["words"].to_numpy() + 2 * candidates["trigrams"].to_numpy()) / 3


def screening_features(serialized: Serialized, candidates: pd.DataFrame) -> Columns:
    left, right = ends(candidates)
    sources, terms = serialized.source_numbers, serialized.terms
    similarity = similarity_of(candidates)
    sides = Contest(left, right, sources).standing(similarity)
    del sides["total"]
    sides["rank"] = np.log1p(sides["rank"])
    lead = similarity - sides["rival"]
    sides["lead"] = np.tanh(10 * lead)
    sizes = np.log1p(np.diff(terms.words.vectors.indptr), dtype=np.float32)[np.stack([left, right])]
    return Contest.weaker_first(sides, lead) | {
        "words": candidates["words"].to_numpy(),
        "trigrams": candidates["trigrams"].to_numpy(),
        "evidence": np.log1p(candidates["evidence"].to_numpy() / np.float32(np.log(terms.record_count + 10))),
        "shorter": np.minimum(sizes.min(axis=0), 3.5),
        "lopsided": np.minimum(sizes.max(axis=0) - sizes.min(axis=0), 1.5),
        "same_source": (sources[left] == sources[right]).astype(np.float32),
        "few_records": np.full(len(left), 1 / np.sqrt(terms.record_count + 1), np.float32),
    }


class Adaptation(BaseModel):
    """What one round learned about the data. The lists have an entry for each (own source, partner's source)."""

    weights: FieldWeights
    matched: list[float]  # the share of records that have a match
    repeated: list[float]  # of those, the share that have a second


@dataclass
class Evidence:
    """The screened pairs, with all that is known of them before any round."""

    features: Columns
    contest: Contest
    surprise: float
    known: np.ndarray  # each pair's label, or NaN

    def beliefs(self, log_odds: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.known), expit(log_odds), self.known)

    def adapt(self, log_odds: np.ndarray, random_levels: np.ndarray, source_sizes: np.ndarray) -> Adaptation:
        weights = FieldWeights.fit(self.features, self.beliefs(log_odds), ~np.isnan(self.known), random_levels)
        # The regression knows nothing of competition, so it can say whether second-best candidates look like matches.
        looks = expit(weights.features(self.features, self.surprise)["regression"])
        rank = self.contest.standing(looks)["rank"]
        directions = self.contest.directions.ravel()
        first, second = (
            np.bincount(directions, ((rank == place) * looks).ravel(), len(source_sizes) ** 2) for place in (0, 1)
        )
        matched = np.minimum((first + 1) / (np.repeat(source_sizes, len(source_sizes)) + 5), 1)
        return Adaptation(weights=weights, matched=matched.tolist(), repeated=((second + 1) / (first + 5)).tolist())

    def round_features(self, log_odds: np.ndarray, adaptation: Adaptation, last: bool) -> Columns:
        """Only the last round sees rivals' labels. Any sooner, a pair's label would return to it through them."""
        weighed = adaptation.weights.features(self.features, self.surprise)
        beliefs = self.beliefs(log_odds) if last else expit(log_odds)
        believed = self.contest.standing(beliefs)
        regression = weighed["regression"] / 20 + 0.5
        weight = expit(weighed["weight_among_matches"])
        lead = regression - self.contest.standing(regression)["rival"]
        sides = {
            "believed_rival": believed["rival"],
            "believed_others": np.log1p(np.maximum(believed["total"], 0)),
            "regression_lead": np.tanh(5 * lead),
            "weight_lead": np.tanh(5 * (weight - self.contest.standing(weight)["rival"])),
            "matched": np.sqrt(np.array(adaptation.matched, np.float32))[self.contest.directions],
            "repeated": np.sqrt(np.array(adaptation.repeated, np.float32))[self.contest.directions],
        }
        return {
            **{name: values for name, values in self.features.items() if values.ndim == 1 and name != "cosine"},
            **weighed,
            **self.contest.weaker_first(sides, lead),
            **self.contest.common_friends(beliefs),
            "earlier": np.clip(log_odds, -8, 8),
        }
