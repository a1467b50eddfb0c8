"""A project folder: its settings, its stores and its current results."""

import glob
import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from em_pipeline.config.loading import load_config
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.config.secrets import SQLITE, expand
from em_pipeline.core.addresses import is_address
from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.engine.published import Published
from em_pipeline.reading.bucket import Bucket
from em_pipeline.reading.downloads import downloaded
from em_pipeline.records.log import RecordLog
from em_pipeline.store.answers import Answers
from em_pipeline.store.audits import Audits
from em_pipeline.store.cache import Cache
from em_pipeline.store.generations import Store
from em_pipeline.store.log import LogIndex, Snapshot
from em_pipeline.store.partitions import Ledger, Partition, State
from em_pipeline.store.privacy import create_folders
from em_pipeline.store.remote.storage import BucketStorage
from em_pipeline.store.sections import NEWCOMER
from em_pipeline.store.storage import FolderStorage, Storage

PROJECT_VARIABLE = "EM_PIPELINE_PROJECT"


class ProjectFolder:
    def __init__(self, folder: str | os.PathLike = ".") -> None:
        self.folder = Path(folder).resolve()
        self.name = self.folder.name
        self.store: Store = Store(self.folder)  # migrated, before it may move to a bucket
        self.config = load_config(self.folder)
        self.storage = self._open_storage()
        self.storage.refresh()
        self.store = Store(self.folder, self.storage)
        self.answers = Answers(self.folder, storage=self.storage)
        self.audits = Audits(self.folder, self.storage)
        self.cache = Cache(self.folder)
        self.ledger = Ledger(self.store.folder, self.storage)
        if self.config.storage:
            self._check_same_project()

    def _open_storage(self) -> Storage:
        if self.config.storage is None:
            return FolderStorage(self.folder, has_moved=lambda: load_config(self.folder).storage is not None)
        own = [os.path.relpath(self.path(file), self.folder) for file in self.config.labels]
        address = expand(self.config.storage, "storage")
        return BucketStorage(self.folder, address, own, after_pull=lambda: self.store.show_output())

    def _check_same_project(self) -> None:
        """In a new folder, only the sources' names can tell that pipeline.yaml is another project's."""
        if self.rename_note.exists():
            return
        manifest, newcomer = self.store.manifest(), self.folder / NEWCOMER
        stored = list(manifest.log.snapshots) if manifest else []
        lacking = [source for source in stored if source not in self.config.sources]
        if lacking and (newcomer.exists() or lacking == stored):
            raise PipelineError(
                f"{self.config.storage} holds another project's store: its sources are {', '.join(stored)}, and "
                f"pipeline.yaml lacks {', '.join(lacking)}. Nothing was changed. Give `storage` an address of its own. "
                "To remove a source, first give any command in this folder while pipeline.yaml still has it. To rename "
                "one, leave its old name for `rename-source` to change."
            )
        newcomer.unlink(missing_ok=True)

    @property
    def rename_note(self) -> Path:
        """There for as long as a source is being renamed."""
        return self.store.folder / "renaming.json"

    def path(self, written: str) -> Path:
        """Where a path in pipeline.yaml leads."""
        return Path(os.path.normpath(self.folder / Path(written).expanduser()))

    def files(self, pattern: str) -> list[Path]:
        """The files that a path or a glob in pipeline.yaml names. Those of a bucket are fetched."""
        if is_address(pattern):
            create_folders(self.folder)
            return downloaded(expand(pattern, pattern), self.folder)
        if self.path(pattern).is_file():
            return [self.path(pattern)]
        # Unlike Path.glob, this leaves out hidden files and takes absolute patterns.
        found = glob.glob(pattern, root_dir=self.folder, recursive=True)  # noqa: PTH207
        return [path for path in map(self.path, sorted(found)) if path.is_file()]

    def file(self, written: str, key: str) -> Path:
        """The one file that `key` in pipeline.yaml names."""
        found = self.files(written) if is_address(written) else [self.path(written)]
        if len(found) != 1 or not found[0].is_file():
            raise self.no_file(written, key)
        return found[0]

    def no_file(self, written: str, key: str) -> PipelineError:
        place = written if is_address(written) else self.path(written)
        return PipelineError(f"pipeline.yaml: `{key}`: there is no file {place}.")

    def bucket(self, written: str, key: str) -> Bucket:
        """Where an address in pipeline.yaml leads."""
        return Bucket(expand(written, key))

    def inbox_bucket(self) -> Bucket | None:
        return self.bucket(self.config.inbox.path, "inbox.path") if self.config.inbox.path else None

    def url(self, written: str, key: str) -> str:
        """Where a database URL in pipeline.yaml leads. The result may hold a password."""
        url = expand(written, key)
        return f"{SQLITE}{self.path(url.removeprefix(SQLITE))}" if url.startswith(SQLITE) else url

    @property
    def settings(self) -> MatchingSettings:
        """The matching settings as the library takes them, with folders resolved."""
        matching = self.config.matching
        folders = {key: self.path(name) for key in ("encoder", "prior") if (name := getattr(matching, key))}
        return matching.model_copy(update={key: str(path) for key, path in folders.items() if path.is_dir()})

    def log(self, index: LogIndex) -> RecordLog:
        return RecordLog(self.store.data, index)

    def partitions(self, keys: Collection[str] | None = None) -> list[tuple[Partition, State]]:
        """All of them, or those with these keys, in order of arrival."""
        log = self._published_log()
        return self.ledger.states(log, self.ledger.read() if keys is None else self.ledger.entries.having("key", keys))

    def recent_partitions(self) -> list[tuple[Partition, State]]:
        """Every one that is not applied, and the newest of the others."""
        return self.ledger.states(self._published_log())

    def _published_log(self) -> LogIndex:
        self.storage.follow()
        manifest = self.store.manifest()
        return manifest.log if manifest else LogIndex()

    def snapshot(self, source: str) -> Snapshot:
        """What the source's table was like when it was last published."""
        if source not in self.config.sources:
            hint = suggestion(source, self.config.sources) or f" The sources are: {', '.join(self.config.sources)}."
            raise PipelineError(f"pipeline.yaml has no source {source!r}.{hint}")
        if snapshot := self.published().manifest.log.snapshots.get(source):
            return snapshot
        raise PipelineError(f"The source {source} has not been read yet. Use `em-pipeline run` first.")

    def published_or_none(self) -> Published | None:
        self.storage.follow()
        manifest = self.store.manifest()
        return Published(self, manifest) if manifest else None

    def published(self) -> Published:
        """The current results."""
        if published := self.published_or_none():
            return published
        raise PipelineError(f"{self.folder} has no results yet. Run `em-pipeline run` first.")

    @property
    def generation(self) -> int:
        return self.published().manifest.generation

    def known_ids(self) -> dict[str, pd.Index]:
        seen = self.published().log.seen_ids
        return {source: seen.get(source, pd.Index([], dtype="str")) for source in self.config.sources}
