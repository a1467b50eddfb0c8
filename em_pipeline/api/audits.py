"""An audit by way of a sheet, and showing its figures wherever the results are shown."""

from pathlib import Path
from typing import TYPE_CHECKING

from em_pipeline.auditing.measuring import record_labels
from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.auditing import Auditor, show_in_output
from em_pipeline.review.sheets import add_news, check_replaceable, read_sheet, write_sheet
from em_pipeline.store.accuracy import MOST_PAIRS
from em_pipeline.store.audits import Audit

if TYPE_CHECKING:
    from em_pipeline.api.project import Project


def export_audit(project: "Project", path: Path, count: int, seed: int | None) -> int:
    if not 1 <= count <= MOST_PAIRS:
        raise PipelineError(f"An audit asks about 1 to {MOST_PAIRS:,} pairs at a time, not {count:,}.")
    auditor = Auditor(project)
    check_replaceable(project, path)
    pairs = auditor.with_questions(count, seed).unanswered[:count]
    write_sheet(auditor.findings, auditor.positions(pairs), path)
    return len(pairs)


def import_audit(project: "Project", path: Path) -> Audit:
    """Returns the audit that the sheet belongs to, which need not be the newest. A sheet with a fault adds nothing."""
    answers = read_sheet(project, path)
    if not answers:
        raise PipelineError(f"The label column of {path} is blank. Was the sheet saved?")
    labels = {frozenset(answer.keys): answer.label for answer in answers}
    audits = [audit for audit in project.audits.read() if labels.keys() <= {pair.records for pair in audit.pairs}]
    if not audits:
        raise PipelineError(
            f"{path} answers pairs that no audit of this project drew, so it measures nothing. Use a sheet from "
            "`em-pipeline audit --export`, or `em-pipeline review --import` for other answers. Nothing was imported."
        )
    add_news(project, answers)
    audit = record_labels(project.audits, audits[-1], labels)
    show_figures(project)
    return audit


def show_figures(project: "Project") -> None:
    """In the report, in summary.json and in Dagster."""
    outcomes = {stage: outcome for stage, outcome in show_in_output(project).items() if not outcome.reused}
    if outcomes:
        from em_pipeline.assets.audits import report_outcomes

        report_outcomes(project, outcomes)
