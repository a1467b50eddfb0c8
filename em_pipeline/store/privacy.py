"""The project's copies of the records are open to nobody whom the originals are closed to, and stay out of git."""

import logging
import stat
from collections.abc import Iterable
from pathlib import Path

FOLDERS = ("store", ".cache", "labels")  # what em-pipeline writes values or ids to
KEPT_OUT_OF_GIT = ("store/", ".cache/", "inbox/", "output")
GROUP, OTHERS = stat.S_IRWXG, stat.S_IRWXO
EVERYONE = GROUP | OTHERS
READ_AND_WRITE = 0o666


def create_folders(project: Path) -> list[Path]:
    """One that is missing, as .cache/ often is, gets the store's permissions."""
    store, *others = (project / name for name in FOLDERS)
    store.mkdir(exist_ok=True)
    for folder in others:
        folder.mkdir(stat.S_IMODE(store.stat().st_mode), exist_ok=True)
    return [store, *others]


def close_like(project: Path, file: Path) -> None:
    """Closes the project's folders to those who cannot read the file."""
    file, group = file.resolve(), project.stat().st_gid
    # A folder that holds the project too guards both alike.
    gates = [folder for folder in file.parents if not project.is_relative_to(folder)]
    for path in (file, *gates):
        to_group, to_others = (stat.S_IRGRP, stat.S_IROTH) if path == file else (stat.S_IXGRP, stat.S_IXOTH)
        facts = path.stat()
        if not facts.st_mode & to_others:
            is_shared_with_group = facts.st_mode & to_group and facts.st_gid == group
            close(project, OTHERS if is_shared_with_group else EVERYONE, f"{path} is")


def close(project: Path, closed_to: int, because: str) -> None:
    """`because` completes "as ..."."""
    was_open = False
    for folder in create_folders(project):
        mode = stat.S_IMODE(folder.stat().st_mode)
        if mode & closed_to:
            folder.chmod(mode & ~closed_to)
            was_open = True
    if was_open:
        logging.getLogger(__name__).info(
            "The project's store and results are now closed to other users, as %s", because
        )


def create_like_the_store(project: Path, file: Path) -> None:
    """For results outside the store, such as a SQLite database. A file that exists keeps its permissions."""
    if not file.exists():
        file.touch((project / "store").stat().st_mode & READ_AND_WRITE)
    if file.is_relative_to(project):
        ignore_in_git(project, [str(file.relative_to(project))])


def ignore_in_git(project: Path, names: Iterable[str] = KEPT_OUT_OF_GIT) -> None:
    """Adds what .gitignore does not mention. A line such as `!/store/` is the user's last word."""
    path = project / ".gitignore"
    written = path.read_text("utf-8", "replace") if path.exists() else ""
    mentioned = {line.strip("!/ ") for line in written.splitlines()}
    if missing := [f"/{name}\n" for name in names if name.strip("/") not in mentioned]:
        with path.open("a", encoding="utf-8") as file:
            file.write("\n" * bool(written) + "# These hold the records.\n" + "".join(missing))
