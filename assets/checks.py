"""The engine's checks as Dagster's."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from em_pipeline.assets.names import asset_key
from em_pipeline.core.rules import Check
from em_pipeline.engine.pipeline import stages
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Stage
from em_pipeline.store.manifest import Manifest


def verdict(check: Check) -> dict[str, Any]:
    severity = dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN
    return {
        "check_name": check.name,
        "passed": check.problem is None,
        "severity": severity,
        "description": check.problem,
    }


def standing_verdicts(
    run: Run, failed: Stage, made: Sequence[Check], prefix: Sequence[str]
) -> Iterator[dg.AssetCheckEvaluation]:
    """For the checks that a failure keeps from being made, which Dagster would show as failed, and without a cause.

    Their assets stay as they were published, and so does the verdict on them.
    """
    if run.before is None:
        return
    note = f"Not checked in this run, which stopped at {failed.name}. This is the verdict on the published result."
    stopped = {failed.name}
    for stage in stages(run.project):
        if stage.name in stopped or any(source.name in stopped for source in stage.inputs_in(run.project)):
            stopped.add(stage.name)
            told = {check.name for check in made} if stage.name == failed.name else set()
            for check in published_checks(stage, run.before.manifest):
                if check.name not in told:
                    standing: dict[str, Any] = verdict(check) | {"description": f"{note} {check.problem or ''}".strip()}
                    yield dg.AssetCheckEvaluation(asset_key(stage, prefix), **standing)


def published_checks(stage: Stage, manifest: Manifest) -> list[Check]:
    """A blocking check that is not on record, such as a guard, was passed: otherwise nothing is published."""
    entry = manifest.stages.get(stage.name)
    if stage.format and not (entry and entry.code == stage.version):
        return []
    recorded = {check.name: check for check in entry.checks} if entry else {}
    return [recorded.get(rule.name, rule.outcome()) for rule in stage.rules if rule.blocking or rule.name in recorded]
