"""One command may make several runs, as `em-pipeline run` does when partitions wait. They share one report."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import uuid4

_COMMAND: ContextVar[str] = ContextVar("command")


@contextmanager
def as_one_command() -> Iterator[None]:
    """For runs in this thread."""
    token = _COMMAND.set(str(uuid4()))
    try:
        yield
    finally:
        _COMMAND.reset(token)


def command_of(run_id: str) -> str:
    return _COMMAND.get(run_id)
