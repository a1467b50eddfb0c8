"""What a change to the records would do. A run or a partition commits the proposal, and a lookup discards it.

Each step is worked out when it is first asked for, from the stored state and the steps before it. Its cost follows the
records that the change touches, and not the size of the project.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from em_pipeline.config.golden import GoldenSettings
from em_pipeline.core.pairs import Positions, keys_of, pair_keys
from em_pipeline.encoding.encoder import Encoder
from em_pipeline.entities.ids import Assign, Assignment, assign_ids
from em_pipeline.entities.linking import Linkage
from em_pipeline.entities.rules import Rules
from em_pipeline.resolving.excerpt import Excerpt, Numbers
from em_pipeline.resolving.golden_table import Golden
from em_pipeline.resolving.grouping import Entities, Relation, chains_of
from em_pipeline.resolving.methods import Method
from em_pipeline.resolving.numbered import Arrivals, NumberedRecords, Renumbering
from em_pipeline.resolving.pair_table import records_of
from em_pipeline.resolving.rescoring import LEAST_RIVAL, Rescorer, Scores
from em_pipeline.resolving.rule_index import RuleChange
from em_pipeline.resolving.searching import Candidates, Embeddings, Searcher
from em_pipeline.resolving.vectors import RecordVectors, encoded
from em_pipeline.thresholds.tuning import Threshold


class State(Protocol):
    """What is stored. A step reads only its own part and those before it."""

    @property
    def records(self) -> NumberedRecords: ...
    @property
    def labels(self) -> pd.DataFrame: ...
    @property
    def encoder(self) -> Encoder: ...
    @property
    def embeddings(self) -> Embeddings: ...
    @property
    def candidates(self) -> Candidates: ...
    @property
    def scores(self) -> Scores: ...
    @property
    def threshold(self) -> Threshold: ...
    @property
    def relation(self) -> Relation: ...
    @property
    def entities(self) -> Entities: ...
    @property
    def golden(self) -> Golden: ...


@dataclass(frozen=True)
class Proposal:
    before: State
    method: Method
    arrivals: Arrivals
    leaving: Numbers  # deleted or replaced
    # Both are asked for once the records have their numbers, and give pairs of those.
    labels_among: Callable[[NumberedRecords], pd.DataFrame]
    proposed_among: Callable[[NumberedRecords], Positions] = lambda records: np.empty(0, np.int64)
    assign: Assign = assign_ids
    rule_values: pd.DataFrame | None = None  # of an arrival that is in no source, and so has no cells

    @cached_property
    def change(self) -> Renumbering:
        return self.before.records.after(self.arrivals, self.leaving)

    @property
    def records(self) -> NumberedRecords:
        return self.change.records

    @cached_property
    def labels(self) -> pd.DataFrame:
        return self.labels_among(self.records)

    @cached_property
    def embeddings(self) -> Embeddings:
        if not len(fresh := self.change.fresh):
            return self.before.embeddings
        return self.before.embeddings.plus(fresh, encoded(self.before.encoder, self.records, fresh))

    @cached_property
    def new_candidates(self) -> pd.DataFrame:
        new_labels = self.labels[~np.isin(keys_of(self.labels), keys_of(self.before.labels))]
        return self._searcher.new_pairs(self.proposed_among(self.records), new_labels)

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self.before.candidates.pairs.plus(self.new_candidates), self._searcher.postings)

    @cached_property
    def new_scores(self) -> pd.DataFrame:
        unsettled = np.concatenate([self.change.fresh, self._bereft(LEAST_RIVAL), self._relabelled])
        rescorer = Rescorer(self.before.scores, self.records, self._vectors, self.candidates.pairs, self.labels)
        return rescorer.new_scores(unsettled)

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.before.scores.scorer, self.before.scores.pairs.plus(self.new_scores))

    @cached_property
    def rules(self) -> RuleChange:
        return self.before.relation.rules.after(self.change, self.rule_values)

    @cached_property
    def touched(self) -> Excerpt:
        """The records that are clustered again. Every entity, old or new, is wholly among them or not at all."""
        seeds = [self.change.fresh, self._bereft(-np.inf), self._relabelled, records_of(self.new_scores)]
        links = self.scores, self.before.threshold.value, self.labels, self.rules.index
        return self.records.excerpt(chains_of(np.concatenate([*seeds, self.rules.stirred]), self.records, *links))

    @cached_property
    def formerly(self) -> Excerpt:
        """The same records as they were, with those that have gone."""
        staying = self.touched.numbers[self.touched.numbers < len(self.before.records)]
        return self.before.records.excerpt(staying, self.change.gone)

    @cached_property
    def linkage(self) -> Linkage:
        touched = self.touched
        scores, labels = map(
            touched.pairs_here, (self.scores.columns_touching(touched.numbers, self.records), self.labels)
        )
        return self.method.link(
            touched.serialized, scores, self.before.threshold.value, labels, rules=self.touched_rules
        )

    @cached_property
    def touched_rules(self) -> Rules:
        return self.rules.index.rules(self.touched)

    @cached_property
    def relation(self) -> Relation:
        return self.before.relation.plus(self.touched, self.linkage, self.rules.index)

    @cached_property
    def former_ids(self) -> pd.DataFrame:
        return self.formerly.keys.assign(entity_id=self.before.entities.of(self.formerly.numbers))

    @cached_property
    def assignment(self) -> Assignment:
        current = self.touched.keys.assign(group=self.linkage.groups)
        return self.assign(current, self.former_ids, self.before.entities.census.next_id)

    @cached_property
    def entities(self) -> Entities:
        before, ids = self.before.entities, self.assignment.entity_ids
        now = self.touched.keys.assign(entity_id=pd.array(ids, "Int64"))
        both = now.merge(self.former_ids, "outer", ["source", "id"], suffixes=("", "_before"))
        reassigned = both.loc[(both["entity_id"] != both["entity_id_before"]).fillna(True), now.columns]
        census = before.census.after(self.former_ids["entity_id"].to_numpy(), self.assignment)
        numbered = before.ids.plus(self.touched.numbers, {"entity_id": ids})
        return Entities(numbered, census, self.assignment.changes, reassigned)

    def golden(self, settings: GoldenSettings) -> Golden:
        ids = self.assignment.entity_ids
        return self.before.golden.plus(self.touched, ids, np.setdiff1d(self.former_ids["entity_id"], ids), settings)

    @property
    def _vectors(self) -> RecordVectors:
        return RecordVectors(self.embeddings, self.before.encoder, self.records)

    @cached_property
    def _searcher(self) -> Searcher:
        return Searcher(self.before.candidates, self.change, self._vectors, self.method.search)

    @cached_property
    def _relabelled(self) -> Numbers:
        """The records of each label that is new, changed or withdrawn."""
        if self.labels is self.before.labels:
            return np.empty(0, np.int64)
        both = pd.concat([self.labels, self.before.labels])
        numbers = records_of(both.drop_duplicates(["left", "right", "same"], keep=False))
        return numbers[self.records.are_live(numbers)]

    def _bereft(self, least: float) -> Numbers:
        """The records that have lost a partner with at least this score."""
        if not len(self.change.gone):
            return self.change.gone
        partners = self.before.scores.partners(self.change.gone, self.before.records, least)
        return partners[self.records.are_live(partners)]


def pairs_of_keys(records: NumberedRecords, one: pd.DataFrame, other: pd.DataFrame) -> tuple[Positions, np.ndarray]:
    """For two tables of source and id: the pairs of live records, and which rows those are."""
    left, right = records.numbers_of(one), records.numbers_of(other)
    live = (left >= 0) & (right >= 0) & (left != right)
    return pair_keys(left[live], right[live]), live
