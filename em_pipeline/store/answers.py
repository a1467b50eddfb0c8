"""Answers given in review: labels/answers.jsonl, one a line, oldest first.

The file has a lock of its own, so a person can go on answering while a run is under way. An answer that is
taken back stays in the file, marked as withdrawn, so that it can be restored.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.files import digest, replace_file
from em_pipeline.store.sections import LABELS
from em_pipeline.store.storage import Storage

Label = Literal["same", "different", "unsure"]  # "unsure" teaches nothing: it only records that the pair was seen
Regrouping = Literal["split", "join"]


def _now() -> datetime:
    return datetime.now(UTC)


class Answer(BaseModel, frozen=True):
    left_source: str
    left_id: str
    right_source: str
    right_id: str
    label: Label
    time: datetime = Field(default_factory=_now)
    step: str | None = None  # shared by answers that were given together
    regrouping: Regrouping | None = None
    withdrawn: datetime | None = None

    @property
    def keys(self) -> tuple[tuple[str, str], tuple[str, str]]:
        return (self.left_source, self.left_id), (self.right_source, self.right_id)

    @property
    def step_name(self) -> str:
        """An answer from a sheet is a step of its own."""
        return self.step or digest(self.keys, self.label)


class Answers:
    def __init__(self, project: Path, file_name: str = "answers.jsonl", storage: Storage | None = None) -> None:
        self.path = project / "labels" / file_name
        self._storage = storage or Storage(project)

    def read(self) -> list[Answer]:
        """Those that count."""
        return [answer for answer in self.history() if not answer.withdrawn]

    def history(self) -> list[Answer]:
        """The withdrawn ones too."""
        answers = []
        for number, line in enumerate(self.path.read_bytes().splitlines() if self.path.exists() else [], start=1):
            try:
                answers += [Answer.model_validate_json(line)] if line.strip() else []
            except ValidationError:
                raise PipelineError(f"{self.path}, line {number}: not an answer. Mend or remove the line.") from None
        return answers

    def add(self, answers: Iterable[Answer]) -> None:
        """They are on the disk when this returns."""
        with self._storage.lock(LABELS):
            self._write([*self.history(), *answers])

    def withdraw(self, answers: Iterable[Answer]) -> None:
        """Takes back these answers' steps, so that whatever was said about these pairs before counts again."""
        steps, mark = {answer.step_name for answer in answers}, {"withdrawn": _now()}
        with self._storage.lock(LABELS):
            self._write([old.model_copy(update=mark) if old.step_name in steps else old for old in self.history()])

    def put_last(self, answers: list[Answer]) -> None:
        """Gives these answers anew, in place of the lines that their steps have so far."""
        steps, anew = {answer.step_name for answer in answers}, {"withdrawn": None, "time": _now()}
        with self._storage.lock(LABELS):
            others = [old for old in self.history() if old.step_name not in steps]
            self._write([*others, *(answer.model_copy(update=anew) for answer in answers)])

    def rename_source(self, old: str, new: str) -> None:
        sides = ("left_source", "right_source")
        with self._storage.lock(LABELS):
            if answers := self.history():
                moves = [{side: new for side in sides if getattr(answer, side) == old} for answer in answers]
                self._write([answer.model_copy(update=move) for answer, move in zip(answers, moves, strict=True)])

    def _write(self, answers: list[Answer]) -> None:
        replace_file(self.path, "".join(answer.model_dump_json(exclude_none=True) + "\n" for answer in answers))
