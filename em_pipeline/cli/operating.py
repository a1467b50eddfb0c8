"""The commands for leaving a project running: ui and status."""

from datetime import datetime
from pathlib import Path

import click

from em_pipeline.cli.increments import show_partitions
from em_pipeline.cli.options import project_option


@click.command()
@project_option
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
def ui(folder: Path, port: int) -> None:
    """Start Dagster's UI, and the daemon that runs the schedule and the sensor, until Ctrl-C."""
    from em_pipeline.api.project import Project
    from em_pipeline.definitions import build_definitions
    from em_pipeline.resources.services import serve

    project = Project(folder)
    build_definitions(project)  # a mistake is told here, and not deep in the UI
    serve(project, port, ready=lambda url: click.echo(f"Dagster is running at {url}. Ctrl-C stops it."))


@click.command()
@project_option
def status(folder: Path) -> None:
    """Show the last run, the results and the partitions. Exits with 1 if the last run failed."""
    from em_pipeline.api.project import Project
    from em_pipeline.cli.summary import counts, measurement
    from em_pipeline.store.last_run import read_last_run

    project = Project(folder)
    last, published, schedule = (
        read_last_run(project.store.folder),
        project.published_or_none(),
        project.config.schedule,
    )
    failed = False
    if last is None:
        click.echo("Last run: none yet")
    elif last.ended:
        failed = last.error is not None
        outcome = "failed" if failed else "succeeded" if last.complete else "ended without publishing"
        click.echo(f"Last run: {outcome} at {_time(last.ended)}")
        if last.error:
            click.echo("\n".join(f"  {line}" for line in last.error.splitlines()))
    else:
        failed = not project.store.is_busy
        click.echo(f"Last run: started at {_time(last.started)}, {'and was killed' if failed else 'still running'}")
    if published:
        click.echo(f"Results: published at {_time(published.manifest.time)} by {published.manifest.origin}")
        for line in (*counts(published), *measurement(project.accuracy())):
            click.echo(f"  {line}")
        for check in (check for entry in published.manifest.stages.values() for check in entry.checks if check.problem):
            click.echo(f"  Warning: {check.problem}")
    else:
        click.echo("Results: none yet")
    show_partitions(project)
    when = f"{schedule.cron} ({schedule.timezone}), while `em-pipeline ui` is running" if schedule.enabled else "off"
    click.echo(f"Schedule: {when}")
    click.get_current_context().exit(int(failed))


def _time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


COMMANDS = [ui, status]
