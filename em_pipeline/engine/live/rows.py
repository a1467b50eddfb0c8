"""What a caller sends, as a partition's row. It is checked now, since it cannot be refused once it is acknowledged."""

from collections.abc import Mapping

import pandas as pd

from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.core.rules import listed, require
from em_pipeline.engine.live.errors import GoneError, UnknownError
from em_pipeline.engine.partition_rows import ABOUT_EACH_ROW, DELETED
from em_pipeline.engine.published import Published
from em_pipeline.quality.custom import check_custom
from em_pipeline.reading.columns import spelled_like
from em_pipeline.store.journal import Write
from em_pipeline.store.log import Snapshot

LONGEST_ID = 1000


def snapshot_of(published: Published, source: str) -> Snapshot:
    snapshots = published.manifest.log.snapshots
    if source not in snapshots:
        raise UnknownError(f"There is no source {source!r}. The sources are: {', '.join(snapshots)}.")
    return snapshots[source]


def checked_write(published: Published, source: str, id: str, values: Mapping[str, str] | None) -> Write:
    """Without values it is a deletion."""
    snapshot = snapshot_of(published, source)
    if snapshot.id_column is None:
        raise PipelineError(f"The source {source} has no id column, so its records can only be sent in a partition.")
    if not id.strip() or len(id) > LONGEST_ID:
        raise PipelineError(f"An id may not be blank, or longer than {LONGEST_ID:,} characters.")
    if published.manifest.log.is_erased(source, id):
        raise GoneError("This record was erased, and its id cannot be used again.")
    if values is None:
        return Write(source, id, {snapshot.id_column: id, DELETED: "true"}, deletes=True)
    row = dict.fromkeys(snapshot.columns, "") | {snapshot.id_column: id} | under_columns(values, source, snapshot)
    if row[snapshot.id_column] != id:
        raise PipelineError(f"The body's {snapshot.id_column!r} differs from the id in the address.")
    if not any(row[column].strip() for column in snapshot.attributes):
        raise PipelineError(f"The record has no values. The columns of {source} are {listed(snapshot.attributes)}.")
    _check_expectations(published, source, row)
    return Write(source, id, row)


def under_columns(values: Mapping[str, str], source: str, snapshot: Snapshot) -> dict[str, str]:
    """As in a partition, a name may differ from its column's in case and punctuation."""
    placed: dict[str, str] = {}
    for name, value in values.items():
        columns = [name] if name in snapshot.columns else spelled_like(name, snapshot.columns)
        if len(columns) != 1:
            hint = suggestion(name, snapshot.columns) or f" Its columns are: {', '.join(snapshot.columns)}."
            raise PipelineError(f"The source {source} has no column {name!r}.{hint}")
        if columns[0] in placed:
            raise PipelineError(f"Two keys both give the column {columns[0]!r}.")
        placed[columns[0]] = value
    return placed


def _check_expectations(published: Published, source: str, row: dict[str, str]) -> None:
    settings = published.project.config.sources.get(source)
    expectations = settings.expectations if settings else []
    if blocking := [one for one in expectations if one.severity == "blocking" and ABOUT_EACH_ROW.match(one.type)]:
        table = pd.DataFrame([row], pd.Index([1], name="row"), dtype="str")
        require(check_custom(table, blocking, source, "The record"))
