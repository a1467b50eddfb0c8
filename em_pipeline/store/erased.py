"""What is remembered of erased records: enough to know them again, and none of their values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from em_pipeline.reading.ids import content_ids


class Erased(BaseModel, frozen=True):
    id: str
    # In a source without an id column, a row is known by a digest of these columns, whatever others it gains.
    columns: tuple[str, ...] = ()
    content: str | None = None


def row_digests(rows: pd.DataFrame) -> pd.Index:
    """Equal for exact copies, which their ids are not."""
    return content_ids(rows).str.replace(r"-\d+$", "", regex=True)


def are_erased(rows: pd.DataFrame, erased: Sequence[Erased]) -> NDArray[np.bool_]:
    """For rows indexed by id."""
    found = np.array(rows.index.isin([record.id for record in erased]))
    for columns in {record.columns for record in erased if record.content}:
        digests = row_digests(rows.reindex(columns=columns, fill_value="").astype("str"))
        found |= digests.isin([record.content for record in erased if record.content])
    return found
