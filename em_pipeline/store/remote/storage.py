"""A project with `storage:`. A writer takes the section's lease, pulls, works on its files and pushes."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.bucket import HASTY, Bucket, MissingError
from em_pipeline.store.files import is_locked, locked
from em_pipeline.store.remote.joining import Membership
from em_pipeline.store.remote.lease import Lease, is_held
from em_pipeline.store.remote.mirror import Mirror
from em_pipeline.store.remote.pointer import read_pointer
from em_pipeline.store.sections import NOTES, SECTIONS, STORE, Section
from em_pipeline.store.storage import Storage

SECONDS_BETWEEN_LOOKS = 1.0
SECONDS_AFTER_A_FAILURE = 30.0


class BucketStorage(Storage):
    def __init__(self, project: Path, address: str, own: Collection[str], after_pull: Callable[[], None]) -> None:
        """`own` are the files that come with pipeline.yaml. `after_pull` makes what a bucket cannot hold: links."""
        super().__init__(project)
        self._bucket, self._hasty = Bucket(address), Bucket(address, HASTY)
        self._mirrors = {section: Mirror(project, section, self._bucket, own) for section in SECTIONS}
        self._pulling = project / NOTES / "pulling.lock"
        self._membership = Membership(project, self._bucket, list(self._mirrors.values()))
        self._after_pull = after_pull
        self._leases: dict[Section, Lease] = {}  # those under which this process may still save
        self._seen: dict[str, str | None] = {}  # the listings that were last pulled
        self._next_look = 0.0

    @contextmanager
    def lock(self, section: Section) -> Iterator[None]:
        mirror = self._mirrors[section]
        self._membership.join(create=True)
        with super().lock(section), ExitStack() as stack:
            lease = stack.enter_context(Lease(self._bucket, section.name, self._membership.copy_id, section.waiting))
            with locked(self._pulling):
                self._pull(mending=[section])
                stack.enter_context(locked(mirror.writing))
                mirror.mark(unfinished=True)
            self._leases[section] = lease
            try:
                yield
            except Exception:
                with suppress(PipelineError):  # the first fault is the one to tell
                    self._finish(section)
                raise
            else:
                self._finish(section)
            finally:
                self._leases.pop(section, None)
                self._seen.pop(section.name, None)  # so that the next look undoes whatever was not saved

    @contextmanager
    def turn(self, job: str) -> Iterator[None]:
        self._membership.join(create=True)
        with Lease(self._bucket, job, self._membership.copy_id, f"Waiting until `{job}` ends on another machine"):
            self.refresh()
            yield

    def is_taken(self, job: str) -> bool:
        pointer = read_pointer(self._bucket)
        return pointer is not None and is_held(pointer, job, by_other_than=self._membership.copy_id)

    def save(self, section: Section, drafts: Mapping[str, Path] | None = None) -> None:
        self._push(section, drafts or {}, collect=False)

    def refresh(self) -> None:
        self._refresh(mending=SECTIONS)

    def follow(self) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
        try:
            pointer = read_pointer(self._hasty)
            if pointer and pointer.listings != self._seen:
                self._refresh(mending=())
        except PipelineError as error:
            logging.getLogger(__name__).warning("Warning: using what was last fetched. %s", error)
            self._next_look = time.monotonic() + SECONDS_AFTER_A_FAILURE

    def collect(self, section: Section) -> None:
        self._push(section, drafts={}, collect=True)

    def _refresh(self, mending: Collection[Section]) -> None:
        if self._membership.join(create=False):
            with locked(self._pulling):
                self._pull(mending)

    def _pull(self, mending: Collection[Section]) -> None:
        """Under the lock for pulling: takes in what the bucket has gained, and checks the files of `mending` too."""
        # Asked before the pointer is read, or a writer could finish in between and be undone by the older pointer.
        idle = [section for section in SECTIONS if not is_locked(self._mirrors[section].writing)]
        listings = self._membership.pointer().listings
        while True:
            try:
                for section in idle:
                    if section in mending or listings.get(section.name) != self._seen.get(section.name):
                        self._pull_section(section, listings.get(section.name))
                break
            except MissingError as error:  # a commit has replaced what was being fetched, unless it is damage
                earlier, listings = listings, self._membership.pointer().listings
                if listings == earlier:
                    raise PipelineError(f"{error} It is part of the project: restore it from a backup.") from None
        self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS

    def _pull_section(self, section: Section, listing: str | None) -> None:
        self._mirrors[section].pull(listing)
        if section is STORE:
            self._after_pull()
        self._seen[section.name] = listing

    def _push(self, section: Section, drafts: Mapping[str, Path], collect: bool) -> None:
        # After a failure nobody knows whether the commit counted, so nothing more is saved until the next pull.
        if (lease := self._leases.pop(section, None)) is None:
            raise PipelineError(f"Saving to {self._bucket.address} has failed. Try again.")
        self._mirrors[section].push(lease.commit, drafts, collect)
        self._leases[section] = lease

    def _finish(self, section: Section) -> None:
        self.save(section)
        self._mirrors[section].mark(unfinished=False)
