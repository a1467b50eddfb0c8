"""Why a request cannot be met, where the fault is not in what was sent."""

from em_pipeline.core.errors import PipelineError


class UnknownError(PipelineError):
    """There is no such source, record or entity."""


class GoneError(PipelineError):
    """There was one, and there never will be again."""


class NotNowError(PipelineError):
    """The same request may work later."""
