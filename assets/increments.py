"""raw_increment and applied_increment: the two assets that have a dynamic partition for each file that arrives."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from em_pipeline.assets.graph import RAW_INCREMENT, asset_key, prefixed, verdict
from em_pipeline.assets.metadata import as_metadata
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.faults import fault_message
from em_pipeline.engine.applying import ORIGIN, RefusedError, apply_through, rows_of, write_output
from em_pipeline.engine.pipeline import stages
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Outcome, Run
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages.graph_model import graph_model
from em_pipeline.engine.stages.matching import tuned_threshold
from em_pipeline.engine.stages.publishing import output_files, sql_tables
from em_pipeline.engine.stages.reporting import report
from em_pipeline.store.partitions import Partition

APPLIED_INCREMENT = "applied_increment"
REFUSED_TAG = "em-pipeline/refused"  # on a run whose only failure is a refused partition


def register_partitions(instance: dg.DagsterInstance, project: ProjectFolder, prefix: Sequence[str]) -> None:
    """Dagster keeps keys in the order in which they are added, so a range of them is a stretch of the ledger."""
    if project.ledger.read():
        with project.ledger.lock():
            known = set(instance.get_dynamic_partitions(name := prefixed("increments", prefix)))
            if new := [partition.key for partition in project.ledger.read() if partition.key not in known]:
                instance.add_dynamic_partitions(name, new)


def range_tags(first: str, last: str) -> dict[str, str]:
    """What makes one run work on a range of partitions."""
    if first == last:
        return {"dagster/partition": first}
    return {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}


def increment_assets(prefix: Sequence[str]) -> list[dg.AssetsDefinition]:
    warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)
    resource = prefixed("em_project", prefix)
    shared: dict[str, Any] = {
        "partitions_def": dg.DynamicPartitionsDefinition(name=prefixed("increments", prefix)),
        "backfill_policy": dg.BackfillPolicy.single_run(),
        "group_name": prefixed("increments", prefix),
        "required_resource_keys": {resource},
    }

    @dg.asset(key=[*prefix, RAW_INCREMENT], kinds={"file", "greatexpectations"}, **shared)
    def raw_increment(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        """One row a record to add, replace or delete: a file as it is archived, and what its checks say."""
        run: Run = getattr(context.resources, resource)
        for partition in _requested(context, run):
            context.add_asset_metadata(as_metadata(_file_facts(run, partition)), partition_key=partition.key)
        return dg.MaterializeResult()

    @dg.asset(
        key=[*prefix, APPLIED_INCREMENT],
        kinds={"python"},
        deps=[raw_increment, asset_key(graph_model, prefix), asset_key(tuned_threshold, prefix)],
        **shared,
    )
    def applied_increment(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """A partition, taken into the records and into every asset after them, once and in order of arrival."""
        run: Run = getattr(context.resources, resource)
        keys = [partition.key for partition in _requested(context, run)]
        done: dict[str, Mapping[str, Any]] = {}
        try:
            yield from _untold_lineage(run, context.instance, prefix)
            try:
                for applied in apply_through(run, keys):
                    yield from _lineage(applied.outcomes, applied.partition.key, prefix)
                    done[applied.partition.key] = {**applied.facts, "reused": False}
            except PipelineError:
                if done:  # those before the one that failed are applied, and must show
                    yield from _written_output(run, prefix)
                raise
            if keys:
                yield from _written_output(run, prefix)
            if keys and run.config.outputs:
                yield _materialization(asset_key(sql_tables, prefix), _publish_to_database(run))
        except BaseException as error:
            run.error = fault_message(error)
            if run.error is None:
                run.error = f"{APPLIED_INCREMENT} was stopped by {type(error).__name__}."
                raise
        else:
            refusals = []
            for partition, state in run.project.partitions():
                if partition.key in keys and state == "refused":
                    refusals.append(f"The partition {partition.key} was refused. {partition.refusal}")
                elif partition.key in keys:  # one that was given up has nothing left to do either
                    done.setdefault(partition.key, {"reused": True, "state": state})
            if refusals:
                run.error = "\n".join(refusals)
                context.instance.add_run_tags(context.run.run_id, {REFUSED_TAG: "true"})
        for key, facts in done.items():
            if run.error or key not in keys:  # a result would speak for exactly the run's whole range
                yield dg.AssetMaterialization(context.asset_key, partition=key, metadata=as_metadata(facts))
            else:
                context.add_asset_metadata(as_metadata(facts), partition_key=key)
        if run.error:
            # Raised out here so that Dagster does not log the cause, which may hold a value or a password.
            raise dg.Failure(run.error, allow_retries=False)
        run.complete |= bool(keys)
        yield dg.MaterializeResult()

    return [raw_increment, applied_increment]


def _requested(context: dg.AssetExecutionContext, run: Run) -> list[Partition]:
    if not (context.has_partition_key or context.has_partition_key_range):  # a run of every asset there is
        return []
    known = {partition.key: partition for partition in run.project.ledger.read()}
    for key in context.partition_keys:
        if key not in known:
            run.error = f"No file has arrived as the partition {key}. Put it in inbox/<source>/ instead."
            raise dg.Failure(run.error, allow_retries=False)
    return [known[key] for key in context.partition_keys]


def _file_facts(run: Run, partition: Partition) -> dict[str, Any]:
    facts = {"path": str(run.project.ledger.path(partition)), "arrived": partition.arrived.isoformat("T", "seconds")}
    try:
        rows = rows_of(run, partition)
    except RefusedError as error:
        return facts | {"problem": str(error)}
    return facts | {"rows": len(rows.table), "deletions": int(rows.deleted.sum()), "warnings": rows.warnings}


def _written_output(run: Run, prefix: Sequence[str]) -> Iterator[Any]:
    outcomes = write_output(run)
    assert run.before
    yield from _lineage(outcomes, run.before.manifest.origin.removeprefix(ORIGIN), prefix)


def _publish_to_database(run: Run) -> Outcome:
    """Once, after the last partition. With none to apply too, since an earlier run may have failed just here."""
    run.resume_all()
    outcome = run.refresh(sql_tables)
    run.restart()
    return outcome


def _untold_lineage(run: Run, instance: dg.DagsterInstance, prefix: Sequence[str]) -> Iterator[Any]:
    """What the last partition updated, if its run was killed between the commit and telling Dagster."""
    if not (run.before and (manifest := run.before.manifest).origin.startswith(ORIGIN)):
        return
    event = instance.get_latest_materialization_event(asset_key(output_files, prefix))
    told = event.asset_materialization.metadata.get("generation") if event and event.asset_materialization else None
    if told is None or told.value != manifest.generation:
        outcomes = {
            stage: Outcome(entry.facts, entry.checks, entry.version, reused=entry.generation < manifest.generation)
            for stage in stages(run.project)
            if (entry := manifest.stages.get(stage.name))
        }
        if report.name in manifest.stages:  # else output/ is still to be written
            outcomes[output_files] = Outcome({"generation": manifest.generation}, [], version=None, reused=False)
        yield from _lineage(outcomes, manifest.origin.removeprefix(ORIGIN), prefix)


def _lineage(outcomes: Mapping[Stage, Outcome], partition: str, prefix: Sequence[str]) -> Iterator[Any]:
    """Tells Dagster of each asset that the partition has updated, and of how its checks went."""
    for stage, outcome in outcomes.items():
        if not outcome.reused:
            key = asset_key(stage, prefix)
            yield _materialization(key, outcome, partition)
            for check in outcome.checks:
                yield dg.AssetCheckEvaluation(key, **verdict(check))


def _materialization(key: dg.AssetKey, outcome: Outcome, partition: str | None = None) -> dg.AssetMaterialization:
    return dg.AssetMaterialization(
        key,
        description=partition and f"Updated by the partition {partition}.",
        metadata=as_metadata({**outcome.facts, "reused": outcome.reused, "partition": partition}),
        tags={"dagster/data_version": outcome.version} if outcome.version else None,
    )
