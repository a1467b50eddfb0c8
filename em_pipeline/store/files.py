"""Writing files so that a crash leaves the old version or the new one, and naming things by their content."""

import fcntl
import hashlib
import json
import logging
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

DRAFT = ".draft-"
DIGEST_LENGTH = 20


def digest(*parts: object) -> str:
    """A short name for values that JSON can hold."""
    return bytes_digest(json.dumps(parts, sort_keys=True).encode())


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def content_digest(path: Path) -> str | None:
    """A short name for a file's bytes, or for all of a folder's. None if there is nothing there."""
    if path.is_dir():
        return digest({child.name: content_digest(child) for child in path.iterdir()})
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def flush(path: Path) -> None:
    """Puts a file, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A path to write to and then rename. Whatever is still there at the end is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{DRAFT}{uuid4().hex}"
    try:
        yield draft
    finally:
        remove(draft)


def replace_file(path: Path, text: str) -> None:
    """A file that exists keeps its permissions."""
    with draft_in(path.parent) as draft:
        if path.exists():
            draft.touch()
            shutil.copymode(path, draft)
        draft.write_text(text, "utf-8")
        flush(draft)
        draft.replace(path)
    flush(path.parent)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def keep_only(folder: Path, names: Collection[str]) -> None:
    for child in list(folder.glob("*")):
        if child.name not in names:
            remove(child)


def link_files(source: Path, target: Path, names: Collection[str]) -> None:
    """Shares these files between two folders without copying them. One that the target has already stays as it is."""
    for name in names:
        if not (target / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(source / name, target / name, follow_symlinks=False)


def file_sizes(folder: Path) -> dict[str, int]:
    return {str(path.relative_to(folder)): path.stat().st_size for path in sorted(folder.rglob("*")) if path.is_file()}


def first_to_merge(sizes: Sequence[int]) -> int:
    """Of files from the oldest to the newest, where the run starts that should become one file.

    A file is merged once the newer ones are half its size. So there are only a logarithm's worth of files, and a row
    is rewritten only that often.
    """
    first, newer = len(sizes) - 1, sizes[-1]
    while first > 0 and 2 * newer >= sizes[first - 1]:
        first -= 1
        newer += sizes[first]
    return first


@contextmanager
def locked(path: Path, waiting: str | None = None) -> Iterator[None]:
    """Waits until no other process or thread holds `path`. The system frees the lock if its holder is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        if waiting and is_locked(path):
            logging.getLogger(__name__).info(waiting)
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)


def is_locked(path: Path) -> bool:
    with path.open("a+") as file:  # on NFS, a shared lock needs a file that is open for reading
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
