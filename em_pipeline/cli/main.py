"""The entry point: gathers the commands, and turns an expected error into a message."""

import gc
import logging
import os
import sys
from typing import Any

import click

from em_pipeline.cli import auditing, increments, maintaining, matching, operating, reviewing, serving
from em_pipeline.core.errors import PipelineError, without_passwords
from em_pipeline.core.faults import INTACT, plain_faults

INTERRUPTED = 130


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            with plain_faults():
                return super().invoke(context)
        except PipelineError as error:
            raise click.ClickException(str(error)) from None
        except click.UsageError as error:
            raise click.UsageError(without_passwords(error.format_message()), error.ctx) from None
        except KeyboardInterrupt:
            click.echo(f"\nStopped. {INTACT}", err=True)
            context.exit(INTERRUPTED)


@click.group(
    cls=Commands,
    commands=[
        *matching.COMMANDS,
        *increments.COMMANDS,
        *serving.COMMANDS,
        *reviewing.COMMANDS,
        *auditing.COMMANDS,
        *operating.COMMANDS,
        *maintaining.COMMANDS,
    ],
)
@click.version_option(package_name="em-pipeline")
def cli() -> None:
    """Finds the records that describe the same thing, in tables that share no key."""


def main() -> None:
    # Importing the libraries makes a million objects and next to no garbage, so collecting often only costs time.
    gc.set_threshold(2_000_000, 50, 50)
    log = logging.getLogger("em_pipeline")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        cli(prog_name="em-pipeline")
    except SystemExit as stop:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(stop.code or 0))  # all is on the disk, and unloading the libraries would take two seconds
