"""Entity ids that other systems can store: they follow the records from run to run, and are never used twice.

Each group takes the id of the earlier entity with which it shares the most records, largest overlaps first. Ties go
to the older id, then to the group with the first record in (source, id) order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from em_pipeline.reading.values import TEXT

Ints = NDArray[np.int64]
NONE = -1
CHANGES = ["created", "merged", "split", "retired"]


@dataclass(frozen=True)
class Assignment:
    """`changes` has the columns change, entity_id, from_entity_id and records:

    created  entity_id is new, and so are all its records
    split    records left from_entity_id, which lives on, for entity_id
    merged   records of from_entity_id, which has ended, are now in entity_id
    retired  entity_id has ended because its records were deleted
    """

    entity_ids: Ints
    changes: pd.DataFrame
    next_id: int


class Change(NamedTuple):
    """The rows of one kind."""

    kind: str
    entity_ids: Ints
    origins: Ints | None
    records: Ints


Assign = Callable[[pd.DataFrame, pd.DataFrame, int], Assignment]


def assign_ids(current: pd.DataFrame, previous: pd.DataFrame | None, next_id: int) -> Assignment:
    """`current` has the columns source, id and group; `previous` has source, id and entity_id."""
    if previous is None:
        previous = current.iloc[:0].assign(entity_id=0)
    old_ids = previous["entity_id"].to_numpy(dtype=np.int64)
    next_id = max(next_id, int(old_ids.max(initial=NONE)) + 1)
    groups = _numbered_by_first_record(current)
    sizes = np.bincount(groups)
    givers, takers, shared = overlaps = _overlaps(earlier_ids(current, previous), groups, len(sizes))
    kept = _largest_first(givers, takers, shared)
    ids = np.full(len(sizes), NONE)
    ids[takers[kept]] = givers[kept]
    fresh = np.flatnonzero(ids == NONE)
    ids[fresh] = next_id + np.arange(len(fresh))
    return Assignment(ids[groups], _changes(overlaps, ids, sizes, old_ids), next_id + len(fresh))


def changes_between(earlier: Ints, entity_ids: Ints, old_ids: Ints) -> pd.DataFrame:
    """From each current record's earlier id and its new one, and the ids of all the records that there were."""
    ids, groups, sizes = np.unique(entity_ids, return_inverse=True, return_counts=True)
    return _changes(_overlaps(earlier, groups, len(ids)), ids, sizes, old_ids)


def _overlaps(earlier: Ints, groups: Ints, group_count: int) -> tuple[Ints, Ints, Ints]:
    """Each earlier id and group that share records, and how many."""
    carried = earlier != NONE
    overlaps, shared = np.unique(earlier[carried] * group_count + groups[carried], return_counts=True)
    givers, takers = np.divmod(overlaps, max(group_count, 1))
    return givers, takers, shared


def _changes(overlaps: tuple[Ints, Ints, Ints], ids: Ints, sizes: Ints, old_ids: Ints) -> pd.DataFrame:
    """`ids` and `sizes` are by group."""
    givers, takers, shared = overlaps
    created = ~np.isin(ids, old_ids)
    created[takers] = False
    lives_on = np.isin(givers, ids)
    merged, split = ~lives_on, lives_on & (givers != ids[takers])
    retired, lost = np.unique(old_ids[~np.isin(old_ids, np.append(givers, ids))], return_counts=True)
    return table_of(
        Change("created", ids[created], None, sizes[created]),
        Change("merged", ids[takers[merged]], givers[merged], shared[merged]),
        Change("split", ids[takers[split]], givers[split], shared[split]),
        Change("retired", retired, None, lost),
    )


def _numbered_by_first_record(current: pd.DataFrame) -> Ints:
    """So that neither the rows' order nor the groups' own numbers can change a result."""
    keys = pa.table({name: pa.array(current[name], TEXT) for name in ("source", "id")})
    order = pc.sort_indices(keys, [("source", "ascending"), ("id", "ascending")]).to_numpy()
    groups = np.empty(len(current), dtype=np.int64)
    groups[order] = pd.factorize(current["group"].to_numpy()[order])[0]
    return groups


def earlier_ids(current: pd.DataFrame, previous: pd.DataFrame) -> Ints:
    """For each current key, its entity_id in `previous`, or NONE."""
    earlier, old_ids = np.full(len(current), NONE), previous["entity_id"].to_numpy(dtype=np.int64)
    for source in previous["source"].unique():
        now, then = (current["source"] == source).to_numpy(), (previous["source"] == source).to_numpy()
        rows = pc.index_in(pa.array(current["id"][now], TEXT), pa.array(previous["id"][then], TEXT))
        rows = rows.fill_null(NONE).to_numpy()
        earlier[now] = np.where(rows == NONE, NONE, old_ids[then][rows])
    return earlier


def _largest_first(givers: Ints, takers: Ints, shared: Ints) -> NDArray[np.bool_]:
    """Which overlaps hand on their id. They come sorted by giver, then taker, which settles the ties."""
    kept = ~(pd.Index(givers).duplicated(keep=False) | pd.Index(takers).duplicated(keep=False))
    contested = np.flatnonzero(~kept)
    contested = contested[np.argsort(-shared[contested], kind="stable")]
    given, taken = set(), set()
    for overlap, giver, taker in np.column_stack([contested, givers[contested], takers[contested]]).tolist():
        if giver not in given and taker not in taken:
            kept[overlap] = True
            given.add(giver)
            taken.add(taker)
    return kept


def table_of(*changes: Change) -> pd.DataFrame:
    given = [np.full(len(one.records), NONE) if one.origins is None else one.origins for one in changes]
    origins = np.concatenate(given)
    counts = [len(one.records) for one in changes]
    kinds = pa.array([one.kind for one in changes], TEXT).take(np.repeat(np.arange(len(changes)), counts))
    return pd.DataFrame(
        {
            "change": pd.array(kinds, "str"),
            "entity_id": np.concatenate([one.entity_ids for one in changes]),
            "from_entity_id": pd.arrays.IntegerArray(origins, origins == NONE),
            "records": np.concatenate([one.records for one in changes]),
        },
        copy=False,
    )
