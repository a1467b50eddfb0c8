"""The entities that one record would join, without adding it.

The record, its nearest neighbours and their own candidates form a miniature project. That goes through the fitted
scorer as any pairs do, with the whole project's word and value frequencies.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit

from em_pipeline.candidates.lexical import LexicalIndex
from em_pipeline.candidates.search import MOST_POSTINGS, NEIGHBOURS, searches, similarities
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.core.pairs import ends, keys_of, places
from em_pipeline.encoding.encoder import Encoder
from em_pipeline.records.serialized import Serialized, serialize_one
from em_pipeline.records.table import Positions
from em_pipeline.scoring.comparison import Comparer
from em_pipeline.scoring.prior import STAGES
from em_pipeline.scoring.rescoring import LEAST_RIVAL
from em_pipeline.scoring.scorer import Scorer, judge
from em_pipeline.scoring.screening import Screening, scored_directly


class Finder:
    """Holds the indexes in memory, so that each lookup after the first is quick."""

    def __init__(
        self,
        serialized: Serialized,
        encoder: Encoder,
        embeddings: np.ndarray,
        candidates: pd.DataFrame,
        scorer: Scorer,
        scores: pd.DataFrame,
        settings: MatchingSettings,
    ) -> None:
        self._serialized, self._encoder, self._embeddings = serialized, encoder, embeddings
        self._scorer, self._settings = scorer, settings
        if scorer.by_cosine:
            return
        # One query can afford to look up common words, and so needs no pairs of them.
        bags = [serialized.terms.words.vectors, serialized.terms.trigrams.vectors]
        self._indexes = [LexicalIndex(bags, indexed, MOST_POSTINGS) for indexed, _ in searches(serialized)]
        self._comparer = Comparer(serialized)
        pairs = candidates[scored_directly(serialized, candidates)]
        self._pairs = {name: pairs[name].to_numpy() for name in ("left", "right", "words", "trigrams", "evidence")}
        self._is_rival = places(keys_of(scores[scores["score"] >= LEAST_RIVAL]), keys_of(pairs)) >= 0
        cells = (np.concatenate(ends(pairs)), np.tile(np.arange(len(pairs)), 2))
        self._pairs_of = csr_array((np.ones(2 * len(pairs), bool), cells), shape=(len(serialized), len(pairs)))

    def _placed(self, record: Mapping[str, str]) -> dict[int, tuple[str, str]]:
        """For each field that the record fills: the value, and the source whose column it was given as."""
        columns = {
            spelling: (number, source)
            for number, field in reversed(list(enumerate(self._serialized.schema.fields)))
            for source, column in reversed(field.columns.items())
            for spelling in (column, f"{source}.{column}")
        }
        for column in record.keys() - columns.keys():
            compared = sorted(name for name in columns if name not in {f"{columns[name][1]}.{c}" for c in columns})
            hint = suggestion(column, compared) or f" The columns are: {', '.join(compared)}."
            raise PipelineError(f"No source has a compared column {column!r}.{hint}")
        return {columns[column][0]: (value, columns[column][1]) for column, value in record.items()}

    def scores(self, record: Mapping[str, str]) -> tuple[Positions, np.ndarray]:
        """Records that may match, and their scores."""
        row = serialize_one(self._placed(record), self._serialized.schema, self._settings)
        vector = self._encoder.model.encode([row.text])
        if self._scorer.by_cosine:
            return np.arange(len(self._embeddings)), self._embeddings @ vector[0]
        whole = self._serialized
        bags = whole.terms.vectors_of(row.values)
        found = [index.nearest(bags, np.zeros(1, np.int64), NEIGHBOURS)[1] for index in self._indexes]
        # For each source, the record poses as one of a source that is compared with it.
        poses, pose_of = np.unique(whole.compared.argmax(axis=1), return_inverse=True)
        neighbours = np.concatenate(found)
        stored = np.unique(self._pairs_of[neighbours].indices)
        pairs = {name: values[stored] for name, values in self._pairs.items()}
        members, renumbered = np.unique(
            np.concatenate([pairs["left"], pairs["right"], neighbours]), return_inverse=True
        )
        pairs["left"], pairs["right"], left = np.split(renumbered, [len(stored), 2 * len(stored)])
        right = len(members) + np.repeat(pose_of, list(map(len, found)))

        small = whole.excerpt(members, row, poses)
        asked = {"left": left, "right": right, **similarities(small.terms, left, right)}
        table = pd.DataFrame({name: np.append(values, asked[name]) for name, values in pairs.items()})
        screening = Screening(small, table, np.full(len(table), np.nan, np.float32))
        rows, log_odds = screening.passed(self._scorer.network(STAGES[0]))
        relevant = np.append(self._is_rival[stored], np.ones(len(left), bool))
        log_odds, rows = log_odds[relevant[rows]], rows & relevant
        embeddings = np.vstack([self._embeddings[members], np.repeat(vector, len(poses), axis=0)])
        evidence = screening.evidence(
            rows, Comparer(small, self._comparer), embeddings, details=self._scorer.correction is not None
        )
        scores = np.zeros(len(table))
        scores[rows] = expit(judge(self._scorer, small, evidence, log_odds))
        is_copy = whole.frame["content"].to_numpy()[neighbours] == row.content
        return neighbours, np.where(is_copy, 1, scores[len(stored) :])
