"""The acknowledged writes that a generation lacks: those in partitions that wait, and then those in the journal."""

from contextlib import suppress

import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.partition_rows import DELETED, in_source_spelling
from em_pipeline.engine.published import Published
from em_pipeline.reading.ids import find_id_column
from em_pipeline.reading.tables import read_table
from em_pipeline.store.journal import Entry, Write
from em_pipeline.store.log import LogIndex
from em_pipeline.store.partitions import Ledger, Partition


def waiting_partitions(ledger: Ledger, log: LogIndex, served: bool) -> list[Partition]:
    """The service's, or all the others."""
    waiting = (partition for partition, state in ledger.states(log) if state == "waiting")
    return [partition for partition in waiting if ledger.is_served(partition) == served]


def pending(published: Published) -> Entry:
    """With only the last write to each record. Call under the journal's lock."""
    ledger, log = published.project.ledger, published.manifest.log
    partitions, uncut = waiting_partitions(ledger, log, served=True), ledger.journal.uncut()
    tables = [(partition.source, read_table(ledger.path(partition))) for partition in partitions]
    last: dict[tuple[str, str], Write] = {}
    for source, table in [*tables, *uncut.tables().items()]:
        with suppress(PipelineError):  # the source has since lost its id column, so `status` will show these as refused
            last |= {(source, write.id): write for write in _writes(published, source, table)}
    batches = map(ledger.journal.batch, dict.fromkeys(partition.batch for partition in partitions))
    return Entry.joined([*batches, uncut]).model_copy(update={"writes": list(last.values())})


def _writes(published: Published, source: str, table: pd.DataFrame) -> list[Write]:
    log = published.manifest.log
    if not ((snapshot := log.snapshots.get(source)) and snapshot.id_column):
        return []
    table = in_source_spelling(table, snapshot.columns)
    ids = table[find_id_column(table, snapshot.id_column, source)]
    erased = {record.id for record in log.erased.get(source, [])}
    rows = zip(ids, table.to_dict("records"), strict=True)
    return [Write(source, id, row, deletes=bool(row.get(DELETED))) for id, row in rows if id not in erased]
