"""Options that several commands share."""

from pathlib import Path

import click

from em_pipeline.core.errors import without_passwords


def _not_a_url(context: click.Context, option: click.Parameter, folder: Path) -> Path:
    if without_passwords(str(folder)) != str(folder):
        raise click.BadParameter(f"{folder} is an address, not a folder.")
    return folder


project_option = click.option(
    "--project",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    callback=_not_a_url,
    help="The project folder. Default: the current one.",
)
accept_option = click.option("--accept", is_flag=True, help="Publish a change that a guard has blocked.")
