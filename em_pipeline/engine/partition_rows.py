"""A partition's file, read and checked against the source that it adds to."""

import re
from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from em_pipeline.config.model import Source
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.rules import listed, require
from em_pipeline.quality.checks import check_table, lines
from em_pipeline.quality.custom import check_custom
from em_pipeline.quality.guards import HOW_TO_ACCEPT_A_PARTITION
from em_pipeline.reading.columns import spelled_like
from em_pipeline.reading.identity import with_known_ids
from em_pipeline.reading.ids import find_id_column, keyed, recovered_ids
from em_pipeline.reading.tables import file_format, read_table
from em_pipeline.store.erased import are_erased
from em_pipeline.store.log import Log, Snapshot

DELETED = "_deleted"
TRUE = ["true", "t", "yes", "y", "1", "1.0"]
FALSE = ["false", "f", "no", "n", "0", "0.0", ""]
# Any other expectation, such as a row count or a mean, describes the whole table and not a part of it.
ABOUT_EACH_ROW = re.compile(r"expect_(column_(pair_)?values|column_value_lengths|multicolumn|select_column_values)_")


class Rows(NamedTuple):
    table: pd.DataFrame  # indexed by id
    deleted: NDArray[np.bool_]
    warnings: list[str]


def read_rows(path: Path, source: str, log: Log, settings: Source, streamed: bool, accept: bool) -> Rows:
    """In a file that was `streamed`, an id's last row wins. `accept` lets through lacking columns and doubtful ids."""
    snapshot = log.index.snapshots[source]
    encoding = "utf-8" if streamed else settings.encoding
    table = in_source_spelling(read_table(path, encoding, settings.sheet), snapshot.columns)
    id_column = snapshot.id_column and find_id_column(table, snapshot.id_column, str(path))
    if streamed and id_column:
        table = table.drop_duplicates(id_column, keep="last")
    require(check_table(table, id_column, str(path)))
    deleted = _deletions(table, path)
    if not (deleted.all() and id_column):
        _check_columns(table, path, source, snapshot, may_lack=accept or file_format(path) in ("json", "jsonl"))

    unknown = table.drop(columns=[*snapshot.columns, DELETED], errors="ignore")
    names = listed(list(map(repr, unknown.columns)))
    warnings = [f"{path}: left out for as long as {source} has no such column: {names}."] if names else []
    table = table.reindex(columns=snapshot.columns, fill_value="").astype("str")
    of_rows = [expectation for expectation in settings.expectations if ABOUT_EACH_ROW.match(expectation.type)]
    checks = [] if deleted.all() else check_custom(table[~deleted], of_rows, source, str(path))
    require(checks)
    rows = _identified(keyed(table, id_column), path, source, log, accept)
    rows = pd.concat([rows, unknown.set_axis(rows.index)], axis="columns")  # the source may gain them
    kept = ~are_erased(rows, log.index.erased.get(source, []))
    return Rows(rows[kept], deleted[kept], warnings + [check.problem for check in checks if check.problem])


def in_source_spelling(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Spellings that no row fills twice are one column, as in JSON from two programs."""
    others = [name for name in table.columns if name not in columns]
    marks = [name for name in others if name.lower() == DELETED]
    others = [name for name in others if name not in marks]
    spellings = {DELETED: marks} | {column: spelled_like(column, others) for column in columns}
    for column, names in spellings.items():
        names = [name for name in dict.fromkeys([column, *names]) if name in table.columns]
        if names not in ([], [column]) and (table[names] != "").sum(axis="columns").le(1).all():
            table = table.drop(columns=names).assign(**{column: reduce(add, (table[name] for name in names))})
    return table


def _identified(rows: pd.DataFrame, path: Path, source: str, log: Log, accept: bool) -> pd.DataFrame:
    if log.index.snapshots[source].id_column is None:
        return with_known_ids(rows, log.known_rows(source))
    new = rows.index.difference(log.marks(source, rows.index).index).to_series()
    numbers = new[new.str.fullmatch(r"\s*\d+(\.0+)?\s*")]
    if len(numbers) and not accept and (respelled := _respelled(numbers, log.ids_ever(source))):
        raise PipelineError(
            f"{path} has {respelled:,} of the ids of {source} in another spelling, as when a spreadsheet turns 007 "
            "into 7. Export it again with the ids as text, or if they are other records use "
            f"{HOW_TO_ACCEPT_A_PARTITION}."
        )
    return rows


def _respelled(numbers: pd.Series, known: pa.ChunkedArray) -> int:
    """Trimming is far quicker than the full test, and leaves only a few of the known ids for that."""
    trimmed = partial(pc.utf8_trim, characters=" \t\r\n0.")
    alike = known.filter(pc.is_in(trimmed(known), trimmed(pa.array(numbers, known.type))))
    return int(recovered_ids(numbers, pd.Index(alike.unique(), dtype="str")).notna().sum())


def _deletions(table: pd.DataFrame, path: Path) -> NDArray[np.bool_]:
    if DELETED not in table.columns:
        return np.zeros(len(table), dtype=bool)
    said = table[DELETED].str.strip().str.lower()
    if unclear := np.flatnonzero(~said.isin(TRUE + FALSE)).tolist():
        raise PipelineError(f"{path}: `{DELETED}` must be true, false or blank, and is not on {lines(table, unclear)}.")
    return said.isin(TRUE).to_numpy()


def _check_columns(table: pd.DataFrame, path: Path, source: str, snapshot: Snapshot, may_lack: bool) -> None:
    missing = [repr(column) for column in snapshot.attributes if column not in table.columns]
    if len(missing) == len(snapshot.attributes):
        raise PipelineError(f"{path} has none of the columns of {source}: {listed(missing)}.")
    if missing and not may_lack:
        raise PipelineError(
            f"{path} lacks {listed(missing)}, which {source} has. A row replaces its whole record, so add what is "
            f"missing, or leave it blank with {HOW_TO_ACCEPT_A_PARTITION}."
        )
