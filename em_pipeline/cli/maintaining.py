"""The commands that rewrite what a project keeps: erase and rename-source."""

from collections.abc import Sequence
from pathlib import Path

import click

from em_pipeline.cli.options import project_option


@click.command()
@click.argument("records", metavar="SOURCE:ID...", nargs=-1, required=True)
@project_option
def erase(records: Sequence[str], folder: Path) -> None:
    """Remove these records' values from everything that the project keeps, for good."""
    from em_pipeline.api.project import Project

    erasure = Project(folder).erase(*records)
    click.echo(f"Erased {', '.join(erasure.records)}.")
    for place in erasure.still_held_by:
        click.echo(f"Still held by {place}, which is yours to change.")
    for place in erasure.unchecked:
        click.echo(f"Not checked: {place}")


@click.command("rename-source")
@click.argument("old")
@click.argument("new")
@project_option
def rename_source(old: str, new: str, folder: Path) -> None:
    """Rename a source, and keep its records, partitions, answers and entity ids."""
    from em_pipeline.api.project import Project
    from em_pipeline.cli.summary import show_run

    show_run(Project(folder).rename_source(old, new))
    click.echo(f"The source {old} is now {new}.")


COMMANDS = [erase, rename_source]
