"""The accuracy to show beside some results: that of the newest audit, which may have measured earlier ones."""

from collections.abc import Mapping
from typing import Any

from em_pipeline.engine.project import ProjectFolder
from em_pipeline.store.accuracy import HOW_TO_MEASURE, OUTDATED, MeasuredAccuracy
from em_pipeline.store.audits import Audit
from em_pipeline.store.cache import Entry
from em_pipeline.store.files import digest


def results_name(stages: Mapping[str, Entry]) -> str:
    """Changes with the records and with the matches."""
    return digest([stages[name].version for name in ("records", "match_relation")])


def measured_accuracy(project: ProjectFolder, stages: Mapping[str, Entry]) -> MeasuredAccuracy | None:
    """`stages` are a manifest's, or a run's `entries`. A stage that shows the result must name it in `depends_on`."""
    audit = project.audits.newest_measured()
    return beside(audit, stages) if audit else None


def beside(audit: Audit, stages: Mapping[str, Entry]) -> MeasuredAccuracy | None:
    """The audit's figures, saying whether they are of these results."""
    return audit.accuracy and audit.accuracy.model_copy(update={"outdated": audit.results != results_name(stages)})


def accuracy_facts(accuracy: MeasuredAccuracy | None) -> dict[str, Any]:
    """For Dagster, which plots the numbers over time."""
    if accuracy is None:
        return {"accuracy": f"Not measured. {HOW_TO_MEASURE}"}
    facts: dict[str, Any] = {
        "accuracy": OUTDATED if accuracy.outdated else "Measured on these results, with 95% intervals.",
        "audit date": accuracy.time.isoformat(timespec="seconds"),
        "audited run": accuracy.run,
    }
    for name, share in {"precision": accuracy.precision, "recall": accuracy.recall}.items():
        if share:
            facts |= {name: share.estimate, f"{name} low": share.low, f"{name} high": share.high}
    return facts
