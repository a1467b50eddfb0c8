"""The entities that one record would join: the resolver's proposal for it, which is then discarded."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.engine.published import Published
from em_pipeline.engine.state import PublishedState
from em_pipeline.entities.rule_values import rule_values_of_one
from em_pipeline.reading.tables import text_table
from em_pipeline.records.serialized import serialize_one
from em_pipeline.resolving.excerpt import Excerpt
from em_pipeline.resolving.methods import method_of
from em_pipeline.resolving.numbered import Arrivals
from em_pipeline.resolving.proposal import Proposal, State
from em_pipeline.resolving.prospects import matched_records, possible_records, scored_records

LAST_ID = "\U0010ffff"  # so that the record never takes the place of the first of its exact copies

Cells = dict[str, dict[str, str]]  # by source and column


class Lookup:
    def __init__(self, published: Published, state: State | None = None) -> None:
        """`state` has the service's writes on top of the published one."""
        self.generation = published.manifest.generation
        self._state = state or PublishedState(published)
        # The record is of no source, so it is not kept from an entity for being that source's second.
        self._settings = published.project.settings.model_copy(update={"duplicates": {}})
        self._method = method_of(self._settings)
        self._id_columns = {snapshot.id_column for snapshot in published.manifest.log.snapshots.values()}
        self._rulebook = self._state.relation.rules.book
        self._id_columns -= self._rulebook.fields.keys()
        compared = self._state.records.layout.fields.fields
        self._fields = [*compared, *(one.field for one in self._rulebook.fields.values())]
        # The source and name of each column that is compared, or that a rule reads.
        self.columns = [
            (source, name) for one in self._fields for source, names in one.columns.items() for name in names
        ]

    def entities(self, record: Mapping[str, object]) -> pd.DataFrame:
        """entity_id, score, source and id."""
        return self._closest([matched_records(proposal, self._settings) for proposal in self._proposals(record)])

    def entities_and_possible(self, record: Mapping[str, object]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """As `entities`; and likewise, with a `reason`, those near the threshold or held apart by a rule."""
        proposals = self._proposals(record)
        joined = self._closest([matched_records(proposal, self._settings) for proposal in proposals])
        possible = self._closest([possible_records(proposal, self._settings) for proposal in proposals])
        return joined, possible[~possible["entity_id"].isin(joined["entity_id"])].reset_index(drop=True)

    def entities_and_nearest(self, record: Mapping[str, object]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """As `entities`; and likewise the others that it was compared with, however low their scores."""
        proposals = self._proposals(record)
        joined = self._closest([matched_records(proposal, self._settings) for proposal in proposals])
        nearest = self._closest(list(map(scored_records, proposals)))
        return joined, nearest[~nearest["entity_id"].isin(joined["entity_id"])].reset_index(drop=True)

    def record(self, source: str, id: str) -> pd.Series:
        records = self._state.records
        numbers = records.numbers_of(pd.DataFrame({"source": [source], "id": [id]}, dtype="str"))
        return Excerpt(records, numbers, among=None).records.tables[source].iloc[0]

    def _proposals(self, record: Mapping[str, object]) -> list[Proposal]:
        state, cells = self._state, self._placed(record)
        row = serialize_one(cells, state.records.layout)
        given = dict.fromkeys(state.records.given.names, pa.array([""], pa.large_string()))
        given |= {"id": pa.array([LAST_ID], pa.large_string()), "key_hash": np.zeros(1, np.uint64)}
        values, nobody = rule_values_of_one(self._rulebook, cells) if self._rulebook else None, np.empty(0, np.int64)
        posed = [Arrivals(row | {"source": np.array([source])}, given) for source in self._poses(cells)]
        return [Proposal(state, self._method, one, nobody, lambda _: state.labels, rule_values=values) for one in posed]

    def _closest(self, found: list[pd.DataFrame]) -> pd.DataFrame:
        """Each entity's best record, from tables of `number` and `score`."""
        columns = {name: np.concatenate([part[name].to_numpy() for part in found]) for name in found[0]}
        numbers, scores = columns.pop("number"), columns.pop("score").astype(float)
        order = np.lexsort((numbers, -scores))
        entity_ids = self._state.entities.of(numbers[order])
        first = np.sort(np.unique(entity_ids, return_index=True)[1])
        best = order[first]
        keys = Excerpt(self._state.records, numbers[best], among=None).keys
        others = {name: column[best] for name, column in columns.items()}
        return pd.DataFrame({"entity_id": entity_ids[first], "score": scores[best], **keys, **others})

    def _poses(self, cells: Cells) -> set[int]:
        """The sources that it is tried as a record of, so that it meets them all. First choice is the one it fits."""
        layout = self._state.records.layout
        fits = [-1 if source == self._settings.reference else len(cells.get(source, {})) for source in layout.sources]
        own = int(np.argmax(fits))
        return {own} if layout.deduplicate else {own, int(own == 0)}

    def _placed(self, record: Mapping[str, object]) -> Cells:
        """The record's cells, each under every source that has a column of that name, or that field in one column."""
        values = {column: value for column, value in record.items() if column not in self._id_columns}
        if not all(isinstance(value, str) for value in values.values()):
            values = text_table(pd.DataFrame([values]), "the record").iloc[0].to_dict()
        fields, columns = self._fields, self.columns
        whole = [(field, source, names) for field in fields for source, names in field.columns.items() if not names[1:]]
        placed: Cells = {}
        for given, value in values.items():
            places = [(source, name) for source, name in columns if given in (name, f"{source}.{name}")]
            places = places or [(source, names[0]) for field, source, names in whole if field.name == given]
            if not places:
                compared = sorted({name for _, name in columns})
                hint = suggestion(given, compared) or f" The columns are: {', '.join(compared)}."
                raise PipelineError(f"No source has a compared column {given!r}.{hint}")
            for source, name in places:
                placed.setdefault(source, {})[name] = str(value)
        return placed
