"""The one exception that users are meant to see, and what makes its message helpful and safe."""

import difflib
import re
from collections.abc import Iterable

from em_pipeline.core.addresses import with_addresses

# In a URL, whose two slashes a path makes one, or as a setting of a connection string.
PASSWORD = re.compile(r"(:/[^\s:@]*:)\S+(?=@)|(\b(?:password|pwd)(?:=|%3D))[^\s'\"`]+", re.IGNORECASE)


class PipelineError(Exception):
    """A problem that the user can fix. The message names the place, the cause and the way out."""

    def __init__(self, message: str | None) -> None:
        super().__init__(with_addresses(without_passwords(message or "")))


def without_passwords(text: str) -> str:
    """Any text that a user gave may be a URL, even where a file's name was asked for."""
    return PASSWORD.sub(r"\1\2***", text)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice most like `word`, or nothing if none is like it."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""
