"""A project as Dagster definitions. The command line, the UI and a user's own code location all run these."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import dagster as dg
from pydantic import Field

from em_pipeline.assets.graph import build_asset
from em_pipeline.assets.increments import increment_assets, partition_records
from em_pipeline.assets.names import NIGHTLY_JOB, RUN_RESOURCE, TABLES_RESOURCE, prefixed
from em_pipeline.assets.partitions import register_partitions
from em_pipeline.assets.tables import Tables
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.faults import plain_faults
from em_pipeline.engine.pipeline import stages
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.resources.instance import LOCATION_TAGS, PROJECT_TAG, open_instance
from em_pipeline.resources.session import run_resource
from em_pipeline.schedules.inbox import apply_job, inbox_sensor
from em_pipeline.schedules.nightly import nightly_job, nightly_schedule

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # the events still reach the UI


def build_definitions(
    project: ProjectFolder | str | os.PathLike, key_prefix: str | Sequence[str] = ()
) -> dg.Definitions:
    """The project's assets, checks, jobs, schedule and sensor. Combine them with your own by `Definitions.merge`."""
    project = project if isinstance(project, ProjectFolder) else ProjectFolder(Path(project))
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else list(key_prefix)
    assets = [build_asset(stage, project, prefix) for stage in stages(project)]
    increments = increment_assets(prefix)
    schedule = project.config.schedule
    return dg.Definitions(
        assets=[*assets, increments, partition_records(prefix)],
        jobs=[nightly_job(assets, prefix), apply_job(increments, prefix)],
        sensors=[inbox_sensor(project, prefix)] if project.config.inbox.enabled else [],
        schedules=[nightly_schedule(schedule, prefix)] if schedule.enabled else [],
        resources={
            prefixed(RUN_RESOURCE, prefix): run_resource(project),
            prefixed(TABLES_RESOURCE, prefix): Tables(project, prefix),
        },
    )


class ProjectComponent(dg.Component, dg.Model, dg.Resolvable):
    """An em-pipeline project: its assets, checks, jobs, schedule and sensor."""

    project: str = Field(description="The folder that holds pipeline.yaml, relative to this defs.yaml.")
    key_prefix: str = Field(default="", description="Goes before every name, such as `customers` or `sales/eu`.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(context.path / Path(self.project).expanduser(), self.key_prefix or ())


def execute(project: ProjectFolder, job_name: str, tags: Mapping[str, str]) -> dg.ExecuteInProcessResult:
    """Runs a job in this process, and records it in the project's Dagster instance."""
    for name, source in project.config.sources.items():
        if source.asset and job_name == NIGHTLY_JOB:  # a partition reads no source
            raise PipelineError(
                f"The source {name} is the Dagster asset {source.asset}, so this project runs from the code location "
                "that defines that asset. See `build_definitions`."
            )
    elsewhere = {source.asset for source in project.config.sources.values() if source.asset}
    users = dg.Definitions([dg.AssetSpec(dg.AssetKey.from_user_string(asset)) for asset in elsewhere])
    job = dg.Definitions.merge(build_definitions(project), users).resolve_job_def(job_name)
    try:
        with plain_faults(), open_instance(project) as instance:
            register_partitions(instance, project, prefix=())
            return job.execute_in_process(QUIET, instance, tags={PROJECT_TAG: project.name, **LOCATION_TAGS, **tags})
    except dg.Failure as failure:
        raise PipelineError(failure.description) from None
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
