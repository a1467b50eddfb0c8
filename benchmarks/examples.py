"""A task as the prior's training sees it: searched once, and compared once, whichever networks are then tried on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from invented import MAKERS
from tasks import Task

from em_pipeline.candidates.search import find_candidates
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import ends
from em_pipeline.core.sharding import Columns, Held
from em_pipeline.encoding.static import DIMENSIONS, unit_rows
from em_pipeline.records.inference import infer_schema
from em_pipeline.records.serialized import Serialized, serialize
from em_pipeline.scoring.competition import Competition
from em_pipeline.scoring.network import Network
from em_pipeline.scoring.population import Population
from em_pipeline.scoring.rounds import Evidence
from em_pipeline.scoring.screening import Screening, passing_mark

NO_LABELS = pd.DataFrame({"left": [0], "right": [0], "same": [False], "chosen": [False]})[:0]
ROWS_OF_A_TASK = 2500
COST_OF_A_LOOK_ALIKE, LOOKS_ALIKE = 4, 0.4
DECISIVE = {
    **{f"{meaning}_differs": 0.5 for meaning in ("given", "suffix", "birth", "house", "unit", "size", "variant")},
    **{f"prose_{words}_unexplained_less": 0.6 for words in ("numbers", "qualifiers")},
    "identifier_differs": 0.45,
    "confusable_letters": 0.3,
}


class Rows(NamedTuple):
    """A sample of a task's pairs."""

    names: list[str]
    values: np.ndarray
    same: np.ndarray
    weights: np.ndarray


def sampled(same: np.ndarray, trigrams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask that favours the important pairs, and weights that undo the favour."""
    favour = np.where(same, 1, trigrams**2 + 0.05)
    chance = np.minimum(1, favour * ROWS_OF_A_TASK / max(favour.sum(), 1))
    rows = np.random.default_rng(0).random(len(same)) < chance
    return rows, 1 / chance[rows]


def as_rows(features: Columns, same: np.ndarray, weights: np.ndarray) -> Rows:
    return Rows(list(features), np.column_stack(list(features.values())).astype(np.float32), same, weights)


@dataclass
class Searched:
    set_name: str
    shape: str
    serialized: Serialized
    candidates: pd.DataFrame
    entities: np.ndarray

    @classmethod
    def of(cls, task: Task) -> "Searched":
        records, entities = task.records()
        settings = MatchingSettings()
        serialized = serialize(records, infer_schema(records, settings), settings)
        # Tuning an encoder for each task would take longer than all else, and adds few candidates.
        trigrams = serialized.terms.trigrams.vectors
        vectors = unit_rows(trigrams @ np.random.default_rng(0).standard_normal((trigrams.shape[1], DIMENSIONS), "f"))
        candidates = find_candidates(serialized, vectors, NO_LABELS)
        return cls(task.set_name, task.shape, serialized, candidates, entities)

    def light(self) -> "Searched":
        """Without the term tables, which can be worked out again."""
        return replace(self, serialized=replace(self.serialized))

    def screening(self) -> tuple[Screening, np.ndarray]:
        """With the truth about each of its pairs."""
        screening = Screening.of(self.serialized, self.candidates, NO_LABELS)
        left, right = ends(screening.pairs)
        return screening, self.entities[left] == self.entities[right]

    def screen_rows(self) -> Rows:
        screening, same = self.screening()
        rows, weights = sampled(same, screening.pairs["trigrams"].to_numpy())
        return as_rows(screening.features(*(column[rows] for column in screening.columns)), same[rows], weights)


@dataclass
class Compared:
    """The pairs of a task that any of the screens passes."""

    same: np.ndarray
    features: Columns
    marks: dict[str, float]  # each screen's passing mark
    source_numbers: np.ndarray
    population: Population
    identifying: float
    meanings: np.ndarray
    is_invented: bool

    @classmethod
    def of(cls, task: Searched, screens: dict[str, Network]) -> "Compared":
        screening, same = task.light().screening()
        serialized = screening.serialized
        log_odds = {name: screening.log_odds(screen) for name, screen in screens.items()}
        marks = {name: passing_mark(values, serialized.record_count) for name, values in log_odds.items()}
        rows = np.any([screening.passed(log_odds[name], mark) for name, mark in marks.items()], axis=0)
        evidence = screening.evidence(rows)
        features = evidence.features.map(dict, [], "Gathering")
        context = serialized.source_numbers, Population.of(serialized)
        return cls(
            same[rows], features, marks, *context, evidence.identifying, evidence.meanings, task.set_name in MAKERS
        )

    def sample(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `sampled`, among these rows. An invented table's truth is certain, so a look-alike that differs in
        something decisive counts for more there: merging it is the mistake that users mind most."""
        drawn, weights = sampled(self.same[rows], self.features["trigrams"][rows])
        differs = np.any([self.features[name][rows[drawn]] >= least for name, least in DECISIVE.items()], axis=0)
        looks_alike = self.features["explained_less"][rows[drawn]] >= LOOKS_ALIKE
        is_costly = self.is_invented & differs & looks_alike & ~self.same[rows[drawn]]
        return drawn, weights * np.where(is_costly, COST_OF_A_LOOK_ALIKE, 1)

    def evidence(self, rows: np.ndarray) -> Evidence:
        def features(rows: np.ndarray) -> Columns:
            return {name: values[rows] for name, values in self.features.items()}

        competition = Competition(self.features["left"][rows], self.features["right"][rows], self.source_numbers)
        known = self.features["known"][rows]
        return Evidence(Held(features, [rows], "Loading"), competition, self.identifying, self.meanings, known)
