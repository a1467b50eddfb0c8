"""Taking finished files out of inbox/<source>/, in the order in which they arrived."""

import logging
import os
import re
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.faults import fault_message
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.store.files import locked
from em_pipeline.store.privacy import close_like, ignore_in_git

# What editors, browsers, rsync, FTP clients and Hadoop leave beside a file, or call it until it is whole.
NOT_DATA = re.compile(
    r"[.~#].*|.*(~|\.(tmp|temp|part|partial|filepart|crdownload|download|swp|lock|bak|_copying_))"
    r"|_success|thumbs\.db|desktop\.ini",
    re.IGNORECASE | re.DOTALL,
)
# Files that are found at one look arrived together, unless this many seconds lie between them.
APART = 60
# How many times the settling time a file waits for an unfinished one whose name comes first.
PATIENCE = 3


class Arrival(NamedTuple):
    path: Path
    seen: os.stat_result


def inbox_folder(project: ProjectFolder) -> Path:
    return project.folder / "inbox"


def arrivals(inbox: Path) -> list[Arrival]:
    """The data files in the inbox and its folders, finished or not, in order of arrival and then by name."""
    found = []
    for path in (*inbox.glob("*"), *inbox.glob("*/*")):
        with suppress(FileNotFoundError):  # moved away meanwhile
            if path.is_file() and not any(map(NOT_DATA.fullmatch, path.relative_to(inbox).parts)):
                found.append(Arrival(path, path.stat()))
    batches: list[list[Arrival]] = []
    # Unlike the time of modification, this one is not carried along by `mv` or `cp -p`.
    for arrival in sorted(found, key=lambda arrival: arrival.seen.st_ctime):
        if not batches or arrival.seen.st_ctime - batches[-1][-1].seen.st_ctime > APART:
            batches.append([])
        batches[-1].append(arrival)
    return [arrival for batch in batches for arrival in sorted(batch, key=lambda one: natural_order(one.path))]


def uncollected(project: ProjectFolder) -> tuple[list[str], list[str]]:
    """The names of the files in the inbox: those in a source's folder, and the strays, which are never taken."""
    inbox = inbox_folder(project)
    files = [arrival.path.relative_to(inbox) for arrival in arrivals(inbox)]
    strays = [file for file in files if str(file.parent) not in project.config.sources]
    return [f"inbox/{file}" for file in files if file not in strays], [f"inbox/{file}" for file in strays]


def natural_order(path: Path) -> tuple[list[str | int], Path]:
    """p2 comes before p10, and day.csv before day-2.csv."""
    parts = re.split(r"([0-9]+)", Path(path.name.removesuffix(".gz")).stem.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path


def collect(project: ProjectFolder, leaving: Path | None = None) -> None:
    """Moves each finished file to the archive, as a partition that is waiting. The caller takes `leaving` itself."""
    inbox, settle = inbox_folder(project), project.config.inbox.settle_seconds
    sources = {inbox / source: source for source in project.config.sources}
    ignore_in_git(project.folder)
    if not project.ledger.journal.is_served:  # a service that was killed may have left some
        project.ledger.take_in_writes()
    for folder in sources:
        folder.mkdir(parents=True, exist_ok=True)
    with locked(project.ledger.folder / "inbox.lock"):
        found = [arrival for arrival in arrivals(inbox) if arrival.path.parent in sources]
        found = [arrival for arrival in found if not (leaving and arrival.path.resolve() == leaving.resolve())]
        being_written, now = _open_for_writing([arrival.path for arrival in found]), time.time()
        unfinished = set()
        for arrival in found:
            source, age = sources[arrival.path.parent], now - arrival.seen.st_ctime
            if age < settle or arrival.path in being_written:
                unfinished.add(source)
            elif source not in unfinished or age >= PATIENCE * settle:
                _take(project, source, arrival)


def _take(project: ProjectFolder, source: str, arrival: Arrival) -> None:
    def is_unchanged() -> bool:
        return arrival.path.stat().st_ctime_ns == arrival.seen.st_ctime_ns

    try:
        if is_unchanged():
            close_like(project.folder, arrival.path)
            published = project.published_or_none()
            project.ledger.receive(source, arrival.path, published.log if published else None)
            if is_unchanged():  # else what was written meanwhile is a partition of its own
                arrival.path.unlink()
    except (OSError, PipelineError) as error:
        logging.getLogger(__name__).warning("%s stays in the inbox. %s", arrival.path, fault_message(error))


def _open_for_writing(paths: Collection[Path]) -> set[Path]:
    """A writer may pause for longer than the settling time. Only this user's processes can be seen."""
    if not paths:
        return set()
    opened = (file for process in psutil.process_iter(["open_files"]) for file in process.info["open_files"] or [])
    written = {file.path for file in opened if getattr(file, "mode", "w") != "r"}  # only Linux tells the mode
    return {path for path in paths if str(path.resolve()) in written}
