"""Taking erased records' rows out of the partitions' archived files."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.partition_rows import DELETED, in_source_spelling
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.reading.identity import with_known_ids
from em_pipeline.reading.ids import find_id_column, keyed
from em_pipeline.reading.tables import file_format, read_table
from em_pipeline.store.erased import Erased, are_erased
from em_pipeline.store.log import Log


def read_for(project: ProjectFolder, source: str, path: Path) -> pd.DataFrame:
    settings = project.config.sources[source]
    is_streamed = any(old.offsets for old in project.ledger.kept_in(path))
    return read_table(path, "utf-8" if is_streamed else settings.encoding, settings.sheet)


def erased_rows(table: pd.DataFrame, log: Log, source: str, erased: list[Erased]) -> NDArray[np.bool_]:
    """For a file's table, whose rows need not pass any check."""
    snapshot = log.index.snapshots[source]
    table = in_source_spelling(table, snapshot.columns).drop(columns=DELETED, errors="ignore")
    if snapshot.id_column is None:
        return are_erased(with_known_ids(keyed(table, None), log.known_rows(source)), erased)
    with suppress(PipelineError):
        return are_erased(keyed(table, find_id_column(table, snapshot.id_column, source)), erased)
    # The id column had another name when the file arrived.
    return table.isin([record.id for record in erased]).any(axis="columns").to_numpy()


def scrub(
    project: ProjectFolder, log: Log, source: str, erased: list[Erased], path: Path
) -> dict[tuple[str, str], str]:
    """As `Ledger.rewrite`. Raises PipelineError if the file cannot be read."""
    table = read_for(project, source, path)
    if not (held := erased_rows(table, log, source, erased)).any():
        return {}
    columns = log.index.snapshots[source].columns
    kept = in_source_spelling(table[~held], columns)
    if file_format(path) in ("json", "jsonl"):  # these alone may leave columns out
        kept = kept.assign(**{column: "" for column in columns if column not in kept.columns})
    return project.ledger.rewrite(path, partial(kept.to_parquet, index=False) if len(kept) else None)


def scrub_arrivals(project: ProjectFolder) -> None:
    """A file that brings an erased record again must not keep it in the archive."""
    published = project.published()
    for partition, state in project.ledger.states(published.manifest.log):
        erased = published.manifest.log.erased.get(partition.source)
        if erased and state == "waiting" and partition.source in project.config.sources:
            with suppress(PipelineError):  # it will be refused, with the reason
                scrub(project, published.log, partition.source, erased, project.ledger.path(partition))
