"""The job that brings every asset up to date, and the schedule that runs it."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from em_pipeline.assets.names import NIGHTLY_JOB, prefixed
from em_pipeline.config.model import Schedule
from em_pipeline.core.errors import PipelineError


def nightly_job(assets: Sequence[dg.AssetsDefinition], prefix: Sequence[str]) -> Any:
    return dg.define_asset_job(
        prefixed(NIGHTLY_JOB, prefix),
        selection=list(assets),
        description="Applies waiting partitions, reads the sources and publishes the matches, doing only what is new.",
        # One process holds the lock throughout, imports the libraries once and hands results on in memory.
        executor_def=dg.in_process_executor,
    )


def nightly_schedule(schedule: Schedule, prefix: Sequence[str]) -> dg.ScheduleDefinition:
    try:
        return dg.ScheduleDefinition(
            name=prefixed("nightly", prefix),
            job_name=prefixed(NIGHTLY_JOB, prefix),
            cron_schedule=schedule.cron,
            execution_timezone=schedule.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise PipelineError(
            'pipeline.yaml: `schedule.cron`: give minute, hour, day, month and weekday, such as "0 2 * * *".'
        ) from None
