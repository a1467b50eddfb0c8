"""The assets that are tables, as the frames that a user's own asset takes as its inputs."""

import pandas as pd

from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.engine.output_tables import Slices, entity_slices, match_slices
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages.golden import golden_records
from em_pipeline.engine.stages.graph_model import graph_model
from em_pipeline.engine.stages.inputs import labels, records
from em_pipeline.engine.stages.matching import everything
from em_pipeline.engine.stages.publishing import output_files
from em_pipeline.engine.stages.reporting import report
from em_pipeline.engine.stages.resolution import entities, match_relation
from em_pipeline.engine.stages.sources import raw_tables
from em_pipeline.reading.columns import distinct_names
from em_pipeline.records.log import RecordLog

IN_OUTPUT: dict[Stage, str] = {golden_records: "golden", entities: "entities", match_relation: "matches"}


def asset_table(project: ProjectFolder, stage: Stage, version: str | None, table: str | None = None) -> pd.DataFrame:
    """The stage's result of this `version`, if a run has computed it and not yet published it, or else the published.

    `table` chooses among those of `output_files`.
    """
    if stage is output_files:
        return _output_file(project, table)
    if stage is not records and stage not in IN_OUTPUT:
        raise PipelineError(
            f"{stage.name} is not a table that can be loaded. Name it in `deps`, or take one of records, "
            f"{', '.join(table.name for table in IN_OUTPUT)} and {output_files.name} as the input."
        )
    run = Run(project, run_id="")  # only to read from, so without the lock
    if is_draft(project, stage, version):
        # These are taken as the run left them, whatever has happened to the user's files since.
        for source in (*raw_tables(project), labels, graph_model):
            if entry := project.cache.passed(source.name):
                run.entries[source.name] = entry
    else:
        published = project.published()
        if stage is records:
            return _every_record(published.log)
        if report.name in published.manifest.stages:  # else output/ is still to be written
            return published.table(IN_OUTPUT[stage])
        run.resume_all()
    return _every_record(run[records]) if stage is records else pd.concat(_unwritten(run, stage), ignore_index=True)


def is_published(project: ProjectFolder, stage: Stage, version: str | None) -> bool:
    manifest = project.store.manifest()
    entry = manifest.stages.get(stage.name) if manifest else None
    return entry is not None and entry.version == version


def is_draft(project: ProjectFolder, stage: Stage, version: str | None) -> bool:
    latest = project.cache.passed(stage.name)
    return latest is not None and latest.version == version and not is_published(project, stage, version)


def _unwritten(run: Run, stage: Stage) -> Slices:
    if stage is golden_records:
        return run[golden_records].slices()
    now = everything(run)
    return entity_slices(run, now) if stage is entities else match_slices(now, run[match_relation].linkage(now).matches)


def _every_record(log: RecordLog) -> pd.DataFrame:
    """source, id, and the columns of all the sources. A column that a record's source lacks is blank."""
    rows = pd.concat(log.records.tables.values(), ignore_index=True).fillna("").astype("str")
    keys = log.records.keys
    return keys.join(rows.set_axis(distinct_names(list(rows.columns), reserved=list(keys.columns)), axis="columns"))


def _output_file(project: ProjectFolder, table: str | None) -> pd.DataFrame:
    published = project.published()
    names = [file.removesuffix(".parquet") for file in published.manifest.output.files if file.endswith(".parquet")]
    if table not in names:
        hint = suggestion(table or "", names) or f" The tables are: {', '.join(names)}."
        raise PipelineError(
            f'Name a table of {output_files.name}, as in AssetIn(metadata={{"table": "golden"}}).{hint}'
        )
    return published.table(str(table))
