"""One round of adapting the prior to this data.

From the current beliefs a round learns what each part is worth here, how partners stand out from decoys, and how many
matches a record tends to have. A network then scores the screened pairs again with that knowledge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from em_pipeline.core.sharding import Columns, Held
from em_pipeline.scoring import decoys
from em_pipeline.scoring.competition import Competition, Odds, Standings, weaker_first
from em_pipeline.scoring.decisive import held_down
from em_pipeline.scoring.decoys import Decoys
from em_pipeline.scoring.match_weights import SUREST_REGRESSION, MatchWeights
from em_pipeline.scoring.network import Network
from em_pipeline.scoring.population import Population

_PAIRS_FITTED = 20_000
NOT_FEATURES = {"left", "right", "known", "identifier_is_next"}
_SUREST = 8  # log-odds
_WIDEST_LIKENESS = 12  # log-odds, either way
_FEW_RECORDS = 5  # are imagined, so that shares in a tiny table stay near nothing


class Adaptation(BaseModel):
    """What one round learned. The lists have an entry for each direction: a record's source, and its partner's."""

    weights: MatchWeights
    decoys: Decoys
    matched: list[float]  # the share of records that are believed to have a match
    repeated: list[float]  # of those that seem to have one, the share that seem to have a second
    size_ratios: list[float]  # of the partner's source to the record's, as a logarithm


@dataclass(frozen=True)
class Evidence:
    """The screened pairs, with all that is known of them before any round."""

    features: Held  # with each pair's `left`, `right` and `known` too
    competition: Competition
    identifying: float  # the match weight that singles one record out of all
    meanings: np.ndarray  # of the compared parts
    known: np.ndarray  # each pair's label, or NaN

    def likeness(self, network: Network) -> np.ndarray:
        """Log-odds for each pair by itself, whatever its rivals."""

        def judge(pairs: Columns) -> Columns:
            return {"odds": held_down(network.log_odds(pairs), pairs)}

        return self.features.map(judge, [], "Judging pairs")["odds"]


@dataclass(frozen=True)
class Beliefs:
    """The log-odds that a round starts from."""

    likeness: np.ndarray
    earlier: np.ndarray

    @classmethod
    def first(cls, screened: np.ndarray, likeness: np.ndarray) -> Self:
        """The screen knows a pair's rivals, and its likeness knows its parts."""
        return cls(likeness, (screened + likeness) / 2)


class Sample(NamedTuple):
    """What a round learns from."""

    records: np.ndarray  # a mask of those that have lost no pair to the sieve
    screened_pairs: int  # of all the records, before the sieve


def probabilities(known: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(known), expit(log_odds), known).astype(np.float32)


def _graded(values: np.ndarray, widest: float) -> np.ndarray:
    """From 0 to 1, which is what standings rank."""
    return np.clip(values / (2 * widest) + 0.5, 0, 1, dtype=np.float32)


def _ungraded(grades: np.ndarray, widest: float) -> np.ndarray:
    return (2 * grades - 1) * widest


@dataclass(frozen=True)
class Rivals:
    """How each record's candidates stand by three measures, none of which knows of competition."""

    standings: dict[str, Standings]
    odds: dict[str, Odds]

    @classmethod
    def of(cls, evidence: Evidence, weights: MatchWeights, likeness: np.ndarray) -> Self:
        def weigh(pairs: Columns) -> Columns:
            return {"regression": weights.regression(pairs), "weight": weights.by_part(pairs).sum(axis=1)}

        measures = evidence.features.map(weigh, [], "Weighing parts") | {"likeness": likeness}
        competition = evidence.competition
        standings = {
            "regression": competition.standings(_graded(measures["regression"], SUREST_REGRESSION)),
            "likeness": competition.standings(_graded(likeness, _WIDEST_LIKENESS), decoys.DEPTH),
        }
        return cls(standings, {name: competition.odds(values) for name, values in measures.items()})


def _influence(pairs: Columns, beliefs: np.ndarray, standings: Standings) -> np.ndarray:
    """How much each pair may teach. A crowd of look-alikes counts as its records do, not as all its pairs, and exact
    copies count no more than the other matches together: neither shows what an ordinary match looks like."""
    others = standings.of(pairs["left"], pairs["right"], beliefs)["total"].min(axis=0)
    influence = 1 / (1 + beliefs * others)
    exact = pairs["explained_less"] > 0.999
    copies, inexact = (influence @ (beliefs * rows) for rows in (exact, ~exact))
    return np.where(exact, influence * min(1, (inexact + 1) / (copies + 1)), influence).astype(np.float32)


@dataclass(frozen=True)
class Round:
    evidence: Evidence
    start: Beliefs
    adaptation: Adaptation
    rivals: Rivals
    is_last: bool  # only the last round sees rivals' labels. Any sooner, a pair's label would return to it through them

    @classmethod
    def adapted(
        cls, evidence: Evidence, start: Beliefs, population: Population, is_last: bool, sample: Sample | None = None
    ) -> Self:
        sizes, competition = population.sizes, evidence.competition
        sample = sample or Sample(np.ones(len(competition.sources.numbers), bool), len(evidence.known))
        beliefs = probabilities(evidence.known, start.earlier)
        believed = competition.standings(beliefs)
        rows = ~np.isnan(evidence.known)
        unsieved = np.flatnonzero(sample.records[competition.left] | sample.records[competition.right])
        rows[unsieved[:: len(unsieved) // _PAIRS_FITTED + 1]] = True
        examples = evidence.features.sample(rows)
        possible = rows.sum() / max(sample.screened_pairs, 1) * population.pairs
        influence = _influence(examples, beliefs[rows], believed)
        weights = MatchWeights.fit(examples, beliefs[rows], influence, population.random_levels, possible)
        rivals = Rivals.of(evidence, weights, start.likeness)
        # The regression knows nothing of competition, so it can say whether second-best candidates look like matches.
        grades = rivals.standings["regression"].best
        by_regression = expit(_ungraded(grades, SUREST_REGRESSION)) * (grades > 0)
        first, second = (believed.sources.by_direction(place) for place in by_regression.T)
        own, partners = np.repeat(sizes, len(sizes)), np.tile(sizes, len(sizes))
        matched = believed.sources.by_direction(np.minimum(believed.total, 1))
        adaptation = Adaptation(
            weights=weights,
            decoys=Decoys.fit(rivals.standings["likeness"], sample.records),
            matched=((matched + 1) / (own + _FEW_RECORDS)).tolist(),
            repeated=((second + 1) / (first + _FEW_RECORDS)).tolist(),
            size_ratios=np.log((partners + _FEW_RECORDS) / (own + _FEW_RECORDS)).tolist(),
        )
        return cls(evidence, start, adaptation, rivals, is_last)

    @classmethod
    def under(cls, evidence: Evidence, start: Beliefs, adaptation: Adaptation, is_last: bool) -> Self:
        return cls(evidence, start, adaptation, Rivals.of(evidence, adaptation.weights, start.likeness), is_last)

    @property
    def arrays(self) -> list[np.ndarray]:
        """What `features_of` takes a shard of, after the evidence."""
        return [self.start.likeness, self.start.earlier]

    def log_odds(self, network: Network) -> np.ndarray:
        features_of = self.features_of  # workers get this, and not the whole round

        def score(pairs: Columns, *arrays: np.ndarray) -> Columns:
            return {"log_odds": held_down(network.log_odds(features_of(pairs, *arrays)), pairs)}

        return self.evidence.features.map(score, self.arrays, "Scoring pairs")["log_odds"]

    @cached_property
    def features_of(self) -> Callable[..., Columns]:
        adaptation, rivals, is_last = self.adaptation, self.rivals, self.is_last
        competition, identifying, meanings = (
            self.evidence.competition,
            self.evidence.identifying,
            self.evidence.meanings,
        )

        def believed(known: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
            return probabilities(known, log_odds) if is_last else expit(log_odds)

        everyone = believed(self.evidence.known, self.start.earlier)
        standings, neighbours = competition.standings(everyone), competition.neighbours(everyone)

        def features(pairs: Columns, likeness: np.ndarray, earlier: np.ndarray) -> Columns:
            ends, beliefs = (pairs["left"], pairs["right"]), believed(pairs["known"], earlier)
            regression, by_part = adaptation.weights.regression(pairs), adaptation.weights.by_part(pairs)
            measures = {"regression": regression, "weight": by_part.sum(axis=1), "likeness": likeness}
            standing = standings.of(*ends, beliefs)
            directions = standings.sources.directions(standings.sources.groups(*ends))
            among_decoys = adaptation.decoys.sides(
                rivals.standings["likeness"], *ends, _graded(likeness, _WIDEST_LIKENESS)
            )
            sides = {
                **{f"likeness_{name}": values for name, values in among_decoys.items()},
                "believed_rival": standing["rival"],
                "believed_others": np.log1p(standing["total"]),
                **{f"{name}_share": rivals.odds[name].shares(*ends, values) for name, values in measures.items()},
                "matched": np.sqrt(np.array(adaptation.matched, np.float32))[directions],
                "repeated": np.sqrt(np.array(adaptation.repeated, np.float32))[directions],
                "size_ratio": np.tanh(np.array(adaptation.size_ratios, np.float32) / 2)[directions],
            }
            return {
                **{name: values for name, values in pairs.items() if values.ndim == 1 and name not in NOT_FEATURES},
                **adaptation.weights.features(pairs, by_part, identifying, meanings),
                **weaker_first(sides, -among_decoys["rival"]),
                **neighbours.of(*ends, beliefs),
                "regression": regression,
                "likeness": np.clip(likeness, -_SUREST, _SUREST),
                "earlier": np.clip(earlier, -_SUREST, _SUREST),
            }

        return features
