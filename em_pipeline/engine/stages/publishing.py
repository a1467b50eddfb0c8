"""output/, which is replaced in one step, and the copy of its tables to a database."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq

from em_pipeline.config.secrets import SQLITE
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.memory import release_memory
from em_pipeline.core.rules import require
from em_pipeline.core.threads import CORES
from em_pipeline.engine.accounting import next_account, repeats_old_news
from em_pipeline.engine.committing import commit, has_new_results, has_unwritten_results, is_new, next_manifest
from em_pipeline.engine.output_tables import OPTIONAL_TABLES, expected_rows, output_tables
from em_pipeline.engine.placeholders import placeholder_warnings
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage
from em_pipeline.engine.stages.golden import golden_records
from em_pipeline.engine.stages.graph_model import graph_model
from em_pipeline.engine.stages.reporting import FILE_NAME, report
from em_pipeline.engine.stages.resolution import entities, match_relation
from em_pipeline.quality.computed import ROWS_ARRIVED, check_database
from em_pipeline.quality.results import TABLES_COMPLETE, check_tables
from em_pipeline.reporting.report import render_report
from em_pipeline.reporting.summary import SUMMARY_FILE, Changes, Summary
from em_pipeline.store.files import digest, link_files, replace_file
from em_pipeline.store.manifest import Account, Manifest
from em_pipeline.store.privacy import create_like_the_store
from em_pipeline.writing.slices import ParquetSlices, write_slices

TABLES_AT_ONCE = 3  # each holds a slice or two in memory


@stage(
    group="published",
    kinds={"csv", "parquet"},
    format=None,
    inputs=[graph_model, match_relation, entities, golden_records, report],
    rules=[TABLES_COMPLETE],
)
def output_files(run: Run) -> Result[bool]:
    """The files in output/. All of them change together or not at all."""
    has_news = not is_published(run)
    if has_news or repeats_old_news(run):
        _publish(run)
    manifest = run.project.published().manifest
    files = [{"file": name, "bytes": size} for name, size in manifest.output.files.items()]
    facts = {"generation": manifest.generation, "path": str(run.project.store.output), "files": files}
    return Result(has_news, facts, [TABLES_COMPLETE.outcome()])  # files that fail the check are never published


@stage(group="published", kinds={"sql"}, format=None, inputs=[output_files], rules=[ROWS_ARRIVED])
def sql_tables(run: Run) -> Result[bool]:
    """The tables of output/ in a database, replaced in one transaction. If that fails, the next run tries again."""
    from em_pipeline.writing.sql import publish_tables, row_counts

    target = run.config.outputs
    assert target and target.url
    if not is_published(run):
        raise PipelineError("output_files is out of date. Materialize it too, or use `em-pipeline run`.")
    published, url = run.project.published(), run.project.url(target.url, "outputs.url")
    names = [file.removesuffix(".parquet") for file in published.manifest.output.files if file.endswith(".parquet")]
    tables = {target.prefix + name.replace("/", "_"): name for name in names}
    receipt = run.cache.folder / "sql_tables.txt"
    sent = digest(published.manifest.time.isoformat(), url.rpartition("@")[2], target.database_schema, tables)
    expected = {
        table: pq.read_metadata(published.folder / f"{name}.parquet").num_rows for table, name in tables.items()
    }
    if url.startswith(SQLITE):
        create_like_the_store(run.project.folder, Path(url.removeprefix(SQLITE).partition("?")[0]))
    is_sent = receipt.exists() and receipt.read_bytes() == sent.encode()
    counts = row_counts(url, tables, target.database_schema) if is_sent else {}
    if has_news := counts != expected:  # also if someone has dropped or emptied a table
        slices = {table: ParquetSlices(published.folder / f"{name}.parquet") for table, name in tables.items()}
        former_sources = [f"records_{source}" for source in published.manifest.log.former_names]
        former = {target.prefix + name for name in [*former_sources, *OPTIONAL_TABLES]}
        publish_tables(url, slices, target.database_schema, emptied=former - slices.keys())
        replace_file(receipt, sent)
        counts = row_counts(url, tables, target.database_schema)
    facts = {"generation": published.manifest.generation, "tables": ", ".join(tables)}
    return Result(has_news, facts, [check_database(counts, expected)])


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
    account = next_account(run, manifest)

    def fill(folder: Path) -> None:
        try:
            _write_report(run, manifest, account, folder)
            if run.before and _has_the_tables(run):
                link_files(run.before.folder, folder, run.before.manifest.output.files)
            else:
                _write_tables(run, manifest, folder)
        except OSError as error:
            raise PipelineError(f"{run.project.store.output} cannot be written: {error.strerror or error}.") from None
        require([check_tables(folder, expected_rows(run))])

    output = run.project.store.results.write(manifest.generation, fill, previous)
    written = {"stages": dict(run.entries), "output": output, "unreported": {}, "account": account}
    commit(run, manifest.model_copy(update=written))


def _has_the_tables(run: Run) -> bool:
    """Whether only the report is new, as it is after an audit, and the tables in output/ can stay."""
    assert run.before
    if has_unwritten_results(run) or run.before.manifest.stages[report.name].code != report.version:
        return False
    return run.project.store.results.is_whole(run.before.manifest.output)


def _write_tables(run: Run, manifest: Manifest, folder: Path) -> None:
    release_memory()
    with ThreadPoolExecutor(min(CORES, TABLES_AT_ONCE)) as pool:
        for writing in [pool.submit(write_slices, table, folder, name) for name, table in output_tables(run, manifest)]:
            writing.result()


def _write_report(run: Run, manifest: Manifest, account: Account, folder: Path) -> None:
    made, counted = run[report], account.changes
    problems = [check.problem for entry in run.entries.values() for check in entry.checks if check.problem]
    summary = Summary(
        **dict(made.counts),
        run=manifest.origin,
        time=manifest.time,
        threshold=made.threshold,
        warnings=[problem.replace(f"{run.project.folder}/", "") for problem in problems] + placeholder_warnings(run),
        accuracy=made.accuracy,
        changes=None if counted is None else Changes.of(counted, made.counts, account.since, account.time),
    )
    (folder / SUMMARY_FILE).write_text(summary.model_dump_json(indent=2) + "\n", "utf-8")
    (folder / FILE_NAME).write_text(render_report(summary, made.details, has_changes=bool(counted)), "utf-8")
