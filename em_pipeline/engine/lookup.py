"""The entities that one record would join: the resolver's proposal for it, which is then discarded."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.engine.published import Published
from em_pipeline.engine.state import PublishedState
from em_pipeline.entities.rule_values import rule_values_of_one
from em_pipeline.reading.tables import text_table
from em_pipeline.records.serialized import LooseRecord, serialize_loose, with_quantities
from em_pipeline.resolving.excerpt import Excerpt, as_frame
from em_pipeline.resolving.methods import method_of
from em_pipeline.resolving.numbered import Arrivals
from em_pipeline.resolving.proposal import Proposal, State
from em_pipeline.resolving.prospects import are_entangled, matched_records, possible_records
from em_pipeline.store.keyed_table import Rows, concatenated, taken

LAST_ID = "\U0010ffff"  # so that the record never takes the place of the first of its exact copies

Prospects = Callable[[Proposal, MatchingSettings], pd.DataFrame]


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
        return self.each([record])[0][0]

    def entities_and_possible(self, record: Mapping[str, object]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """As `entities`; and likewise, with a `reason`, those near the threshold or held apart by a rule."""
        joined, possible = self.each([record], possible_records)[0]
        return joined, possible

    def each(self, records: Sequence[Mapping[str, object]], *others: Prospects) -> list[list[pd.DataFrame]]:
        """For each record its `entities`, and a table of the further ones that each of `others` finds.

        The records share their proposals, whose cost is mostly fixed. One that may have met another is asked again."""
        cells, finders = list(map(self._placed, records)), [matched_records, *others]
        found: list[list[Rows]] = [[] for _ in finders]
        entangled = set[int]()
        for askers, proposal in self._proposals(cells):
            entangled.update(askers[are_entangled(proposal)].tolist())
            for parts, find in zip(found, finders, strict=True):
                rows = {name: column.to_numpy() for name, column in find(proposal, self._settings).items()}
                asking = askers[rows.pop("arrival") - len(self._state.records)]
                parts.append(rows | {"asker": asking})
        tables = list(map(concatenated, found))
        return [
            self.each([record], *others)[0] if asker in entangled else self._answer(tables, asker)
            for asker, record in enumerate(records)
        ]

    def record(self, source: str, id: str) -> pd.Series:
        records = self._state.records
        numbers = records.numbers_of(pd.DataFrame({"source": [source], "id": [id]}, dtype="str"))
        return Excerpt(records, numbers, among=None).records.tables[source].iloc[0]

    def _proposals(self, cells: list[LooseRecord]) -> Iterator[tuple[np.ndarray, Proposal]]:
        """One for each source that some are tried as records of, with their places in `cells`."""
        state, names, nobody = self._state, self._state.records.compared.names, np.empty(0, np.int64)
        rows = with_quantities(serialize_loose(cells, state.records.layout), names)
        poses = list(map(self._poses, cells))
        for source in set().union(*poses):
            askers = np.flatnonzero([source in own for own in poses])
            compared = taken(rows, askers) | {"source": np.full(len(askers), source)}
            given = dict.fromkeys(state.records.given.names, pa.array([""] * len(askers), pa.large_string()))
            ids = pa.array([f"{LAST_ID}{asker:09}" for asker in askers], pa.large_string())
            arrivals = Arrivals(compared, given | {"id": ids, "key_hash": np.zeros(len(askers), np.uint64)})
            values = self._rule_values([cells[asker] for asker in askers])
            yield askers, Proposal(state, self._method, arrivals, nobody, lambda _: state.labels, rule_values=values)

    def _rule_values(self, cells: list[LooseRecord]) -> pd.DataFrame | None:
        if not self._rulebook:
            return None
        return pd.concat(rule_values_of_one(self._rulebook, one).assign(record=n) for n, one in enumerate(cells))

    def _answer(self, tables: list[Rows], asker: int) -> list[pd.DataFrame]:
        """Each entity's best record, in the first of the tables that has the entity."""
        answer, listed = [], np.empty(0, np.int64)
        for table in tables:
            rows = taken(table, np.flatnonzero(table["asker"] == asker))
            numbers, scores, _ = rows.pop("number"), rows.pop("score").astype(float), rows.pop("asker")
            order = np.lexsort((numbers, -scores))
            entity_ids = self._state.entities.of(numbers[order])
            first = np.sort(np.unique(entity_ids, return_index=True)[1])
            first = first[~np.isin(entity_ids[first], listed)]
            best, listed = order[first], np.append(listed, entity_ids)
            keys = Excerpt(self._state.records, numbers[best], among=None).key_columns
            columns = {"entity_id": entity_ids[first], "score": scores[best], **keys, **taken(rows, best)}
            answer.append(as_frame(columns))
        return answer

    def _poses(self, cells: LooseRecord) -> set[int]:
        """The sources that it is tried as a record of, so that it meets them all. First choice is the one it fits."""
        layout = self._state.records.layout
        fits = [-1 if source == self._settings.reference else len(cells.get(source, {})) for source in layout.sources]
        own = int(np.argmax(fits))
        return {own} if layout.deduplicate else {own, int(own == 0)}

    def _placed(self, record: Mapping[str, object]) -> LooseRecord:
        """The record's cells, each under every source that has a column of that name, or that field in one column."""
        values = {column: value for column, value in record.items() if column not in self._id_columns}
        if not all(isinstance(value, str) for value in values.values()):
            values = text_table(pd.DataFrame([values]), "the record").iloc[0].to_dict()
        fields, columns = self._fields, self.columns
        whole = [(field, source, names) for field in fields for source, names in field.columns.items() if not names[1:]]
        placed: LooseRecord = {}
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
