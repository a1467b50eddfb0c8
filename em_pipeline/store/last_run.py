"""How the latest run went, for `status` and for noticing that a run was killed."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from em_pipeline.store.files import replace_file

FILE_NAME = "last_run.json"


class LastRun(BaseModel):
    id: str
    started: datetime
    ended: datetime | None = None
    error: str | None = None
    complete: bool = False  # not so if it was stopped between two assets, or covered only some

    def save(self, store: Path) -> None:
        replace_file(store / FILE_NAME, self.model_dump_json(indent=1))


def read_last_run(store: Path) -> LastRun | None:
    try:
        return LastRun.model_validate_json((store / FILE_NAME).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
