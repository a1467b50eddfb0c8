"""Applying partitions, and telling Dagster of the assets that this updates, though their own steps do not run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from em_pipeline.assets.checks import published_checks, verdict
from em_pipeline.assets.metadata import as_metadata, links_to
from em_pipeline.assets.names import asset_key
from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.applying import ORIGIN, apply_through, send_copy, write_output
from em_pipeline.engine.pipeline import AFTER_RECORDS, copies
from em_pipeline.engine.run import Outcome, Run
from em_pipeline.engine.stage import Stage
from em_pipeline.engine.stages.inputs import records
from em_pipeline.engine.stages.publishing import output_files
from em_pipeline.engine.stages.reporting import report

DATA_VERSION_TAG = "dagster/data_version"


def apply_and_tell(
    run: Run, keys: Collection[str], done: dict[str, Any], instance: dg.DagsterInstance, prefix: Sequence[str]
) -> Iterator[Any]:
    """Enters the facts of each partition in `done` once it is applied, so that a later failure does not lose them."""
    yield from _untold_lineage(run, instance, prefix)
    try:
        for applied in apply_through(run, keys):
            done[applied.partition.key] = applied.facts
            yield from _lineage(run, applied.outcomes, applied.partition.key, prefix)
    except PipelineError:
        if done:  # those before the one that failed are applied, and must show
            yield from _written_output(run, prefix)
        raise
    yield from _written_output(run, prefix)
    for stage in copies(run.project):
        yield from _lineage(run, {stage: send_copy(run, stage)}, None, prefix)


def _written_output(run: Run, prefix: Sequence[str]) -> Iterator[Any]:
    outcomes = write_output(run)
    assert run.before
    yield from _lineage(run, outcomes, run.before.manifest.origin.removeprefix(ORIGIN), prefix)


def _untold_lineage(run: Run, instance: dg.DagsterInstance, prefix: Sequence[str]) -> Iterator[Any]:
    """What the last partition updated, if its run was killed between the commit and telling Dagster."""
    if not (run.before and (manifest := run.before.manifest).origin.startswith(ORIGIN)):
        return
    event = instance.get_latest_materialization_event(asset_key(output_files, prefix))
    told = event.asset_materialization.metadata.get("generation") if event and event.asset_materialization else None
    if told is None or told.value != manifest.generation:
        outcomes = {}
        for stage in (records, *AFTER_RECORDS):
            if entry := manifest.stages.get(stage.name):
                reused = entry.generation < manifest.generation
                outcomes[stage] = Outcome(entry.facts, published_checks(stage, manifest), entry.version, reused)
        if report.name in manifest.stages:  # else output/ is still to be written
            facts = {"generation": manifest.generation, "path": str(run.project.store.output)}
            outcomes[output_files] = Outcome(facts, published_checks(output_files, manifest), None, reused=False)
        yield from _lineage(run, outcomes, manifest.origin.removeprefix(ORIGIN), prefix)


def _lineage(
    run: Run, outcomes: Mapping[Stage, Outcome], partition: str | None, prefix: Sequence[str]
) -> Iterator[Any]:
    """An asset that the partition leaves as it is gets an event too, or Dagster would take it to be out of date."""
    for stage, outcome in outcomes.items():
        key, facts = asset_key(stage, prefix), {**outcome.facts, "reused": outcome.reused, "partition": partition}
        yield dg.AssetMaterialization(
            key,
            description=partition and f"{'Kept' if outcome.reused else 'Updated'} by the partition {partition}.",
            metadata=as_metadata(facts) | links_to(stage, run.project.store.output),
            tags={DATA_VERSION_TAG: outcome.version} if outcome.version else None,
        )
        for check in outcome.checks:
            yield dg.AssetCheckEvaluation(key, **verdict(check))
