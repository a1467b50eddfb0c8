"""One section of a working copy, and its transfers to and from the bucket."""

import logging
import os
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.bucket import Bucket
from em_pipeline.store.files import draft_in, remove, replace_file
from em_pipeline.store.remote.differences import Plan, changed_by_hand, plan
from em_pipeline.store.remote.objects import Listing, Objects, digest_of
from em_pipeline.store.remote.scan import Scan, scan, stamp
from em_pipeline.store.sections import NOTES, SET_ASIDE, STORE, Section, is_in

SMALLEST_LINKED = 65_536  # bytes. The store's large files never change, while others may be written in place


class Note(BaseModel):
    """What the section was when it last agreed with the bucket."""

    name: str | None = None  # of the listing
    listing: Listing = Listing()
    stamps: dict[str, str] = {}
    unfinished: bool = False  # a writer or a transfer has begun since, so a difference may be its leftover
    by_hand: list[str] = []  # the differences that were there before that


class Mirror:
    def __init__(self, project: Path, section: Section, bucket: Bucket, own: Collection[str]) -> None:
        self.section = section
        self.objects = Objects(bucket, section)
        self.writing = project / NOTES / f"{section.name}.lock"  # held for as long as this copy has the lease
        self._project, self._address, self._own = project, bucket.address, own
        self._note_file = project / NOTES / f"{section.name}.json"
        self._arrivals = project / NOTES / f"{section.name}-arrivals"

    def note(self) -> Note:
        try:
            return Note.model_validate_json(self._note_file.read_bytes())
        except (FileNotFoundError, ValidationError):
            return Note()

    def forget(self) -> None:
        remove(self._note_file)

    def mark(self, unfinished: bool) -> None:
        self._write(self.note().model_copy(update={"unfinished": unfinished}))

    def pull(self, name: str | None) -> None:
        """Makes the folders what that listing says. Nothing in them changes until all that is needed has arrived."""
        note = self.note()
        wanted = note.listing if name == note.name else self.objects.read_listing(name) if name else Listing()
        here = scan(self._project, self.section, note.stamps)
        by_hand = self._changed_by_hand(note, here)
        steps = plan(here.files, note.listing, wanted, by_hand, self._own)
        self._gather({wanted.files[path] for path in steps.fetch}, here)
        if steps.fetch or steps.remove:
            self._write(note.model_copy(update={"unfinished": True, "by_hand": [*steps.keep, *steps.set_aside]}))
        self._carry_out(steps, wanted, here)
        for draft in here.drafts if note.unfinished else []:
            remove(self._project / draft)
        for folder in sorted(set(here.folders) - set(wanted.folders), reverse=True):
            with suppress(OSError):  # it holds a file that is kept
                (self._project / folder).rmdir()
        remove(self._arrivals)
        if (pulled := Note(name=name, listing=wanted, stamps=here.stamps, by_hand=steps.keep)) != note:
            self._write(pulled)

    def push(self, commit: Callable[[str], None], drafts: Mapping[str, Path], collect: bool = False) -> None:
        """Uploads what is new, commits it and deletes what it replaces. With nothing new, only `collect` does so."""
        note = self.note()
        pushed = self._upload(note, drafts)
        if pushed.name and (pushed.name != note.name or collect):
            # Listed before the commit, which proves that no later writer had begun to upload.
            unused = self.objects.names() - {pushed.name, *pushed.listing.files.values()}
            commit(pushed.name)
            self._write(pushed)
            try:
                self.objects.delete(unused)
            except PipelineError as error:
                if collect:
                    raise
                logging.getLogger(__name__).warning("Warning: outdated objects stay until the next write. %s", error)

    def upload_whole(self) -> str:
        """For a bucket that has no pointer yet. Returns the listing's name."""
        uploaded = self._upload(Note(), drafts={})
        self._write(uploaded.model_copy(update={"unfinished": False}))
        return str(uploaded.name)

    def _upload(self, note: Note, drafts: Mapping[str, Path]) -> Note:
        here = scan(self._project, self.section, note.stamps)
        for path, draft in drafts.items():
            here.add(path, draft)
        names = {digest_of(name): name for name in note.listing.files.values()}
        new = {one: drafts.get(path, self._project / path) for path, one in here.files.items() if one not in names}
        names |= self.objects.upload(new)
        for digest, file in new.items():
            if here.stamps.get(stamp(file)) != digest:
                raise PipelineError(f"{file} changed while it was being saved to {self._address}. Try again.")
        listing = Listing(files={path: names[digest] for path, digest in here.files.items()}, folders=here.folders)
        name = note.name if note.name and listing == note.listing else self.objects.write_listing(listing)
        return Note(name=name, listing=listing, stamps=here.stamps, unfinished=True)

    def _changed_by_hand(self, note: Note, here: Scan) -> set[str]:
        if note.unfinished:
            return set(note.by_hand)
        missing, cache = note.listing.files.keys() - here.files.keys(), self.section.cache
        # With nothing else left either, the copy was cleared. An empty folder may be a new volume.
        if cache and here.files and not (self._project / cache).exists():
            deleted = {path for path in missing if is_in(path, cache)}
        else:
            deleted = missing.intersection(note.by_hand)
        return changed_by_hand(self.section, here.files, note.listing) | deleted

    def _gather(self, names: set[str], here: Scan) -> None:
        """Puts these objects among the arrivals, where an earlier try may have left some."""
        if not names:
            return
        self._arrivals.mkdir(exist_ok=True)
        at_hand = {digest: self._project / path for path, digest in here.files.items()}
        lacking = {name for name in names if not (self._arrivals / digest_of(name)).exists()}
        for digest in at_hand.keys() & set(map(digest_of, lacking)):
            self._duplicate(at_hand[digest], self._arrivals / digest)
        self.objects.download([name for name in lacking if digest_of(name) not in at_hand], self._arrivals)

    def _carry_out(self, steps: Plan, wanted: Listing, here: Scan) -> None:
        for path in steps.set_aside:
            self._set_aside(path, here.files[path])
        for folder in wanted.folders:
            (self._project / folder).mkdir(parents=True, exist_ok=True)
        for path in steps.fetch:
            digest = digest_of(wanted.files[path])
            self._duplicate(self._arrivals / digest, self._project / path)
            here.stamps[stamp(self._project / path)] = digest
        for path in steps.remove:
            remove(self._project / path)

    def _duplicate(self, file: Path, target: Path) -> None:
        is_shared = self.section is STORE and file.stat().st_size >= SMALLEST_LINKED
        with draft_in(target.parent) as draft:
            (os.link if is_shared else shutil.copyfile)(file, draft)
            draft.replace(target)

    def _set_aside(self, path: str, digest: str) -> None:
        kept = self._project / SET_ASIDE / digest / Path(path).name
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._project / path, kept)
        logging.getLogger(__name__).warning(
            "Warning: %s was changed both here and in %s, whose version counts. Yours is now %s.",
            path,
            self._address,
            kept,
        )

    def _write(self, note: Note) -> None:
        replace_file(self._note_file, note.model_dump_json())
