"""The scores that a change gives or alters, under the fitted scorer.

A score depends on the pair's rivals, theirs on their own, and so on through the whole project. That is followed only
through likely pairs, so a score can differ a little from the one that scoring everything again would give.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from em_pipeline.core.pairs import Vectors, distinct, ends, keys_of, pair_keys, places, sides, where
from em_pipeline.core.sharding import Columns
from em_pipeline.resolving.excerpt import Numbers
from em_pipeline.resolving.numbered import NumberedRecords
from em_pipeline.resolving.pair_table import PairTable, records_of
from em_pipeline.resolving.vectors import ExcerptVectors
from em_pipeline.scoring.prior import load_prior
from em_pipeline.scoring.scorer import Scorer, score_pairs
from em_pipeline.scoring.screening import Outline, Screen

LEAST_RIVAL = 0.2  # a pair with a lower score is no competition for another
_LIKELY = 0.05  # by the screen, which underrates many matches


@dataclass(frozen=True)
class Scores:
    scorer: Scorer
    pairs: PairTable  # a pair that the screen has dropped since has no number for its score

    def touching(self, numbers: Numbers, records: NumberedRecords) -> pd.DataFrame:
        return pd.DataFrame(self.columns_touching(numbers, records), copy=False)

    def columns_touching(self, numbers: Numbers, records: NumberedRecords, least: float = -np.inf) -> Columns:
        pairs = self.pairs.columns_touching(numbers, records)
        return where(pairs, pairs["score"] >= least)

    def every(self, records: NumberedRecords) -> pd.DataFrame:
        pairs = self.pairs.every(records)
        dropped = np.isnan(pairs["score"].to_numpy())
        return pairs[~dropped].reset_index(drop=True) if dropped.any() else pairs

    def partners(self, numbers: Numbers, records: NumberedRecords, least: float) -> Numbers:
        """With these records themselves, if they have any."""
        return records_of(self.columns_touching(numbers, records, least))


@dataclass(frozen=True)
class Rescorer:
    before: Scores
    records: NumberedRecords
    vectors: Vectors
    candidates: PairTable
    labels: pd.DataFrame

    def new_scores(self, unsettled: Numbers) -> pd.DataFrame:
        """For all the candidates of the unsettled records, and for the scored pairs that those compete with."""
        records, before = self.records, self.before
        asked = self.candidates.columns_touching(np.append(unsettled, records.originals(unsettled)), records)
        keys = keys_of(asked)
        if before.scorer.by_cosine or not len(keys):
            return self._scored(asked, keys, keys)
        passed, likely = self._screened(asked)
        stirred = records_of(where(asked, likely))
        stirred = np.append(stirred, before.partners(stirred, records, LEAST_RIVAL))
        competing = before.columns_touching(stirred, records)
        stale = distinct(np.append(keys[passed], keys_of(competing)))
        rivals = before.columns_touching(records_of(sides(stale)), records, LEAST_RIVAL)
        context = distinct(np.append(stale, keys_of(rivals)))
        around = self.candidates.columns_touching(records_of(sides(context)), records)
        stale = distinct(np.append(stale, keys))
        scores = self._scored(around, context, stale)
        return _with_dropped(scores, stale, had_scores=before.columns_touching(records_of(asked), records))

    def _screened(self, pairs: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Which pairs may be compared in full, and which of those are likely. It needs none of the records' values."""
        records, scorer = self.records, self.before.scorer
        around = self.candidates.columns_touching(records_of(pairs), records)
        numbers = records_of(around)
        derived = records.derived.newest(numbers)
        left, right = (numbers.searchsorted(end) for end in ends(around))
        is_original = derived["original"] == numbers
        direct = is_original[left] & is_original[right]
        layout, count = records.layout, records.frequencies.record_count
        outline = Outline(records.sources(numbers), len(layout.sources), derived["word_count"], count)
        screen = Screen(outline, where(around | {"left": left, "right": right}, direct), scorer.decoys)
        rows = places(keys_of(around)[direct], keys_of(pairs))
        log_odds = np.full(len(rows), np.inf)  # copies take their originals' scores
        log_odds[rows >= 0] = screen.log_odds(load_prior(scorer.prior).screen, rows[rows >= 0])
        labelled = np.isin(keys_of(pairs), pair_keys(*map(records.originals, ends(self.labels))))
        likely = (expit(log_odds) >= _LIKELY) & (rows >= 0)
        return (log_odds >= scorer.passing_mark) | labelled, likely | labelled

    def _scored(self, candidates: Columns, context: np.ndarray, stale: np.ndarray) -> pd.DataFrame:
        """Compares the pairs of `context`, among the candidates, and returns those that are stale."""
        if not len(stale):
            return pd.DataFrame(candidates)[["left", "right", "found"]].assign(score=np.float32(0))
        excerpt = self.records.excerpt(records_of(candidates))
        here = excerpt.pairs_here(candidates | {"compared": places(context, keys_of(candidates)) >= 0})
        given = excerpt.serialized, ExcerptVectors(self.vectors, excerpt.numbers), here
        scores = score_pairs(self.before.scorer, *given, excerpt.pairs_here(self.labels), here["compared"].to_numpy())
        scores = excerpt.pairs_by_number(scores)
        return scores[places(stale, keys_of(scores)) >= 0]


def _with_dropped(scores: pd.DataFrame, stale: np.ndarray, had_scores: Columns) -> pd.DataFrame:
    """With the stale pairs that had a score, and have none now."""
    keys = keys_of(had_scores)
    is_dropped = (places(stale, keys) >= 0) & (places(keys_of(scores), keys) < 0)
    if not is_dropped.any():
        return scores
    return pd.concat([scores, pd.DataFrame(where(had_scores, is_dropped)).assign(score=np.float32("nan"))])
