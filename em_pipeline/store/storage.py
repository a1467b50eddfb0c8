"""Where a project lasts: in its folder alone, as here, or in a bucket, as in `store/remote/`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.files import is_locked, locked, remove
from em_pipeline.store.sections import NOTES, Section


class Storage:
    def __init__(self, project: Path) -> None:
        self.project = project

    @contextmanager
    def lock(self, section: Section) -> Iterator[None]:
        """For changing the section. Its files are up to date at the start, and the changes are saved at the end."""
        with locked(self.project / section.lock, section.waiting):
            yield

    @contextmanager
    def turn(self, job: str) -> Iterator[None]:
        """Keeps other machines from the same job. On this one, that is the caller's business."""
        yield

    def is_taken(self, job: str) -> bool:
        """Whether it is another machine's turn."""
        return False

    def is_busy(self, section: Section) -> bool:
        lock = self.project / section.lock
        return (lock.parent.exists() and is_locked(lock)) or self.is_taken(section.name)

    def save(self, section: Section, drafts: Mapping[str, Path] | None = None) -> None:
        """Under its lock, makes the section last as it is now, with each draft in place of the file that it is for."""

    def refresh(self) -> None:
        """Takes in what other machines have saved."""

    def follow(self) -> None:
        """As `refresh`, for a reader that stays open: it is cheap to call often, and outlives the server."""

    def collect(self, section: Section) -> None:
        """Under its lock, saves the section and makes sure that nothing is left of its earlier versions."""


class FolderStorage(Storage):
    """A project without `storage:`. If it was a working copy, its first change makes it a project of its own."""

    def __init__(self, project: Path, has_moved: Callable[[], bool]) -> None:
        """`has_moved` says whether pipeline.yaml has gained `storage:` since."""
        super().__init__(project)
        self._has_moved = has_moved

    @contextmanager
    def lock(self, section: Section) -> Iterator[None]:
        with super().lock(section):
            if (notes := self.project / NOTES).exists():
                if self._has_moved():
                    raise PipelineError(f"{self.project} has moved to a bucket since this started. Start it again.")
                remove(notes)
            yield
