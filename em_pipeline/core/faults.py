"""Trouble with the machine rather than the input, such as a full disk, said in plain words."""

import errno
import os
import sqlite3
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from em_pipeline.core.errors import PipelineError, without_passwords

INTACT = "The last results are still in place."


def fault_message(raised: BaseException) -> str | None:
    """What to tell the user about an exception, which may be a library's wrapper. None for a bug."""
    for error in (raised, raised.__cause__):
        if isinstance(error, PipelineError):
            return str(error)
        if isinstance(error, OSError) and error.errno and error.errno != errno.EPIPE:
            place = without_passwords(f"{error.filename}: ") if error.filename else ""
            advice = " Free some disk space and run again." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
            return f"{place}{os.strerror(error.errno)}.{advice} {INTACT}"
        if isinstance(error, MemoryError):
            return f"There is not enough memory for this run. {INTACT}"
        if isinstance(error, sqlite3.DatabaseError):
            return (
                f"Dagster's run history in store/dagster cannot be used: {error}. Check the disk's free space; if the "
                f"history is damaged, delete that folder. {INTACT}"
            )
    return None


def told_without_values(raised: BaseException) -> str:
    """For a log. A bug's own text is left out, since it often quotes a value."""
    where = "".join(traceback.format_tb(raised.__traceback__))
    return fault_message(raised) or f"This is a fault in em-pipeline: {type(raised).__name__} at\n{where}"


@contextmanager
def plain_faults() -> Iterator[None]:
    try:
        yield
    except PipelineError:
        raise
    except Exception as error:
        if message := fault_message(error):
            raise PipelineError(message) from None
        raise
