"""raw_increment and applied_increment, the two partitioned assets.

They are one step, since a run covers a range of partitions: as two, a fault in one file would stop all the others.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from em_pipeline.assets.lineage import apply_and_tell
from em_pipeline.assets.names import (
    APPLIED_INCREMENT,
    INCREMENTS,
    PARTITION_RECORDS,
    RAW_INCREMENT,
    RUN_RESOURCE,
    TABLES_RESOURCE,
    prefixed,
)
from em_pipeline.assets.partition_events import partition_events
from em_pipeline.assets.partitions import partitions_definition, register_partitions
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.faults import fault_message
from em_pipeline.engine.inspecting import ACCEPTED, ROWS_VALID, inspect
from em_pipeline.engine.run import Run

REFUSED_TAG = "em-pipeline/refused"  # on a run whose only failure is a refused or unknown partition
DESCRIPTIONS = {
    RAW_INCREMENT: "One row a record to add, replace or delete: a file as it is archived.",
    APPLIED_INCREMENT: "A partition, taken into the records and every asset after them, once and in order of arrival.",
    PARTITION_RECORDS: "The applied partitions' rows in the record log. A project may have none.",
}


def partition_records(prefix: Sequence[str]) -> dg.AssetSpec:
    """Stands between the partitions and `records`. No job materializes it, so Dagster waits for no first partition."""
    return dg.AssetSpec(
        [*prefix, PARTITION_RECORDS],
        deps=[[*prefix, APPLIED_INCREMENT]],
        description=DESCRIPTIONS[PARTITION_RECORDS],
        group_name=prefixed(INCREMENTS, prefix),
        kinds={"parquet"},
        partitions_def=partitions_definition(prefix),
    )


def increment_assets(prefix: Sequence[str]) -> dg.AssetsDefinition:
    warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)
    warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)
    resource, partitions = prefixed(RUN_RESOURCE, prefix), partitions_definition(prefix)
    raw, applied = dg.AssetKey([*prefix, RAW_INCREMENT]), dg.AssetKey([*prefix, APPLIED_INCREMENT])
    specs = [
        dg.AssetSpec(raw, description=DESCRIPTIONS[RAW_INCREMENT], kinds={"file"}),
        dg.AssetSpec(applied, description=DESCRIPTIONS[APPLIED_INCREMENT], kinds={"python"}, deps=[raw]),
    ]

    @dg.multi_asset(
        name=prefixed(INCREMENTS, prefix),
        specs=[spec.with_io_manager_key(prefixed(TABLES_RESOURCE, prefix)) for spec in specs],
        check_specs=[
            dg.AssetCheckSpec(rule.name, asset=key, description=rule.description, partitions_def=partitions)
            for key, rule in ((raw, ROWS_VALID), (applied, ACCEPTED))
        ],
        can_subset=True,
        partitions_def=partitions,
        backfill_policy=dg.BackfillPolicy.single_run(),
        group_name=prefixed(INCREMENTS, prefix),
        required_resource_keys={resource},
    )
    def increments(context: dg.AssetExecutionContext) -> Iterator[Any]:
        run: Run = getattr(context.resources, resource)
        is_partitioned = context.has_partition_key or context.has_partition_key_range  # or a run of every asset
        keys = context.partition_keys if is_partitioned else []
        applies, waiting = applied in context.selected_asset_keys, _waiting(run)
        done: dict[str, Any] = {}
        try:
            if applies and keys:
                yield from apply_and_tell(run, keys, done, context.instance, prefix)
        except BaseException as error:
            run.error = fault_message(error)
            if run.error is None:
                run.error = f"{APPLIED_INCREMENT} was stopped by {type(error).__name__}."
                raise
        settled = waiting - _waiting(run)  # earlier partitions go first, though they were not asked for
        found = inspect(run, [*keys, *settled.difference(keys)])
        problems = [found[key].problem(applies) for key in keys]
        if any(problems) and not run.error and context.selected_asset_keys:
            run.error = "\n".join(filter(None, problems))
            context.instance.add_run_tags(context.run.run_id, {REFUSED_TAG: "true"})
        yield from partition_events(context, found, done, prefix, whole_range=None if run.error else keys)
        if run.error:
            # Raised out here so that Dagster does not log the cause, which may hold a value or a password.
            raise dg.Failure(run.error, allow_retries=False)
        run.complete |= applies and bool(keys)

    return increments


def catch_up(context: dg.AssetExecutionContext, run: Run, prefix: Sequence[str]) -> Iterator[Any]:
    """Applies the partitions that wait, before a run reads the sources: they arrived before what those say now."""
    run.project.ledger.take_in_writes()
    if not (run.before and (waiting := _waiting(run))):
        return
    register_partitions(context.instance, run.project, prefix)
    done: dict[str, Any] = {}
    accept, run.accept = run.accept, False  # that was given for the sources
    try:
        yield from apply_and_tell(run, waiting, done, context.instance, prefix)
    except PipelineError as error:  # they may need this run's results
        context.log.warning(f"Partitions still wait. {error}")
    yield from partition_events(context, inspect(run, waiting - _waiting(run)), done, prefix, whole_range=None)
    run.accept, run.complete = accept, False
    run.restart()


def _waiting(run: Run) -> set[str]:
    return {partition.key for partition, state in run.project.recent_partitions() if state == "waiting"}
