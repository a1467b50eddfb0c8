"""Each record's best few in a reference list, however low their scores."""

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, ends, keys_of, label_of
from em_pipeline.entities.linking import Linkage

RANKS = 3


def best_in_reference(
    is_reference: np.ndarray, originals: Positions, ranked: pd.DataFrame, linkage: Linkage, labels: pd.DataFrame
) -> pd.DataFrame:
    """record, rank, reference, score and matched, in order. The one that shares the record's entity comes first.

    `ranked` has the candidates, with a `score`, and a `similarity` that orders equal scores."""
    groups = linkage.groups
    others, listed = np.flatnonzero(~is_reference), np.flatnonzero(is_reference)
    copies = pd.DataFrame({"record": others, "original": originals[others]})
    of_originals = _across(ranked, is_reference).rename(columns={"record": "original"})
    candidates = _first_few(of_originals, "original", RANKS + int((~labels["same"]).sum())).merge(copies)
    # A record may have reached its reference record through other records alone.
    members = pd.DataFrame({"record": others, "group": groups[others]})
    sharing = members.merge(pd.DataFrame({"reference": listed, "group": groups[listed]})).assign(score=0.0)
    pairs = pd.concat([_across(linkage.matches, is_reference), candidates, sharing], ignore_index=True)

    as_ends = pairs.rename(columns={"record": "left", "reference": "right"})
    matched = groups[pairs["record"]] == groups[pairs["reference"]]
    is_wanted = ~pd.Index(keys_of(as_ends)).duplicated() & (matched | (label_of(as_ends, labels) != 0))
    best = _first_few(pairs.assign(matched=matched)[is_wanted], "record", RANKS)
    return best.assign(rank=best.groupby("record").cumcount() + 1)[["record", "rank", "reference", "score", "matched"]]


def _across(pairs: pd.DataFrame, is_reference: np.ndarray) -> pd.DataFrame:
    """The pairs of a `record` and a `reference` record."""
    left, right = ends(pairs)
    record, reference = np.where(is_reference[left], (right, left), (left, right))
    turned = pairs.drop(columns=["left", "right"]).assign(record=record, reference=reference)
    return turned[is_reference[left] != is_reference[right]]


def _first_few(pairs: pd.DataFrame, of: str, count: int) -> pd.DataFrame:
    merits = [name for name in ("matched", "score", "similarity") if name in pairs]
    ordered = pairs.sort_values([of, *merits, "reference"], ascending=[True, *[False] * len(merits), True])
    return ordered.groupby(of).head(count)
