"""The service's writes, from the moment that they are acknowledged until they are partitions, and the ids it gave out.

    store/journal/open.jsonl        the newest entries, a line each
    store/journal/<batch>.sealed    the same, while they are turned into partitions
    store/journal/<batch>.json      the entity ids that go with those partitions, until they are applied
    store/journal/ids.json          how far the service and the runs have got in giving out entity ids

Any process may cut the journal, so what a killed service has left needs no service.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import pandas as pd
from pydantic import BaseModel, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.files import flush, is_locked, locked, remove, replace_file
from em_pipeline.store.sections import JOURNAL
from em_pipeline.store.storage import Storage

SERVING = "serve"
Model = TypeVar("Model", bound=BaseModel)
BATCH_PREFIX = "service-"
BATCH_NAME = re.compile(BATCH_PREFIX + r"\d{8}-\d{6}-\d{6}")


class Write(NamedTuple):
    source: str
    id: str
    row: dict[str, str]  # as in a partition
    deletes: bool = False


class Promise(NamedTuple):
    source: str
    id: str
    entity_id: int | None  # None once the record is deleted


class Entry(BaseModel):
    """Writes that were resolved together, and what came of them."""

    writes: list[Write] = []
    promises: list[Promise] = []
    new_ids: list[int] = []

    @classmethod
    def joined(cls, entries: Iterable[Self]) -> Self:
        whole = cls()
        for entry in entries:
            whole.writes += entry.writes
            whole.promises += entry.promises
            whole.new_ids += entry.new_ids
        return whole

    def tables(self) -> dict[str, pd.DataFrame]:
        """Each source's rows, with the last for each id."""
        rows: dict[str, dict[str, dict[str, str]]] = {}
        for write in self.writes:
            rows.setdefault(write.source, {})[write.id] = write.row
        return {source: pd.DataFrame(list(own.values()), dtype="str").fillna("") for source, own in rows.items()}


class IdMarks(BaseModel):
    """Each is the first id that has not been given out."""

    service: int = 1  # but for those in the open journal
    runs: int = 1  # published or not


class Journal:
    def __init__(self, store: Path, storage: Storage | None = None) -> None:
        self._storage = storage or Storage(store.parent)
        self.folder = store / "journal"
        self._open = self.folder / "open.jsonl"
        self._marks = self.folder / "ids.json"
        self._service_lock = self.folder / "service.lock"

    def lock(self) -> AbstractContextManager[None]:
        """Held to append, to cut, and to give out entity ids."""
        return self._storage.lock(JOURNAL)

    @property
    def is_served(self) -> bool:
        return self._is_served_here or self._storage.is_taken(SERVING)

    @property
    def _is_served_here(self) -> bool:
        return self._service_lock.exists() and is_locked(self._service_lock)

    @contextmanager
    def served(self) -> Iterator[None]:
        if self._is_served_here:
            raise PipelineError("`em-pipeline serve` is already running for this project.")
        with locked(self._service_lock), self._storage.turn(SERVING):
            yield

    @property
    def has_entries(self) -> bool:
        return self._open.exists() or self.is_half_cut

    @property
    def is_half_cut(self) -> bool:
        return any(self.folder.glob("*.sealed"))

    def append(self, entry: Entry) -> None:
        """Returns once it is on the disk."""
        line = entry.model_dump_json().encode() + b"\n"
        with self._open.open("ab", buffering=0) as file:
            size = file.tell()
            try:
                while line:
                    line = line[file.write(line) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)  # or the next entry would follow half of this one
                raise
        if not size:
            flush(self.folder)

    def uncut(self) -> Entry:
        return Entry.joined(map(self._entries, [*sorted(self.folder.glob("*.sealed")), self._open]))

    def cut(self, receive: Callable[[str, str, pd.DataFrame], None]) -> None:
        """Hands over each batch's name, and each of its sources with its rows. After a kill, some may come again."""
        for draft in self.folder.glob(".draft-*"):  # left by a process that was killed
            remove(draft)
        if self._open.exists():
            self._open.rename(self.folder / f"{BATCH_PREFIX}{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.sealed")
            flush(self.folder)
        for sealed in sorted(self.folder.glob("*.sealed")):
            batch = self._entries(sealed)
            self.mark(service=max(batch.new_ids, default=0) + 1)
            replace_file(sealed.with_suffix(".json"), batch.model_dump_json(exclude={"writes"}))
            for source, table in batch.tables().items():
                receive(sealed.stem, source, table)
            remove(sealed)

    def batches(self) -> set[str]:
        return {file.stem for file in self.folder.glob(f"{BATCH_PREFIX}*.json")}

    def batch(self, name: str) -> Entry:
        """Without its writes, which the partitions have."""
        file = self.folder / f"{name}.json"
        return _parsed(Entry, file.read_bytes(), file)

    def forget(self, batches: Collection[str]) -> None:
        for name in batches:
            remove(self.folder / f"{name}.json")

    def rename_source(self, old: str, new: str) -> None:
        """Of a journal that has been cut."""
        for name in self.batches():
            batch = self.batch(name)
            batch.promises = [one._replace(source=new) if one.source == old else one for one in batch.promises]
            replace_file(self.folder / f"{name}.json", batch.model_dump_json())

    def marks(self) -> IdMarks:
        return _parsed(IdMarks, self._marks.read_bytes(), self._marks) if self._marks.exists() else IdMarks()

    def mark(self, service: int = 1, runs: int = 1) -> None:
        """A mark never moves back."""
        old = self.marks()
        if (new := IdMarks(service=max(old.service, service), runs=max(old.runs, runs))) != old:
            replace_file(self._marks, new.model_dump_json())

    def after_the_services_ids(self) -> int:
        return max(self.marks().service, max(self.uncut().new_ids, default=0) + 1)

    def _entries(self, file: Path) -> Entry:
        """A last line without its end was never acknowledged."""
        try:
            *lines, _unfinished = file.read_bytes().split(b"\n")
        except FileNotFoundError:
            return Entry()
        return Entry.joined(_parsed(Entry, line, f"{file}, line {number}") for number, line in enumerate(lines, 1))


def _parsed(model: type[Model], text: bytes, where: Path | str) -> Model:
    try:
        return model.model_validate_json(text)
    except ValidationError:
        raise PipelineError(f"{where} is damaged. Mend it, or restore it from a backup.") from None
