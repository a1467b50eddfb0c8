"""`apply` and `backfill`: the sensor's job, run in this process."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from em_pipeline.errors import PipelineError
from em_pipeline.increments.inbox import collect
from em_pipeline.quality.guards import ACCEPT_TAG
from em_pipeline.reading.tables import text_table
from em_pipeline.resources.published import Published

if TYPE_CHECKING:
    from em_pipeline.project import Project


@dataclass(frozen=True)
class Change:
    """What one partition did to the records."""

    partition: str
    added: int
    replaced: int
    deleted: int


@dataclass(frozen=True)
class ApplySummary:
    published: Published
    changes: list[Change]  # in order; empty if everything had been applied before

    @property
    def changed(self) -> bool:
        return bool(self.changes)


def apply(
    project: "Project", rows: str | os.PathLike | pd.DataFrame, source: str | None, replace: str | None, accept: bool
) -> ApplySummary:
    if isinstance(rows, pd.DataFrame):
        with tempfile.TemporaryDirectory(prefix="em-pipeline-") as scratch:
            text_table(rows).to_parquet(file := Path(scratch) / "frame.parquet", index=False)
            return apply(project, file, source, replace, accept)
    if not (file := Path(rows)).is_file():
        raise PipelineError(f"{file}: there is no such file.")
    if source is not None:
        project.snapshot(source)
    if replace is not None:
        key = project.ledger.find(replace, source).key
        project.ledger.correct(key, file)
    else:
        source = source or _only_source(project)
        collect(project, leaving=file)  # what is in the inbox arrived first
        key = project.ledger.receive(source, file).key
    return _execute(project, key, key, accept)


def backfill(project: "Project", first: str | None, last: str | None, accept: bool) -> ApplySummary:
    published = project.published()
    collect(project)
    keys = [partition.key for partition in project.ledger.read()]
    start = keys.index(project.ledger.find(first).key) if first else 0
    end = keys.index(project.ledger.find(last).key) if last else len(keys) - 1
    if not keys:
        return ApplySummary(published, [])
    if start > end:
        raise PipelineError(f"{keys[start]} arrived after {keys[end]}. Give the earlier partition first.")
    return _execute(project, keys[start], keys[end], accept)


def _only_source(project: "Project") -> str:
    source, *others = project.config.sources
    if others:
        raise PipelineError(f"Say which source the records belong to: {', '.join(project.config.sources)}.")
    project.snapshot(source)
    return source


def _execute(project: "Project", first: str, last: str, accept: bool) -> ApplySummary:
    from em_pipeline.assets.increments import APPLIED_INCREMENT, range_tags
    from em_pipeline.definitions import execute
    from em_pipeline.schedules.inbox import JOB_NAME

    result = execute(project, JOB_NAME, range_tags(first, last) | ({ACCEPT_TAG: "true"} if accept else {}))
    changes = {}
    for event in result.asset_materializations_for_node(APPLIED_INCREMENT):
        facts: dict[str, Any] = {name: item.value for name, item in event.metadata.items()}
        if event.partition and not facts["reused"]:
            changes[facts["generation"]] = Change(event.partition, facts["added"], facts["replaced"], facts["deleted"])
    return ApplySummary(project.published(), [changes[generation] for generation in sorted(changes)])
