"""The partitions that have arrived: their files in store/partitions/<source>/, and their order in the ledger.

The ledger has a lock of its own, so files can arrive while a run is under way. That a partition has been applied is
said first by the record log, in the same commit that publishes the results, which is what makes it once. Later the
ledger copies that receipt and puts the entry aside, and then the log forgets it. So neither grows with each partition.
"""

import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Literal

import pandas as pd

from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.reading.limits import check_size
from em_pipeline.store.files import content_digest, draft_in, flush, remove
from em_pipeline.store.journal import Journal
from em_pipeline.store.ledger_entries import BATCH_ENDING, LedgerEntries, Partition
from em_pipeline.store.log import Log, LogIndex, Receipt
from em_pipeline.store.sections import JOURNAL, PARTITIONS
from em_pipeline.store.storage import Storage

MAX_NAME_BYTES = 200
KEPT_RECENT = 50  # applied partitions. Older ones are put aside once there are as many again

# A refused partition is "resent" once a later file of its name has been applied, and "dropped" if its file is deleted.
State = Literal["waiting", "applied", "refused", "resent", "dropped"]
Recent = dict[str, Partition]  # by key


class Ledger:
    def __init__(self, store: Path, storage: Storage | None = None) -> None:
        self._storage = storage or Storage(store.parent)
        self.folder = store / "partitions"
        self.journal = Journal(store, self._storage)
        self.entries = LedgerEntries(self.folder)

    def read(self) -> list[Partition]:
        """All of them, in order of arrival. That may be very many."""
        return self.entries.everything()

    def find(self, name: str, source: str | None = None) -> Partition:
        """`name` is a partition's key, or as much of it as tells it from the others."""
        for partition in self.entries.having("key", [name]):
            if source in (None, partition.source):
                return partition
        known = {old.key: old for old in self.read() if source in (None, old.source)}
        found = [key for key in known if name in (Path(key).name, Path(key).stem, key.removesuffix(Path(key).suffix))]
        if len(found) == 1:
            return known[found[0]]
        hint = f" Say which of {', '.join(found)}." if found else suggestion(name, known)
        whose = f" of {source}" if source else ""
        raise PipelineError(f"There is no partition{whose} called {name!r}.{hint} `em-pipeline status` lists them.")

    def path(self, partition: Partition) -> Path:
        return self.folder / partition.file

    def kept_in(self, file: Path) -> list[Partition]:
        """The partition whose newest version this file is, if any."""
        is_archived = file.is_relative_to(self.folder)
        return self.entries.having("file", [str(file.relative_to(self.folder))]) if is_archived else []

    def states(self, log: LogIndex, of: list[Partition] | None = None) -> list[tuple[Partition, State]]:
        """By default of the recent ones, among which are all that are not applied."""
        recent = self.entries.recent()
        newest = {(old.source, old.name): old for old in recent if _applied_content(old, log)}

        def state(partition: Partition) -> State:
            if (applied := _applied_content(partition, log)) == partition.content:
                return "applied"
            if not self.path(partition).is_file():
                return "applied" if applied else "dropped"
            if partition.refusal is None:
                return "waiting"
            named = partition.source, partition.name
            namesakes = [newest.get(named), self.entries.last_earlier(*named)]
            return "resent" if any(old and old.number > partition.number for old in namesakes) else "refused"

        return [(partition, state(partition)) for partition in (recent if of is None else of)]

    def receipts(self, log: LogIndex) -> dict[str, Receipt]:
        """All that the log still needs: those of the recent partitions, even of one that is back to be corrected."""
        return {old.key: receipt for old in self.entries.recent() if (receipt := _receipt(old, log))}

    def shorten(self, log: LogIndex, sparing: Collection[str] = ()) -> None:
        """Under the store's lock, with the published log: puts the older applied partitions aside.

        The service's batches are retired instead, but for those in `sparing`. Nobody corrects them, and the log has
        their rows, so their entries and files go.
        """
        if len(self._outdated(log, sparing)) < KEPT_RECENT:
            return
        with self._editing() as recent:
            outdated = [recent.pop(old.key) for old in self._outdated(log, sparing)]
            if kept := [old for old in outdated if not _is_retirable(old)]:
                self.entries.add_earlier([old.model_copy(update={"receipt": _receipt(old, log)}) for old in kept])
            for batch in filter(_is_retirable, outdated):  # before its entry, or a kill would leave it for good
                remove(self.path(batch))

    def _outdated(self, log: LogIndex, sparing: Collection[str]) -> list[Partition]:
        recent = self.entries.recent()
        # Each source's last stays, to show that something came after an earlier one, and that its batch was cut.
        last = {old.source: old.number for old in recent}
        applied = [old for old in recent if _applied_content(old, log) == old.content]
        older = (old for old in applied[:-KEPT_RECENT] if old.number != last[old.source])
        return [old for old in older if not (old.is_batch and old.key in sparing)]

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
        name, offsets, marks = _usable_name(file.name), dict(offsets or {}), dict(marks or {})
        with self._editing() as recent, self._copy_of(file) as (copy, content):
            last = self._last_named(source, name)
            is_same = last and (last.content, last.offsets, last.marks) == (content, offsets, marks)
            if last and is_same and not self._is_overtaken(last, log):
                if not self.path(last).exists():
                    self._archive(copy, last.file)
                return _edit(recent, last, refusal=None)  # the checks may have changed
            key = self._archive(copy, self._free_name(source, name))
            return _add(recent, key, source=source, name=name, content=content, offsets=offsets, marks=marks)

    def take_in_writes(self) -> None:
        """Turns what the service has acknowledged into partitions, one for each source."""
        if self.journal.has_entries:
            with self.journal.lock():
                self.journal.cut(self._receive_batch)

    def _receive_batch(self, batch: str, source: str, table: pd.DataFrame) -> None:
        name = batch + BATCH_ENDING
        if any(old.name == name and old.source == source for old in self.entries.recent()):
            return
        self._storage.save(JOURNAL)  # with the batch's name, by which a second try knows it
        with self._editing() as recent, draft_in(self.folder) as draft:
            table.to_parquet(draft, index=False)
            content = content_digest(draft)
            key = self._archive(draft, f"{source}/{name}")  # the name holds the time, so no other file has it
            _add(recent, key, source=source, name=name, content=content, is_batch=True)

    def is_served(self, partition: Partition) -> bool:
        """Whether it holds the service's writes, with promises that are still to be kept."""
        return partition.batch in self.journal.batches()

    def forget_promises(self, log: LogIndex) -> None:
        """Those of the batches that have been applied or given up."""
        if self.journal.batches():
            with self.journal.lock():
                open_batches = {old.batch for old, state in self.states(log) if state in ("waiting", "refused")}
                self.journal.forget(self.journal.batches() - open_batches)

    def correct(self, key: str, file: Path) -> None:
        """Makes the file the partition's newest version. The one that arrived first stays in the archive."""
        with self._editing() as recent, self._copy_of(file) as (copy, content):
            partition = self.find(key)
            name = partition.file
            if content != content_digest(self.path(partition)):
                name = self._archive(copy, self._free_name(partition.source, _usable_name(file.name)))
            _edit(recent, partition, file=name, content=content, refusal=None)

    def reopen(self, keys: Collection[str]) -> None:
        """Looks at these partitions' files again, so that one that was mended, or was refused, is waiting."""
        with self._editing() as recent:
            for partition in self.entries.having("key", keys):
                if content := content_digest(self.path(partition)):
                    _edit(recent, partition, content=content, refusal=None)

    def refuse(self, refused: Partition, reason: str) -> None:
        with self._editing() as recent:
            for partition in self.entries.having("key", [refused.key]):
                if partition.content == refused.content:  # else corrected meanwhile
                    _edit(recent, partition, refusal=reason)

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
        with self._editing() as recent, draft_in(self.folder) as draft:
            if write:
                write(draft)
                content = str(content_digest(draft))
                wanted = Path(name if name.endswith(".parquet") else f"{name}.parquet")
                new = name if name == str(wanted) else self._free_name(str(wanted.parent), wanted.name)
                self._archive(draft, new)
                for partition in self.kept_in(archived):
                    contents[partition.key, partition.content] = content
                    if (receipt := partition.receipt) and receipt.content == partition.content:
                        receipt = receipt.model_copy(update={"content": content})
                    _edit(recent, partition, file=new, content=content, receipt=receipt)
        if not write or new != name:
            remove(archived)
        return contents

    def rename_source(self, old: str, new: str) -> None:
        """Keys and files keep their names, by which Dagster and changes.csv know them."""
        self.take_in_writes()
        with self.journal.lock():
            self.journal.rename_source(old, new)
        with self._editing() as recent:
            for partition in self.read():
                if partition.source == old:
                    _edit(recent, partition, source=new)

    def _last_named(self, source: str, name: str) -> Partition | None:
        named = [old for old in self.entries.recent() if (old.source, old.name) == (source, name)]
        earlier = self.entries.last_earlier(source, name)
        return max([*named, earlier] if earlier else named, key=lambda old: old.number, default=None)

    def _is_overtaken(self, partition: Partition, log: Log | None) -> bool:
        """Whether anything since, or still to come, may have changed a record that the partition wrote."""
        if content_digest(self.path(partition)) not in (partition.content, None):  # mended where it lies
            return True
        receipt = _receipt(partition, log.index) if log else None
        if not (log and receipt and receipt.content == partition.content):
            later = (old for old in self.entries.recent() if old.number > partition.number)
            return any(old.source == partition.source for old in later)
        waiting = [old for old, state in self.states(log.index) if state == "waiting"]
        return any(old.source == partition.source for old in waiting) or not log.still_stands(partition.source, receipt)

    def _free_name(self, source: str, name: str) -> str:
        """day.csv, then day~2.csv."""
        taken = {used.casefold() for field in ("key", "file") for used in self.entries.column(field)}
        stem = Path(name.removesuffix(".gz")).stem
        names = (f"{source}/{stem}{f'~{number}' * (number > 1)}{name[len(stem) :]}" for number in count(1))
        return next(free for free in names if free.casefold() not in taken)

    @contextmanager
    def lock(self) -> Iterator[None]:
        with self._storage.lock(PARTITIONS):
            for draft in self.folder.glob(".draft-*"):  # left by a process that was killed
                remove(draft)
            yield

    @contextmanager
    def _editing(self) -> Iterator[Recent]:
        with self.lock():
            before = self.entries.recent()
            recent = {old.key: old for old in before}
            yield recent
            if list(recent.values()) != before:
                self.entries.replace_recent(recent.values())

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


def _add(recent: Recent, key: str, **fields: object) -> Partition:
    number = max((old.number for old in recent.values()), default=0) + 1
    given = {"key": key, "file": key, "number": number, "arrived": datetime.now(UTC)}
    recent[key] = Partition.model_validate(given | fields)
    return recent[key]


def _edit(recent: Recent, partition: Partition, **changes: object) -> Partition:
    """An earlier partition that changes is a recent one again."""
    if (edited := partition.model_copy(update=changes)) != partition:
        recent[partition.key] = edited
    return edited


def _receipt(partition: Partition, log: LogIndex) -> Receipt | None:
    return log.receipts.get(partition.key, partition.receipt)


def _applied_content(partition: Partition, log: LogIndex) -> str | None:
    return receipt.content if (receipt := _receipt(partition, log)) else None


def _is_retirable(partition: Partition) -> bool:
    """A batch that someone did correct with another file is kept like any partition."""
    return partition.is_batch and partition.file == partition.key


def _usable_name(name: str) -> str:
    """Dagster allows neither control characters nor three dots in a partition's key. The ending tells the format."""
    name = re.sub(r"\.{2,}", ".", re.sub(r"[\x00-\x1f\ud800-\udfff]", "_", name))
    return name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore")
