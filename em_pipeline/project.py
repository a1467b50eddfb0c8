"""A project folder, and what can be done with it from Python."""

import os
from dataclasses import dataclass
from pathlib import Path

from em_pipeline.config.loading import load_config
from em_pipeline.errors import PipelineError
from em_pipeline.evaluation import Evaluation, evaluate
from em_pipeline.quality.guards import ACCEPT_TAG
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.resources.published import Published
from em_pipeline.settings import MatchingSettings
from em_pipeline.store.answers import Answers
from em_pipeline.store.generations import Store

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

    def path(self, written: str) -> Path:
        """Where a path in pipeline.yaml leads."""
        return Path(os.path.normpath(self.folder / Path(written).expanduser()))

    @property
    def settings(self) -> MatchingSettings:
        """The matching settings as the library takes them, with folders resolved."""
        matching = self.config.matching
        folders = {key: self.path(name) for key in ("encoder", "prior") if (name := getattr(matching, key))}
        return matching.model_copy(update={key: str(path) for key, path in folders.items() if path.is_dir()})

    def run(self, accept: bool = False) -> RunSummary:
        """Brings output/ up to date with pipeline.yaml as it is now. `accept` lets through what a guard has blocked."""
        from em_pipeline.definitions import execute
        from em_pipeline.schedules.nightly import JOB_NAME

        self.config = load_config(self.folder)
        result = execute(self, JOB_NAME, {ACCEPT_TAG: "true"} if accept else {})
        failed = [check.description or "" for check in result.get_asset_check_evaluations() if not check.passed]
        changed = not result.asset_materializations_for_node("output_files")[0].metadata["reused"].value
        return RunSummary(self.published(), changed, failed)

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
