"""Splitting and joining entities, as the labels that make every later run do the same.

Labels outrank scores, but only for the pairs that they name. One "different" would let the other records of the two
parts find each other again, and one "same" would let clustering move a single record and leave the rest behind.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.pairs import Positions, ends, from_keys, pair_keys
from em_pipeline.explaining.findings import Findings, among

MOST_PAIRS = 10_000


def split(
    findings: Findings, groups: Positions, leaving: Positions, groups_with: Callable[[pd.DataFrame], Positions]
) -> pd.DataFrame:
    """left, right and same. Each leaving record is different from each one that stays. A part that would then fall
    apart, as copies do without their original, is tied together. `groups_with` clusters under further labels."""
    if len(np.unique(groups[leaving])) != 1:
        raise PipelineError("Choose the records to split off from one entity.")
    staying = np.setdiff1d(np.flatnonzero(groups == groups[leaving[0]]), leaving)
    if not len(staying):
        raise PipelineError("Leave at least one record in the entity.")
    _check_size(len(leaving) * len(staying))
    apart = from_keys(pair_keys(leaving[:, None], staying).ravel()).assign(same=False)
    pieces = groups_with(apart)
    ties = [_ties(findings, part, _within_groups(part, pieces)) for part in (leaving, staying)]
    return pd.concat([apart, *ties], ignore_index=True)


def join(findings: Findings, groups: Positions, labels: pd.DataFrame, one: int, other: int) -> pd.DataFrame:
    """left, right and same: a tree over both entities, and any of their pairs that are labelled different."""
    if groups[one] == groups[other]:
        raise PipelineError("These records are in one entity already.")
    members = (groups == groups[one]) | (groups == groups[other])
    _check_size(members.sum() - 1)
    known = among(labels, members)
    overruled = known.loc[~known["same"], ["left", "right"]].assign(same=True)
    return pd.concat([overruled, _ties(findings, np.flatnonzero(members), known)], ignore_index=True)


def _within_groups(records: Positions, groups: np.ndarray) -> pd.DataFrame:
    """Each of the records, paired with the first of them in its group."""
    _, first, group = np.unique(groups[records], return_index=True, return_inverse=True)
    return pd.DataFrame({"left": records[first][group], "right": records})


def _ties(findings: Findings, records: Positions, connected: pd.DataFrame) -> pd.DataFrame:
    """The fewest "same" labels that connect the records, beside the `connected` pairs, along the best scores."""
    tree, numbers = DisjointSet(records.tolist()), findings.records.source_numbers
    for pair in zip(*ends(connected), strict=True):
        tree.merge(*pair)
    scored = among(findings.scores, np.isin(np.arange(len(numbers)), records))
    scored = scored.sort_values("score", ascending=False, kind="stable")
    contents = findings.serialized.contents
    copies = _within_groups(records[contents[records] != 0], contents)
    # Where no score connects a record, it is tied to one of another source if there is one, as a match would be.
    anchors = records[np.unique(numbers[records], return_index=True)[1]]
    unscored = [(anchor, record) for anchor in anchors for record in records[numbers[records] != numbers[anchor]]]
    offered = [
        *zip(*ends(copies), strict=True),
        *zip(*ends(scored), strict=True),
        *unscored,
        *((records[0], record) for record in records),
    ]
    links = [sorted(pair) for pair in offered if tree.merge(*pair)]
    return pd.DataFrame(links, columns=["left", "right"], dtype=int).assign(same=True)


def _check_size(pairs: int) -> None:
    if pairs > MOST_PAIRS:
        raise PipelineError(
            f"That would take {pairs:,} answers, and one step may give {MOST_PAIRS:,}. Answer some questions and run "
            "again, or raise `matching.threshold`, to break up an entity of this size."
        )
