"""Everything that a run or a partition changes becomes true at one instant, or not at all.

    store/format.json     the version of this layout
    store/current.json    the pointer: it names the current manifest, and replacing it is the commit
    store/manifests/      what each generation consists of
    store/data/           the record log, the entity ids and their changes
    store/results/        the folders that `output` shows

No other file here ever changes. A writer holds the lock; readers need none.
"""

import json
from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.store import format1
from em_pipeline.store.data_files import DataFiles
from em_pipeline.store.files import digest, draft_in, flush, keep_only, remove, replace_file
from em_pipeline.store.manifest import Manifest
from em_pipeline.store.output_folder import OutputFolder
from em_pipeline.store.sections import STORE
from em_pipeline.store.storage import Storage

FORMAT_VERSION = 2
POINTER = "store/current.json"


class Pointer(BaseModel):
    """What came before stays too, for readers that are in the middle of it."""

    manifest: str
    earlier_manifest: str | None = None
    earlier_results: str | None = None


class Store:
    def __init__(self, project: Path, storage: Storage | None = None) -> None:
        self.storage = storage or Storage(project)
        self.folder = project / "store"
        self.data = DataFiles(self.folder / "data")
        self.results = OutputFolder(project)
        self.output = self.results.link
        self._manifests = self.folder / "manifests"
        self._pointer_file = project / POINTER
        self._format = self.folder / "format.json"
        self._parsed: dict[str, Manifest] = {}
        if self._format.exists() and (self._version() < FORMAT_VERSION or format1.has_remains(self.folder)):
            with self.lock():
                self._migrate()

    def lock(self) -> AbstractContextManager[None]:
        return self.storage.lock(STORE)

    @property
    def is_busy(self) -> bool:
        return self.storage.is_busy(STORE)

    def save(self) -> None:
        """Under the lock, lets other machines see what has been written so far."""
        self.storage.save(STORE)

    def prepare(self) -> None:
        """Under the lock, before any change: makes a new store, or mends the link of one that was copied or killed."""
        if not self._format.exists():
            self._write_version()
        for draft in self.folder.glob(".draft-*"):
            remove(draft)
        manifest = self.manifest()
        self.results.make_room(manifest.output if manifest else None)
        if manifest:
            self.results.show(manifest.output)

    def show_output(self) -> None:
        """For a reader, who leaves alone anything else that is called `output`."""
        if (manifest := self.manifest()) and self.results.is_free():
            self.results.show(manifest.output)

    def manifest(self) -> Manifest | None:
        """The current generation's, or None before the first commit."""
        pointer = self._pointer()
        return self._manifest(pointer.manifest) if pointer else None

    def commit(self, manifest: Manifest) -> None:
        """The files that the manifest names must be on the disk."""
        self._point_to(manifest, self._pointer())
        self.results.show(manifest.output)
        self.prune()

    def forget_earlier(self) -> None:
        """Removes all that is not part of the current generation."""
        pointer = self._pointer()
        assert pointer
        self._replace_pointer(Pointer(manifest=pointer.manifest))
        self.prune()

    def prune(self, keep: Collection[str] = ()) -> None:
        """Removes what the pointer does not lead to, except the data files in `keep`."""
        manifests, results = {}, []
        if pointer := self._pointer():
            manifests = {name: self._manifest(name) for name in (pointer.manifest, pointer.earlier_manifest) if name}
            results = [manifests[pointer.manifest].output.folder, pointer.earlier_results or ""]
        self.data.prune({*keep}.union(*(manifest.data_files for manifest in manifests.values())))
        self.results.prune(results)
        keep_only(self._manifests, manifests)

    def _point_to(self, manifest: Manifest, before: Pointer | None) -> None:
        text = manifest.model_dump_json()
        pointer = Pointer(manifest=f"{manifest.generation}-{digest(text)}.json")
        if before:
            shown = self._manifest(before.manifest).output.folder
            pointer.earlier_manifest = before.manifest
            pointer.earlier_results = before.earlier_results if shown == manifest.output.folder else shown
        replace_file(self._manifests / pointer.manifest, text)
        self._replace_pointer(pointer)
        self._remember(pointer.manifest, manifest)

    def _replace_pointer(self, pointer: Pointer) -> None:
        """In a bucket first, so that no reader of this folder sees a generation that may not last."""
        with draft_in(self.folder) as draft:
            draft.write_text(pointer.model_dump_json(indent=1), "utf-8")
            flush(draft)
            self.storage.save(STORE, drafts={POINTER: draft})
            draft.replace(self._pointer_file)
        flush(self.folder)

    def _remember(self, name: str, manifest: Manifest) -> None:
        newest = sorted(self._parsed, key=lambda known: self._parsed[known].generation)[-1:]
        self._parsed = {known: self._parsed[known] for known in newest} | {name: manifest}

    def _pointer(self) -> Pointer | None:
        try:
            return Pointer.model_validate_json(self._pointer_file.read_bytes())
        except (FileNotFoundError, ValidationError):
            # A killed first commit leaves the first generation. Any later one was published, with its entity ids.
            is_new = all(path.name.startswith("1-") for path in self._manifests.glob("[0-9]*"))
            if is_new and not self._pointer_file.exists() and not (self.output.is_symlink() and self.output.exists()):
                return None
            raise self._damaged(self._pointer_file) from None

    def _manifest(self, name: str) -> Manifest:
        if name not in self._parsed:
            try:
                manifest = Manifest.model_validate_json((self._manifests / name).read_bytes())
            except (FileNotFoundError, ValidationError):
                raise self._damaged(self._manifests / name) from None
            self._remember(name, manifest)
        return self._parsed[name]

    def _migrate(self) -> None:
        """Until the version is written the old files are untouched, and after that they are only removed."""
        if self._version() < FORMAT_VERSION:
            if manifest := format1.converted(self.folder, self.data, self.results):
                self._point_to(manifest, before=None)
            self._write_version()
        self.prepare()
        self.prune()
        format1.remove_remains(self.folder)

    def _version(self) -> int:
        try:
            version = int(json.loads(self._format.read_bytes())["version"])
        except (ValueError, KeyError, TypeError):
            raise self._damaged(self._format) from None
        if version > FORMAT_VERSION:
            raise PipelineError(
                f"{self.folder} was written by a newer em-pipeline (format {version}; this one reads up to "
                f"{FORMAT_VERSION}). Upgrade em-pipeline. Nothing was changed."
            )
        return version

    def _write_version(self) -> None:
        replace_file(self._format, json.dumps({"version": FORMAT_VERSION}) + "\n")

    def _damaged(self, path: Path) -> PipelineError:
        return PipelineError(f"{path} is missing or damaged. Restore {self.folder} from a backup.")
