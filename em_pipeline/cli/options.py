"""Options that several commands share."""

from pathlib import Path

import click

project_option = click.option(
    "--project",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The project folder. Default: the current one.",
)
accept_option = click.option("--accept", is_flag=True, help="Publish a change that a guard has blocked.")
