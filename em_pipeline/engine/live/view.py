"""The results at one moment. A view never changes, so any thread may read it while the next one is worked out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from em_pipeline.engine.live.errors import GoneError, UnknownError
from em_pipeline.engine.live.rows import snapshot_of, under_columns
from em_pipeline.engine.live.state import LiveState
from em_pipeline.engine.live.successors import History, Successors, successors_in
from em_pipeline.engine.lookup import Lookup
from em_pipeline.engine.published import Published
from em_pipeline.engine.state import PublishedState
from em_pipeline.entities.golden import golden_records
from em_pipeline.resolving.excerpt import Excerpt, Numbers
from em_pipeline.resolving.proposal import Proposal
from em_pipeline.store.keyed_table import KEY

NO_RECORD = "The source {} has no record with this id."


class Record(NamedTuple):
    entity_id: int
    source: str
    id: str
    values: dict[str, str]


class Entity(NamedTuple):
    entity_id: int
    golden: dict[str, Any]
    members: list[Record]


@dataclass(frozen=True)
class View:
    published: Published
    state: LiveState
    history: History
    ended_since: Successors = field(default_factory=dict)
    unpublished: int = 0  # writes

    @classmethod
    def of(cls, published: Published) -> Self:
        return cls(published, LiveState.of(PublishedState(published)), History(published))

    def after(self, proposal: Proposal, writes: int) -> Self:
        ended = successors_in(proposal.assignment.changes)
        return replace(
            self,
            state=self.state.after(proposal),
            ended_since={**self.ended_since, **ended} if ended else self.ended_since,
            unpublished=self.unpublished + writes,
        )

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.published, self.state)

    def compared(self, values: Mapping[str, str], source: str | None = None) -> dict[str, str]:
        """A record as `lookup` takes it. A caller may send all its columns, whether they are compared or not."""
        if source is not None:
            values = under_columns(values, source, snapshot_of(self.published, source))
            used = {name for own, name in self.lookup.columns if own == source}
            return {f"{source}.{name}": value for name, value in values.items() if name in used}
        used = {name for _, name in self.lookup.columns}
        known = {column for snapshot in self.published.manifest.log.snapshots.values() for column in snapshot.columns}
        return {name: value for name, value in values.items() if name in used or name not in known}

    def numbers_of(self, keys: list[tuple[str, str]]) -> Numbers:
        """-1 for a source and id without a record."""
        return self.state.records.numbers_of(pd.DataFrame(keys, columns=["source", "id"], dtype="str"))

    def records(self, keys: list[tuple[str, str]]) -> dict[tuple[str, str], Record]:
        """Those of these sources and ids that exist."""
        numbers = self.numbers_of(keys)
        found = self._records_in(self._excerpt(numbers[numbers >= 0])) if (numbers >= 0).any() else []
        return {(record.source, record.id): record for record in found}

    def record(self, source: str, id: str) -> Record:
        snapshot_of(self.published, source)
        if record := self.records([(source, id)]).get((source, id)):
            return record
        raise UnknownError(NO_RECORD.format(source))

    def entity(self, entity_id: int) -> Entity:
        """Or its successor, if it has ended."""
        tried = set()
        while not len(numbers := self._members(entity_id)):
            successors = self.ended_since if entity_id in self.ended_since else self.history.successors
            if entity_id not in successors or entity_id in tried:
                raise UnknownError(f"There is no entity {entity_id}.")
            tried.add(entity_id)
            if (successor := successors[entity_id]) is None:
                raise GoneError(f"The entity {entity_id} has ended, as its records were deleted.")
            entity_id = successor
        members = self._excerpt(numbers)
        return Entity(entity_id, self._golden(members, entity_id), self._records_in(members))

    def _members(self, entity_id: int) -> Numbers:
        """Reading every record's id is quick enough, and spares each commit an index by entity."""
        records, entities = self.state.records, self.state.entities
        ever = np.unique(entities.ids.column(KEY)[entities.ids.column("entity_id") == entity_id]).astype(np.int64)
        return ever[records.are_live(ever) & (entities.of(ever) == entity_id)]

    def _golden(self, members: Excerpt, entity_id: int) -> dict[str, Any]:
        ids, settings = np.full(len(members), entity_id), self.published.project.config.golden
        merged = golden_records(members.records, members.serialized, ids, settings, self.state.golden.plan)
        return merged.table.to_dict("records")[0]

    def _excerpt(self, numbers: Numbers) -> Excerpt:
        return Excerpt(self.state.records, self.state.records.in_key_order(numbers), among=None)

    def _records_in(self, excerpt: Excerpt) -> list[Record]:
        rows = [
            (source, id, values)
            for source, table in excerpt.records.tables.items()
            for id, values in table.to_dict("index").items()
        ]
        entity_ids = self.state.entities.of(excerpt.numbers).tolist()
        return [Record(entity_id, *row) for entity_id, row in zip(entity_ids, rows, strict=True)]
