"""Each stage's result, in .cache/<stage>/<entry>/. Anything here that is missing or damaged is computed again."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from em_pipeline.core.rules import Check
from em_pipeline.store.files import content_digest, digest, draft_in, keep_only, remove


class Entry(BaseModel):
    """One result of a stage."""

    stage: str
    key: str  # names what it was computed from
    generation: int  # the one that it was computed for
    version: str = ""  # names what came out
    facts: dict[str, Any] = {}
    checks: list[Check] = []

    @property
    def name(self) -> str:
        return f"{self.generation}-{self.key}"


def code_digest() -> str:
    """Names the installed code. Two installs from git can differ and still have the same version number."""
    package = Path(__file__).parents[1]
    files = [path for pattern in ("*.py", "*/*.py", "*/*/*.safetensors") for path in package.glob(pattern)]
    return digest({str(path.relative_to(package)): content_digest(path) for path in files})


class Cache:
    def __init__(self, project: Path) -> None:
        self.folder = project / ".cache"
        self._verified: set[tuple[Path, str]] = set()

    def path(self, entry: Entry) -> Path:
        return self.folder / entry.stage / entry.name

    def is_intact(self, entry: Entry) -> bool:
        content = (self.path(entry), entry.version)
        if content not in self._verified and content_digest(self.path(entry)) == entry.version:
            self._verified.add(content)
        return content in self._verified

    def add(self, entry: Entry, save: Callable[[Path], object]) -> Entry:
        """Returns the entry with its version, and with its facts as they will read back from JSON."""
        with draft_in(self.folder / entry.stage) as draft:
            draft.mkdir()
            save(draft)
            written = entry.model_copy(update={"version": content_digest(draft)})
            entry = Entry.model_validate_json(written.model_dump_json(fallback=lambda number: number.item()))
            remove(self.path(entry))
            draft.rename(self.path(entry))
        self._verified.add((self.path(entry), entry.version))
        return entry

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
