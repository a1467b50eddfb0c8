"""The commands for records that arrive between runs: apply, backfill, consume and graph."""

import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from em_pipeline.cli.matching import FILE
from em_pipeline.cli.options import accept_option, project_option

if TYPE_CHECKING:
    from em_pipeline.api.increments import ApplySummary
    from em_pipeline.api.project import Project

NEWEST_SHOWN = 10


@click.command()
@click.argument("file", type=FILE)
@click.option("--source", metavar="NAME", help="The source that the records belong to.")
@click.option("--replace", metavar="PARTITION", help="The earlier partition that this file corrects.")
@project_option
@accept_option
def apply(file: Path, source: str | None, replace: str | None, folder: Path, accept: bool) -> None:
    """Add, replace or delete the records in FILE now, as one partition."""
    from em_pipeline.api.project import Project

    _show(Project(folder).apply(file, source, replace, accept))


@click.command()
@click.option("--from", "first", metavar="PARTITION", help="Default: the first that arrived.")
@click.option("--to", "last", metavar="PARTITION", help="Default: the last.")
@project_option
@accept_option
def backfill(first: str | None, last: str | None, folder: Path, accept: bool) -> None:
    """Apply the partitions that are waiting, were refused, or have been mended in store/partitions/."""
    from em_pipeline.api.project import Project

    _show(Project(folder).backfill(first, last, accept))


@click.command()
@project_option
def consume(folder: Path) -> None:
    """Cut the project's Kafka topics into partitions for the sensor to apply, until Ctrl-C."""
    from em_pipeline.api.project import Project
    from em_pipeline.increments import kafka

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        for partition in kafka.consume(Project(folder)):
            click.echo(f"Received {partition.key}")


@click.command()
@click.option("--export", type=click.Path(dir_okay=False, path_type=Path), help="Write the graph to this GraphML file.")
@project_option
def graph(export: Path | None, folder: Path) -> None:
    """Pre-train the graph model on every record, unless it has been, and publish neighbours.csv."""
    from em_pipeline.api.project import Project
    from em_pipeline.cli.summary import short

    project = Project(folder)
    whole = project.graph()
    click.echo(f"The graph has {len(whole):,} nodes. See {short(project.store.output)}/neighbours.csv")
    if export:
        whole.write_graphml(export)
        click.echo(f"Wrote {export}")


def show_partitions(project: "Project") -> None:
    """The part of `status` about partitions."""
    from em_pipeline.increments.inbox import uncollected

    states, (files, strays) = project.recent_partitions(), uncollected(project)
    count = Counter(state for _, state in states)
    count["applied"] += project.ledger.entries.count_earlier()
    waiting = count["waiting"] + len(files)
    click.echo(f"Partitions: {count['applied']:,} applied, {waiting:,} waiting, {count['refused']:,} refused")
    for place, (partition, state) in enumerate(states, start=-len(states)):
        if state == "refused":
            click.echo(f"  refused  {partition.key}: {partition.refusal}")
        elif state == "resent":
            click.echo(f"  resent   {partition.key} was not applied, but a later file of its name was")
        elif state != "dropped" and place >= -NEWEST_SHOWN:
            click.echo(
                f"  {state}  {partition.key}" + f", corrected by {partition.file}" * (partition.file != partition.key)
            )
    if writes := len(project.ledger.journal.uncut().writes):
        click.echo(f"  waiting  the service's newest writes: {writes:,}")
    for file in files:
        click.echo(f"  waiting  {file}")
    for file in strays:
        click.echo(f"  ignored  {file}: only the folders {', '.join(project.config.sources)} are watched")
    if count["refused"]:
        click.echo("  Mend a refused file where it lies and use `em-pipeline backfill`, or delete it to give it up.")


def _show(summary: "ApplySummary") -> None:
    from em_pipeline.cli.summary import counts
    from em_pipeline.engine.placeholders import placeholder_warnings

    for warning in placeholder_warnings(summary.published):
        click.echo(f"Warning: {warning}", err=True)
    for change in summary.changes:
        click.echo(
            f"Applied {change.partition}: {change.added:,} added, {change.replaced:,} replaced, "
            f"{change.deleted:,} deleted."
        )
    if not summary.changed:
        click.echo("Nothing has changed: there was nothing new to apply.")
    click.echo("\n".join(counts(summary.published)))


COMMANDS = [apply, backfill, consume, graph]
