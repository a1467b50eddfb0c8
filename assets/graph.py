"""The asset graph: every stage of a project, and the Dagster asset that wraps each."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from em_pipeline.assets.checks import standing_verdicts, verdict
from em_pipeline.assets.freshness import freshness_policy
from em_pipeline.assets.increments import catch_up
from em_pipeline.assets.metadata import as_metadata, links_to
from em_pipeline.assets.names import NIGHTLY_JOB, PARTITION_RECORDS, RUN_RESOURCE, TABLES_RESOURCE, asset_key, prefixed
from em_pipeline.core.faults import fault_message
from em_pipeline.core.rules import BlockedError, Check
from em_pipeline.engine.asset_tables import IN_OUTPUT
from em_pipeline.engine.handed import Handed
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages import inputs
from em_pipeline.engine.stages.publishing import output_files

USERS_TABLE = "table"  # the input of a source that is the user's own asset
# Dagster's file IO managers would otherwise fail on a partition that is still to come.
WHATEVER_EXISTS = {"allow_missing_partitions": True}


def build_asset(stage: Stage, project: ProjectFolder, prefix: Sequence[str]) -> dg.AssetsDefinition:
    key, resource = asset_key(stage, prefix), prefixed(RUN_RESOURCE, prefix)
    arriving = [dg.AssetKey([*prefix, PARTITION_RECORDS])] if stage is inputs.records else []
    is_published = stage in IN_OUTPUT or stage.format is None
    users_asset = stage.asset and dg.AssetIn(dg.AssetKey.from_user_string(stage.asset), metadata=WHATEVER_EXISTS)

    @dg.asset(
        key=key,
        description=stage.description,
        group_name=prefixed(stage.group, prefix),
        kinds=stage.kinds,
        deps=[*(asset_key(source, prefix) for source in _nearest_inputs(stage, project)), *arriving],
        ins={USERS_TABLE: users_asset} if users_asset else None,
        check_specs=[
            dg.AssetCheckSpec(rule.name, asset=key, description=rule.description, blocking=rule.blocking)
            for rule in stage.rules
        ],
        freshness_policy=freshness_policy(project.config.schedule) if is_published else None,
        io_manager_key=prefixed(TABLES_RESOURCE, prefix),
        required_resource_keys={resource},
    )
    def materialize(context: dg.AssetExecutionContext, **upstream: Any) -> Iterator[Any]:
        run: Run = getattr(context.resources, resource)
        if stage.asset:
            run.handed[stage.name] = Handed(upstream[USERS_TABLE], _is_partitioned_by_time(context, stage.asset))
        checks: Sequence[Check] = ()
        try:
            if _begins_whole_run(context, run, prefix):
                yield from catch_up(context, run, prefix)
            started = time.perf_counter()
            outcome = run.refresh(stage)
        except BaseException as error:
            run.error = fault_message(error)
            if run.error is None:
                run.error = f"{stage.name} was stopped by {type(error).__name__}."
                raise
            checks = error.checks if isinstance(error, BlockedError) else ()
        else:
            facts: Mapping[str, Any] = {"seconds": round(time.perf_counter() - started, 3), "reused": outcome.reused}
            yield dg.MaterializeResult(
                metadata=as_metadata({**outcome.facts, **facts}) | links_to(stage, project.store.output),
                data_version=dg.DataVersion(outcome.version) if outcome.version else None,
                check_results=[dg.AssetCheckResult(**verdict(check)) for check in outcome.checks],
            )
            return
        yield from (dg.AssetCheckResult(**verdict(check)) for check in checks)
        yield from standing_verdicts(run, stage, checks, prefix)
        # Raised out here so that Dagster does not log the cause, which may hold a value or a password.
        raise dg.Failure(run.error, allow_retries=False)

    return materialize


def _begins_whole_run(context: dg.AssetExecutionContext, run: Run, prefix: Sequence[str]) -> bool:
    """Whether this is the first step of a nightly job that goes as far as publishing."""
    selection = context.run.asset_selection
    publishes = not selection or asset_key(output_files, prefix) in selection
    return context.job_name == prefixed(NIGHTLY_JOB, prefix) and publishes and not (run.entries or run.error)


def _is_partitioned_by_time(context: dg.AssetExecutionContext, asset: str) -> bool:
    partitions = context.job_def.asset_layer.get(dg.AssetKey.from_user_string(asset)).partitions_def
    return isinstance(partitions, dg.TimeWindowPartitionsDefinition)


def _nearest_inputs(stage: Stage, project: ProjectFolder) -> list[Stage]:
    """Leaves out an input that another one already comes after, so that the lineage can be read."""
    direct = stage.inputs_in(project)
    behind: set[str] = set()
    waiting = list(direct)
    while waiting:
        found = [source for source in waiting.pop().inputs_in(project) if source.name not in behind]
        behind.update(source.name for source in found)
        waiting += found
    return [source for source in direct if source.name not in behind]
