"""One run's view of the project, held under the project's lock.

Dagster decides which assets run and in what order, but it neither skips work nor knows whether an asset outside the
run is up to date. So each result is kept under a key made from its inputs' content. A stage whose key is known is not
computed, and a stage that is not in the run is used only if its key is right and its last attempt passed its checks.
Nothing here lasts until `output_files` commits a generation.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from em_pipeline.core.addresses import is_address
from em_pipeline.core.cluster import Cluster
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.memory import release_memory
from em_pipeline.core.rules import Check, require
from em_pipeline.core.workplace import working_in
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.renaming import check_no_rename_under_way
from em_pipeline.engine.room import workplace_of
from em_pipeline.engine.stage import Result, Stage, Value
from em_pipeline.store import privacy
from em_pipeline.store.cache import Entry
from em_pipeline.store.files import digest
from em_pipeline.store.last_run import LastRun
from em_pipeline.store.partitions import Partition


@dataclass(frozen=True)
class Outcome:
    facts: dict[str, Any]
    checks: list[Check]
    version: str | None
    reused: bool


class Run:
    def __init__(self, project: ProjectFolder, run_id: str, accept: bool = False) -> None:
        self.project = project
        self.config = project.config
        self.id = run_id
        self.accept = accept  # the guards let everything through
        self.needs_graph = False  # the graph model is built although no partition has arrived
        self.error: str | None = None
        self.complete = False
        self.cache = project.cache
        self.cluster = Cluster(address) if (address := self.config.dask_scheduler) else None
        self.handed: dict[str, Any] = {}  # values of the user's own assets, by the stage that reads them
        self.restart()

    def restart(self) -> None:
        """Begins again from what is published now, since one view serves for one commit."""
        self.origin = f"run {self.id}"  # what changes.csv names as the cause
        self.may_refit = True  # False keeps the models, in spite of drift and new labels
        self.served_partition: Partition | None = None  # the one being applied, if the service acknowledged it
        self.before = self.project.published_or_none()  # as it was when the run began
        self.generation = self.before.manifest.generation + 1 if self.before else 1
        self.entries: dict[str, Entry] = {}
        self._values: dict[Any, Any] = {}

    def __getitem__(self, stage: Stage[Value]) -> Value:
        if stage.name not in self._values:
            assert stage.format, f"{stage.name} keeps no value"
            entry = self.entry(stage)
            if self.before and entry == self._published(stage):
                self._values[stage.name] = self.before[stage]
            else:
                self._values[stage.name] = stage.format.load(self.cache.path(entry), self.project)
        return self._values[stage.name]

    def entry(self, stage: Stage) -> Entry:
        """The stage's result, from this run or an earlier one, provided that it is up to date."""
        if stage.name not in self.entries:
            key, entry = self._key(stage), self.cache.passed(stage.name)
            if not (entry and entry.key == key and self._is_usable(stage, entry)):
                raise PipelineError(
                    f"{stage.name} is out of date, or did not pass its checks. Materialize it too, together with the "
                    "assets after it, or use `em-pipeline run`."
                )
            self.entries[stage.name] = entry
        return self.entries[stage.name]

    def refresh(self, stage: Stage) -> Outcome:
        """Brings the stage up to date. Raises BlockedError if a blocking check fails."""
        if stage.format is None:
            result = stage.compute(self)
            self.complete = True
            return Outcome(result.facts, list(result.checks), version=None, reused=not result.value)
        known = [self._published(stage), self.cache.passed(stage.name)]
        self.cache.begin(stage.name)
        key = self._key(stage)
        reusable = (old for old in known if old and old.key == key and self._is_usable(stage, old))
        entry = None if stage.volatile else next(reusable, None)
        reused = entry is not None
        if entry is None:
            if stage.doing:
                logging.getLogger(__name__).info(stage.doing)
            with working_in(workplace_of(self.project, self.cluster)):
                result = stage.compute(self)
            entry = self._keep(stage, key, result)
            release_memory()
        guards = stage.guard(self, entry)
        if self.accept or self.served_partition:  # an acknowledged write cannot be turned away
            guards = [check.model_copy(update={"problem": None}) for check in guards]
        require([*entry.checks, *guards])
        self._adopt(stage, entry)
        return Outcome(entry.facts, [*entry.checks, *guards], entry.version, reused)

    def resume(self, stage: Stage) -> None:
        """Takes the stage's published result as it is, without looking at what it was computed from."""
        assert self.before
        self.entries[stage.name] = self.before.manifest.stages[stage.name]

    def resume_all(self) -> None:
        """For work that reads no source and keeps the models."""
        assert self.before
        self.may_refit = False
        self.entries = dict(self.before.manifest.stages)

    def amend(self, stage: Stage[Value], result: Result[Value]) -> None:
        """Puts `result` in place of the stage's published one, as a partition does to the record log."""
        self.resume(stage)
        self._adopt(stage, self._keep(stage, self.entries[stage.name].key, result))

    def close(self) -> None:
        if self.cluster:
            self.cluster.close()

    def forget(self, stage: Stage) -> None:
        """Frees the memory of the stage's result. It is read again if it is wanted."""
        self._values.pop(stage.name, None)

    def once(self, work: Callable[["Run"], Value]) -> Value:
        if work not in self._values:
            self._values[work] = work(self)
        return self._values[work]

    def builds_on(self, stage: Stage) -> bool:
        """Whether the stage's published result was made under the code, settings and models that this run uses."""
        published = self._published(stage)
        if not (self.before and published and published.recipe == self._recipe(stage) and self.before.has(stage)):
            return False
        return all(self.builds_on(source) for source in stage.inputs_in(self.project) if source.incremental)

    def _recipe(self, stage: Stage) -> str:
        inputs = [self.entry(source).recipe for source in stage.inputs_in(self.project) if source.incremental]
        return digest(stage.version, inputs, stage.depends_on(self))

    def _key(self, stage: Stage) -> str:
        inputs = {source.name: self.entry(source).version for source in stage.inputs_in(self.project)}
        if stage.stands and (published := self._published(stage)) and self.builds_on(stage):
            return published.key
        return digest(self._recipe(stage), inputs)

    def _published(self, stage: Stage) -> Entry | None:
        return self.before.manifest.stages.get(stage.name) if self.before else None

    def _is_usable(self, stage: Stage, entry: Entry) -> bool:
        # The record log and the entity ids build on the published generation, so older drafts are of no use.
        is_current = entry.generation == self.generation or entry == self._published(stage)
        return is_current and self.cache.is_intact(entry)

    def _keep(self, stage: Stage, key: str, result: Result) -> Entry:
        require(result.checks)
        assert stage.format
        save = stage.format.save
        entry = Entry(
            stage=stage.name,
            code=stage.version,
            recipe=self._recipe(stage),
            key=key,
            generation=self.generation,
            facts=result.facts,
            checks=[*result.checks],
        )
        entry = self.cache.add(entry, lambda folder: save(result.value, folder))
        self.cache.prune(stage.name, keep=[entry, self._published(stage)])
        self._values[stage.name] = result.value
        return entry

    def _adopt(self, stage: Stage, entry: Entry) -> None:
        self.cache.mark_passed(entry)
        self.entries[stage.name] = entry


@contextmanager
def open_run(project: ProjectFolder, run_id: str, accept: bool = False) -> Iterator[Run]:
    """Call with the project's lock held. Leaves a note of how the run went."""
    project.store.prepare()
    check_no_rename_under_way(project)
    _keep_private(project)
    note = LastRun(id=run_id, started=datetime.now(UTC))
    run = Run(project, run_id, accept)
    note.save(project.store.folder)
    project.store.save()
    try:
        yield run
    finally:
        run.close()
        note.ended, note.error, note.complete = datetime.now(UTC), run.error, run.complete
        note.save(project.store.folder)


def _keep_private(project: ProjectFolder) -> None:
    privacy.ignore_in_git(project.folder)
    privacy.create_folders(project.folder)
    manifest = project.store.manifest()
    for name, source in project.config.sources.items():
        if source.path and not is_address(source.path):
            for file in project.files(source.path):
                privacy.close_like(project.folder, file)
        # Nothing says who may read a database, a bucket or an asset. The store is closed once, for its owner to open.
        elif not (manifest and name in manifest.log.snapshots):
            privacy.close(project.folder, privacy.EVERYONE, f"the source {name} may be")
