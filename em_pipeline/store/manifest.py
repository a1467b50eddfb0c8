"""A generation: everything that a run or a partition made true, as one value that names its files."""

from datetime import datetime

from pydantic import BaseModel

from em_pipeline.store.cache import Entry
from em_pipeline.store.data_files import Part
from em_pipeline.store.log import LogIndex


class Fit(BaseModel):
    """What the models were fitted to."""

    setup: str  # names the settings and the columns
    records: str  # names the records
    count: int  # how many records those were
    changed: int = 0  # how many have been added, changed or deleted since
    labels: str = ""  # names the labels


class Output(BaseModel):
    """The folder that output/ shows."""

    folder: str  # in store/results/
    files: dict[str, int]  # each file that em-pipeline wrote there, and its size


class Account(BaseModel):
    """What the report in output/ says has changed."""

    command: str  # names the command that wrote it
    time: datetime
    since: datetime | None = None
    changes: dict[str, int] | None  # the counts that are not zero. None for a project's first results


class Manifest(BaseModel):
    generation: int
    origin: str  # the run or the partition that made it
    time: datetime
    log: LogIndex
    entity_ids: list[Part]  # source, id and entity_id. A key's last row counts, and has no entity once it is deleted
    changes: list[Part]
    next_entity_id: int
    fit: Fit
    stages: dict[str, Entry]
    output: Output  # may be an earlier generation's, if `stages` has no report
    unreported: dict[str, int] = {}  # counts of what has changed since that one
    account: Account | None = None

    @property
    def data_files(self) -> set[str]:
        return self.log.files | {part.file for part in (*self.entity_ids, *self.changes)}
