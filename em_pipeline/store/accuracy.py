"""What an audit measured. The scores' own opinion of their precision and recall is never shown."""

from datetime import datetime

from pydantic import BaseModel

USUAL_PAIRS, MOST_PAIRS = 100, 10_000  # that an audit asks about at a time
HOW_TO_MEASURE = (
    f"`em-pipeline audit` measures precision and recall on {USUAL_PAIRS} random pairs, in about ten minutes."
)
OUTDATED = "The results have changed since the audit, so its figures are of the earlier ones."


class Interval(BaseModel, frozen=True):
    """A share from 0 to 1, with its 95% interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.1%} ({self.low:.1%} to {self.high:.1%})"


class MeasuredAccuracy(BaseModel, frozen=True):
    precision: Interval | None  # None if nothing was matched
    recall: Interval | None  # None if the audit met no true pair
    time: datetime  # of the last answer
    run: str  # the run or the partition whose results were measured, as changes.csv names it
    answered: int  # pairs of the sample that were answered "same" or "different"
    undecided: int  # pairs that were passed over, which widen the intervals
    outdated: bool = False  # whether the results have changed since
