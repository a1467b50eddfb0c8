"""Taking finished files out of inbox/<source>/, in the order in which they arrived."""

import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.faults import fault_message
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.increments.arrival import Arrival, finished, in_order
from em_pipeline.increments.bucket_inbox import arrivals_in, collect_from
from em_pipeline.reading.bucket import BucketError
from em_pipeline.store.files import locked
from em_pipeline.store.privacy import close_like, ignore_in_git


def inbox_folder(project: ProjectFolder) -> Path:
    return project.folder / "inbox"


def arrivals(inbox: Path) -> list[Arrival]:
    """The data files in the inbox and its folders, finished or not."""
    found = []
    for path in (*inbox.glob("*"), *inbox.glob("*/*")):
        with suppress(FileNotFoundError):  # moved away meanwhile
            if path.is_file():
                # Unlike the time of modification, this one is not carried along by `mv` or `cp -p`.
                facts = path.stat()
                found.append(Arrival(path.relative_to(inbox), facts.st_ctime, version=facts.st_ctime_ns))
    return in_order(found)


def uncollected(project: ProjectFolder) -> tuple[list[str], list[str]]:
    """The names of the files in the inbox: those in a source's folder, and the strays, which are never taken."""
    found = {f"inbox/{arrival.name}": arrival for arrival in arrivals(inbox_folder(project))}
    if bucket := project.inbox_bucket():
        found |= {f"{bucket.address}/{arrival.name}": arrival for arrival in arrivals_in(bucket)}
    strays = [name for name, arrival in found.items() if arrival.source not in project.config.sources]
    return [name for name in found if name not in strays], strays


def collect(project: ProjectFolder, leaving: Path | None = None) -> None:
    """Moves each finished file to the archive, as a partition that is waiting. The caller takes `leaving` itself."""
    inbox, sources = inbox_folder(project), project.config.sources
    ignore_in_git(project.folder)
    if not project.ledger.journal.is_served:  # a service that was killed may have left some
        project.ledger.take_in_writes()
    for source in sources:
        (inbox / source).mkdir(parents=True, exist_ok=True)
    with locked(project.ledger.folder / "inbox.lock"):
        found = {inbox / arrival.name: arrival for arrival in arrivals(inbox) if arrival.source in sources}
        found = {path: one for path, one in found.items() if not (leaving and path.resolve() == leaving.resolve())}
        being_written = [found[path] for path in _open_for_writing(found)]
        for arrival in finished(found.values(), project.config.inbox.settle_seconds, being_written):
            _take(project, inbox / arrival.name, arrival)
        if bucket := project.inbox_bucket():
            collect_from(bucket, project)


def _take(project: ProjectFolder, path: Path, arrival: Arrival) -> None:
    def is_unchanged() -> bool:
        return path.stat().st_ctime_ns == arrival.version

    try:
        if is_unchanged():
            close_like(project.folder, path)
            published = project.published_or_none()
            project.ledger.receive(arrival.source, path, published.log if published else None)
            if is_unchanged():  # else what was written meanwhile is a partition of its own
                path.unlink()
    except BucketError:  # a later file must not overtake this one
        raise
    except (OSError, PipelineError) as error:
        logging.getLogger(__name__).warning("%s stays in the inbox. %s", path, fault_message(error))


def _open_for_writing(paths: Collection[Path]) -> set[Path]:
    """A writer may pause for longer than the settling time. Only this user's processes can be seen."""
    if not paths:
        return set()
    opened = (file for process in psutil.process_iter(["open_files"]) for file in process.info["open_files"] or [])
    written = {file.path for file in opened if getattr(file, "mode", "w") != "r"}  # only Linux tells the mode
    return {path for path in paths if str(path.resolve()) in written}
