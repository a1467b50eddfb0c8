"""What a section's folders hold now. A file is read only if it is new or has changed."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from em_pipeline.store.files import DRAFT, content_digest
from em_pipeline.store.sections import Section


def stamp(file: Path | os.DirEntry) -> str:
    """Stays the same when the file is renamed or linked."""
    facts = file.stat()
    return f"{facts.st_ino}-{facts.st_size}-{facts.st_mtime_ns}"


@dataclass
class Scan:
    known: Mapping[str, str]  # digests by stamp, from the last scan
    files: dict[str, str] = field(default_factory=dict)  # digests by path
    stamps: dict[str, str] = field(default_factory=dict)  # digests by stamp
    folders: list[str] = field(default_factory=list)
    drafts: list[str] = field(default_factory=list)

    def add(self, path: str, file: Path | os.DirEntry) -> None:
        seen = stamp(file)
        digest = self.stamps.get(seen) or self.known.get(seen) or str(content_digest(Path(file)))
        self.files[path] = self.stamps[seen] = digest


def scan(project: Path, section: Section, known: Mapping[str, str]) -> Scan:
    found = Scan(known)
    for path, entry in (one for folder in section.folders for one in _walk(project, folder, section)):
        if entry.name.startswith(DRAFT):
            found.drafts.append(path)
        elif entry.is_dir(follow_symlinks=False):
            found.folders.append(path)
        elif entry.is_file() and not _is_lock(entry):
            found.add(path, entry)  # making a Path of each would take longer than all the rest
    return found


def _walk(project: Path, folder: str, section: Section) -> Iterator[tuple[str, os.DirEntry]]:
    """Each folder comes before its contents."""
    if not (project / folder).is_dir():
        return
    for entry in sorted(os.scandir(project / folder), key=lambda entry: entry.name):
        path, is_folder = f"{folder}/{entry.name}", entry.is_dir(follow_symlinks=False)
        if not is_folder or section.holds(path):
            yield path, entry
            if is_folder and not entry.name.startswith(DRAFT):
                yield from _walk(project, path, section)


def _is_lock(entry: os.DirEntry) -> bool:
    return entry.name.rpartition(".")[2] == "lock" and entry.stat().st_size == 0
