"""A rule that data should meet, and what came of checking it."""

from collections.abc import Sequence

from pydantic import BaseModel

from em_pipeline.core.errors import PipelineError


class Check(BaseModel):
    name: str
    blocking: bool
    problem: str | None = None  # None when it passed

    @property
    def blocks(self) -> bool:
        return self.blocking and self.problem is not None


class Rule(BaseModel, frozen=True):
    name: str
    description: str
    blocking: bool = True

    def outcome(self, problem: str | None = None) -> Check:
        return Check(name=self.name, blocking=self.blocking, problem=problem)


class BlockedError(PipelineError):
    """A blocking check failed. `checks` has all that were made."""

    def __init__(self, checks: Sequence[Check]) -> None:
        super().__init__("\n".join(check.problem for check in checks if check.blocking and check.problem))
        self.checks = list(checks)


def require(checks: Sequence[Check]) -> None:
    if any(check.blocks for check in checks):
        raise BlockedError(checks)


def listed(items: Sequence[object], at_most: int = 5) -> str:
    more = f" and {len(items) - at_most:,} more" if len(items) > at_most else ""
    return ", ".join(map(str, items[:at_most])) + more
