"""What became of the entity ids that have ended."""

from collections.abc import Mapping
from functools import cached_property

import pandas as pd
import pyarrow.compute as pc

from em_pipeline.engine.published import Published

Successors = Mapping[int, int | None]  # None for an entity whose records were deleted
ENDINGS = ["merged", "retired"]
_COLUMNS = ["change", "entity_id", "from_entity_id", "records"]


def successors_in(changes: pd.DataFrame) -> dict[int, int | None]:
    """An entity that was merged into several is succeeded by the one that took most of its records."""
    kinds = changes["change"].to_numpy()
    successors: dict[int, int | None] = dict.fromkeys(changes["entity_id"].to_numpy()[kinds == "retired"].tolist())
    if (kinds == "merged").any():
        merged = changes[kinds == "merged"].sort_values("records", kind="stable")
        successors |= zip(merged["from_entity_id"].tolist(), merged["entity_id"].tolist(), strict=True)
    return successors


class History:
    """Of one generation. It is read when an ended id is first asked for."""

    def __init__(self, published: Published) -> None:
        self._data, self._parts = published.project.store.data, published.manifest.changes

    @cached_property
    def successors(self) -> Successors:
        tables = (self._data.read(part.file, _COLUMNS) for part in self._parts)
        return successors_in(pd.concat(table.filter(pc.field("change").isin(ENDINGS)).to_pandas() for table in tables))
