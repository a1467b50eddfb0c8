"""Checks of what the stages compute. Each looks only at counts, at a sample, or at what the run has changed."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from em_pipeline.core.rules import Check, Rule, listed
from em_pipeline.thresholds.tuning import POOR_F1, Threshold

SAMPLED_RECORDS = 64  # that the tuned encoder is tried on
FEWEST_TO_JUDGE = 10
SAME_DIRECTION = 0.9999  # the cosine of two vectors that no search could tell apart
LARGEST_PAGE = 25_000_000  # bytes
FETCHES = re.compile(rb"<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)=[\"']?(?:https?:)?//", re.IGNORECASE)
REBUILD = "Delete the project's .cache/ folder, and run it again."

EVERY_RECORD_INDEXED = Rule(name="every_record_indexed", description="The indexes hold exactly the current records.")
TELLS_RECORDS_APART = Rule(
    name="tells_records_apart", description="Records that differ get vectors that differ.", blocking=False
)
TRAINING_CONVERGED = Rule(name="training_converged", description="Every vector that was trained is finite.")
SCORES_FINITE = Rule(name="scores_finite", description="Every pair that was scored has a finite score.")
SEPARATES = Rule(name="separates", description="The threshold parts matches from non-matches.", blocking=False)
ONE_ENTITY_A_RECORD = Rule(name="one_entity_a_record", description="Every current record is in exactly one entity.")
SELF_CONTAINED = Rule(name="self_contained", description="The page, which shows records, loads nothing from elsewhere.")
OPENS_QUICKLY = Rule(name="opens_quickly", description="The page is small enough for a browser.", blocking=False)
ROWS_ARRIVED = Rule(name="rows_arrived", description="Each table has as many rows as its file.", blocking=False)

PAGE_RULES = [SELF_CONTAINED, OPENS_QUICKLY]


def check_indexed(indexed: int, records: int) -> Check:
    problem = f"The indexes hold {indexed:,} records, and the record log {records:,}. {REBUILD}"
    return EVERY_RECORD_INDEXED.outcome(problem if indexed != records else None)


def texts_to_try(texts: pd.Series) -> pd.Series:
    """Distinct ones, from all over the table."""
    sample = texts.iloc[:: len(texts) // SAMPLED_RECORDS + 1].drop_duplicates()
    return sample[sample.str.strip() != ""]


def check_encoder(vectors: np.ndarray) -> Check:
    """`vectors` are those of `texts_to_try`. They are all zero if the encoder knows none of the words."""
    cosines = vectors @ vectors.T
    are_alike = not cosines.any() or (cosines > SAME_DIRECTION).all()
    problem = (
        f"The encoder gives {len(vectors):,} different records the same vector, so its search finds nothing useful. "
        "Choose another `matching.encoder` in pipeline.yaml, or fewer `matching.epochs`."
    )
    return TELLS_RECORDS_APART.outcome(problem if len(vectors) >= FEWEST_TO_JUDGE and are_alike else None)


def check_graph_training(diverged: int) -> Check:
    problem = (
        f"Training left {diverged:,} of the graph's vectors with numbers that are not finite. Lower "
        "`graph.learning_rate` in pipeline.yaml."
    )
    return TRAINING_CONVERGED.outcome(problem if diverged else None)


def check_scores(scores: pd.Series) -> Check:
    count = int((~np.isfinite(scores.to_numpy())).sum())
    problem = (
        f"{count:,} pairs have a score that is not a finite number, and would never match. If pipeline.yaml names a "
        f"`matching.prior`, train that again. Otherwise: {REBUILD}"
    )
    return SCORES_FINITE.outcome(problem if count else None)


def check_threshold(threshold: Threshold) -> Check:
    """Without labels, a low F1 at every threshold says only that the tables have little in common."""
    advice = "Check `threshold`, `precision` and `recall` under `matching` in pipeline.yaml."
    if threshold.better is not None:
        return SEPARATES.outcome(
            f"By the scores, the threshold {threshold.value:.4g} parts matches from non-matches far worse than "
            f"{threshold.better:.2f} would. {advice}"
        )
    if threshold.f1 is None or threshold.f1 >= POOR_F1:
        return SEPARATES.outcome()
    best = max(threshold.curve, key=lambda point: point.f1, default=None)
    finding = f"At the threshold {threshold.value:.4g}, F1 is only {threshold.f1:.0%} on the labelled pairs."
    if best and best.f1 >= POOR_F1:
        return SEPARATES.outcome(f"{finding} At {best.threshold:.2f} it would be {best.f1:.0%}. {advice}")
    return SEPARATES.outcome(f"{finding} Check the labels, and `matching.fields` in pipeline.yaml.")


def check_membership(members: int, records: int) -> Check:
    """`members` is the sum of the entities' sizes."""
    problem = f"The entities hold {members:,} records, and the record log {records:,}. {REBUILD}"
    return ONE_ENTITY_A_RECORD.outcome(problem if members != records else None)


def check_page(page: bytes) -> list[Check]:
    fetching = "The report would load something from another site, which could then read the records that it shows."
    large = (
        f"The report has {len(page) / 1e6:,.0f} MB, so a browser will be slow to open it. If a column holds whole "
        "documents, leave it out of the source."
    )
    return [
        SELF_CONTAINED.outcome(fetching if FETCHES.search(page) else None),
        OPENS_QUICKLY.outcome(large if len(page) > LARGEST_PAGE else None),
    ]


def check_database(counts: Mapping[str, int], expected: Mapping[str, int]) -> Check:
    wrong = [
        f"{name} has {counts.get(name, 0):,}, not {rows:,}"
        for name, rows in expected.items()
        if counts.get(name) != rows
    ]
    problem = (
        f"The database does not show the rows that were just written: {listed(wrong)}. Look for a trigger, a row "
        "security policy or another writer on those tables."
    )
    return ROWS_ARRIVED.outcome(problem if wrong else None)
