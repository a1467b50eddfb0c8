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
from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.core.pairs import Positions, ends, keys_of, places
from em_pipeline.encoding.encoder import Encoder
from em_pipeline.records.serialized import Serialized, serialize_one, term_cells
from em_pipeline.scoring.prior import load_prior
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

    def _placed(self, record: Mapping[str, str]) -> dict[str, dict[str, str]]:
        """The record's cells, each under every source that has a column of that name."""
        fields = self._serialized.schema.fields
        columns = [(source, name) for field in fields for source, names in field.columns.items() for name in names]
        placed: dict[str, dict[str, str]] = {}
        for given, value in record.items():
            places = [(source, name) for source, name in columns if given in (name, f"{source}.{name}")]
            if not places:
                compared = sorted({name for _, name in columns})
                hint = suggestion(given, compared) or f" The columns are: {', '.join(compared)}."
                raise PipelineError(f"No source has a compared column {given!r}.{hint}")
            for source, name in places:
                placed.setdefault(source, {})[name] = value
        return placed

    def scores(self, record: Mapping[str, str]) -> tuple[Positions, np.ndarray]:
        """Records that may match, and their scores."""
        row = serialize_one(self._placed(record), self._serialized.schema, self._settings)
        vector = self._encoder.model.encode(row["text"])
        if self._scorer.by_cosine:
            return np.arange(len(self._embeddings)), self._embeddings @ vector[0]
        whole = self._serialized
        bags = whole.terms.vectors_of(term_cells(row, whole.schema))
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
        screening = Screening(small, table, np.full(len(table), np.nan, np.float32), self._scorer.decoys)
        screened = screening.log_odds(load_prior(self._scorer.prior).screen)
        relevant = np.append(self._is_rival[stored], np.ones(len(left), bool))
        rows = screening.passed(screened, self._scorer.passing_mark) & relevant
        embeddings = np.vstack([self._embeddings[members], np.repeat(vector, len(poses), axis=0)])
        evidence = screening.evidence(
            rows, Comparer(small, self._comparer), embeddings, details=self._scorer.needs_details
        )
        scores = np.zeros(len(table))
        scores[rows] = expit(judge(self._scorer, small, evidence, screened[rows]))
        is_copy = whole.frame["content"].to_numpy()[neighbours] == row["content"].item()
        return neighbours, np.where(is_copy, 1, scores[len(stored) :])
