"""Forgetting records for good. Every step can be repeated, so an erasure that was cut short is simply given again.

The models have learned from the records' values, so the cache goes and they are fitted again.
"""

import glob
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pandas as pd

from em_pipeline.core.addresses import with_addresses
from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.archive import erased_rows, read_for, scrub, scrub_arrivals
from em_pipeline.engine.pipeline import AFTER_RECORDS, copies
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.engine.run import Run, open_run
from em_pipeline.engine.stage import Result
from em_pipeline.engine.stages.inputs import log_facts, records
from em_pipeline.records.log import RecordLog
from em_pipeline.store.erased import Erased, are_erased, row_digests
from em_pipeline.store.files import file_sizes, keep_only
from em_pipeline.store.sections import SECTIONS, SET_ASIDE, STORE

ORIGIN = "erase"


@dataclass(frozen=True)
class Erasure:
    records: list[str]  # each as source:id
    still_held_by: list[str]  # the user's own files and tables, which em-pipeline never changes
    unchecked: list[str]  # files that may hold them too, but could not be read as the source's rows


def erase(project: ProjectFolder, keys: Sequence[tuple[str, str]]) -> Erasure:
    with project.store.lock():
        log = project.published().log
        sources = dict.fromkeys(source for source, _ in keys)
        erased = {source: _described(project, log, source, [id for s, id in keys if s == source]) for source in sources}
        held, unchecked = _users_copies(project, log, erased)
        with open_run(project, f"{ORIGIN}-{uuid4()}", accept=True) as run:
            try:
                unchecked += _erase(run, erased)
            except BaseException:
                run.error = "The erasure did not finish. Give the same `em-pipeline erase` again."
                logging.getLogger(__name__).warning(run.error)
                raise
    return Erasure([f"{source}:{one.id}" for source in erased for one in erased[source]], held, unchecked)


def _described(project: ProjectFolder, log: RecordLog, source: str, ids: list[str]) -> list[Erased]:
    snapshot = project.snapshot(source)
    for id in ids:
        if id not in log.seen_ids[source] and not _is_waiting(project, log, source, id):
            raise PipelineError(f"The source {source} has never had a record with the id {id!r}. Nothing was erased.")
    earlier = [record for record in log.index.erased.get(source, []) if record.id in ids]
    if snapshot.id_column:
        return [Erased(id=id) for id in dict.fromkeys(ids)]
    # Rows without ids are told apart only by their values, so an exact copy is the same record.
    rows, columns = log.known_rows(source), tuple(snapshot.attributes)
    rows = rows[(rows != "").any(axis="columns")]
    digests = pd.Series(row_digests(rows), rows.index)
    copies = digests[digests.isin(digests[digests.index.isin(ids)])]
    found = [*earlier, *(Erased(id=id, columns=columns, content=content) for id, content in copies.items())]
    return found + [Erased(id=id) for id in dict.fromkeys(ids) if id not in {record.id for record in found}]


def _is_waiting(project: ProjectFolder, log: RecordLog, source: str, id: str) -> bool:
    """Whether a file that was never applied holds the record."""
    for file in project.ledger.files_of(source):
        with suppress(PipelineError):
            if erased_rows(read_for(project, source, file), log, source, [Erased(id=id)]).any():
                return True
    return False


def _erase(run: Run, erased: dict[str, list[Erased]]) -> list[str]:
    """Returns the archived files that could not be read."""
    assert run.before
    project, log, unreadable = run.project, run.before.log, []
    for source, of_source in erased.items():
        for file in project.ledger.files_of(source):
            try:
                log = log.with_contents(scrub(project, run.before.log, source, of_source, file))
            except PipelineError:
                unreadable.append(str(file))
        log = log.with_erased(source, of_source)
    keep_only(run.cache.folder, [])
    run.resume_all()
    run.origin = ORIGIN
    run.amend(records, Result(log, log_facts(log, before=None)))  # a rewritten entry is in no delta
    for stage in AFTER_RECORDS:
        run.refresh(stage)
    project.store.forget_earlier()
    _scrub_late_arrivals(project)
    _collect(project)
    for stage in copies(project):
        run.refresh(stage)
    return unreadable


def _scrub_late_arrivals(project: ProjectFolder) -> None:
    """What came while the models were fitted. Now that the erasure is published, the service refuses such writes."""
    with project.ledger.journal.lock():
        pass  # waits for a write that was let through just before
    project.ledger.take_in_writes()
    scrub_arrivals(project)


def _collect(project: ProjectFolder) -> None:
    """A bucket may still hold earlier versions, if a writer was killed."""
    project.storage.collect(STORE)
    for section in SECTIONS:
        if section is not STORE:
            with project.storage.lock(section):
                project.storage.collect(section)


def _users_copies(
    project: ProjectFolder, log: RecordLog, erased: dict[str, list[Erased]]
) -> tuple[list[str], list[str]]:
    """What holds the records, and what may."""
    published = project.published()
    held: list[str] = []
    unchecked = [
        str(project.store.output / name) for name in project.store.results.users_files(published.manifest.output)
    ]
    unchecked += [str(project.folder / SET_ASIDE / name) for name in file_sizes(project.folder / SET_ASIDE)]
    for source, of_source in erased.items():
        settings = project.config.sources[source]
        if not settings.path and are_erased(log.own_rows(source), of_source).any():
            held.append(f"the {'database' if settings.url else 'asset'} that the source {source} is read from")
        for file in _files_of(project, source):
            try:
                held += (
                    [str(file)] if erased_rows(read_for(project, source, file), log, source, of_source).any() else []
                )
            except PipelineError:
                unchecked.append(str(file))
    return [*map(with_addresses, held)], [*map(with_addresses, unchecked)]


def _files_of(project: ProjectFolder, source: str) -> Iterator[Path]:
    if pattern := project.config.sources[source].path:
        yield from project.files(pattern)
    yield from (file for file in sorted((project.folder / "inbox" / source).glob("*")) if file.is_file())
    if inbox := project.config.inbox.path:
        yield from project.files(f"{inbox.rstrip('/')}/{glob.escape(source)}/*")
