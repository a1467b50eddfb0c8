"""The command that measures the results: audit."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from em_pipeline.cli.options import project_option
from em_pipeline.cli.reviewing import announce
from em_pipeline.core.errors import PipelineError
from em_pipeline.store.accuracy import HOW_TO_MEASURE, MOST_PAIRS, OUTDATED, USUAL_PAIRS

if TYPE_CHECKING:
    from em_pipeline.api.project import Project
    from em_pipeline.store.audits import Audit

DEFAULT_PORT = 3002


@click.command()
@project_option
@click.option("--port", type=click.IntRange(0, 65535), help=f"The page's port; 0 for any. Default: {DEFAULT_PORT}.")
@click.option("--export", type=click.Path(dir_okay=False, path_type=Path), help="Write the pairs to a .csv or .xlsx.")
@click.option("--count", type=click.IntRange(1, MOST_PAIRS), help=f"How many pairs to ask. Default: {USUAL_PAIRS}.")
@click.option(
    "--import",
    "answered",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the answers in an exported sheet's label column.",
)
@click.option("--json", "as_json", is_flag=True, help="Print only the measured precision and recall, as JSON.")
def audit(
    folder: Path, port: int | None, export: Path | None, count: int | None, answered: Path | None, as_json: bool
) -> None:
    """Measure precision and recall by answering a random sample of pairs, in a local page or in a sheet."""
    from em_pipeline.api.project import Project

    reads_answers = bool(answered) or as_json
    if (port is not None) + bool(export) + reads_answers > 1:
        raise click.UsageError("Give only one of --port, --export and --import. --json goes alone, or with --import.")
    if count and reads_answers:
        raise click.UsageError("--count goes with --export, or with the page.")
    project = Project(folder)
    if export:
        _export(project, export, count or USUAL_PAIRS)
    elif reads_answers:
        if answered:
            _import(project, answered, to_stderr=as_json)
        if as_json:
            _print_json(project)
    else:
        _serve(project, DEFAULT_PORT if port is None else port, count or USUAL_PAIRS)


def _export(project: "Project", path: Path, count: int) -> None:
    written = project.export_audit(path, count)
    click.echo(f"Pairs written to {path}: {written:,}{', which is all that are left to ask' * (written < count)}.")
    click.echo("Put yes or no in the label column, from the top down, and then use `em-pipeline audit --import`.")
    click.echo("Leave a pair blank if you cannot tell. That widens the intervals.")


def _import(project: "Project", path: Path, to_stderr: bool) -> None:
    from em_pipeline.api.audits import import_audit

    click.echo(_outcome(project, import_audit(project, path)), err=to_stderr)


def _serve(project: "Project", port: int, count: int) -> None:
    from em_pipeline.api.audits import show_figures
    from em_pipeline.engine.auditing import Auditor
    from em_pipeline.review.app import serve_page
    from em_pipeline.review.auditing import AuditAnswers, AuditQuestions

    def finish(audit: "Audit") -> str:
        if not project.store.is_busy:  # the page must not wait for a run
            show_figures(project)
        return _outcome(project, audit)

    answers = AuditAnswers(project.answers, project.audits, Auditor(project).with_questions(count))
    serve_page(project, AuditQuestions(answers, count, finish), port, ready=lambda url: announce("The audit", url))
    show_figures(project)
    click.echo(f"\nAll answers are saved.\n{_outcome(project, answers.audit)}")


def _outcome(project: "Project", audit: "Audit") -> str:
    from em_pipeline.auditing.measuring import FEWEST_ANSWERS
    from em_pipeline.cli.summary import measurement
    from em_pipeline.engine.accuracy import beside

    figures = beside(audit, project.published().manifest.stages)
    lines = measurement(figures) if figures else [f"Nothing is measured yet: that takes {FEWEST_ANSWERS} answers."]
    if left := len(audit.unanswered):
        lines.append(f"Pairs of the sample that have no answer: {left:,}. `em-pipeline audit` asks them again.")
    return "\n".join([*lines, "`em-pipeline run` learns from the answers and obeys them."])


def _print_json(project: "Project") -> None:
    accuracy = project.accuracy()
    if accuracy is None:
        raise PipelineError(f"The results have not been measured. {HOW_TO_MEASURE}")
    if accuracy.outdated:
        click.echo(f"Warning: {OUTDATED}", err=True)
    click.echo(accuracy.model_dump_json(include={"precision", "recall"}))


COMMANDS = [audit]
