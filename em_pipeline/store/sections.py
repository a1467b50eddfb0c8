"""The parts of a project folder that last. Each has a lock of its own, so that an answer never waits for a run.

With `storage:`, all that lies in these folders is kept in the bucket. So a new file needs no entry here, provided that
it is written under its section's lock.
"""

from dataclasses import dataclass
from pathlib import PurePosixPath

from em_pipeline.core.addresses import DOWNLOADS


@dataclass(frozen=True)
class Section:
    name: str
    folders: tuple[str, ...]
    lock: str
    waiting: str | None = None  # what is said to a second writer
    edited_by_hand: str | None = None  # the folder in which a change that no writer made is meant, and is no damage
    deleted_by_hand: bool = False  # whether that goes for a missing file too
    cache: str | None = None  # the folder that a person deletes to have it computed again

    def holds(self, path: str) -> bool:
        elsewhere = [*LOCAL_ONLY, *(folder for other in SECTIONS for folder in other.folders if other is not self)]
        nearest = max((folder for folder in (*self.folders, *elsewhere) if is_in(path, folder)), key=len, default=None)
        return nearest in self.folders and ".." not in PurePosixPath(path).parts


STORE = Section(
    "store",
    folders=("store", ".cache"),
    lock="store/lock",
    waiting="Waiting for another run of this project to finish",
    edited_by_hand="store/results",
    cache=".cache",
)
JOURNAL = Section("journal", folders=("store/journal",), lock="store/journal/lock")
PARTITIONS = Section(
    "partitions",
    folders=("store/partitions",),
    lock="store/partitions/lock",
    edited_by_hand="store/partitions",
    deleted_by_hand=True,
)
LABELS = Section("labels", folders=("labels",), lock="labels/.lock", edited_by_hand="labels")
SECTIONS = (STORE, JOURNAL, PARTITIONS, LABELS)  # in the order in which one writer takes several locks

NOTES = "store/.storage"  # what this folder knows of the bucket
NEWCOMER = f"{NOTES}/newcomer"  # there until a new folder's pipeline.yaml is known to be the project's
SET_ASIDE = "store/set-aside"
LOCAL_ONLY = (NOTES, SET_ASIDE, DOWNLOADS, "store/dagster")


def is_in(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")
