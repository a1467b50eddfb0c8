"""Entity ids that other systems can store: they follow the records from run to run, and are never used twice.

Each group takes the id of the earlier entity with which it shares the most records, largest overlaps first. Ties go
to the older id, then to the group with the first record in (source, id) order.
"""

from dataclasses import dataclass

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


def assign_ids(current: pd.DataFrame, previous: pd.DataFrame | None, next_id: int) -> Assignment:
    """`current` has the columns source, id and group; `previous` has source, id and entity_id."""
    if previous is None:
        previous = current.iloc[:0].assign(entity_id=0)
    old_ids = previous["entity_id"].to_numpy(dtype=np.int64)
    next_id = max(next_id, int(old_ids.max(initial=NONE)) + 1)
    groups = _numbered_by_first_record(current)
    sizes = np.bincount(groups)
    earlier = _earlier_ids(current, previous, old_ids)

    carried = earlier != NONE
    overlaps, shared = np.unique(earlier[carried] * len(sizes) + groups[carried], return_counts=True)
    givers, takers = np.divmod(overlaps, max(len(sizes), 1))
    kept = _largest_first(givers, takers, shared)
    ids = np.full(len(sizes), NONE)
    ids[takers[kept]] = givers[kept]
    fresh = np.flatnonzero(ids == NONE)
    ids[fresh] = next_id + np.arange(len(fresh))

    created = fresh[~np.isin(fresh, takers)]
    lives_on = np.isin(givers, givers[kept])
    merged, split = ~lives_on, lives_on & ~kept
    retired, lost = np.unique(old_ids[~np.isin(old_ids, givers)], return_counts=True)
    changes = [
        _changes("created", ids[created], None, sizes[created]),
        _changes("merged", ids[takers[merged]], givers[merged], shared[merged]),
        _changes("split", ids[takers[split]], givers[split], shared[split]),
        _changes("retired", retired, None, lost),
    ]
    return Assignment(ids[groups], pd.concat(changes, ignore_index=True), next_id + len(fresh))


def _numbered_by_first_record(current: pd.DataFrame) -> Ints:
    """So that neither the rows' order nor the groups' own numbers can change a result."""
    keys = pa.table({name: pa.array(current[name], TEXT) for name in ("source", "id")})
    order = pc.sort_indices(keys, [("source", "ascending"), ("id", "ascending")]).to_numpy()
    groups = np.empty(len(current), dtype=np.int64)
    groups[order] = pd.factorize(current["group"].to_numpy()[order])[0]
    return groups


def _earlier_ids(current: pd.DataFrame, previous: pd.DataFrame, old_ids: Ints) -> Ints:
    earlier = np.full(len(current), NONE)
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


def _changes(change: str, entity_ids: Ints, origins: Ints | None, records: Ints) -> pd.DataFrame:
    index = pd.RangeIndex(len(entity_ids))
    return pd.DataFrame(
        {
            "change": pd.Series(change, index, "str"),
            "entity_id": entity_ids,
            "from_entity_id": pd.Series(origins, index, "Int64"),
            "records": records,
        }
    )
