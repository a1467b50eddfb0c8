"""Each stage's result, in .cache/<stage>/<entry>/. Anything here that is missing or damaged is computed again."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel, ValidationError

from em_pipeline.core.rules import Check
from em_pipeline.store.files import content_digest, digest, draft_in, file_sizes, keep_only, remove


class Entry(BaseModel):
    """One result of a stage."""

    stage: str
    code: str = ""  # the stage's version
    recipe: str = ""  # names the code, the settings and the fit: all that it was computed from but the records
    key: str  # names all that it was computed from
    generation: int  # the one that it was computed for
    version: str = ""  # names what came out
    files: dict[str, tuple[str, str]] = {}  # the stamp and the digest of each
    facts: dict[str, Any] = {}
    checks: list[Check] = []

    @property
    def name(self) -> str:
        return f"{self.generation}-{self.key}"


def _stamp(file: Path) -> str:
    """While this stays the same, the file is not read again to check it. A power cut may lose unflushed data."""
    facts = file.stat()
    return f"{facts.st_size}-{facts.st_mtime_ns}-{psutil.boot_time():.0f}"


class Cache:
    """An entry may share files with the one that it builds on, by hard links. No file is ever changed."""

    def __init__(self, project: Path) -> None:
        self.folder = project / ".cache"
        self._digests: dict[tuple[int, str], str] = {}  # by inode and stamp

    def path(self, entry: Entry) -> Path:
        return self.folder / entry.stage / entry.name

    def is_intact(self, entry: Entry) -> bool:
        folder = self.path(entry)
        try:
            files = entry.files.items()
            return folder.is_dir() and all(self._described(folder / name, was)[1] == was[1] for name, was in files)
        except OSError:
            return False

    def add(self, entry: Entry, save: Callable[[Path], object]) -> Entry:
        """Returns the entry with its version, and with its facts as they will read back from JSON."""
        with draft_in(self.folder / entry.stage) as draft:
            draft.mkdir()
            save(draft)
            files = {name: self._described(draft / name) for name in file_sizes(draft)}
            version = digest({name: content for name, (_, content) in files.items()})
            checks = [self._without_the_projects_path(check) for check in entry.checks]
            written = entry.model_copy(update={"version": version, "files": files, "checks": checks})
            entry = Entry.model_validate_json(written.model_dump_json(fallback=lambda number: number.item()))
            remove(self.path(entry))
            draft.rename(self.path(entry))
        return entry

    def _without_the_projects_path(self, check: Check) -> Check:
        """A warning lasts as long as the result, and the project may be copied or moved meanwhile."""
        problem = check.problem and check.problem.replace(f"{self.folder.parent}/", "")
        return check.model_copy(update={"problem": problem})

    def _described(self, file: Path, was: tuple[str, str] | None = None) -> tuple[str, str]:
        stamp = _stamp(file)
        known = (file.stat().st_ino, stamp)
        is_new = was is None and file.stat().st_nlink == 1  # another file may just have had its inode
        if was and was[0] == stamp:
            self._digests[known] = was[1]
        elif is_new or known not in self._digests:
            self._digests[known] = str(content_digest(file))
        return stamp, self._digests[known]

    def passed(self, stage: str) -> Entry | None:
        """The stage's latest result, unless its latest attempt failed or was cut short."""
        try:
            return Entry.model_validate_json(self._marker(stage).read_bytes())
        except (OSError, ValidationError):
            return None

    def begin(self, stage: str) -> None:
        remove(self._marker(stage))

    def mark_passed(self, entry: Entry) -> None:
        self._marker(entry.stage).write_text(entry.model_dump_json(), "utf-8")

    def prune(self, stage: str, keep: Collection[Entry | None]) -> None:
        keep_only(self.folder / stage, [self._marker(stage).name, *(entry.name for entry in keep if entry)])

    def _marker(self, stage: str) -> Path:
        return self.folder / stage / "passed.json"
