"""The accuracy to show beside some results: that of the newest audit, which may have measured earlier ones."""

from collections.abc import Mapping

from em_pipeline.engine.project import ProjectFolder
from em_pipeline.store.accuracy import MeasuredAccuracy
from em_pipeline.store.audits import Audits
from em_pipeline.store.cache import Entry
from em_pipeline.store.files import digest


def results_name(stages: Mapping[str, Entry]) -> str:
    """Changes with the records and with the matches."""
    return digest([stages[name].version for name in ("records", "match_relation")])


def measured_accuracy(project: ProjectFolder, stages: Mapping[str, Entry]) -> MeasuredAccuracy | None:
    """`stages` are a manifest's, or a run's `entries`. A stage that shows the result must name it in `depends_on`."""
    for audit in reversed(Audits(project.folder).read()):
        if audit.accuracy:
            return audit.accuracy.model_copy(update={"outdated": audit.results != results_name(stages)})
    return None
