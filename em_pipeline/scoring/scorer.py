"""Fitting the scorer to a project's data, and scoring candidates with it.

The prior scores every pair with no labels, and labels teach on top of it. A scorer `by_cosine` fits nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import expit

from em_pipeline.candidates.search import between_originals
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.memory import release_memory
from em_pipeline.core.pairs import Vectors, cosines, ends, keys_of, places, positions_of, touching
from em_pipeline.records.serialized import Serialized
from em_pipeline.scoring.competition import Competition
from em_pipeline.scoring.decoys import Decoys
from em_pipeline.scoring.population import Population
from em_pipeline.scoring.prior import ROUNDS, Prior, load_prior
from em_pipeline.scoring.rounds import Adaptation, Beliefs, Evidence, Round, Sample
from em_pipeline.scoring.screening import Screening, labels_between_originals, passing_mark, scored_directly
from em_pipeline.scoring.sieve import Sieve
from em_pipeline.scoring.teaching import Teaching

# A source has duplicates when this share of the records that match in it match more than one of its records.
_SHARE_WITH_DUPLICATES = 0.03
_CHANCE_OF_A_WIDER_MEANING = 0.015


class Scorer(BaseModel):
    by_cosine: bool = False
    prior: str | None = None
    decoys: Decoys | None = None  # the screen's
    passing_mark: float = 0  # the screen's log-odds from which a pair is compared in full
    sieve: Sieve = Sieve()
    reference: int | None = None  # the source's number
    adaptations: list[Adaptation] = []
    teaching: Teaching = Teaching()
    duplicates: dict[str, bool] = {}  # whether each source holds duplicates of its own
    summary: dict[str, str | int | float] = {}

    @property
    def needs_details(self) -> bool:
        return self.teaching.correction is not None


def candidate_scores(
    serialized: Serialized, candidates: pd.DataFrame, pairs: pd.DataFrame, values: np.ndarray
) -> pd.DataFrame:
    """The candidates that were scored in full, or stand for one that was, or are copies."""
    at = places(keys_of(pairs), between_originals(serialized, candidates))
    contents = [serialized.contents[end] for end in positions_of(candidates)]
    exact = np.equal(*contents) & (contents[0] != 0)
    rows = np.flatnonzero(exact | (at >= 0))
    columns = {name: candidates[name].to_numpy()[rows] for name in ("left", "right", "found")}
    columns["score"] = np.where(exact[rows], 1, np.append(values, 0)[at[rows]]).astype(np.float32)
    return pd.DataFrame(columns, copy=False)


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


class _Compared(NamedTuple):
    """The pairs that get past the screen and the sieve, with all that the rounds need."""

    pairs: pd.DataFrame
    screened: np.ndarray  # their log-odds
    evidence: Evidence
    population: Population
    sample: Sample


def _fit_screens(
    serialized: Serialized, embeddings: Vectors, candidates: pd.DataFrame, labels: pd.DataFrame, prior: Prior
) -> tuple[Scorer, _Compared]:
    screening = Screening.of(serialized, candidates, labels)
    screened = screening.log_odds(prior.screen)
    mark = passing_mark(screened, serialized.record_count)
    passed = screening.passed(screened, mark)
    release_memory()
    sieve, whole = Sieve.fit(screening, screened, passed, prior.likeness)
    rows = sieve.passed(screening, screened, passed) | (passed & touching(screening.pairs, whole))
    release_memory()
    evidence = screening.evidence(rows, None if labels.empty else embeddings)
    population, sample = Population.of(serialized), Sample(whole, int(passed.sum()))
    scorer = Scorer(decoys=screening.decoys, passing_mark=mark, sieve=sieve)
    return scorer, _Compared(screening.pairs[rows], screened[rows], evidence, population, sample)


def fit_scorer(
    serialized: Serialized,
    embeddings: Vectors,
    candidates: pd.DataFrame,
    labels: pd.DataFrame,
    settings: MatchingSettings,
) -> tuple[Scorer, pd.DataFrame]:
    """The scorer, and its scores. A labelled pair's score comes from a model that was not shown its label."""
    prior = load_prior(settings.prior)
    scorer, (pairs, screened, evidence, population, sample) = _fit_screens(
        serialized, embeddings, candidates, labels, prior
    )
    release_memory()
    scorer.prior = settings.prior
    scorer.reference = serialized.layout.sources.index(settings.reference) if settings.reference else None

    def adapted(_: int, beliefs: Beliefs, is_last: bool) -> Round:
        latest = Round.adapted(evidence, beliefs, population, is_last, sample)
        scorer.adaptations.append(latest.adaptation)
        return latest

    latest, log_odds = _rounds(prior, evidence, screened, adapted, scorer.reference)
    answered = ~np.isnan(labels_between_originals(serialized, pairs, labels[labels["chosen"]]))
    scorer.teaching, log_odds = Teaching.fit(serialized, latest, prior.rounds[-1].features, log_odds, answered)
    release_memory()
    scores = candidate_scores(serialized, candidates, pairs, expit(log_odds))
    scorer.duplicates = _with_duplicates(serialized, scores, settings)
    scorer.summary = {
        "score": "prior, corrected by labels" if scorer.teaching != Teaching() else "prior, adapted to the data",
        "pairs_compared_in_full": len(pairs),
        "expected_matches": round(float(scores["score"].sum())),
    }
    return scorer, scores


def fit_cosine(
    serialized: Serialized, embeddings: Vectors, candidates: pd.DataFrame, labels: pd.DataFrame
) -> tuple[Scorer, pd.DataFrame]:
    scorer = Scorer(by_cosine=True, summary={"score": "cosine"})
    return scorer, score_pairs(scorer, serialized, embeddings, candidates, labels)


def score_pairs(
    scorer: Scorer,
    serialized: Serialized,
    embeddings: Vectors,
    candidates: pd.DataFrame,
    labels: pd.DataFrame,
    compared: np.ndarray | None = None,
) -> pd.DataFrame:
    """Under a fitted scorer. Candidates outside the mask `compared` count only as competition for the screen."""
    if scorer.by_cosine:
        return candidates[["left", "right", "found"]].assign(score=np.minimum(cosines(embeddings, candidates), 1))
    prior, screening = load_prior(scorer.prior), Screening.of(serialized, candidates, labels, scorer.decoys)
    wanted = (
        np.ones(len(screening.pairs), bool) if compared is None else compared[scored_directly(serialized, candidates)]
    )
    screened = np.full(len(wanted), -np.inf, np.float32)
    screened[wanted] = screening.log_odds(prior.screen, wanted)
    rows = screening.passed(screened, scorer.passing_mark) & wanted
    if rows.any():
        rows = scorer.sieve.passed(screening, screened, rows)
    log_odds = screened[rows]
    if rows.any():
        evidence = screening.evidence(rows, embeddings if scorer.needs_details else None)

        def fitted(number: int, beliefs: Beliefs, is_last: bool) -> Round:
            return Round.under(evidence, beliefs, scorer.adaptations[number], is_last)

        log_odds = scorer.teaching.apply(serialized, *_rounds(prior, evidence, log_odds, fitted, scorer.reference))
    return candidate_scores(serialized, candidates, screening.pairs[rows], expit(log_odds))


def _hedged(log_odds: np.ndarray, screened: np.ndarray) -> np.ndarray:
    """The user may mean more by "same" than the prior does, a household for instance. So a pair that stands far above
    its rivals keeps a small chance, which is enough for review to ask about it."""
    return np.maximum(log_odds, np.log(_CHANCE_OF_A_WIDER_MEANING * expit(screened) + 1e-9))


def _anchored(log_odds: np.ndarray, first: Beliefs, competition: Competition, reference: int | None) -> np.ndarray:
    """Most of a reference list is never asked for, and the rounds can take that for a sign that nothing matches. So
    they may not take a pair with the list below both its likeness and the belief that they started from."""
    if reference is None:
        return log_odds
    is_listed = competition.sources.numbers == reference
    floor = np.minimum(first.likeness, first.earlier)
    return np.where(is_listed[competition.left] != is_listed[competition.right], np.maximum(log_odds, floor), log_odds)


def _rounds(
    prior: Prior,
    evidence: Evidence,
    screened: np.ndarray,
    round_of: Callable[[int, Beliefs, bool], Round],
    reference: int | None,
) -> tuple[Round, np.ndarray]:
    """The last round, and its log-odds."""
    beliefs = first = Beliefs.first(screened, evidence.likeness(prior.likeness))
    for number, network in enumerate(prior.rounds):
        latest = round_of(number, beliefs, number == ROUNDS - 1)
        beliefs = Beliefs(beliefs.likeness, latest.log_odds(network))
    return latest, _anchored(_hedged(beliefs.earlier, screened), first, evidence.competition, reference)
