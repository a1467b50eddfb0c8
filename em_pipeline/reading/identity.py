"""What stays the same when a table is exported anew: its columns under other names, and its rows that have no ids."""

from itertools import count

import numpy as np
import pandas as pd

from em_pipeline.reading.columns import spelled_like
from em_pipeline.reading.ids import content_ids

ROWS_COMPARED = 1000
AGREEMENT_OF_A_RENAMED_COLUMN = 0.9


def same_rows(now: pd.DataFrame, before: pd.DataFrame) -> np.ndarray:
    """For each row, the place in `before` of the row with its id and its values, or -1."""
    if before.empty or set(before.columns) != set(now.columns):
        return np.full(len(now), -1)
    places = before.index.get_indexer(now.index)
    same = places >= 0
    for column in now.columns:
        same &= np.asarray(before[column].array[places] == now[column].array, dtype=bool)
    return np.where(same, places, -1)


def renamed_columns(before: pd.DataFrame, now: pd.DataFrame, by_id: bool) -> dict[str, str]:
    """Old name to new, for a column that is respelled, or whose values have moved to a new one.

    Rows are paired by their index if `by_id`, and otherwise by the columns that stayed.
    """
    lost, gained = list(before.columns.difference(now.columns)), list(now.columns.difference(before.columns))
    renamed: dict[str, str] = {}
    for old in list(lost):
        if len(alike := spelled_like(old, gained)) == 1:
            renamed[old] = alike[0]
            lost.remove(old)
            gained.remove(alike[0])
    if not (lost and gained):
        return renamed

    before = before.rename(columns=renamed)
    stayed = [] if by_id else list(now.columns.intersection(before.columns))
    old_keys, new_keys = (_row_keys(table[stayed], by_id) for table in (before, now))
    was_there = np.isin(new_keys, old_keys)
    samples = {new: _filled_cells(new_keys[was_there], now[new][was_there])[:ROWS_COMPARED] for new in gained}
    for old in lost:
        cells = _filled_cells(old_keys, before[old]).unique()
        agreement = {new: (cells.get_indexer(sample) >= 0).mean() for new, sample in samples.items() if len(sample)}
        if max(agreement.values(), default=0) >= AGREEMENT_OF_A_RENAMED_COLUMN:
            renamed[old] = max(agreement, key=agreement.__getitem__)
            del samples[renamed[old]]
    return renamed


def _row_keys(table: pd.DataFrame, by_id: bool) -> np.ndarray:
    return pd.util.hash_pandas_object(table.assign(**{"": 0}), index=by_id).to_numpy()


def _filled_cells(row_keys: np.ndarray, column: pd.Series) -> pd.Index:
    """A number for each value that also stands for its row."""
    cells = row_keys + pd.util.hash_pandas_object(column, index=False).to_numpy()
    return pd.Index(cells[(column != "").to_numpy()])


def with_known_ids(table: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Gives a row the id of the known row that it equals in the columns that both have.

    `table` is indexed by ids from its content, which a column that is added, dropped or renamed would change.
    """
    known = known.rename(columns=renamed_columns(known, table, by_id=False))
    shared = list(table.columns.intersection(known.columns))
    if not shared:
        return table
    order = copy_order(table.index)
    candidates = known[known[shared[0]].isin(table[shared[0]].unique())]
    ids_by_content = pd.Series(candidates.index, content_ids(candidates[shared]), dtype="str")
    ids = np.empty(len(table), dtype=object)
    ids[order] = ids_by_content.reindex(content_ids(table[shared].iloc[order])).to_numpy()
    is_new = pd.isna(ids) | pd.Index(ids).duplicated()
    ids[is_new] = _free_ids(table.index[is_new], taken=known.index)
    return table.set_axis(pd.Index(ids, dtype="str", name="id"))


def copy_order(ids: pd.Index) -> np.ndarray:
    """Sorts ids from content so that a row comes before its copy -2, and that before -10."""
    return pd.DataFrame({"length": ids.str.len(), "id": ids}).sort_values(["length", "id"]).index.to_numpy()


def _free_ids(wanted: pd.Index, taken: pd.Index) -> np.ndarray:
    ids = wanted.to_numpy(dtype=object, copy=True)
    if len(clashes := np.flatnonzero(taken.unique().get_indexer(wanted) >= 0)):
        used = {*taken, *wanted}
        for place in clashes:
            numbered = (f"{wanted[place]}-{number}" for number in count(2))
            ids[place] = next(free for free in numbered if free not in used)
            used.add(ids[place])
    return ids
