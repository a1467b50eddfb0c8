"""A project folder, and what can be done with it from Python."""

import glob
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from em_pipeline.config.loading import load_config
from em_pipeline.config.secrets import SQLITE, expand
from em_pipeline.errors import PipelineError, suggestion
from em_pipeline.evaluation import Evaluation, evaluate
from em_pipeline.graph.settings import GRAPH_TAG
from em_pipeline.increments import commands
from em_pipeline.quality.guards import ACCEPT_TAG
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.resources.published import Published
from em_pipeline.settings import MatchingSettings
from em_pipeline.store.answers import Answers
from em_pipeline.store.generations import Store
from em_pipeline.store.log import LogIndex, Snapshot
from em_pipeline.store.partitions import Ledger, Partition, State

if TYPE_CHECKING:
    from em_pipeline.explaining.explanation import Explanation
    from em_pipeline.graph.matcher import GraphMatcher
    from em_pipeline.resources.finding import EntityFinder

PROJECT_VARIABLE = "EM_PIPELINE_PROJECT"


@dataclass(frozen=True)
class RunSummary:
    published: Published
    changed: bool  # False if there was nothing new to publish
    warnings: list[str]


class Project:
    def __init__(self, folder: str | os.PathLike = ".") -> None:
        self.folder = Path(folder).resolve()
        self.name = self.folder.name
        self.store: Store = Store(self.folder)
        self.config = load_config(self.folder)
        self.answers = Answers(self.folder)
        self.ledger = Ledger(self.store.folder)
        self._finder: EntityFinder | None = None

    def path(self, written: str) -> Path:
        """Where a path in pipeline.yaml leads."""
        return Path(os.path.normpath(self.folder / Path(written).expanduser()))

    def files(self, pattern: str) -> list[Path]:
        """The files that a path or a glob in pipeline.yaml names."""
        if self.path(pattern).is_file():
            return [self.path(pattern)]
        # Unlike Path.glob, this leaves out hidden files and takes absolute patterns.
        found = glob.glob(pattern, root_dir=self.folder, recursive=True)  # noqa: PTH207
        return [path for path in map(self.path, sorted(found)) if path.is_file()]

    def url(self, written: str, key: str) -> str:
        """Where a database URL in pipeline.yaml leads. The result may hold a password."""
        url = expand(written, key)
        return f"{SQLITE}{self.path(url.removeprefix(SQLITE))}" if url.startswith(SQLITE) else url

    @property
    def settings(self) -> MatchingSettings:
        """The matching settings as the library takes them, with folders resolved."""
        matching = self.config.matching
        folders = {key: self.path(name) for key in ("encoder", "prior") if (name := getattr(matching, key))}
        return matching.model_copy(update={key: str(path) for key, path in folders.items() if path.is_dir()})

    def run(self, accept: bool = False) -> RunSummary:
        """Brings output/ up to date with pipeline.yaml, the sources and the partitions that wait.

        `accept` lets through a change to the sources that a guard has blocked.
        """
        from em_pipeline.definitions import execute
        from em_pipeline.schedules.nightly import JOB_NAME

        self.config = load_config(self.folder)
        waiting = commands.waiting(self)
        # They arrived before what the sources say now. One that needs this run's results gets a second try.
        with suppress(PipelineError):
            commands.apply_waiting(self, waiting)
        result = execute(self, JOB_NAME, {ACCEPT_TAG: "true"} if accept else {})
        commands.apply_waiting(self, waiting)

        tried = [(partition, state) for partition, state in self.partitions() if partition.key in waiting]
        applied = [partition.key for partition, state in tried if state == "applied"]
        warnings = [check.description or "" for check in result.get_asset_check_evaluations() if not check.passed]
        warnings += [
            f"The partition {old.key} was refused. {old.refusal}" for old, state in tried if state == "refused"
        ]
        changed = not result.asset_materializations_for_node("output_files")[0].metadata["reused"].value
        return RunSummary(self.published(), changed or bool(applied), warnings)

    def apply(
        self,
        rows: str | os.PathLike | pd.DataFrame,
        source: str | None = None,
        replace: str | None = None,
        accept: bool = False,
    ) -> commands.ApplySummary:
        """Applies a file or a frame now, as one partition of `source`, or as the correction of the one in `replace`."""
        self.config = load_config(self.folder)
        return commands.apply(self, rows, source, replace, accept)

    def backfill(
        self, first: str | None = None, last: str | None = None, accept: bool = False
    ) -> commands.ApplySummary:
        """Applies the partitions in this range that are waiting, were refused, or whose archived file was mended."""
        self.config = load_config(self.folder)
        return commands.backfill(self, first, last, accept)

    def explain(self, left: str | tuple[str, str], right: str | tuple[str, str]) -> "Explanation":
        """Why two records, each given as "source:id" or (source, id), are or are not together."""
        from em_pipeline.explaining.explanation import Explainer, parse_key
        from em_pipeline.explaining.findings import Findings

        one, other, published = parse_key(left), parse_key(right), self.published()
        return Explainer(published, Findings.of(published)).explain(one, other, self.answers.read())

    def lookup(self, record: Mapping[str, object] | None = None, **values: object) -> pd.DataFrame:
        """The entities that a record would join, the likeliest first, each with the score and key of its closest
        record. A column may be any source's. Nothing is changed."""
        from em_pipeline.resources.finding import EntityFinder

        if self._finder is None or self._finder.folder != self.store.output.resolve().parent:
            self._finder = EntityFinder(self.published())
        return self._finder.entities({**(record or {}), **values})

    def partitions(self) -> list[tuple[Partition, State]]:
        """In order of arrival."""
        manifest = self.store.manifest()
        return self.ledger.states(manifest.log if manifest else LogIndex())

    def graph(self) -> "GraphMatcher":
        """The streaming matcher's model. If there is none yet, the project is run to train it."""
        from em_pipeline.assets.graph_model import graph_model
        from em_pipeline.definitions import execute
        from em_pipeline.schedules.nightly import JOB_NAME

        published = self.published_or_none()
        if not (published and published.has(graph_model) and published[graph_model]):
            execute(self, JOB_NAME, {GRAPH_TAG: "true"})
            published = self.published()
        model = published[graph_model]
        assert model
        return model

    def snapshot(self, source: str) -> Snapshot:
        """What the source's table was like when it was last published."""
        if source not in self.config.sources:
            hint = suggestion(source, self.config.sources) or f" The sources are: {', '.join(self.config.sources)}."
            raise PipelineError(f"pipeline.yaml has no source {source!r}.{hint}")
        if snapshot := self.published().manifest.log.snapshots.get(source):
            return snapshot
        raise PipelineError(f"The source {source} has not been read yet. Use `em-pipeline run` first.")

    def published_or_none(self) -> Published | None:
        manifest = self.store.manifest()
        return Published(self, manifest) if manifest else None

    def published(self) -> Published:
        """The current results."""
        if published := self.published_or_none():
            return published
        raise PipelineError(f"{self.folder} has no results yet. Run `em-pipeline run` first.")

    def evaluate(self, truth: str | os.PathLike) -> Evaluation:
        """Precision, recall and F1 of the current results against a file of known pairs."""
        published = self.published()
        pairs = read_pairs(Path(truth), list(self.config.sources), published.log.seen_ids)
        return evaluate(published.table("matches"), published.table("entities"), pairs)
