"""Answers given in review: labels/answers.jsonl, one a line, oldest first.

The file has a lock of its own, so a person can go on answering while a run is under way.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.files import locked, replace_file


class Answer(BaseModel, frozen=True):
    left_source: str
    left_id: str
    right_source: str
    right_id: str
    label: Literal["same", "different", "unsure"]  # "unsure" teaches nothing: it only records that the pair was seen
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Answers:
    def __init__(self, project: Path) -> None:
        self.path = project / "labels" / "answers.jsonl"
        self._lock = self.path.with_name(".lock")

    def read(self) -> list[Answer]:
        answers = []
        for number, line in enumerate(self.path.read_bytes().splitlines() if self.path.exists() else [], start=1):
            try:
                answers += [Answer.model_validate_json(line)] if line.strip() else []
            except ValidationError:
                raise PipelineError(f"{self.path}, line {number}: not an answer. Mend or remove the line.") from None
        return answers

    def add(self, answers: Iterable[Answer]) -> None:
        """They are on the disk when this returns."""
        with locked(self._lock):
            self._write([*self.read(), *answers])

    def withdraw(self, answers: Iterable[Answer]) -> None:
        """Undoes `add`, so that whatever was said about these pairs before counts again."""
        withdrawn = set(answers)
        with locked(self._lock):
            self._write([answer for answer in self.read() if answer not in withdrawn])

    def rename_source(self, old: str, new: str) -> None:
        sides = ("left_source", "right_source")
        with locked(self._lock):
            if answers := self.read():
                moves = [{side: new for side in sides if getattr(answer, side) == old} for answer in answers]
                self._write([answer.model_copy(update=move) for answer, move in zip(answers, moves, strict=True)])

    def _write(self, answers: list[Answer]) -> None:
        replace_file(self.path, "".join(answer.model_dump_json() + "\n" for answer in answers))
