"""The entities that one record would join: the resolver's proposal for it, which is then discarded."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.core.pairs import ends
from em_pipeline.engine.published import Published
from em_pipeline.engine.state import PublishedState
from em_pipeline.entities.rule_values import rule_values_of_one
from em_pipeline.reading.tables import text_table
from em_pipeline.records.serialized import serialize_one
from em_pipeline.resolving.excerpt import Excerpt, Numbers
from em_pipeline.resolving.methods import method_of
from em_pipeline.resolving.numbered import Arrivals
from em_pipeline.resolving.proposal import Proposal, State

LAST_ID = "\U0010ffff"  # so that the record never takes the place of the first of its exact copies

Cells = dict[str, dict[str, str]]  # by source and column


class Lookup:
    def __init__(self, published: Published, state: State | None = None) -> None:
        """`state` has the service's writes on top of the published one."""
        self.generation = published.manifest.generation
        self._state = state or PublishedState(published)
        # The record is of no source, so it is not kept from an entity for being that source's second.
        self._method = method_of(published.project.settings.model_copy(update={"duplicates": {}}))
        self._id_columns = {snapshot.id_column for snapshot in published.manifest.log.snapshots.values()}
        self._rulebook, self._reference = self._state.relation.rules.book, published.project.settings.reference
        self._id_columns -= self._rulebook.fields.keys()

    def entities(self, record: Mapping[str, object]) -> pd.DataFrame:
        """entity_id, score, source and id."""
        records, cells = self._state.records, self._placed(record)
        row = serialize_one(cells, records.layout)
        values = rule_values_of_one(self._rulebook, cells) if self._rulebook else None
        matched = [self._matches(row | {"source": np.array([source])}, values) for source in self._poses(cells)]
        numbers, scores = map(np.concatenate, zip(*matched, strict=True))
        order = np.argsort(-scores, kind="stable")
        entity_ids = self._state.entities.of(numbers[order])
        best = np.sort(np.unique(entity_ids, return_index=True)[1])
        keys = Excerpt(records, numbers[order[best]], among=None).keys
        return pd.DataFrame({"entity_id": entity_ids[best], "score": scores[order[best]].astype(float), **keys})

    def record(self, source: str, id: str) -> pd.Series:
        records = self._state.records
        numbers = records.numbers_of(pd.DataFrame({"source": [source], "id": [id]}, dtype="str"))
        return Excerpt(records, numbers, among=None).records.tables[source].iloc[0]

    def _matches(self, row: dict[str, object], rule_values: pd.DataFrame | None) -> tuple[Numbers, np.ndarray]:
        """The records that it would match, and the scores."""
        state, blank = self._state, pa.array([""], pa.large_string())
        given = dict.fromkeys(state.records.given.names, blank)
        given |= {"id": pa.array([LAST_ID], pa.large_string()), "key_hash": np.zeros(1, np.uint64)}
        nobody = np.empty(0, np.int64)
        proposal = Proposal(
            state, self._method, Arrivals(row, given), nobody, lambda _: state.labels, rule_values=rule_values
        )
        has_partners = len(proposal.rules.stirred) > 1
        if not (has_partners or (proposal.new_scores["score"].to_numpy() >= state.threshold.value).any()):
            return nobody, np.empty(0)
        matches = proposal.touched.pairs_by_number(proposal.linkage.matches)
        left, right = ends(matches)
        own = right == len(state.records)
        return left[own], matches["score"].to_numpy()[own]

    def _poses(self, cells: Cells) -> set[int]:
        """The sources that it is tried as a record of, so that it meets them all. First choice is the one it fits."""
        layout = self._state.records.layout
        own = int(np.argmax([-1 if name == self._reference else len(cells.get(name, {})) for name in layout.sources]))
        return {own} if layout.deduplicate else {own, int(own == 0)}

    def _placed(self, record: Mapping[str, object]) -> Cells:
        """The record's cells, each under every source that has a column of that name."""
        values = {column: value for column, value in record.items() if column not in self._id_columns}
        if not all(isinstance(value, str) for value in values.values()):
            values = text_table(pd.DataFrame([values]), "the record").iloc[0].to_dict()
        fields = [*self._state.records.layout.fields.fields, *(one.field for one in self._rulebook.fields.values())]
        columns = [(source, name) for field in fields for source, names in field.columns.items() for name in names]
        placed: Cells = {}
        for given, value in values.items():
            places = [(source, name) for source, name in columns if given in (name, f"{source}.{name}")]
            if not places:
                compared = sorted({name for _, name in columns})
                hint = suggestion(given, compared) or f" The columns are: {', '.join(compared)}."
                raise PipelineError(f"No source has a compared column {given!r}.{hint}")
            for source, name in places:
                placed.setdefault(source, {})[name] = str(value)
        return placed
