"""The pairs on which an answer or a rule was overruled by one of higher rank."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Pairs, Positions, ends, from_keys, keys_of, pair_keys, where
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import rows_of
from em_pipeline.entities.clustering import components
from em_pipeline.entities.rules import NO_PAIRS, Agreement, Rules

DIFFERENT, COPIES = "labelled different", "exact copies"


def conflicts_in(groups: Positions, labels: Columns, rules: Rules, copies: Columns) -> pd.DataFrame:
    """left, right, and what was overruled as `reason`, in order. `copies` are pairs of exact copies."""
    different = keys_of(labels)[~labels["same"] & _are_together(labels, groups)]
    found = [from_keys(different).assign(reason=DIFFERENT)] if len(different) else []
    if len(rules.same):
        found.append(rules.same[~_are_together(rules.same, groups)])
    if rules.agreements:
        parted = where(copies, ~_are_together(copies, groups))
        found += _over_agreements(rules.agreements, where(labels, labels["same"]), parted)
    if not found:
        return NO_PAIRS
    return pd.concat([NO_PAIRS, *found]).drop_duplicates().sort_values(["left", "right", "reason"], ignore_index=True)


def _are_together(pairs: Pairs, groups: Positions) -> np.ndarray:
    left, right = ends(pairs)
    return groups[left] == groups[right]


def _over_agreements(agreements: list[Agreement], same: Columns, parted: Columns) -> Iterator[pd.DataFrame]:
    """The exact copies that the agreements have parted, and the pairs that "same" labels join against them."""
    for agreement in agreements:
        yield from_keys(keys_of(parted)[agreement.forbids(*ends(parted))]).assign(reason=COPIES)
        if len(same["left"]):
            answered = components(agreement.held.shape[0], *ends(same))
            yield disagreeing_pairs(agreement, answered).assign(reason=agreement.reason)


def disagreeing_pairs(agreement: Agreement, groups: Positions) -> pd.DataFrame:
    """In each group, its first record with a value, paired with the first holder of each other value.

    Values that one record holds together, such as its two e-mail addresses, count as one."""
    records = rows_of(agreement.held)
    slots, values = pd.factorize(groups[records].astype(np.int64) << 32 | agreement.held.indices)
    sides = components(len(groups) + len(values), records, len(groups) + slots)
    firsts = pd.Series(records[~pd.Index(sides[records]).duplicated()])
    leaders = firsts.groupby(groups[firsts]).transform("first")
    return from_keys(pair_keys(leaders.to_numpy(), firsts.to_numpy())[leaders != firsts])
