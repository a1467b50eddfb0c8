"""output/, which is replaced in one step, and the copy of its tables to a database."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from em_pipeline.config.secrets import SQLITE
from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.committing import commit, has_new_results, is_new, next_manifest, recent
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage
from em_pipeline.engine.stages.golden import golden_records
from em_pipeline.engine.stages.graph_model import graph_model, neighbours
from em_pipeline.engine.stages.matching import everything
from em_pipeline.engine.stages.reporting import report
from em_pipeline.engine.stages.resolution import all_entity_ids, entities, match_relation
from em_pipeline.reading.columns import distinct_names
from em_pipeline.store.files import digest, replace_file
from em_pipeline.store.log import Snapshot
from em_pipeline.store.manifest import Manifest
from em_pipeline.store.privacy import create_like_the_store
from em_pipeline.writing.tables import write_table


@stage(
    group="published",
    kinds={"csv", "parquet"},
    format=None,
    inputs=[graph_model, match_relation, entities, golden_records, report],
)
def output_files(run: Run) -> Result[bool]:
    """The files in output/. All of them change together or not at all."""
    has_news = not is_published(run)
    if has_news:
        _publish(run)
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
    sent = digest(published.manifest.output.folder, url.rpartition("@")[2], target.database_schema, tables)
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
    if run.before and run.before.manifest != run.project.store.manifest():  # this run has just published
        return True
    if run.before is None:
        return run.project.store.manifest() is not None
    is_whole = run.project.store.results.is_whole(run.before.manifest.output)
    return is_whole and not has_new_results(run) and not is_new(run, report)


def _publish(run: Run) -> None:
    """Commits the run's results too, unless a partition's commit has."""
    manifest, previous = next_manifest(run), run.before.manifest.output if run.before else None
    output = run.project.store.results.write(manifest.generation, partial(_write, run, manifest), previous)
    commit(run, manifest.model_copy(update={"stages": dict(run.entries), "output": output, "unreported": {}}))


def _write(run: Run, manifest: Manifest, folder: Path) -> None:
    (folder / "report.html").write_bytes(run[report])
    (folder / "records").mkdir()
    with ThreadPoolExecutor(2) as pool:  # Arrow writes without the interpreter's lock
        for name, table in _output_tables(run, manifest):
            list(pool.map(partial(write_table, table), [folder / f"{name}.csv", folder / f"{name}.parquet"]))


def _output_tables(run: Run, manifest: Manifest) -> Iterator[tuple[str, pd.DataFrame]]:
    """One at a time, so that only one is in memory."""
    yield "golden", run[golden_records].table()
    yield "changes", recent(manifest.time, run.project.store.data.frame(manifest.changes))
    if (listed := neighbours(run)) is not None:
        yield "neighbours", listed
    current, linkage = everything(run).records, run[match_relation].linkage(everything(run))
    yield "matches", current.named(linkage.matches).assign(score=linkage.matches["score"].to_numpy(float).round(6))
    yield "conflicts", current.named(linkage.conflicts)
    entity_ids = all_entity_ids(run)
    yield "entities", entity_ids
    by_source = np.split(entity_ids["entity_id"].to_numpy(), current.starts[1:-1])
    for (source, table), ids in zip(current.tables.items(), by_source, strict=True):
        yield f"records/{source}", _users_rows(table, manifest.log.snapshots[source]).assign(entity_id=ids)


def _users_rows(table: pd.DataFrame, snapshot: Snapshot) -> pd.DataFrame:
    # Ids made from the content get a column too, since the other files refer to them.
    id_column = snapshot.id_column or distinct_names(["id"], reserved=snapshot.columns)[0]
    columns = snapshot.columns if snapshot.id_column else [id_column, *snapshot.columns]
    rows = table.reset_index(names=id_column)[columns]
    return rows.set_axis(distinct_names(columns, reserved=["entity_id"]), axis="columns")
