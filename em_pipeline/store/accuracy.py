"""What an audit measured. This is the only precision and recall that a user is shown for a project's results."""

from datetime import datetime

from pydantic import BaseModel

HOW_TO_MEASURE = "`em-pipeline audit` measures precision and recall on 100 random pairs, in about ten minutes."


class Interval(BaseModel, frozen=True):
    """A share from 0 to 1, with its 95% interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.0%} ({self.low:.0%} to {self.high:.0%})"


class MeasuredAccuracy(BaseModel, frozen=True):
    precision: Interval | None  # None if nothing was matched
    recall: Interval | None  # None if the audit met no true pair
    time: datetime  # of the last answer
    run: str  # the run or the partition whose results were measured, as changes.csv names it
    answered: int  # pairs of the sample that were answered "same" or "different"
    undecided: int  # pairs that were passed over, which widen the intervals
    outdated: bool = False  # whether the results have changed since
