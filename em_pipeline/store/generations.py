"""Everything that a run or a partition changes becomes true at one instant, or not at all.

    store/format.json              the version of this layout
    store/log/                     the record log's segments
    store/generations/<n>/         manifest.json, entity_ids.parquet, changes.parquet and output/
    store/current                  a link to one generation: swapping it is the commit
    output                         a link to store/current/output

A writer holds the lock, builds the next generation beside the current one and swaps the link. Readers need no lock.
"""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.cache import Entry
from em_pipeline.store.files import draft_in, flush, is_locked, keep_only, locked, remove, replace_file
from em_pipeline.store.log import LogIndex, RecordLog

FORMAT_VERSION = 1


class Fit(BaseModel):
    """What the models were fitted to."""

    setup: str  # names the settings and the columns
    records: str  # names the records
    count: int  # how many records those were
    changed: int = 0  # how many have been added, changed or deleted since
    labels: str = ""  # names the labels


class Manifest(BaseModel):
    generation: int
    origin: str  # the run or the partition that made it
    time: datetime
    log: LogIndex
    next_entity_id: int
    fit: Fit
    stages: dict[str, Entry]
    release: str = ""  # names the code that made it
    files: dict[str, int] = {}  # each file written in output/, and its size


class Store:
    def __init__(self, project: Path) -> None:
        self.folder = project / "store"
        self.output = project / "output"
        self._current = self.folder / "current"
        self._output_target = (self._current / "output").relative_to(project)
        self._format = self.folder / "format.json"
        if self._format.exists():
            self._check_format()

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.folder / "lock", waiting="Waiting for another run of this project to finish")

    @property
    def is_busy(self) -> bool:
        return self.folder.exists() and is_locked(self.folder / "lock")

    def prepare(self) -> None:
        """Under the lock, before any change: makes a new store, or mends the links of one that was copied."""
        if not self._format.exists():
            replace_file(self._format, json.dumps({"version": FORMAT_VERSION}) + "\n")
        for draft in self.folder.glob(".draft-*"):
            remove(draft)
        manifest = self.manifest()
        if manifest and not self._current.is_symlink():
            self._restore_links(self.path(manifest.generation))
        if self.output.is_dir() and not self.output.is_symlink() and not any(self.output.iterdir()):
            self.output.rmdir()
        if self.output.exists() and self.output.resolve() != (self._current / "output").resolve():
            raise PipelineError(
                f"{self.output} exists, and em-pipeline did not make it. Move it away, or use another project folder."
            )
        if manifest:
            self._link_output()

    def manifest(self) -> Manifest | None:
        """The current generation's, or None before the first commit."""
        if (folder := self._current_folder()) is None:
            return None
        try:
            return Manifest.model_validate_json((folder / "manifest.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            raise PipelineError(
                f"{folder / 'manifest.json'} is missing or damaged. Restore {self.folder} from a backup."
            ) from None

    def path(self, generation: int) -> Path:
        return self.folder / "generations" / str(generation)

    def log(self, index: LogIndex) -> RecordLog:
        return RecordLog(self.folder / "log", index)

    def has_all_output(self, manifest: Manifest) -> bool:
        files = _sizes(self.path(manifest.generation) / "output")
        return all(files.get(name) == size for name, size in manifest.files.items())

    def commit(self, manifest: Manifest, write: Callable[[Path], None]) -> Manifest:
        """`write` fills the new generation's folder. Returns the manifest with its list of files."""
        previous, folder = self.manifest(), self.path(manifest.generation)
        with draft_in(folder.parent) as draft:
            (draft / "output").mkdir(parents=True)
            write(draft)
            manifest = manifest.model_copy(update={"files": _sizes(draft / "output")})
            if previous:
                self._carry_over(previous, draft / "output")
            (draft / "manifest.json").write_text(manifest.model_dump_json(indent=1), "utf-8")
            for path in (*draft.rglob("*"), draft):
                if not path.is_symlink():
                    flush(path)
            remove(folder)  # left by a run that was killed just before its swap
            draft.rename(folder)
        flush(folder.parent)
        with draft_in(self.folder) as link:
            link.symlink_to(folder.relative_to(self.folder))
            link.replace(self._current)
        flush(self.folder)
        self._link_output()
        # The generation before stays for readers that are in the middle of it.
        keep_only(folder.parent, [folder.name, str(manifest.generation - 1)])
        return manifest

    def prune_log(self, keep: list[LogIndex]) -> None:
        """Removes the segments that neither `keep` nor a remaining generation names."""
        paths = self.folder.glob("generations/[0-9]*/manifest.json")
        indexes = [*keep, *(Manifest.model_validate_json(path.read_bytes()).log for path in paths)]
        keep_only(self.folder / "log", {segment.file for index in indexes for segment in index.segments})

    def _current_folder(self) -> Path | None:
        """In a copy that lost the link it is the newest generation, which got its number only once it was whole."""
        if self._current.is_symlink() or (self._current / "manifest.json").exists():
            return self._current
        numbers = [int(path.name) for path in self.folder.glob("generations/*") if path.name.isdigit()]
        return self.path(max(numbers)) if numbers else None

    def _restore_links(self, generation: Path) -> None:
        """A copy may have left the links out, followed them, or made each a file that holds its target."""
        if self.output.is_dir() and not self.output.is_symlink():
            shutil.copytree(self.output, generation / "output", dirs_exist_ok=True)
            remove(self.output)
        elif self.output.is_file() and self.output.read_bytes() == bytes(self._output_target):
            remove(self.output)
        remove(self._current)
        self._current.symlink_to(generation.relative_to(self.folder))

    def _carry_over(self, previous: Manifest, output: Path) -> None:
        """Files that the user saved in output/ stay there."""
        old = self.path(previous.generation) / "output"
        for name in _sizes(old).keys() - previous.files.keys():
            if not (output / name).exists():
                (output / name).parent.mkdir(parents=True, exist_ok=True)
                os.link(old / name, output / name, follow_symlinks=False)

    def _link_output(self) -> None:
        if not self.output.is_symlink():
            self.output.symlink_to(self._output_target)

    def _check_format(self) -> None:
        try:
            version = int(json.loads(self._format.read_bytes())["version"])
        except (ValueError, KeyError, TypeError):
            raise PipelineError(f"{self._format} is damaged. Restore {self.folder} from a backup.") from None
        if version > FORMAT_VERSION:
            raise PipelineError(
                f"{self.folder} was written by a newer em-pipeline (format {version}; this one reads up to "
                f"{FORMAT_VERSION}). Upgrade em-pipeline. Nothing was changed."
            )


def _sizes(folder: Path) -> dict[str, int]:
    return {str(path.relative_to(folder)): path.stat().st_size for path in sorted(folder.rglob("*")) if path.is_file()}
