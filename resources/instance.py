"""The project's own Dagster instance, in store/dagster/: shared by the command line, the UI and the daemon."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy as sa

from em_pipeline.engine.project import ProjectFolder
from em_pipeline.reading.database import transaction
from em_pipeline.resources.event_log import EventLog, prune_check_results, write_ahead
from em_pipeline.store.files import locked, remove, replace_file

URL_VARIABLE = "EM_PIPELINE_DAGSTER_URL"  # keeps the password out of dagster.yaml
CREATED = ".created"
PROJECT_TAG = "em-pipeline/project"
LOCATION = "em_pipeline"
# Files a run from the command line under its job in the UI.
LOCATION_TAGS = {".dagster/repository": f"__repository__@{LOCATION}"}
ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def dagster_home(project: ProjectFolder) -> Path:
    return project.store.folder / "dagster"


@contextmanager
def open_instance(project: ProjectFolder) -> Iterator[dg.DagsterInstance]:
    home = dagster_home(project)
    with locked(home / ".lock"):  # two processes cannot both create Dagster's tables
        text = json.dumps(_settings(project), indent=1)  # JSON is YAML
        if not (home / "dagster.yaml").exists() or (home / "dagster.yaml").read_text("utf-8") != text:
            replace_file(home / "dagster.yaml", text)
        instance = dg.DagsterInstance.from_config(str(home)) if (home / CREATED).exists() else _create(home)
    with instance:
        yield instance


def _create(home: Path) -> dg.DagsterInstance:
    for folder in ("history", "schedules"):
        remove(home / folder)  # half made, if a process was killed here
    # Otherwise SQLite would wait for the disk after each of a hundred tables and indexes.
    sa.event.listen(sa.Pool, "connect", write_ahead)
    try:
        instance = dg.DagsterInstance.from_config(str(home))
    finally:
        sa.event.remove(sa.Pool, "connect", write_ahead)
    (home / CREATED).touch()
    return instance


def _settings(project: ProjectFolder) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},  # the newsletter form
        # Capturing a run's terminal would start further processes, and could keep values that a library prints.
        "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"},
        "retention": {"schedule": {"purge_after_days": 90}, "sensor": {"purge_after_days": 7}},
    }
    if url := project.config.dagster.postgres_url:
        with transaction(
            project.url(url, "dagster.postgres_url"), "open Dagster's storage", writes=False
        ) as connection:
            os.environ[URL_VARIABLE] = connection.engine.url.render_as_string(hide_password=False)
        settings["storage"] = {"postgres": {"postgres_url": {"env": URL_VARIABLE}}}
    else:
        folder = {"base_dir": str(dagster_home(project) / "history")}
        settings["event_log_storage"] = {"module": EventLog.__module__, "class": EventLog.__name__, "config": folder}
    return settings


def close_abandoned(instance: dg.DagsterInstance, run_id: str) -> None:
    """A run that was killed would show as running for ever, and hold a place in Dagster's queue."""
    if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
        instance.report_run_failed(run, "The process was killed before the run finished.")


def prune_runs(instance: dg.DagsterInstance, project: ProjectFolder, job_name: str) -> None:
    """Forgets a job's oldest runs. Someone else's instance is left alone."""
    if Path(instance.root_directory).resolve() == dagster_home(project):
        ended = instance.get_runs(dg.RunsFilter(job_name=job_name, statuses=ENDED, tags={PROJECT_TAG: project.name}))
        if oldest := ended[project.config.dagster.keep_runs :]:
            for run in oldest:
                instance.delete_run(run.run_id)
            prune_check_results(instance.event_log_storage)
