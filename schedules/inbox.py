"""The job that applies partitions, and the sensor that watches the inbox and keeps asking until they are applied.

The sensor has no cursor and no run keys, since a run key is spent even by a run that fails. It compares the ledger with
the record log, so a run too many does no harm and a run that was lost is asked for again.
"""

import time
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import dagster as dg

from em_pipeline.assets.increments import REFUSED_TAG
from em_pipeline.assets.names import prefixed
from em_pipeline.assets.partitions import range_tags, register_partitions
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.rules import listed
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.increments.inbox import collect, uncollected
from em_pipeline.resources.instance import PROJECT_TAG, close_abandoned
from em_pipeline.store.last_run import read_last_run

JOB_NAME = "apply_partitions"
SECONDS_OF_SILENCE = 120  # a run that neither takes the free lock nor ends in this time has been killed
MAX_DOUBLINGS = 8  # of the pause between tries


def apply_job(increments: dg.AssetsDefinition, prefix: Sequence[str]) -> Any:
    return dg.define_asset_job(
        prefixed(JOB_NAME, prefix),
        selection=[increments],
        description="Applies partitions in order of arrival, and corrects those whose archived file was mended.",
        executor_def=dg.in_process_executor,
    )


def inbox_sensor(project: ProjectFolder, prefix: Sequence[str]) -> dg.SensorDefinition:
    @dg.sensor(
        name=prefixed("inbox", prefix),
        job_name=prefixed(JOB_NAME, prefix),
        description="Takes finished files from inbox/<source>/ and applies each as a partition.",
        minimum_interval_seconds=project.config.inbox.poll_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def inbox(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            current = ProjectFolder(project.folder)  # pipeline.yaml as it is now
            step, notes = _next_run(current, context.instance, prefix), _notes_on_files(current)
        except PipelineError as error:
            raise dg.Failure(str(error)) from None
        if isinstance(step, dg.SkipReason):
            return dg.SkipReason(" ".join([*notes, step.skip_message or ""]))
        return step

    return inbox


def _notes_on_files(project: ProjectFolder) -> list[str]:
    """Says why a file that someone has put in the inbox, or that has left it, is not in the results."""
    unfinished, strays = uncollected(project)
    refused = [partition.key for partition, state in project.recent_partitions() if state == "refused"]
    folders = listed([f"{source}/" for source in project.config.sources])
    notes = [
        (strays, f"Ignoring {listed(strays)}: a file must be in its source's folder ({folders})."),
        (unfinished, f"Not yet taken, perhaps still being written: {listed(unfinished)}."),
        (refused, f"Refused: {listed(refused)}. The checks of applied_increment say why."),
    ]
    return [note for files, note in notes if files]


def _next_run(
    project: ProjectFolder, instance: dg.DagsterInstance, prefix: Sequence[str]
) -> dg.RunRequest | dg.SkipReason:
    collect(project)
    states = project.recent_partitions()
    register_partitions(instance, project, prefix)
    if project.store.manifest() is None:
        return dg.SkipReason("The project has no results yet. Partitions wait for its first run.")
    ours = dg.RunsFilter(job_name=prefixed(JOB_NAME, prefix), tags={PROJECT_TAG: project.name})
    runs = instance.get_run_records(ours, limit=MAX_DOUBLINGS + 1)
    if project.store.is_busy or any(_is_under_way(record, project, instance) for record in runs):
        return dg.SkipReason("A run is under way.")

    failures = list(takewhile(_has_failed, instance.get_run_records(ours, limit=MAX_DOUBLINGS + 1)))
    registered = {partition.key for partition, _ in states}
    keys = [old.key for old, state in project.recent_partitions() if state == "waiting" and old.key in registered]
    if failures and not keys:  # it failed after its last commit, so the database or the lineage may be behind
        keys = [partition.key for partition, state in states if state == "applied"][-1:]
    if not keys:
        return dg.SkipReason("No partition is waiting.")
    if failures:
        pause = project.config.inbox.poll_seconds * 2 ** (len(failures) - 1)
        if (left := failures[0].update_timestamp.timestamp() + pause - time.time()) > 0:
            return dg.SkipReason(f"The last run failed. The next try is in {left:.0f} seconds.")
    return dg.RunRequest(tags={PROJECT_TAG: project.name, **range_tags(keys[0], keys[-1])})


def _is_under_way(record: dg.RunRecord, project: ProjectFolder, instance: dg.DagsterInstance) -> bool:
    """Marks a run as failed if its process has been killed."""
    run, last = record.dagster_run, read_last_run(project.store.folder)
    if run.is_finished or run.status == dg.DagsterRunStatus.QUEUED:
        return not run.is_finished
    if last and last.id == run.run_id:
        heard_from = last.ended.timestamp() if last.ended else 0  # it would hold the lock until it had ended
    else:
        heard_from = record.update_timestamp.timestamp()
    if time.time() - heard_from < SECONDS_OF_SILENCE or project.store.is_busy:
        return True
    if read_last_run(project.store.folder) != last:  # it ended just now
        return True
    close_abandoned(instance, run.run_id)
    return False


def _has_failed(record: dg.RunRecord) -> bool:
    return record.dagster_run.is_failure_or_canceled and REFUSED_TAG not in record.dagster_run.tags
