"""The one exception that users are meant to see, and a hint for its message."""

import difflib
from collections.abc import Iterable


class PipelineError(Exception):
    """A problem that the user can fix. The message names the place, the cause and the way out."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice most like `word`, or nothing if none is like it."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""
