"""The command for records that cannot wait for a partition: serve."""

import signal
from contextlib import suppress
from pathlib import Path

import click

from em_pipeline.cli.options import project_option

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 3002


@click.command()
@project_option
@click.option("--host", default=DEFAULT_HOST, show_default=True, help="Any but loopback needs EM_PIPELINE_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 for any.")
def serve(folder: Path, host: str, port: int) -> None:
    """Match, add, replace and delete records over HTTP, until Ctrl-C."""
    from em_pipeline.engine.project import ProjectFolder
    from em_pipeline.server.access import Access
    from em_pipeline.server.app import service_app
    from em_pipeline.server.service import open_service
    from em_pipeline.web.serving import Server

    project = ProjectFolder(folder)
    access = Access.of(host, project.config.service)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), open_service(project) as service, Server(port, host) as server:
        app = service_app(service, access)
        click.echo(f"The service is at {server.url} until Ctrl-C. {server.url}openapi.json describes it.")
        server.serve(app)
    if project.ledger.journal.batches():
        click.echo("All writes are saved. The next `em-pipeline run` or `serve` brings the newest to output/.")


COMMANDS = [serve]
