"""Applying partitions: in order of arrival, each in a commit of its own, through the nightly run's stages. Only those
of one batch of the service's writes share a commit, since the entity ids that it promised are for all of them together.

Writing output/ costs as much as the project is large, so it is done once, after the last of them.
"""

import logging
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.rules import BlockedError
from em_pipeline.engine.archive import scrub_arrivals
from em_pipeline.engine.committing import commit, next_manifest
from em_pipeline.engine.fit import delta
from em_pipeline.engine.partition_rows import Rows, read_rows
from em_pipeline.engine.pipeline import RESOLVING, WRITING
from em_pipeline.engine.run import Outcome, Run
from em_pipeline.engine.stage import Result, Stage
from em_pipeline.engine.stages.inputs import log_facts, records
from em_pipeline.engine.stages.reporting import report
from em_pipeline.engine.stages.sources import raw_tables
from em_pipeline.quality.guards import HOW_TO_ACCEPT, HOW_TO_ACCEPT_A_PARTITION, RESULT_GUARDS
from em_pipeline.records.log import RecordLog
from em_pipeline.store.ledger_entries import Partition

ORIGIN = "partition "  # with its key, what a generation and changes.csv name as their cause
log = logging.getLogger(__name__)


class RefusedError(PipelineError):
    """The fault is the partition's own, so another try would not help."""


@dataclass
class Applied:
    partition: Partition
    facts: dict[str, Any]
    outcomes: dict[Stage, Outcome] = field(default_factory=dict)


def apply_through(run: Run, keys: Collection[str]) -> Iterator[Applied]:
    """Applies those of these partitions that are new or mended, and any that arrived before them and still wait."""
    ledger = run.project.ledger
    published = run.project.published()
    if changed := set(run.config.sources) ^ set(published.manifest.log.snapshots):
        raise PipelineError(f"pipeline.yaml has gained or lost the source {min(changed)}. Use `em-pipeline run` first.")
    ledger.reopen(keys)
    if ledger.journal.is_half_cut:
        ledger.take_in_writes()
    scrub_arrivals(run.project)
    states = ledger.states(published.manifest.log)
    last = max((partition.number for partition in ledger.entries.having("key", keys)), default=0)
    waiting = {partition.key: partition for partition, state in states if state == "waiting"}
    in_this_run = {*keys, *waiting}  # Dagster is still to be told of these
    for partition in (partition for partition, _ in states if partition.number <= last):
        if waiting.pop(partition.key, None):
            ledger.shorten(run.project.published().manifest.log, sparing=in_this_run)
            try:
                for applied in _apply(run, partition, waiting.values()):
                    waiting.pop(applied.partition.key, None)
                    yield applied
            except RefusedError as error:
                ledger.refuse(partition, str(error))
                if partition.key not in keys:
                    log.warning("Refused %s: %s", partition.key, error)
            finally:
                run.restart()
    ledger.forget_promises(run.project.published().manifest.log)


def write_output(run: Run) -> dict[Stage, Outcome]:
    """Brings output/ up to the last commit, which an earlier run may have made before it was killed."""
    run.restart()
    run.project.store.data.forget()
    run.resume_all()
    if report.name in run.entries:
        return {}
    outcomes = {stage: run.refresh(stage) for stage in WRITING}
    run.restart()
    return outcomes


def send_copy(run: Run, stage: Stage) -> Outcome:
    """Once, after the last partition. With none to apply too, since an earlier run may have failed just here."""
    run.resume_all()
    outcome = run.refresh(stage)
    run.restart()
    return outcome


def rows_of(run: Run, partition: Partition, accept: bool) -> Rows:
    try:
        run.project.snapshot(partition.source)  # raises unless the source has been published
        assert run.before
        settings, is_served = run.config.sources[partition.source], run.project.ledger.is_served(partition)
        return read_rows(
            run.project.ledger.path(partition),
            partition.source,
            run.before.log,
            settings.model_copy(update={"expectations": []}) if is_served else settings,  # it checked each write
            streamed=bool(partition.offsets),
            accept=accept or is_served,
        )
    except PipelineError as error:
        raise RefusedError(str(error)) from None


def _apply(run: Run, partition: Partition, later: Iterable[Partition]) -> list[Applied]:
    run.restart()
    assert run.before
    log.info("Applying %s", partition.key)
    started, together = time.perf_counter(), [(partition, rows_of(run, partition, run.accept))]
    run.may_refit, run.origin = False, ORIGIN + partition.key
    if run.project.ledger.is_served(partition):
        run.served_partition = partition
        for other in (other for other in later if other.batch == partition.batch):
            with suppress(RefusedError):  # it is refused in its own turn
                together.append((other, rows_of(run, other, run.accept)))
    for raw in raw_tables(run.project):
        run.resume(raw)
    ledger = run.project.ledger
    amended = run.before.log.with_receipts(ledger.receipts(run.before.manifest.log))
    for one, rows in together:
        for warning in rows.warnings:
            log.warning("Warning: %s", warning)
        amended = _with_places_held(amended, one, ledger.entries.recent(), rows)
        amended = amended.with_partition(one.source, one.key, rows.table, rows.deleted, one.content)
    run.amend(records, Result(amended, log_facts(amended, run.before)))
    entry = run.entry(records)
    outcomes: dict[Stage, Outcome] = {
        records: Outcome(entry.facts, [*records.guard(run, entry)], entry.version, reused=False)
    }
    outcomes |= {stage: _refresh(run, stage, partition) for stage in RESOLVING}
    commit(run, next_manifest(run))
    shared = {"generation": run.generation, "seconds": round(time.perf_counter() - started, 3)}
    applied = [Applied(one, {"rows": len(rows.table), **_counts(run, one.source), **shared}) for one, rows in together]
    applied[0].outcomes = outcomes
    return applied


def _counts(run: Run, source: str) -> dict[str, int]:
    """By what became of the records, since a correction also undoes the rows that it no longer has."""
    change = run.once(delta)
    arrived, gone = change.arrived.tables[source].index, change.gone.loc[change.gone["source"] == source, "id"]
    replaced = int(gone.isin(arrived).sum())
    return {"added": len(arrived) - replaced, "replaced": replaced, "deleted": len(gone) - replaced}


def _with_places_held(before: RecordLog, partition: Partition, recent: list[Partition], rows: Rows) -> RecordLog:
    """A sequence for each refused partition, so that later ones still win over it once it has been mended."""
    for old in recent:
        if old.source == partition.source and old.number < partition.number and old.key not in before.index.receipts:
            before = before.with_partition(old.source, old.key, rows.table[:0], rows.deleted[:0])
    return before


def _refresh(run: Run, stage: Stage, partition: Partition) -> Outcome:
    started = time.perf_counter()
    try:
        outcome = run.refresh(stage)
    except BlockedError as error:
        guards = {rule.name for rule in RESULT_GUARDS}
        if any(check.blocks and check.name not in guards for check in error.checks):  # not the partition's fault
            raise
        advice = f"If the change is real, accept it with {HOW_TO_ACCEPT_A_PARTITION}."
        raise RefusedError(f"{partition.key}: {str(error).replace(HOW_TO_ACCEPT, advice)}") from None
    # A result that a killed run left in the cache is still news to Dagster.
    reused = outcome.reused and (stage.format is None or run.entry(stage).generation < run.generation)
    return replace(outcome, reused=reused, facts=outcome.facts | {"seconds": round(time.perf_counter() - started, 3)})
