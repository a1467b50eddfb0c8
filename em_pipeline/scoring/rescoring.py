"""Scoring again after some records have changed, under the same scorer, at a cost that follows the change."""

import numpy as np
import pandas as pd
from scipy.special import expit

from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.core.pairs import carried, ends, from_keys, keys_of, places, touching
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.table import Earlier
from em_pipeline.scoring.prior import ROUNDS, load_prior
from em_pipeline.scoring.scorer import Scorer, candidate_scores, cosine_scores, judge
from em_pipeline.scoring.screening import Screening

LEAST_RIVAL = 0.05  # a pair with a lower probability is no competition for another


def _records_of(count: int, *tables: pd.DataFrame) -> np.ndarray:
    """A mask, with a spare last place for the -1 of a record that has gone."""
    mask = np.zeros(count + 1, bool)
    for table in tables:
        mask[np.concatenate(ends(table))] = True
    return mask


def _within_reach(candidates: pd.DataFrame, changed: np.ndarray, likely: pd.DataFrame) -> np.ndarray:
    """The changed records, their candidates, and the records that the scores of those depend on."""
    reached = changed | _records_of(len(changed) - 1, candidates[touching(candidates, changed)])
    for _ in range(ROUNDS + 1):
        reached |= _records_of(len(changed) - 1, likely[touching(likely, reached)])
    return reached


def score_pairs(
    scorer: Scorer,
    serialized: Serialized,
    embeddings: np.ndarray,
    candidates: pd.DataFrame,
    labels: pd.DataFrame,
    earlier: Earlier[pd.DataFrame],
) -> pd.DataFrame:
    """Scores the new pairs, and the pairs that have gained or lost a plausible rival. The rest keep their scores."""
    if scorer.by_cosine:
        return cosine_scores(embeddings, candidates)
    count, before = len(serialized), carried(earlier.result, earlier.positions)
    whole, likely = (before["left"] >= 0) & (before["right"] >= 0), before["score"] >= LEAST_RIVAL
    bereft, standing = _records_of(count, before[~whole & likely]), before[whole]
    reached = _within_reach(candidates, bereft | np.append(earlier.positions < 0, False), before[whole & likely])

    screening = Screening.of(serialized, candidates[touching(candidates, reached)], labels, scorer.decoys)
    screened = screening.log_odds(load_prior(scorer.prior).screen)
    inside = ~touching(screening.pairs, ~reached)  # the other pairs are here only as competition
    kept = screening.passed(screened, scorer.passing_mark) & inside
    log_odds = screened[kept]
    pairs = screening.pairs.loc[kept, ["left", "right"]]
    old = np.append(standing["score"], np.nan)[places(keys_of(standing), keys_of(pairs))]
    plausible = np.fmax(old, expit(log_odds)) >= LEAST_RIVAL
    context = stale = np.isnan(old) | touching(pairs, bereft | _records_of(count, pairs[np.isnan(old) & plausible]))
    for _ in range(ROUNDS):  # each round looks one step further, to rivals and then to their rivals
        context = context | plausible & touching(pairs, _records_of(count, pairs[context]))
    kept[kept] = context
    evidence = screening.evidence(kept, Comparer(serialized), embeddings, details=scorer.needs_details)
    rescored = expit(judge(scorer, serialized, evidence, log_odds[context]))[stale[context]]

    keys, newest = np.unique(np.append(keys_of(pairs[stale]), keys_of(standing)), return_index=True)
    return candidate_scores(serialized, candidates, from_keys(keys), np.append(rescored, standing["score"])[newest])
