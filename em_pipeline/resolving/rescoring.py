"""The scores that a change gives or alters, under the fitted scorer.

A score depends on the pair's rivals, theirs on their own, and so on through the whole project. That is followed only
through likely pairs, so a score can differ a little from the one that scoring everything again would give.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from em_pipeline.core.pairs import Vectors, distinct, ends, from_keys, keys_of, label_of, pair_keys, places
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
        return _scored(self.pairs.touching(numbers, records))

    def every(self, records: NumberedRecords) -> pd.DataFrame:
        return _scored(self.pairs.every(records))

    def partners(self, numbers: Numbers, records: NumberedRecords, least: float) -> Numbers:
        """With these records themselves, if they have any."""
        pairs = self.touching(numbers, records)
        return records_of(pairs[pairs["score"].to_numpy() >= least])


def _scored(pairs: pd.DataFrame) -> pd.DataFrame:
    dropped = np.isnan(pairs["score"].to_numpy())
    return pairs[~dropped].reset_index(drop=True) if dropped.any() else pairs


@dataclass(frozen=True)
class Rescorer:
    before: Scores
    records: NumberedRecords
    vectors: Vectors
    candidates: PairTable
    labels: pd.DataFrame

    def new_scores(self, unsettled: Numbers) -> pd.DataFrame:
        """For all the candidates of the unsettled records, and for the scored pairs that those compete with."""
        records = self.records
        asked = self.candidates.touching(np.append(unsettled, records.originals(unsettled)), records)
        if self.before.scorer.by_cosine or asked.empty:
            return self._scored(asked, keys_of(asked), keys_of(asked), asked[:0])
        passed, likely = self._screened(asked)
        stirred = records_of(asked[likely])
        stirred = np.append(stirred, self.before.partners(stirred, records, LEAST_RIVAL))
        competing = self.before.touching(stirred, records)
        stale = distinct(np.append(keys_of(asked)[passed], keys_of(competing)))
        rivals = self.before.touching(records_of(from_keys(stale)), records)
        context = distinct(np.append(stale, keys_of(rivals)[rivals["score"].to_numpy() >= LEAST_RIVAL]))
        around = self.candidates.touching(records_of(from_keys(context)), records)
        had_scores = self.before.touching(records_of(asked), records)
        return self._scored(around, context, distinct(np.append(stale, keys_of(asked))), had_scores)

    def _screened(self, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Which pairs may be compared in full, and which of those are likely. It needs none of the records' values."""
        records, scorer = self.records, self.before.scorer
        around = self.candidates.touching(records_of(pairs), records)
        numbers = records_of(around)
        derived = records.derived.newest(numbers)
        left, right = (numbers.searchsorted(end) for end in ends(around))
        is_original = derived["original"] == numbers
        direct = is_original[left] & is_original[right]
        layout, count = records.layout, records.frequencies.record_count
        outline = Outline(records.sources(numbers), len(layout.sources), derived["word_count"], count)
        screen = Screen(outline, around.assign(left=left, right=right)[direct], scorer.decoys)
        rows = places(keys_of(around)[direct], keys_of(pairs))
        log_odds = np.full(len(pairs), np.inf)  # copies take their originals' scores
        log_odds[rows >= 0] = screen.log_odds(load_prior(scorer.prior).screen, rows[rows >= 0])
        labelled = ~np.isnan(label_of(pairs, self._labels_of_originals()))
        likely = (expit(log_odds) >= _LIKELY) & (rows >= 0)
        return (log_odds >= scorer.passing_mark) | labelled, likely | labelled

    def _labels_of_originals(self) -> pd.DataFrame:
        keys = pair_keys(*map(self.records.originals, ends(self.labels)))
        return from_keys(keys).assign(same=self.labels["same"].to_numpy())

    def _scored(
        self, candidates: pd.DataFrame, context: np.ndarray, stale: np.ndarray, had_scores: pd.DataFrame
    ) -> pd.DataFrame:
        """Compares the pairs of `context`, among the candidates, and returns those that are stale."""
        if not len(stale):
            return candidates[["left", "right", "found"]].assign(score=np.float32(0))
        excerpt = self.records.excerpt(records_of(candidates))
        here = excerpt.pairs_here(candidates.assign(compared=places(context, keys_of(candidates)) >= 0))
        given = excerpt.serialized, ExcerptVectors(self.vectors, excerpt.numbers), here
        scores = score_pairs(self.before.scorer, *given, excerpt.pairs_here(self.labels), here["compared"].to_numpy())
        scores = excerpt.pairs_by_number(scores)
        scores = scores[places(stale, keys_of(scores)) >= 0]
        keys = keys_of(had_scores)
        dropped = had_scores[(places(stale, keys) >= 0) & (places(keys_of(scores), keys) < 0)]
        return pd.concat([scores, dropped.assign(score=np.float32("nan"))]) if len(dropped) else scores
