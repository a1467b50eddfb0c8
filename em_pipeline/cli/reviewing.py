"""The commands for questioning and teaching the matcher: review and explain."""

import sys
from pathlib import Path

import click

from em_pipeline.cli.options import project_option

DEFAULT_PORT = 3001
DEFAULT_COUNT = 40
NEXT_STEP = "`em-pipeline run` learns from them and obeys them."
CONTRADICTION_ADVICE = (
    "Reverse the wrong one in a sheet, or on the page's Answers tab. Otherwise `em-pipeline run` overrules the last, "
    "and lists it in output/conflicts with any others."
)


@click.command()
@project_option
@click.option("--port", type=click.IntRange(0, 65535), help=f"The page's port; 0 for any. Default: {DEFAULT_PORT}.")
@click.option("--export", type=click.Path(dir_okay=False, path_type=Path), help="Write the pairs to a .csv or .xlsx.")
@click.option("--count", type=click.IntRange(1, 10_000), help=f"How many pairs to export. Default: {DEFAULT_COUNT}.")
@click.option(
    "--import",
    "answered",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the answers in an exported sheet's label column.",
)
def review(folder: Path, port: int | None, export: Path | None, count: int | None, answered: Path | None) -> None:
    """Answer questions about the most useful pairs, in a local page or in a sheet."""
    if sum(option is not None for option in (port, export, answered)) > 1:
        raise click.UsageError("Give only one of --port, --export and --import.")
    if count and not export:
        raise click.UsageError("--count goes with --export.")
    if export:
        _export(folder, export, count or DEFAULT_COUNT)
    elif answered:
        _import(folder, answered)
    else:
        _serve(folder, DEFAULT_PORT if port is None else port)


def _export(folder: Path, path: Path, count: int) -> None:
    from em_pipeline.api.project import Project
    from em_pipeline.review.sheets import export_sheet

    written = export_sheet(Project(folder), path, count)
    click.echo(f"Pairs written to {path}: {written:,}{', which is all that are left to ask' * (written < count)}.")
    click.echo("Put yes or no in the label column, or leave it blank, and then use `em-pipeline review --import`.")


def _import(folder: Path, path: Path) -> None:
    from em_pipeline.api.project import Project
    from em_pipeline.review.sheets import contradiction_from, import_sheet

    project = Project(folder)
    answers, news = import_sheet(project, path)
    same = sum(answer.label == "same" for answer in news)
    known = f" Already known: {len(answers) - len(news):,}." * (len(news) < len(answers))
    click.echo(f"Answers imported: {len(news):,} ({same:,} same, {len(news) - same:,} different).{known}")
    if labels := contradiction_from(project, news):
        click.echo("\n  ".join(["Warning: these cannot all hold:", *labels]), err=True)
        click.echo(CONTRADICTION_ADVICE, err=True)
    else:
        click.echo(NEXT_STEP if answers else "The label column is blank. Was the sheet saved?")


def announce(page: str, url: str) -> None:
    click.echo(f"{page} is at {url} until Ctrl-C.")
    if sys.stdout.isatty():
        click.launch(url)


def _serve(folder: Path, port: int) -> None:
    from em_pipeline.api.project import Project
    from em_pipeline.review.app import serve_page
    from em_pipeline.review.questions import ActiveLearning

    project = Project(folder)
    serve_page(project, ActiveLearning(project.answers), port, ready=lambda url: announce("Review", url))
    click.echo(f"\nAll answers are saved. {NEXT_STEP}")


@click.command()
@click.argument("left", metavar="SOURCE:ID")
@click.argument("right", metavar="SOURCE:ID")
@project_option
def explain(left: str, right: str, folder: Path) -> None:
    """Say why two records are, or are not, together."""
    from em_pipeline.api.project import Project

    click.echo(Project(folder).explain(left, right))


COMMANDS = [review, explain]
