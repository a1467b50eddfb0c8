"""Writes as the resolver's proposal, and the entity ids in it that a caller may come to know."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from em_pipeline.engine.live.view import View
from em_pipeline.engine.stages import inputs
from em_pipeline.engine.state import by_number
from em_pipeline.entities.ids import Assign
from em_pipeline.records.serialized import serialize_in
from em_pipeline.records.table import Records
from em_pipeline.resolving.methods import method_of
from em_pipeline.resolving.numbered import Arrivals, NumberedRecords
from em_pipeline.resolving.proposal import Proposal
from em_pipeline.store.journal import Entry, Promise, Write


def propose(view: View, writes: Sequence[Write], assign: Assign) -> Proposal:
    """No two of the writes are to one record."""
    state, layout = view.state, view.state.records.layout
    arrived = Records({source: _table(writes, source, columns) for source, columns in layout.columns.items()})
    known = view.numbers_of([write[:2] for write in writes])

    def labels_among(records: NumberedRecords) -> pd.DataFrame:
        labels = view.published[inputs.labels]
        return by_number(labels, records) if len(labels) else state.labels

    return Proposal(
        state,
        method_of(view.published.project.settings),
        Arrivals.of(arrived, serialize_in(layout, arrived)),
        leaving=known[known >= 0],
        labels_among=labels_among,
        assign=assign,
    )


def entity_ids(proposal: Proposal) -> dict[tuple[str, str], int]:
    """Of every record that it touches, by source and id."""
    keys = proposal.touched.keys
    return dict(zip(zip(keys["source"], keys["id"], strict=True), proposal.assignment.entity_ids.tolist(), strict=True))


def entry_for(writes: Sequence[Write], ids: Mapping[tuple[str, str], int], first_new_id: int) -> Entry:
    """Promises the written records their ids, and any other record an id that is new."""
    founding = {key: entity_id for key, entity_id in ids.items() if entity_id >= first_new_id}
    promised = founding | {(write.source, write.id): ids.get((write.source, write.id)) for write in writes}
    promises = [Promise(*key, entity_id) for key, entity_id in promised.items()]
    return Entry(writes=list(writes), promises=promises, new_ids=sorted(set(founding.values())))


def _table(writes: Iterable[Write], source: str, columns: list[str]) -> pd.DataFrame:
    own = [write for write in writes if write.source == source and not write.deletes]
    cells = np.array([[write.row.get(column, "") for column in columns] for write in own], object)
    ids = pd.Index([write.id for write in own], dtype="str", name="id")
    return pd.DataFrame(cells.reshape(len(own), len(columns)), ids, columns, dtype="str")
