"""raw/<source>: each source's table, read, checked and keyed by id."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from em_pipeline.config.model import Source
from em_pipeline.core.addresses import with_addresses
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.rules import Check, listed, require
from em_pipeline.engine.formats import FRAME
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.room import require_room_to_read
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, Stage, table_facts
from em_pipeline.quality.checks import TABLE_RULES, check_table
from em_pipeline.quality.custom import check_custom, custom_rules
from em_pipeline.quality.guards import SOURCE_GUARDS, guard_ids, guard_source, id_turnover
from em_pipeline.reading.columns import spelled_like
from em_pipeline.reading.identity import with_known_ids
from em_pipeline.reading.ids import find_id_column, keyed
from em_pipeline.reading.tables import read_table
from em_pipeline.store.cache import Entry
from em_pipeline.store.erased import Erased, are_erased
from em_pipeline.store.files import content_digest
from em_pipeline.store.log import Snapshot


def raw_tables(project: ProjectFolder) -> list[Stage[pd.DataFrame]]:
    return [raw_table(name, source) for name, source in project.config.sources.items()]


def raw_table(name: str, source: Source) -> Stage[pd.DataFrame]:
    origin = f"`{source.path}`" if source.path else "a database" if source.url else "another asset"
    kind = "file" if source.path else "sql" if source.url else "pandas"
    return Stage(
        name=f"raw/{name}",
        description=f"One row a record of {name}, as text, read from {origin}.",
        compute=partial(_compute, name),
        group="sources",
        kinds={kind, "greatexpectations"} if source.expectations else {kind},
        format=FRAME,
        version="2",
        depends_on=lambda run: [
            source.model_dump(mode="json", exclude={"url"}),
            [*map(content_digest, _files(name, run))],
            [record.id for record in _erased(name, run)],
        ],
        volatile=source.path is None,
        rules=[*TABLE_RULES, *custom_rules(source.expectations), *SOURCE_GUARDS],
        guard=partial(_guard, name),
        doing=f"Reading {name}",
        asset=source.asset,
    )


def snapshot_of(entry: Entry) -> Snapshot:
    columns = [column for column, _ in entry.facts["columns"]]
    return Snapshot(
        version=entry.version, id_column=entry.facts["id_column"], columns=columns, rows=entry.facts["rows"]
    )


def _compute(name: str, run: Run) -> Result[pd.DataFrame]:
    source, before = run.config.sources[name], _last_published(name, run)
    table, where = _read(name, run)
    id_column = _id_column(table, source, before, where)
    if source.asset:
        table = run.handed.pop(f"raw/{name}").newest(table, id_column)
    checks = check_table(table, id_column, where, source=name)
    if table.empty:
        require(checks)
    if list(table.columns) == [id_column]:
        raise PipelineError(f"{where} has only its id column, {id_column!r}, so there is nothing to match on.")
    checks += check_custom(table, source.expectations, name, where)
    rows, facts = keyed(table, id_column), table_facts(table) | {"id_column": id_column}
    log = run.before.log if run.before and run.before.log.segment(name, None) else None
    if log and id_column is None:
        rows = with_known_ids(rows, log.known_rows(name))
    if erased := _erased(name, run):
        rows = rows[~are_erased(rows, erased)]
    turnover = id_turnover(rows.index.unique(), log.own_rows(name).index) if log else {}
    if any(check.blocks for check in checks):  # the guards would have no result to look at, and so no verdict
        checks += _guards(name, run, len(table), list(table.columns), turnover)
    return Result(rows.sort_index(), facts | turnover, checks)


def _erased(name: str, run: Run) -> list[Erased]:
    return run.before.manifest.log.erased.get(name, []) if run.before else []


def _id_column(table: pd.DataFrame, source: Source, before: Snapshot | None, where: str) -> str | None:
    """The last run's choice stands where it can: a second guess, on other rows, could give every record a new key."""
    if source.id is None and before:
        if before.id_column and spelled_like(before.id_column, table.columns):
            return find_id_column(table, before.id_column, where)
        if all(spelled_like(column, table.columns) for column in before.columns):
            return None
    return find_id_column(table, source.id, where)


def _guard(name: str, run: Run, entry: Entry) -> list[Check]:
    now, before = snapshot_of(entry), _last_published(name, run)
    turnover = entry.facts if before and now.version != before.version else {}  # else it tells of an earlier run
    return _guards(name, run, now.rows, now.columns, turnover)


def _guards(name: str, run: Run, rows: int, columns: list[str], turnover: Mapping[str, int]) -> list[Check]:
    before, limits = _last_published(name, run), run.config.guards
    return [*guard_source(name, rows, columns, before, limits), guard_ids(name, turnover, before, limits)]


def _last_published(name: str, run: Run) -> Snapshot | None:
    return run.before.manifest.log.snapshots.get(name) if run.before else None


def _read(name: str, run: Run) -> tuple[pd.DataFrame, str]:
    """The table, and what to call it in a message."""
    source = run.config.sources[name]
    if source.url:
        from em_pipeline.reading.sql import read_sql

        return read_sql(run.project.url(source.url, f"sources.{name}.url"), source.table, source.query), name
    if source.asset:
        return run.handed[f"raw/{name}"].table(source.asset), source.asset
    require_room_to_read(run.project, files := _files(name, run))
    tables = {path: read_table(path, source.encoding, source.sheet) for path in files}
    (first, table), *others = tables.items()
    for path, other in others:
        if table.columns.intersection(other.columns).empty:  # then a record may be standing in for a header
            raise PipelineError(f"{first} and {path} are one source, but share no column. Check their headers.")
        if differing := sorted(set(table.columns) ^ set(other.columns)):
            raise PipelineError(f"{first} and {path} are one source, but only one of them has {listed(differing)}.")
    if others:
        return pd.concat(tables.values(), keys=[path.name for path in tables]), name
    return table, with_addresses(str(first))


def _files(name: str, run: Run) -> list[Path]:
    pattern = run.config.sources[name].path
    if pattern is None:
        return []
    if files := run.project.files(pattern):
        return files
    raise run.project.no_file(pattern, f"sources.{name}.path")
