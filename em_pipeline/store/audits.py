"""Audits: labels/audits.jsonl, one a line, oldest first. Each has its sample, the answers, and what they measured.

Like the answers beside it, the file names records by their keys and holds none of their values.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.accuracy import MeasuredAccuracy
from em_pipeline.store.answers import Label
from em_pipeline.store.files import replace_file
from em_pipeline.store.sections import LABELS
from em_pipeline.store.storage import Storage

Pair = frozenset[tuple[str, str]]  # the keys of its records


class Stratum(BaseModel, frozen=True):
    matched: bool  # whether the results hold its pairs
    size: int


class SampledPair(BaseModel):
    left_source: str
    left_id: str
    right_source: str
    right_id: str
    stratum: int
    label: Label | None = None

    @property
    def records(self) -> Pair:
        return frozenset([(self.left_source, self.left_id), (self.right_source, self.right_id)])


class Tally(NamedTuple):
    """The answers in one stratum."""

    size: int
    same: int
    different: int
    undecided: int = 0

    @property
    def answered(self) -> int:
        return self.same + self.different

    def deciding(self, same: bool) -> "Tally":
        """With that answer for every undecided pair."""
        return Tally(self.size, self.same + self.undecided * same, self.different + self.undecided * (not same))


class Audit(BaseModel):
    drawn: datetime = Field(default_factory=lambda: datetime.now(UTC))
    run: str  # the run or the partition whose results the sample was drawn from
    results: str  # names those results
    accepted_per_record: float  # how many scored pairs reached their threshold
    strata: list[Stratum]  # of the matches, the most doubtful first, and then of the misses, the nearest first
    pairs: list[SampledPair] = []  # in the order in which they are asked, which is random
    accuracy: MeasuredAccuracy | None = None

    @property
    def unanswered(self) -> list[SampledPair]:
        return [pair for pair in self.pairs if pair.label is None]

    @property
    def reached(self) -> list[SampledPair]:
        """Those up to the last answer. To stop early leaves a random sample, but to pass over hard pairs does not."""
        return self.pairs[: max((place for place, pair in enumerate(self.pairs, 1) if pair.label), default=0)]

    def tallies(self, matched: bool) -> list[Tally]:
        counts = Counter((pair.stratum, pair.label or "unsure") for pair in self.reached)
        return [
            Tally(stratum.size, counts[number, "same"], counts[number, "different"], counts[number, "unsure"])
            for number, stratum in enumerate(self.strata)
            if stratum.matched == matched
        ]


class Audits:
    def __init__(self, project: Path, storage: Storage) -> None:
        self.path = project / "labels" / "audits.jsonl"
        self._storage = storage

    def read(self) -> list[Audit]:
        audits = []
        for number, line in enumerate(self.path.read_bytes().splitlines() if self.path.exists() else [], start=1):
            try:
                audits += [Audit.model_validate_json(line)] if line.strip() else []
            except ValidationError:
                raise PipelineError(f"{self.path}, line {number}: not an audit. Mend or remove the line.") from None
        return audits

    def newest_measured(self) -> Audit | None:
        return next((audit for audit in reversed(self.read()) if audit.accuracy), None)

    @contextmanager
    def changing(self) -> Iterator[list[Audit]]:
        """What is done to the list is on the disk when the block ends, unless it raises."""
        with self._storage.lock(LABELS):
            audits = self.read()
            yield audits
            if audits:
                replace_file(self.path, "".join(audit.model_dump_json() + "\n" for audit in audits))

    def rename_source(self, old: str, new: str) -> None:
        with self.changing() as audits:
            for pair in (pair for audit in audits for pair in audit.pairs):
                pair.left_source = new if pair.left_source == old else pair.left_source
                pair.right_source = new if pair.right_source == old else pair.right_source
