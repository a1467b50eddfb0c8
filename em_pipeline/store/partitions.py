"""The partitions that have arrived: their files in store/partitions/<source>/, and their order in ledger.json.

The ledger has a lock of its own, so files can arrive while a run is under way. It never says that a partition has been
applied. Only the record log says that, in the same commit that publishes the results, which is what makes it once.
"""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import BaseModel, TypeAdapter, ValidationError

from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.reading.limits import check_size
from em_pipeline.store.files import content_digest, draft_in, flush, remove, replace_file
from em_pipeline.store.journal import Journal
from em_pipeline.store.log import Log, LogIndex
from em_pipeline.store.sections import JOURNAL, PARTITIONS
from em_pipeline.store.storage import Storage

MAX_NAME_BYTES = 200
BATCH_ENDING = ".parquet"

# A refused partition is "resent" once a later file of its name has been applied, and "dropped" if its file is deleted.
State = Literal["waiting", "applied", "refused", "resent", "dropped"]


class Partition(BaseModel, frozen=True):
    key: str  # <source>/<file name>, numbered if the name was used before
    source: str
    name: str  # of the file that arrived
    arrived: datetime
    file: str  # its newest version, in the archive
    content: str  # names that version's bytes
    refusal: str | None = None
    offsets: dict[str, int] = {}  # if it was cut from Kafka: where to go on reading, by <topic>/<number>
    marks: dict[str, str] = {}  # name the message before each of those offsets

    @property
    def batch(self) -> str:
        """Its name in the journal, if it was cut from that."""
        return self.name.removesuffix(BATCH_ENDING)


LEDGER = TypeAdapter(list[Partition])
NO_PARTITIONS = b"[]"


class Ledger:
    def __init__(self, store: Path, storage: Storage | None = None) -> None:
        self._storage = storage or Storage(store.parent)
        self.folder = store / "partitions"
        self.journal = Journal(store, self._storage)
        self._file = self.folder / "ledger.json"
        self._parsed: tuple[bytes, list[Partition]] = (NO_PARTITIONS, [])

    def read(self) -> list[Partition]:
        """In order of arrival. A long ledger is parsed again only when it has changed."""
        text = self._file.read_bytes() if self._file.exists() else NO_PARTITIONS
        if text != self._parsed[0]:
            try:
                self._parsed = text, LEDGER.validate_json(text)
            except ValidationError:
                raise PipelineError(f"{self._file} is damaged. Restore it from a backup.") from None
        return list(self._parsed[1])

    def find(self, name: str, source: str | None = None) -> Partition:
        """`name` is a partition's key, or as much of it as tells it from the others."""
        known = {old.key: old for old in self.read() if source in (None, old.source)}
        if name in known:
            return known[name]
        found = [key for key in known if name in (Path(key).name, Path(key).stem, key.removesuffix(Path(key).suffix))]
        if len(found) == 1:
            return known[found[0]]
        hint = f" Say which of {', '.join(found)}." if found else suggestion(name, known)
        whose = f" of {source}" if source else ""
        raise PipelineError(f"There is no partition{whose} called {name!r}.{hint} `em-pipeline status` lists them.")

    def path(self, partition: Partition) -> Path:
        return self.folder / partition.file

    def states(self, log: LogIndex) -> list[tuple[Partition, State]]:
        applied = {segment.partition: segment.content for segment in log.segments}
        partitions = self.read()
        newest = {(old.source, old.name): place for place, old in enumerate(partitions) if applied.get(old.key)}

        def state(place: int, partition: Partition) -> State:
            if applied.get(partition.key) == partition.content:
                return "applied"
            if not self.path(partition).is_file():
                return "applied" if applied.get(partition.key) else "dropped"
            if partition.refusal is None:
                return "waiting"
            return "resent" if newest.get((partition.source, partition.name), -1) > place else "refused"

        return [(partition, state(place, partition)) for place, partition in enumerate(partitions)]

    def receive(
        self,
        source: str,
        file: Path,
        log: Log | None,
        offsets: Mapping[str, int] | None = None,
        marks: Mapping[str, str] | None = None,
    ) -> Partition:
        """Archives a copy of the file, on the disk. A true repeat is the same partition. `log` is the published one."""
        self.take_in_writes()  # they came first
        return self._receive(source, file, _usable_name(file.name), log, dict(offsets or {}), dict(marks or {}))

    def take_in_writes(self) -> None:
        """Turns what the service has acknowledged into partitions, one for each source."""

        def receive(batch: str, source: str, table: pd.DataFrame) -> None:
            name = batch + BATCH_ENDING
            if not any(old.name == name and old.source == source for old in self.read()):
                self._storage.save(JOURNAL)  # with the batch's name, by which a second try knows it
                with draft_in(self.journal.folder) as file:
                    table.to_parquet(file, index=False)
                    self._receive(source, file, name, log=None, offsets={}, marks={})

        if self.journal.has_entries:
            self.read()  # writes wait for the lock, so a long ledger is parsed before it is taken
            with self.journal.lock():
                self.journal.cut(receive)

    def is_served(self, partition: Partition) -> bool:
        """Whether it holds the service's writes, with promises that are still to be kept."""
        return partition.batch in self.journal.batches()

    def forget_promises(self, log: LogIndex) -> None:
        """Those of the batches that have been applied or given up."""
        if self.journal.batches():
            with self.journal.lock():
                open_batches = {old.batch for old, state in self.states(log) if state in ("waiting", "refused")}
                self.journal.forget(self.journal.batches() - open_batches)

    def _receive(
        self, source: str, file: Path, name: str, log: Log | None, offsets: dict[str, int], marks: dict[str, str]
    ) -> Partition:
        with self._editing() as partitions, self._copy_of(file) as (copy, content):
            last = next((old for old in reversed(partitions) if (old.source, old.name) == (source, name)), None)
            is_same = last and (last.content, last.offsets, last.marks) == (content, offsets, marks)
            if last and is_same and not self._is_overtaken(last, partitions, log):
                if not self.path(last).exists():
                    self._archive(copy, last.file)
                return _edit(partitions, last, refusal=None)  # the checks may have changed
            key = self._archive(copy, _free_name(source, name, partitions))
            partition = Partition(
                key=key,
                source=source,
                name=name,
                arrived=datetime.now(UTC),
                file=key,
                content=content,
                offsets=offsets,
                marks=marks,
            )
            partitions.append(partition)
            return partition

    def correct(self, key: str, file: Path) -> None:
        """Makes the file the partition's newest version. The one that arrived first stays in the archive."""
        with self._editing() as partitions, self._copy_of(file) as (copy, content):
            partition = next(old for old in partitions if old.key == key)
            name = partition.file
            if content != content_digest(self.path(partition)):
                name = self._archive(copy, _free_name(partition.source, _usable_name(file.name), partitions))
            _edit(partitions, partition, file=name, content=content, refusal=None)

    def reopen(self, keys: list[str]) -> None:
        """Looks at these partitions' files again, so that one that was mended, or was refused, is waiting."""
        wanted = set(keys)
        with self._editing() as partitions:
            for place, partition in enumerate(partitions):
                if partition.key in wanted and (content := content_digest(self.path(partition))):
                    partitions[place] = partition.model_copy(update={"content": content, "refusal": None})

    def refuse(self, refused: Partition, reason: str) -> None:
        with self._editing() as partitions:
            for partition in partitions:
                if (partition.key, partition.content) == (refused.key, refused.content):  # else corrected meanwhile
                    _edit(partitions, partition, refusal=reason)

    def files_of(self, source: str) -> list[Path]:
        """Every version of the source's partitions that the archive holds."""
        partitions = self.read()
        folders = {Path(name).parent for old in partitions if old.source == source for name in (old.key, old.file)}
        others = {self.folder / name for old in partitions if old.source != source for name in (old.key, old.file)}
        return sorted({file for folder in folders for file in (self.folder / folder).glob("*")} - others)

    def rewrite(self, archived: Path, write: Callable[[Path], object] | None) -> dict[tuple[str, str], str]:
        """Puts what `write` writes, as Parquet, in place of an archived file, or only removes that.

        Returns its partition's new content, by key and old content.
        """
        name, contents = str(archived.relative_to(self.folder)), {}
        with self._editing() as partitions, draft_in(self.folder) as draft:
            if write:
                write(draft)
                content = str(content_digest(draft))
                wanted = Path(name if name.endswith(".parquet") else f"{name}.parquet")
                new = name if name == str(wanted) else _free_name(str(wanted.parent), wanted.name, partitions)
                self._archive(draft, new)
                for partition in (old for old in partitions if old.file == name):
                    contents[partition.key, partition.content] = content
                    _edit(partitions, partition, file=new, content=content)
        if not write or new != name:
            remove(archived)
        return contents

    def rename_source(self, old: str, new: str) -> None:
        """Keys and files keep their names, by which Dagster and changes.csv know them."""
        self.take_in_writes()
        with self.journal.lock():
            self.journal.rename_source(old, new)
        with self._editing() as partitions:
            partitions[:] = [one.model_copy(update={"source": new}) if one.source == old else one for one in partitions]

    def _is_overtaken(self, partition: Partition, partitions: list[Partition], log: Log | None) -> bool:
        """Whether anything since, or still to come, may have changed a record that the partition wrote."""
        if content_digest(self.path(partition)) not in (partition.content, None):  # mended where it lies
            return True
        later = [old for old in partitions[partitions.index(partition) + 1 :] if old.source == partition.source]
        segment = log.segment(partition.source, partition.key) if log else None
        if not (log and segment and segment.content == partition.content):
            return bool(later)
        waiting = [old for old, state in self.states(log.index) if state == "waiting"]
        return any(old.source == partition.source for old in waiting) or not log.still_stands(segment)

    @contextmanager
    def lock(self) -> Iterator[None]:
        with self._storage.lock(PARTITIONS):
            for draft in self.folder.glob(".draft-*"):  # left by a process that was killed
                remove(draft)
            yield

    @contextmanager
    def _editing(self) -> Iterator[list[Partition]]:
        with self.lock():
            before, partitions = self.read(), self.read()
            yield partitions
            if partitions != before:
                text = LEDGER.dump_json(partitions, indent=1)
                replace_file(self._file, text.decode())
                self._parsed = text, partitions

    @contextmanager
    def _copy_of(self, file: Path) -> Iterator[tuple[Path, str]]:
        check_size(file.stat().st_size, str(file))
        with draft_in(self.folder) as copy:
            shutil.copyfile(file, copy)
            yield copy, str(content_digest(copy))

    def _archive(self, copy: Path, name: str) -> str:
        target = self.folder / name
        target.parent.mkdir(exist_ok=True)
        flush(copy)
        copy.replace(target)
        flush(target.parent)
        return name


def _edit(partitions: list[Partition], partition: Partition, **changes: object) -> Partition:
    edited = partition.model_copy(update=changes)
    partitions[partitions.index(partition)] = edited
    return edited


def _usable_name(name: str) -> str:
    """Dagster allows neither control characters nor three dots in a partition's key. The ending tells the format."""
    name = re.sub(r"\.{2,}", ".", re.sub(r"[\x00-\x1f\ud800-\udfff]", "_", name))
    return name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore")


def _free_name(source: str, name: str, partitions: list[Partition]) -> str:
    """day.csv, then day~2.csv."""
    taken = {used.casefold() for partition in partitions for used in (partition.key, partition.file)}
    stem = Path(name.removesuffix(".gz")).stem
    names = (f"{source}/{stem}{f'~{number}' * (number > 1)}{name[len(stem) :]}" for number in count(1))
    return next(free for free in names if free.casefold() not in taken)
