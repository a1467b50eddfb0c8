"""A project that takes writes one by one, and follows what runs and partitions publish meanwhile."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.live.errors import NotNowError, UnknownError
from em_pipeline.engine.live.pending import pending, waiting_partitions
from em_pipeline.engine.live.proposing import entity_ids, entry_for, propose
from em_pipeline.engine.live.rows import checked_write
from em_pipeline.engine.live.view import NO_RECORD, Record, View
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.promised_ids import promises_in
from em_pipeline.engine.published import Published
from em_pipeline.engine.restoring import READ, readable_results
from em_pipeline.entities.ids import Assign, assign_ids
from em_pipeline.entities.promises import keeping_promises
from em_pipeline.store.generations import Store
from em_pipeline.store.journal import BATCH_PREFIX, Write
from em_pipeline.store.manifest import Manifest

MOST_UNPUBLISHED = 100_000  # writes. They are held in memory, and resolved again with each new generation
SECONDS_FOR_A_RUN_TO_BEGIN = 60  # after a rename, which empties the cache and then runs the project


class Request(NamedTuple):
    source: str
    id: str
    values: Mapping[str, str] | None  # None deletes the record


class Receipt(NamedTuple):
    entity_id: int  # of a deleted record, the one that it had
    outcome: Literal["added", "replaced", "unchanged", "deleted"]


def results_name(manifest: Manifest) -> object:
    """Writing output/ changes the manifest and no result. A rename changes the results and not the generation."""
    return manifest.generation, manifest.time, list(manifest.log.snapshots)


class LiveProject:
    """Any thread may read `view`. Only one may write and follow, in a process that holds the journal as `served`."""

    def __init__(self, folder: Path) -> None:
        self._project = ProjectFolder(folder)
        self._journal = self._project.ledger.journal
        self._project.ledger.take_in_writes()  # a killed service may have left half a line
        self._next_id = self._journal.marks().service
        self._store_for_readers = Store(self._project.folder)  # a store's memory of its manifests is for one thread
        self._unreadable_since: float | None = None  # while nothing is filling the cache
        while (view := self._newest_view(may_fit=True)) is None:
            pass
        self.view = view

    def lacks_news(self) -> bool:
        """Whether results have been published that the view lacks. Its own writes are no news. Any thread may ask."""
        manifest, own = self._store_for_readers.manifest(), self.view.published.manifest
        if manifest is None or results_name(manifest) == results_name(own):
            return False
        return manifest.generation != own.generation + 1 or f"/{BATCH_PREFIX}" not in manifest.origin

    def follow(self) -> None:
        """Moves to the newest generation, if that can be read."""
        published = self._project.published()
        if results_name(published.manifest) == results_name(self.view.published.manifest):
            return
        view = self._newest_view(may_fit=False) if _is_readable(published) else self._mended_view()
        if view:
            self.view, self._unreadable_since = view, None

    def write(self, requests: Sequence[Request]) -> list[Receipt | PipelineError]:
        """Resolves them together, and returns once they are on the disk. No two may be to one record."""
        before = self.view.records([(request.source, request.id) for request in requests])
        writes, replies = dict[int, Write](), dict[int, Receipt | PipelineError]()
        sources_with_files = cache(self._sources_with_waiting_files)
        for place, request in enumerate(requests):
            try:
                write, old = checked_write(self.view.published, *request), before.get(request[:2])
                if write.deletes and not old:
                    raise UnknownError(NO_RECORD.format(write.source))
                if old and _repeats(write, old) and write.source not in sources_with_files():
                    replies[place] = Receipt(old.entity_id, "unchanged")
                else:
                    writes[place] = write
            except PipelineError as error:
                replies[place] = error
        try:
            ids = self._commit(list(writes.values())) if writes else {}
        except NotNowError as error:  # one by one, each would wait as long and fail too
            replies |= dict.fromkeys(writes, error)
        else:
            replies |= {place: _receipt(write, before.get(write[:2]), ids) for place, write in writes.items()}
        return [replies[place] for place in range(len(requests))]

    def _sources_with_waiting_files(self) -> set[str]:
        """A write that repeats the record must still win over a file that arrived before it."""
        waiting = waiting_partitions(self._project.ledger, self.view.published.manifest.log, served=False)
        return {partition.source for partition in waiting}

    def _commit(self, writes: list[Write]) -> dict[tuple[str, str], int]:
        if self.view.unpublished + len(writes) > MOST_UNPUBLISHED:
            raise NotNowError(f"{MOST_UNPUBLISHED:,} writes wait to be published. See `em-pipeline status`.")
        self.view, ids = self._resolved(self.view, writes, assign_ids, are_new=True)
        return ids

    def _mended_view(self) -> View | None:
        """Filling the cache means fitting the models, so that is left to a run for as long as one may be coming."""
        if self._unreadable_since is None or self._project.store.is_busy:
            self._unreadable_since = time.monotonic()
        if time.monotonic() - self._unreadable_since < SECONDS_FOR_A_RUN_TO_BEGIN:
            return None
        return self._newest_view(may_fit=True)

    def _newest_view(self, may_fit: bool) -> View | None:
        """None if another generation was published while it was read, or an erasure has just emptied the cache."""
        project = ProjectFolder(self._project.folder)  # with pipeline.yaml as it is now
        published = project.published()
        name = results_name(published.manifest)
        if not (may_fit or _is_readable(published)):
            return None
        try:
            view = View.of(readable_results(project) if may_fit else published)
            with self._journal.lock():
                unpublished, next_id = pending(view.published), view.state.entities.census.next_id
                if next_id > view.published.manifest.next_entity_id:  # a rebuilt cache has ids that are not published
                    self._journal.mark(service=next_id)
            promises = promises_in(unpublished, view.published)
        except Exception:
            if results_name(project.published().manifest) == name:
                raise
        if results_name(project.published().manifest) != name:
            return None
        if not unpublished.writes:
            return view
        return self._resolved(view, unpublished.writes, partial(keeping_promises, promises), are_new=False)[0]

    def _resolved(
        self, view: View, writes: list[Write], assign: Assign, are_new: bool
    ) -> tuple[View, dict[tuple[str, str], int]]:
        """The journal gets the ids that are new, and the writes if those are."""
        proposal = propose(view, writes, lambda current, previous, _: assign(current, previous, self._next_id))
        _ = proposal.linkage, proposal.former_ids  # most of the work needs no lock
        with _not_the_callers_fault(), self._journal.lock():
            self._check_sources(view)
            if are_new:
                self._check_not_erased(writes)
            self._next_id = max(self._next_id, view.state.entities.census.next_id, self._journal.marks().runs)
            after, ids = view.after(proposal, len(writes)), entity_ids(proposal)
            entry = entry_for(writes if are_new else [], ids, self._next_id)
            self._next_id = proposal.assignment.next_id
            if entry.promises:
                self._journal.append(entry)
        return after, ids

    def _check_sources(self, view: View) -> None:
        """A write under a source's old name would be refused later."""
        sources = self._project.published().manifest.log.snapshots.keys()
        if self._project.rename_note.exists() or sources != view.published.manifest.log.snapshots.keys():
            raise NotNowError("The project's sources are changing. Try again once that run has finished.")

    def _check_not_erased(self, writes: list[Write]) -> None:
        """The view may be older than an erasure, which has then been through the journal for the last time."""
        log = self._project.published().manifest.log
        if any(log.is_erased(write.source, write.id) for write in writes):
            raise NotNowError("Records have just been erased. Try again.")


def _is_readable(published: Published) -> bool:
    return all(map(published.has, READ))


@contextmanager
def _not_the_callers_fault() -> Iterator[None]:
    """A caller who is told that a write is bad does not send it again, as is needed once the bucket is back."""
    try:
        yield
    except PipelineError as error:
        raise NotNowError(str(error)) from None


def _repeats(write: Write, old: Record) -> bool:
    return not write.deletes and all(write.row[column] == value for column, value in old.values.items())


def _receipt(write: Write, old: Record | None, ids: Mapping[tuple[str, str], int]) -> Receipt:
    if old and write.deletes:
        return Receipt(old.entity_id, "deleted")
    if old is None:
        return Receipt(ids[write[:2]], "added")
    return Receipt(ids[write[:2]], "unchanged" if _repeats(write, old) else "replaced")
