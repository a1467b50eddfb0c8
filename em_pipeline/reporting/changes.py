"""What a run changed, counted for the report."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, carried, keys_of, touching

KINDS = ["created", "merged", "split", "retired"]


@dataclass(frozen=True)
class Changes:
    """Since the results published before. Each pair of numbers is then and now."""

    totals: dict[str, tuple[int, int]]
    entities: dict[str, int]  # by kind of change
    fresh_records: int  # new, or with a changed value
    gained: int | None  # matches between records that stayed as they were; None if the old ones have left the cache
    lost: int | None

    @classmethod
    def of(
        cls,
        totals: dict[str, tuple[int, int]],
        entity_changes: pd.DataFrame,
        earlier: Positions,
        old_matches: pd.DataFrame | None,
        matches: pd.DataFrame,
    ) -> Self:
        """`earlier` is each record's position among the old records, or -1."""
        counts = entity_changes["change"].value_counts()
        gained = lost = None
        if old_matches is not None:
            # A pair with a record that has changed or gone has a negative key. Both lists are in order already.
            then = keys_of(carried(old_matches[["left", "right"]], earlier))
            then, now = then[then >= 0], keys_of(matches)[~touching(matches, earlier < 0)]
            kept = int(np.count_nonzero(np.diff(np.sort(np.append(then, now), kind="stable")) == 0))
            gained, lost = len(now) - kept, len(then) - kept
        return cls(totals, {kind: int(counts.get(kind, 0)) for kind in KINDS}, int(np.sum(earlier < 0)), gained, lost)
