"""`apply` and `backfill`: the sensor's job, run in this process."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.published import Published
from em_pipeline.increments.inbox import collect, inbox_folder
from em_pipeline.quality.guards import ACCEPT_TAG
from em_pipeline.reading.frames import Frame, read_frame
from em_pipeline.store.privacy import close_like

if TYPE_CHECKING:
    from em_pipeline.api.project import Project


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
    project: "Project", rows: str | os.PathLike | Frame, source: str | None, replace: str | None, accept: bool
) -> ApplySummary:
    if not isinstance(rows, str | os.PathLike):
        with tempfile.TemporaryDirectory(prefix="em-pipeline-") as scratch:
            read_frame(rows).to_parquet(file := Path(scratch) / "frame.parquet", index=False)
            return _apply_file(project, file, source, replace, accept)
    if not (file := Path(rows)).is_file():
        raise PipelineError(f"{file}: there is no such file.")
    close_like(project.folder, file)
    return _apply_file(project, file, source, replace, accept)


def _apply_file(project: "Project", file: Path, source: str | None, replace: str | None, accept: bool) -> ApplySummary:
    if source is not None:
        project.snapshot(source)
    if replace is not None:
        key = project.ledger.find(replace, source).key
        project.ledger.correct(key, file)
    else:
        source = source or _only_source(project)
        collect(project, leaving=file)  # what is in the inbox arrived first
        key = project.ledger.receive(source, file, project.published().log).key
    return _execute(project, key, key, accept)


def backfill(project: "Project", first: str | None, last: str | None, accept: bool) -> ApplySummary:
    published = project.published()
    collect(project)
    keys = project.ledger.entries.column("key")
    start = keys.index(project.ledger.find(first).key) if first else 0
    end = keys.index(project.ledger.find(last).key) if last else len(keys) - 1
    if not keys:
        return ApplySummary(published, [])
    if start > end:
        raise PipelineError(f"{keys[start]} arrived after {keys[end]}. Give the earlier partition first.")
    # Dagster is told of every partition in a run's range, so the unchanged ones at both ends are left out.
    project.ledger.reopen(asked := set(keys[start : end + 1]))
    due = [key for key in _waiting_keys(project) if key in asked] or [keys[end]]
    return _execute(project, due[0], due[-1], accept)


def waiting(project: "Project") -> list[str]:
    """The keys of the partitions that wait, once the service's writes and the inbox's files are among them."""
    if project.store.manifest() is None:
        return []
    project.ledger.take_in_writes()
    if project.config.inbox.enabled and (project.config.inbox.path or inbox_folder(project).is_dir()):
        collect(project)
    return _waiting_keys(project)


def apply_waiting(project: "Project", keys: list[str]) -> None:
    """Applies those of these partitions that still wait. One that is refused is left for `status` to show."""
    if left := [key for key in _waiting_keys(project) if key in keys]:
        try:
            _execute(project, left[-1], left[-1], accept=False)  # which first applies the earlier ones
        except PipelineError:
            if project.ledger.find(left[-1]).refusal is None:
                raise


def _waiting_keys(project: "Project") -> list[str]:
    return [partition.key for partition, state in project.recent_partitions() if state == "waiting"]


def _only_source(project: "Project") -> str:
    source, *others = project.config.sources
    if others:
        raise PipelineError(f"Say which source the records belong to: {', '.join(project.config.sources)}.")
    project.snapshot(source)
    return source


def _execute(project: "Project", first: str, last: str, accept: bool) -> ApplySummary:
    from em_pipeline.assets.names import APPLIED_INCREMENT
    from em_pipeline.assets.partitions import range_tags
    from em_pipeline.definitions import execute
    from em_pipeline.schedules.inbox import JOB_NAME

    result = execute(project, JOB_NAME, range_tags(first, last) | ({ACCEPT_TAG: "true"} if accept else {}))
    changes = {}
    for event in (event.materialization for event in result.get_asset_materialization_events()):
        facts: dict[str, Any] = {name: item.value for name, item in event.metadata.items()}
        if event.asset_key.path == [APPLIED_INCREMENT] and event.partition and not facts["reused"]:
            change = Change(event.partition, facts["added"], facts["replaced"], facts["deleted"])
            changes[facts["generation"], event.partition] = change
    return ApplySummary(project.published(), [changes[place] for place in sorted(changes)])
