"""Fitting the scorer to a project's data, and scoring candidates with it.

The prior scores every pair with no labels, and labels fit a correction on top of it. Under `method: em-join` the score
is the cosine and nothing is fitted.
"""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import expit

from em_pipeline.candidates.search import between_originals, searches
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import ends, keys_of, places, row_dots
from em_pipeline.records.serialized import Serialized
from em_pipeline.scoring.comparison import Comparer
from em_pipeline.scoring.correction import Correction, fit_correction
from em_pipeline.scoring.network import Network, load_network
from em_pipeline.scoring.prior import SHIPPED, STAGES, Adaptation, Evidence, Round
from em_pipeline.scoring.screening import Screening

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
    rows, log_odds = screening.passed(scorer.network(STAGES[0]))
    evidence = screening.evidence(rows, comparer, embeddings, details=not labels.empty)
    levels, sizes = random_levels(serialized, comparer), source_sizes(serialized)
    for stage in STAGES[1:]:
        latest = Round.adapted(evidence, log_odds, levels, sizes, last=stage == STAGES[-1])
        scorer.adaptations.append(latest.adaptation)
        log_odds = latest.log_odds(scorer.network(stage))
    if not labels.empty:
        scorer.correction, log_odds = fit_correction(serialized.terms, latest, log_odds)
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
        latest = Round.under(evidence, log_odds, adaptation, last=stage == STAGES[-1])
        log_odds = latest.log_odds(scorer.network(stage))
    return scorer.correction.apply(serialized.terms, latest, log_odds) if scorer.correction else log_odds
