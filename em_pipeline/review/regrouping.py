"""Splitting and joining entities, as the labels that make every later run do the same.

Labels outrank scores, but only for the pairs that they name. One "different" would let the other records of the two
parts find each other again, and one "same" would let clustering move a single record and leave the rest behind.
"""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.pairs import Positions, ends, from_keys, pair_keys
from em_pipeline.explaining.findings import Findings, among

MOST_PAIRS = 10_000


def split(groups: Positions, leaving: Positions) -> pd.DataFrame:
    """The pairs to label different: each leaving record with each one that stays."""
    if len(np.unique(groups[leaving])) != 1:
        raise PipelineError("Choose the records to split off from one entity.")
    staying = np.setdiff1d(np.flatnonzero(groups == groups[leaving[0]]), leaving)
    if not len(staying):
        raise PipelineError("Leave at least one record in the entity.")
    _check_size(len(leaving) * len(staying))
    return from_keys(pair_keys(leaving[:, None], staying).ravel())


def join(findings: Findings, groups: Positions, labels: pd.DataFrame, one: int, other: int) -> pd.DataFrame:
    """The pairs to label the same: a tree over both entities along their best scores, and any labelled different."""
    if groups[one] == groups[other]:
        raise PipelineError("These records are in one entity already.")
    members = (groups == groups[one]) | (groups == groups[other])
    records, numbers = np.flatnonzero(members), findings.records.source_numbers
    _check_size(len(records) - 1)
    tree, known = DisjointSet(records.tolist()), among(labels, members)
    for pair in zip(*ends(known), strict=True):
        tree.merge(*pair)
    scored = among(findings.scores, members).sort_values("score", ascending=False, kind="stable")
    # Where no score connects a record, it is tied to one of another source if there is one, as a match would be.
    anchors = records[np.unique(numbers[records], return_index=True)[1]]
    unscored = [(anchor, record) for anchor in anchors for record in records[numbers[records] != numbers[anchor]]]
    offered = [*zip(*ends(scored), strict=True), *unscored, *((records[0], record) for record in records)]
    links = pd.DataFrame([sorted(pair) for pair in offered if tree.merge(*pair)], columns=["left", "right"], dtype=int)
    return pd.concat([known.loc[~known["same"], ["left", "right"]], links])


def _check_size(pairs: int) -> None:
    if pairs > MOST_PAIRS:
        raise PipelineError(
            f"That would take {pairs:,} answers, and one step may give {MOST_PAIRS:,}. Answer some questions and run "
            "again, or raise `matching.threshold`, to break up an entity of this size."
        )
