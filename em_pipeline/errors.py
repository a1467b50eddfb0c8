"""The one exception that users are meant to see."""


class PipelineError(Exception):
    """A problem that the user can fix. The message names the place, the cause and the way out."""
