"""The commit of a generation, which replaces output/ in one step, and the copy of its tables to a database."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pandas as pd

from em_pipeline.config.secrets import SQLITE
from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.fit import current_fit
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage
from em_pipeline.engine.stages.graph_model import graph_model, neighbours
from em_pipeline.engine.stages.inputs import records
from em_pipeline.engine.stages.reporting import report
from em_pipeline.engine.stages.resolution import entities, golden_records, match_relation
from em_pipeline.reading.columns import distinct_names
from em_pipeline.records.table import Records
from em_pipeline.store.files import digest, keep_only, replace_file
from em_pipeline.store.manifest import Manifest
from em_pipeline.store.privacy import create_like_the_store
from em_pipeline.writing.tables import write_table

CHANGES_KEPT = timedelta(days=366)


@stage(
    group="published",
    kinds={"csv", "parquet"},
    format=None,
    inputs=[graph_model, match_relation, entities, golden_records, report],
)
def output_files(run: Run) -> Result[bool]:
    """The files in output/. The records, the entity ids and all of these files change together or not at all."""
    has_news = not is_published(run)
    if has_news:
        _commit(run)
    manifest = run.project.published().manifest
    files = [{"file": name, "bytes": size} for name, size in manifest.output.files.items()]
    return Result(has_news, {"generation": manifest.generation, "path": str(run.project.store.output), "files": files})


@stage(group="published", kinds={"sql"}, format=None, inputs=[output_files])
def sql_tables(run: Run) -> Result[bool]:
    """The tables of output/ in a database, replaced in one transaction. If that fails, the next run tries again."""
    target = run.config.outputs
    assert target
    if not is_published(run):
        raise PipelineError("output_files is out of date. Materialize it too, or use `em-pipeline run`.")
    published, url = run.project.published(), run.project.url(target.url, "outputs.url")
    names = [file.removesuffix(".parquet") for file in published.manifest.output.files if file.endswith(".parquet")]
    tables = {target.prefix + name.replace("/", "_"): name for name in names}
    receipt = run.cache.folder / "sql_tables.txt"
    sent = digest(published.manifest.time.isoformat(), url.rpartition("@")[2], target.database_schema, tables)
    has_news = not receipt.exists() or receipt.read_bytes() != sent.encode()
    if has_news:
        from em_pipeline.writing.sql import publish_tables

        if url.startswith(SQLITE):
            create_like_the_store(run.project.folder, Path(url.removeprefix(SQLITE).partition("?")[0]))
        frames = {table: published.table(name) for table, name in tables.items()}
        former = {f"{target.prefix}records_{source}" for source in published.manifest.log.former_names}
        publish_tables(url, frames, target.database_schema, emptied=former - frames.keys())
        replace_file(receipt, sent)
    return Result(has_news, {"generation": published.manifest.generation, "tables": ", ".join(tables)})


def is_published(run: Run) -> bool:
    """Whether the current generation was made from this run's results. Raises if one of those is out of date."""
    for source in output_files.inputs_in(run.project):
        run.entry(source)
    manifest = run.project.store.manifest()
    if manifest is None or manifest.fit != current_fit(run) or not run.project.store.results.is_whole(manifest.output):
        return False
    published = manifest.stages
    # A table that was read again and found the same is no news, but any other entry is what later runs build on.
    return all(
        name in published and (entry.version == published[name].version if "/" in name else entry == published[name])
        for name, entry in run.entries.items()
    )


def _commit(run: Run) -> None:
    store, time, before = run.project.store, datetime.now(UTC), run.before.manifest if run.before else None
    changes = store.data.appended(before.changes if before else [], _new_changes(run, time), partial(_recent, time))
    tables = _output_tables(run, _recent(time, store.data.frame(changes)))
    manifest = Manifest(
        generation=run.generation,
        origin=run.origin,
        time=time,
        log=run[records].index,
        entity_ids=[store.data.write(tables["entities"])],
        changes=changes,
        next_entity_id=run[entities].next_id,
        fit=current_fit(run),
        stages=run.entries,
        output=store.results.write(
            run.generation, partial(_write, tables, run[report]), before.output if before else None
        ),
    )
    store.commit(manifest)
    keep_only(run.cache.folder / "raw", run.config.sources)
    for entry in run.entries.values():
        run.cache.prune(entry.stage, keep=[entry])


def _write(tables: dict[str, pd.DataFrame], page: bytes, folder: Path) -> None:
    (folder / "report.html").write_bytes(page)
    (folder / "records").mkdir()
    files = [(table, folder / f"{name}.{kind}") for name, table in tables.items() for kind in ("csv", "parquet")]
    with ThreadPoolExecutor(2) as pool:  # Arrow writes without the interpreter's lock
        list(pool.map(lambda file: write_table(*file), files))


def _output_tables(run: Run, changes: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each is written as CSV and as Parquet, and goes to the database if there is one."""
    current, relation, entity_ids = run[records].records, run[match_relation], run[entities].entity_ids
    return {
        "matches": named_pairs(current, relation.matches).assign(
            score=relation.matches["score"].to_numpy(float).round(6)
        ),
        "entities": current.keys.assign(entity_id=entity_ids),
        "golden": run[golden_records],
        "changes": changes,
        "conflicts": named_pairs(current, relation.conflicts),
        **({"neighbours": listed} if (listed := neighbours(run)) is not None else {}),
        **{f"records/{source}": _users_rows(run, source) for source in current.sources},
    }


def named_pairs(current: Records, pairs: pd.DataFrame) -> pd.DataFrame:
    """Pairs of positions as left_source, left_id, right_source and right_id."""
    sides = [current.keys.take(pairs[side]).add_prefix(f"{side}_").reset_index(drop=True) for side in ("left", "right")]
    return pd.concat(sides, axis="columns")


def _users_rows(run: Run, source: str) -> pd.DataFrame:
    log = run[records]
    table, snapshot = log.records.tables[source], log.index.snapshots[source]
    # Ids made from the content get a column too, since the other files refer to them.
    id_column = snapshot.id_column or distinct_names(["id"], reserved=snapshot.columns)[0]
    rows = table.reset_index(names=id_column)[
        snapshot.columns if snapshot.id_column else [id_column, *snapshot.columns]
    ]
    start = log.records.starts[log.records.sources.index(source)]
    rows = rows.set_axis(distinct_names(list(rows.columns), reserved=["entity_id"]), axis="columns")
    return rows.assign(entity_id=run[entities].entity_ids[start : start + len(rows)])


def _new_changes(run: Run, time: datetime) -> pd.DataFrame:
    news = run[entities].changes.assign(origin=run.origin, time=time.isoformat(timespec="seconds"))
    already_told = run.before and run.entry(entities) == run.before.manifest.stages[entities.name]
    return news.iloc[:0] if already_told else news


def _recent(time: datetime, changes: pd.DataFrame) -> pd.DataFrame:
    return changes[changes["time"] >= (time - CHANGES_KEPT).isoformat()].reset_index(drop=True)
