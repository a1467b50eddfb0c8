"""Audits: labels/audits.jsonl, one a line, oldest first. Each has its sample, the answers, and what they measured."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.accuracy import MeasuredAccuracy


class Audit(BaseModel):
    results: str  # names the results that the sample was drawn from
    accuracy: MeasuredAccuracy | None = None


class Audits:
    def __init__(self, project: Path) -> None:
        self.path = project / "labels" / "audits.jsonl"

    def read(self) -> list[Audit]:
        audits = []
        for number, line in enumerate(self.path.read_bytes().splitlines() if self.path.exists() else [], start=1):
            try:
                audits += [Audit.model_validate_json(line)] if line.strip() else []
            except ValidationError:
                raise PipelineError(f"{self.path}, line {number}: not an audit. Mend or remove the line.") from None
        return audits
