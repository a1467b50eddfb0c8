"""What Dagster is told of each partition that a run has looked at: its materializations and its checks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from em_pipeline.assets.checks import verdict
from em_pipeline.assets.lineage import DATA_VERSION_TAG
from em_pipeline.assets.metadata import as_metadata
from em_pipeline.assets.names import APPLIED_INCREMENT, PARTITION_RECORDS, RAW_INCREMENT
from em_pipeline.engine.inspecting import Inspection

# Dagster takes one data version for a whole range, so a real one would put unchanged partitions out of sync.
FILE_VERSION = "archived"

ByPartition = Mapping[str, Mapping[str, Any]]


def partition_events(
    context: dg.AssetExecutionContext,
    found: Mapping[str, Inspection],
    done: ByPartition,
    prefix: Sequence[str],
    whole_range: Collection[str] | None,
) -> Iterator[Any]:
    """`done` has the facts of those that this run applied. `whole_range` is the run's keys, if none of them failed."""
    raw, applied, logged = (
        dg.AssetKey([*prefix, name]) for name in (RAW_INCREMENT, APPLIED_INCREMENT, PARTITION_RECORDS)
    )
    if context.selected_asset_keys:  # else only checks were asked for
        files = {key: as_metadata(one.facts) for key, one in found.items() if one.state}
        yield from _materializations(context, raw, files, whole_range, FILE_VERSION)
    commits = _commits(context, applied, found, done)
    yield from _materializations(context, applied, commits, whole_range, context.run.run_id)
    rows = {
        key: as_metadata({"rows": found[key].facts.get("rows")}) for key in commits if found[key].state == "applied"
    }
    yield from _materializations(context, logged, rows, None, context.run.run_id)
    for key, one in found.items():
        yield dg.AssetCheckEvaluation(raw, partition=key, **verdict(one.rows_valid))
        if context.selected_asset_keys != {raw} or one.state != "waiting":  # nothing has tried to apply it
            yield dg.AssetCheckEvaluation(applied, partition=key, **verdict(one.accepted))


def _commits(
    context: dg.AssetExecutionContext, applied: dg.AssetKey, found: Mapping[str, Inspection], done: ByPartition
) -> ByPartition:
    """A partition that had nothing left to do keeps the figures of the run that applied it."""
    commits = {}
    for key, one in found.items():
        if key in done:
            commits[key] = as_metadata({**done[key], "reused": False})
        elif applied in context.selected_asset_keys and not one.accepted.problem:
            figures = as_metadata({"rows": one.facts.get("rows")}) | _last_metadata(context.instance, applied, key)
            commits[key] = figures | {"reused": True, "state": one.state}
    return commits


def _last_metadata(instance: dg.DagsterInstance, asset: dg.AssetKey, partition: str) -> dict[str, Any]:
    events = instance.fetch_materializations(dg.AssetRecordsFilter(asset, asset_partitions=[partition]), limit=1)
    told = events.records[0].asset_materialization if events.records else None
    return dict(told.metadata) if told else {}


def _materializations(
    context: dg.AssetExecutionContext,
    asset: dg.AssetKey,
    metadata: ByPartition,
    whole_range: Collection[str] | None,
    version: str,
) -> Iterator[Any]:
    """A step's result lets the steps after it run, but speaks for exactly the run's range. The rest are mere events."""
    in_result = whole_range if asset in context.selected_asset_keys else None
    for key, entries in metadata.items():
        if in_result and key in in_result:
            context.add_asset_metadata(entries, asset_key=asset, partition_key=key)
        else:
            yield dg.AssetMaterialization(asset, partition=key, metadata=entries, tags={DATA_VERSION_TAG: version})
    if in_result is not None:
        yield dg.MaterializeResult(asset_key=asset, data_version=dg.DataVersion(version))
