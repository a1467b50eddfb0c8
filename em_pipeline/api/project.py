"""What can be done with a project from Python."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from em_pipeline.api import increments
from em_pipeline.config.graph import GRAPH_TAG
from em_pipeline.config.loading import load_config
from em_pipeline.engine.accuracy import beside, measured_accuracy
from em_pipeline.engine.command import as_one_command
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.published import Published
from em_pipeline.engine.renaming import rename_source
from em_pipeline.quality.evaluation import Evaluation, evaluate
from em_pipeline.quality.guards import ACCEPT_TAG
from em_pipeline.reading.frames import Frame
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.store.accuracy import USUAL_PAIRS, MeasuredAccuracy

if TYPE_CHECKING:
    from em_pipeline.engine.erasing import Erasure
    from em_pipeline.engine.lookup import Lookup
    from em_pipeline.explaining.explanation import Explanation
    from em_pipeline.explaining.findings import Findings, Key
    from em_pipeline.graph.record_graph import RecordGraph


@dataclass(frozen=True)
class RunSummary:
    published: Published
    changed: bool  # False if there was nothing new to publish
    warnings: list[str]


class Project(ProjectFolder):
    _lookup: "Lookup | None" = None

    @as_one_command()
    def run(self, accept: bool = False) -> RunSummary:
        """Brings output/ up to date with pipeline.yaml, the sources and the partitions that wait.

        `accept` lets through a change to the sources that a guard has blocked.
        """
        from em_pipeline.assets.names import NIGHTLY_JOB
        from em_pipeline.definitions import execute
        from em_pipeline.engine.placeholders import placeholder_warnings

        self.config = load_config(self.folder)
        waiting = increments.waiting(self)
        result = execute(self, NIGHTLY_JOB, {ACCEPT_TAG: "true"} if accept else {})
        increments.apply_waiting(self, waiting)  # the job has tried them first, but one may need its results

        tried = self.partitions(waiting)
        applied = [partition.key for partition, state in tried if state == "applied"]
        last = {check.asset_check_key: check for check in result.get_asset_check_evaluations() if not check.partition}
        warnings = [check.description or "" for check in last.values() if not check.passed]
        warnings += placeholder_warnings(self.published())
        warnings += [
            f"The partition {old.key} was refused. {old.refusal}" for old, state in tried if state == "refused"
        ]
        changed = not result.asset_materializations_for_node("output_files")[0].metadata["reused"].value
        return RunSummary(self.published(), changed or bool(applied), warnings)

    def apply(
        self,
        rows: str | os.PathLike | Frame,
        source: str | None = None,
        replace: str | None = None,
        accept: bool = False,
    ) -> increments.ApplySummary:
        """Applies a file or a frame now, as one partition of `source`, or as the correction of the one in `replace`."""
        self.config = load_config(self.folder)
        return increments.apply(self, rows, source, replace, accept)

    def backfill(
        self, first: str | None = None, last: str | None = None, accept: bool = False
    ) -> increments.ApplySummary:
        """Applies the partitions in this range that are waiting, were refused, or whose archived file was mended."""
        self.config = load_config(self.folder)
        return increments.backfill(self, first, last, accept)

    def erase(self, *records: str | tuple[str, str]) -> "Erasure":
        """Removes the values of these records, each given as "source:id" or (source, id), from all that the project
        keeps. They never come back."""
        from em_pipeline.engine.erasing import erase
        from em_pipeline.explaining.explanation import parse_key

        self.config = load_config(self.folder)
        keys = [parse_key(record) for record in records]
        increments.waiting(self)  # takes in the inbox, whose files may hold them too
        return erase(self, keys)

    def rename_source(self, old: str, new: str) -> RunSummary:
        """Renames it in pipeline.yaml and in the store, and runs the project. Its records keep their entity ids."""
        rename_source(self, old, new)
        return self.run()

    def findings(self, around: "list[Key] | None" = None) -> "Findings":
        """The current results in memory: all of them, or those that concern these records."""
        from em_pipeline.engine.findings import findings_of
        from em_pipeline.engine.restoring import readable_results

        self.config = load_config(self.folder)
        return findings_of(readable_results(self), around)

    def explain(self, left: str | tuple[str, str], right: str | tuple[str, str]) -> "Explanation":
        """Why two records, each given as "source:id" or (source, id), are or are not together."""
        from em_pipeline.explaining.explanation import Explainer, parse_key

        keys = [parse_key(left), parse_key(right)]
        return Explainer(self.findings(around=keys)).explain(keys[0], keys[1], self.answers.read())

    def lookup(self, record: Mapping[str, object] | None = None, **values: object) -> pd.DataFrame:
        """The entities that a record would join, the likeliest first, each with the score and key of its closest
        record. A column may be any source's. Nothing is changed."""
        return self.finder().entities({**(record or {}), **values})

    def finder(self) -> "Lookup":
        """Kept for as long as the results stay the same."""
        from em_pipeline.engine.lookup import Lookup
        from em_pipeline.engine.restoring import readable_results

        if self._lookup is None or self._lookup.generation != self.generation:
            self._lookup = Lookup(readable_results(self))
        return self._lookup

    def graph(self) -> "RecordGraph":
        """The streaming matcher's graph. If its model has not been pre-trained, the project is run to do that."""
        from em_pipeline.assets.names import NIGHTLY_JOB
        from em_pipeline.definitions import execute
        from em_pipeline.engine.stages.graph_model import is_pretrained, whole_graph

        published = self.published_or_none()
        if not (published and is_pretrained(published)):
            execute(self, NIGHTLY_JOB, {GRAPH_TAG: "true"})
        return whole_graph(self.published())

    def export_audit(self, sheet: str | os.PathLike, count: int = USUAL_PAIRS, seed: int | None = None) -> int:
        """Writes a random sample of the results' pairs to a .csv or .xlsx, and returns how many there are."""
        from em_pipeline.api.audits import export_audit

        self.config = load_config(self.folder)
        return export_audit(self, Path(sheet), count, seed)

    def import_audit(self, sheet: str | os.PathLike) -> MeasuredAccuracy | None:
        """Takes the answers in an audit's sheet, and returns what they measure: None while they are too few."""
        from em_pipeline.api.audits import import_audit

        self.config = load_config(self.folder)
        return beside(import_audit(self, Path(sheet)), self.published().manifest.stages)

    def accuracy(self) -> MeasuredAccuracy | None:
        """What the newest audit measured, or None without one."""
        return measured_accuracy(self, self.published().manifest.stages)

    def evaluate(self, truth: str | os.PathLike) -> Evaluation:
        """Precision, recall and F1 of the current results against a file of known pairs."""
        published = self.published()
        pairs = read_pairs(Path(truth), list(self.config.sources), self.known_ids())
        return evaluate(published.table("matches"), published.table("entities"), pairs)
