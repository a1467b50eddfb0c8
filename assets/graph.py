"""The asset graph: every stage of a project, and the Dagster asset that wraps each."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from em_pipeline.assets.metadata import as_metadata, links_to
from em_pipeline.config.model import identifier
from em_pipeline.core.faults import fault_message
from em_pipeline.core.rules import BlockedError, Check
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages import inputs

RAW_INCREMENT = "raw_increment"


def asset_key(stage: Stage, prefix: Sequence[str]) -> dg.AssetKey:
    return dg.AssetKey([*prefix, *map(identifier, stage.name.split("/"))])


def prefixed(name: str, prefix: Sequence[str]) -> str:
    """For groups, jobs and resources, so that two projects can share a code location."""
    return identifier("_".join([*prefix, name]))


def build_asset(stage: Stage, project: ProjectFolder, prefix: Sequence[str]) -> dg.AssetsDefinition:
    key, resource = asset_key(stage, prefix), prefixed("em_project", prefix)
    arriving = [dg.AssetKey([*prefix, RAW_INCREMENT])] if stage is inputs.records else []

    @dg.asset(
        key=key,
        description=stage.description,
        group_name=prefixed(stage.group, prefix),
        kinds=stage.kinds,
        deps=[*(asset_key(source, prefix) for source in _nearest_inputs(stage, project)), *arriving],
        ins={"table": dg.AssetIn(dg.AssetKey.from_user_string(stage.asset))} if stage.asset else None,
        check_specs=[
            dg.AssetCheckSpec(rule.name, asset=key, description=rule.description, blocking=rule.blocking)
            for rule in stage.rules
        ],
        required_resource_keys={resource},
    )
    def materialize(context: dg.AssetExecutionContext, **upstream: Any) -> Iterator[Any]:
        run: Run = getattr(context.resources, resource)
        if stage.asset:
            run.handed[stage.name] = upstream["table"]
        started = time.perf_counter()
        checks: Sequence[Check] = ()
        try:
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
                check_results=[_check_result(check) for check in outcome.checks],
            )
            return
        yield from map(_check_result, checks)
        # Raised out here so that Dagster does not log the cause, which may hold a value or a password.
        raise dg.Failure(run.error, allow_retries=False)

    return materialize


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


def verdict(check: Check) -> dict[str, Any]:
    severity = dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN
    return {
        "check_name": check.name,
        "passed": check.problem is None,
        "severity": severity,
        "description": check.problem,
    }


def _check_result(check: Check) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(**verdict(check))
