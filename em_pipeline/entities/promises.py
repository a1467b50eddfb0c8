"""Keeping the entity ids that the service has told its callers, when the same writes are resolved again.

A promised id counts as the record's earlier one. So if the records now group otherwise, the id ends as any other would:
merged into its successor, or retired.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from em_pipeline.entities.ids import NONE, Assignment, Change, assign_ids, changes_between, earlier_ids, table_of

KEY = ["source", "id"]


def promises_that_count(told: pd.DataFrame, new_ids: Collection[int]) -> pd.DataFrame:
    """`told` has source, id and entity_id, in order, and no entity for a deletion. `new_ids` are not published yet.

    A record's last promise `stands`. A new id that stands for no record keeps its last row, to find its successor by.
    """
    told = told.assign(stands=~told.duplicated(KEY, keep="last")).dropna().astype({"entity_id": "int64"})
    told = told.assign(is_new=told["entity_id"].isin(new_ids))
    standing = told[told["stands"]]
    ended = told[told["is_new"] & ~told["entity_id"].isin(standing["entity_id"])]
    return pd.concat([standing, ended.drop_duplicates("entity_id", keep="last")])


def keeping_promises(promises: pd.DataFrame, current: pd.DataFrame, previous: pd.DataFrame, next_id: int) -> Assignment:
    """As `assign_ids`. `next_id` is above every promised id."""
    # Any other id belongs to an entity that is not being assigned, and stays with it.
    usable = promises[promises["is_new"] | promises["entity_id"].isin(previous["entity_id"])]
    expected = pd.concat([previous, usable.loc[usable["stands"], previous.columns]]).drop_duplicates(KEY, keep="last")
    assigned = assign_ids(current, expected, next_id)
    ids = assigned.entity_ids
    published = changes_between(earlier_ids(current, previous), ids, previous["entity_id"].to_numpy(np.int64))
    passing = usable[usable["is_new"] & ~usable["entity_id"].isin(ids)].drop_duplicates("entity_id")
    changes = [published, _came_and_went(passing, current.assign(entity_id=ids))]
    return Assignment(ids, pd.concat(changes, ignore_index=True), assigned.next_id)


def _came_and_went(promises: pd.DataFrame, current: pd.DataFrame) -> pd.DataFrame:
    """The changes of ids that ended before they were published."""
    ids, successors = promises["entity_id"].to_numpy(), earlier_ids(promises, current)
    merged, one_each = successors != NONE, np.ones(len(ids), np.int64)
    return table_of(
        Change("created", ids, None, one_each),
        Change("merged", successors[merged], ids[merged], one_each[merged]),
        Change("retired", ids[~merged], None, one_each[~merged]),
    )
