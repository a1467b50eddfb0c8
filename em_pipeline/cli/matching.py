"""The commands that match: demo, match, run, evaluate and lookup."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from em_pipeline.cli.options import accept_option, project_option
from em_pipeline.core.errors import PipelineError

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path | None) -> None:
    """Generate two messy customer tables in DIR (default: demo), and link them."""
    from em_pipeline.api.project import Project
    from em_pipeline.cli.summary import accuracy, short, show_run
    from em_pipeline.demo.project import DEFAULT_FOLDER, TRUTH, create_demo

    create_demo(folder or DEFAULT_FOLDER)
    project = Project(folder or DEFAULT_FOLDER)
    show_run(project.run())
    where = short(project.folder)
    click.echo(
        f"Against the sample's truth, which the run did not see: {accuracy(project.evaluate(project.path(TRUTH)))}."
    )
    click.echo("\nWhat to look at next:")
    click.echo(f"  {where}/output/report.html  what was matched, and how surely")
    click.echo(f"  {where}/output/golden.csv   one merged row for each person")
    click.echo(f"  {where}/pipeline.yaml       the project's settings")
    click.echo(f"  em-pipeline review --project {shlex.quote(where)}   answer doubtful pairs, and search the entities")
    click.echo(f"  em-pipeline ui --project {shlex.quote(where)}   the assets, their checks and the schedule")


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@project_option
@click.option("--labels", multiple=True, type=FILE, help="A file of pairs: left_id,right_id,label. Repeatable.")
@click.option(
    "--id",
    "ids",
    metavar="COLUMN",
    multiple=True,
    help="The id column: once for all files, once for each, or as SOURCE=COLUMN. Default: worked out.",
)
@click.option("--deduplicate", is_flag=True, default=None, help="Also find duplicates inside each of several files.")
@click.option("--reference", metavar="SOURCE", help="A clean list to look the others up in: a file's name, less .csv.")
@click.option("--method", type=click.Choice(["default", "em-join"]), help="em-join is the paper's method as published.")
@click.option("--encoder", metavar="NAME_OR_FOLDER", help="A sentence-transformer, in place of the static encoder.")
@click.option("--epochs", type=int, help="Passes over the data when tuning the encoder; 0 for no tuning.")
@click.option("--precision", type=float, help="Choose the threshold for this precision, from 0 to 1.")
@click.option("--recall", type=float, help="Choose the threshold for this recall, from 0 to 1.")
@click.option("--threshold", type=float, help="The score from which a pair is a match. Default: the best for F1.")
@click.option("--prior", type=click.Path(exists=True, file_okay=False), hidden=True)
@accept_option
def match(
    files: Sequence[Path], folder: Path, labels: Sequence[Path], ids: Sequence[str], accept: bool, **settings: Any
) -> None:
    """Create a project for the files and run it. One file is deduplicated; several are linked."""
    from em_pipeline.api.project import Project
    from em_pipeline.cli.summary import show_run
    from em_pipeline.config.writing import source_names, write_config
    from em_pipeline.quality.checks import id_advice

    given = {key: value for key, value in sorted(settings.items()) if value is not None}
    write_config(folder, files, _id_columns(ids, source_names(files)), labels, given, accept)
    with id_advice("with --id {source}=COLUMN"):
        show_run(Project(folder).run(accept))


def _id_columns(ids: Sequence[str], sources: list[str]) -> list[str | None]:
    parts = [given.partition("=") for given in ids]
    by_source = {source: column for source, equals, column in parts if equals and source in sources}
    others = [source for source in sources if source not in by_source]
    plain = [source + equals + column for source, equals, column in parts if not (equals and source in sources)]
    if len(plain) not in (0, 1, len(others)):
        raise PipelineError("Give --id once for all files, once for each file in order, or as SOURCE=COLUMN.")
    by_source |= dict(zip(others, plain * len(others), strict=False))
    return [by_source.get(source) for source in sources]


@click.command()
@project_option
@accept_option
def run(folder: Path, accept: bool) -> None:
    """Run the project again, doing only what has changed."""
    from em_pipeline.api.project import Project
    from em_pipeline.cli.summary import show_run

    show_run(Project(folder).run(accept))


@click.command()
@click.argument("truth", type=FILE)
@project_option
def evaluate(truth: Path, folder: Path) -> None:
    """Measure the results against a file of known pairs."""
    from em_pipeline.api.project import Project
    from em_pipeline.cli.summary import accuracy

    click.echo(accuracy(Project(folder).evaluate(truth)))


@click.command()
@click.argument("values", metavar="COLUMN=VALUE...", nargs=-1, required=True)
@project_option
def lookup(values: Sequence[str], folder: Path) -> None:
    """Show the entities that a record would join. Changes nothing."""
    from em_pipeline.api.project import Project

    for value in values:
        if "=" not in value:
            raise PipelineError(f"Write each value as COLUMN=VALUE: {value!r} has no equals sign.")
    project = Project(folder)
    found = project.lookup(dict(value.split("=", 1) for value in values))
    if found.empty:
        click.echo("The record matches no entity. The more of its columns are given, the surer this is.")
    for entity_id, score, source, record_id in found.itertuples(index=False):
        click.echo(f"Entity {entity_id}, score {score:.2f}. Its closest record is {source}:{record_id}")
        for column, value in project.finder().record(source, record_id).items():
            click.echo(f"  {column}: {value!r}")


COMMANDS = [demo, match, run, evaluate, lookup]
