"""How runs and the service share the entity ids: neither gives out one that the other has, and runs keep promises."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from em_pipeline.engine.published import Published
from em_pipeline.engine.run import Run
from em_pipeline.entities.ids import Assignment, assign_ids
from em_pipeline.entities.promises import keeping_promises, promises_that_count
from em_pipeline.store.journal import Entry, Promise


def assign_in(run: Run, current: pd.DataFrame, previous: pd.DataFrame | None, next_id: int) -> Assignment:
    """`assign_ids`, for a run or a partition."""
    journal, promises = run.project.ledger.journal, _promises_of(run)
    with journal.lock():
        next_id = max(next_id, journal.after_the_services_ids())
        if promises is None:
            assignment = assign_ids(current, previous, next_id)
        else:
            assignment = keeping_promises(promises, current, previous, next_id)
        journal.mark(runs=assignment.next_id)
    return assignment


def promises_in(entry: Entry, published: Published) -> pd.DataFrame:
    told = pd.DataFrame(entry.promises, columns=Promise._fields)
    told = told.astype({"source": "str", "id": "str", "entity_id": "Int64"})
    return promises_that_count(told, _never_published(entry.new_ids, published))


def _promises_of(run: Run) -> pd.DataFrame | None:
    if not (run.before and run.served_partition):
        return None
    return promises_in(run.project.ledger.journal.batch(run.served_partition.batch), run.before)


def _never_published(ids: Collection[int], published: Published) -> list[int]:
    data = published.project.store.data
    known = [data.read(part.file, ["entity_id"])["entity_id"].to_numpy() for part in published.manifest.changes]
    wanted = np.array(ids, np.int64)
    return wanted[~np.isin(wanted, np.concatenate(known))].tolist()
