"""Scoring with no labels: what was learned on other data, adapted to this data.

Small networks, trained by benchmarks/train_prior.py, read only features that mean the same in any table. After the
screen, each round learns from the current beliefs what this data's fields are worth and how many matches a record
tends to have, and scores the screened pairs again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from em_pipeline.core.sharding import Columns, Held
from em_pipeline.scoring.competition import Contest, Standings, weaker_first
from em_pipeline.scoring.field_weights import FieldWeights
from em_pipeline.scoring.network import Network

SHIPPED = Path(__file__).parent / "networks"
STAGES = ["screen", "round1", "round2"]
_PAIRS_FITTED = 20_000
_NOT_FEATURES = {"left", "right", "known", "cosine"}  # the cosine's scale depends on the encoder


class Adaptation(BaseModel):
    """What one round learned about the data. The lists have an entry for each (own source, partner's source)."""

    weights: FieldWeights
    matched: list[float]  # the share of records that have a match
    repeated: list[float]  # of those, the share that have a second


@dataclass(frozen=True)
class Evidence:
    """The screened pairs, with all that is known of them before any round."""

    features: Held  # with each pair's `left`, `right` and `known` too
    contest: Contest
    surprise: float
    dates: np.ndarray  # whether each compared field is one
    known: np.ndarray  # each pair's label, or NaN

    def leaders(self, weights: FieldWeights) -> dict[str, Standings]:
        verdicts = self.features.map(lambda pairs: _as_shares(weights.verdicts(pairs)), [], "Weighing fields")
        return {name: self.contest.standings(values) for name, values in verdicts.items()}


def beliefs_of(known: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(known), expit(log_odds), known).astype(np.float32)


def _as_shares(verdicts: Columns) -> Columns:
    return {"regression": verdicts["regression"] / 20 + 0.5, "weight": expit(verdicts["weight_among_matches"])}


@dataclass(frozen=True)
class Round:
    evidence: Evidence
    earlier: np.ndarray  # the log-odds that it starts from
    adaptation: Adaptation
    features_of: Callable[[Columns, np.ndarray], Columns]  # of a shard of the evidence, and of `earlier`

    @classmethod
    def adapted(
        cls, evidence: Evidence, log_odds: np.ndarray, random_levels: np.ndarray, source_sizes: np.ndarray, last: bool
    ) -> Self:
        beliefs = beliefs_of(evidence.known, log_odds)
        rows = ~np.isnan(evidence.known)
        rows[:: len(rows) // _PAIRS_FITTED + 1] = True
        weights = FieldWeights.fit(evidence.features.sample(rows), beliefs[rows], float(beliefs.sum()), random_levels)
        leaders = evidence.leaders(weights)
        # The regression knows nothing of competition, so it can say whether second-best candidates look like matches.
        best = leaders["regression"].best
        directions = evidence.contest.sources.directions(np.arange(len(best)))
        first, second = (
            np.bincount(directions, expit(20 * shares - 10) * (shares > 0), len(source_sizes) ** 2) for shares in best.T
        )
        matched = np.minimum((first + 1) / (np.repeat(source_sizes, len(source_sizes)) + 5), 1)
        adaptation = Adaptation(
            weights=weights, matched=matched.tolist(), repeated=((second + 1) / (first + 5)).tolist()
        )
        return cls(evidence, log_odds, adaptation, _round_features(evidence, log_odds, adaptation, leaders, last))

    @classmethod
    def under(cls, evidence: Evidence, log_odds: np.ndarray, adaptation: Adaptation, last: bool) -> Self:
        leaders = evidence.leaders(adaptation.weights)
        return cls(evidence, log_odds, adaptation, _round_features(evidence, log_odds, adaptation, leaders, last))

    def log_odds(self, network: Network) -> np.ndarray:
        features_of = self.features_of  # workers get this, and not the whole round

        def score(pairs: Columns, earlier: np.ndarray) -> Columns:
            return {"log_odds": network.log_odds(features_of(pairs, earlier))}

        return self.evidence.features.map(score, [self.earlier], "Scoring pairs")["log_odds"]


def _round_features(
    evidence: Evidence, log_odds: np.ndarray, adaptation: Adaptation, leaders: dict[str, Standings], last: bool
) -> Callable[[Columns, np.ndarray], Columns]:
    def believed(known: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """Only the last round sees rivals' labels. Any sooner, a pair's label would return to it through them."""
        return beliefs_of(known, log_odds) if last else expit(log_odds)

    contest, surprise, beliefs = evidence.contest, evidence.surprise, believed(evidence.known, log_odds)
    dates = evidence.dates
    standings, friends, sources = contest.standings(beliefs), contest.friends(beliefs), contest.sources

    def features(pairs: Columns, earlier: np.ndarray) -> Columns:
        ends, beliefs = (pairs["left"], pairs["right"]), believed(pairs["known"], earlier)
        weighed, standing = adaptation.weights.features(pairs, surprise, dates), standings.of(*ends, beliefs)
        leads = {name: own - leaders[name].of(*ends, own)["rival"] for name, own in _as_shares(weighed).items()}
        directions = sources.directions(sources.groups(*ends))
        sides = {
            "believed_rival": standing["rival"],
            "believed_others": np.log1p(standing["total"]),
            **{f"{name}_lead": np.tanh(5 * lead) for name, lead in leads.items()},
            "matched": np.sqrt(np.array(adaptation.matched, np.float32))[directions],
            "repeated": np.sqrt(np.array(adaptation.repeated, np.float32))[directions],
        }
        return {
            **{name: values for name, values in pairs.items() if values.ndim == 1 and name not in _NOT_FEATURES},
            **weighed,
            **weaker_first(sides, leads["regression"]),
            **friends.of(*ends, beliefs),
            "earlier": np.clip(earlier, -8, 8),
        }

    return features
