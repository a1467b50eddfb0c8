"""From scores to definite matches, and the groups of records that they form.

In order of rank: "same" labels join, "different" labels keep apart, so do `must_agree` and a source that has no
duplicates, `same_if` joins, exact copies join, and scores decide the rest. The two records of a match are always in one
group.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import Positions, ends, keys_of, label_of, places, sides, touching, where
from em_pipeline.core.sharding import Columns
from em_pipeline.entities.clustering import agglomerate, components
from em_pipeline.entities.conflicts import conflicts_in
from em_pipeline.entities.rules import NO_RULES, Rules
from em_pipeline.records.serialized import Serialized
from em_pipeline.store.keyed_table import concatenated

# Weights so far apart that no average over two groups' pairs puts one rank before a higher one.
_TRANSITIVE, _EXACT_COPIES, _SAME_IF = 1e6, 1e12, 1e18
# Between two large groups of exact copies, only this many of each are paired with all of the other.
_COPIES_PAIRED_WITH_ALL = 30


@dataclass(frozen=True)
class Linkage:
    matches: pd.DataFrame  # left, right, score
    groups: Positions  # each record's group
    conflicts: pd.DataFrame  # left, right, and the answer or rule that was overruled, as `reason`


class Link(Protocol):
    """`link`, under a project's settings."""

    def __call__(
        self,
        serialized: Serialized,
        scores: pd.DataFrame,
        threshold: float,
        labels: pd.DataFrame,
        *,
        rules: Rules = ...,
    ) -> Linkage: ...


def _pairs(table: pd.DataFrame, **columns: np.ndarray) -> Columns:
    return {end: table[end].to_numpy(np.int32) for end in ("left", "right")} | columns


def _first_alike(serialized: Serialized, rules: Rules) -> Positions:
    """For each record, the first of its exact copies that no rule tells from it. One may name an ignored column."""
    if rules.signatures is None or (rules.signatures == rules.signatures[serialized.originals]).all():
        return serialized.originals
    alike = pd.factorize(rules.signatures + serialized.originals.astype(np.uint64))[0]
    return np.unique(alike, return_index=True)[1][alike]


def _are_copies(serialized: Serialized, pairs: Columns) -> np.ndarray:
    left, right = (serialized.contents[records] for records in ends(pairs))
    return (left == right) & (left != 0)


def _groups(
    serialized: Serialized,
    edges: Columns,
    threshold: float,
    labels: Columns,
    rules: Rules,
    settings: MatchingSettings,
) -> Positions:
    count, leaders = len(serialized), _first_alike(serialized, rules)
    everyone = np.arange(count)
    # Copies that a rule tells from their original stand for themselves, with its scores.
    edges = _shared_with_copies(serialized, edges, takers=leaders == everyone)
    if settings.reference in serialized.layout.sources:
        is_reference = serialized.source_numbers == serialized.layout.sources.index(settings.reference)
        leaders = np.where(is_reference, everyone, leaders)
    same, different = where(labels, labels["same"]), where(labels, ~labels["same"])
    labelled = np.zeros(count, bool)
    labelled[np.concatenate(ends(labels))] = True
    # Copies that no label mentions cannot break a label, so they start in their leader's group.
    follows = np.where(labelled, everyone, leaders)
    groups = components(count, np.append(same["left"], everyone), np.append(same["right"], follows))

    edges = edges | {"weight": np.where(_are_copies(serialized, edges), _EXACT_COPIES, edges["weight"].astype(float))}
    if len(rules.same):
        edges = _with_same_if(edges, rules.same)
    edges = concatenated([edges, different | {"weight": np.full(len(different["left"]), -np.inf)}])

    members = np.zeros((groups.max(initial=-1) + 1, len(serialized.compared)))
    np.add.at(members, (groups, serialized.source_numbers), leaders == everyone)
    first = np.unique(groups, return_index=True)[1]
    names = serialized.contents[first] + serialized.source_numbers[first].astype(np.uint64)
    least = max(threshold, 1e-9)
    return agglomerate(groups, edges, members, serialized.compared, least, names, rules.agreements)


def _with_same_if(scored: Columns, same: pd.DataFrame) -> Columns:
    """Where a record can join only one of two partners by a rule, it takes the one with the better score."""
    rows = places(keys_of(same), keys_of(scored))
    scores = np.zeros(len(same))
    scores[rows[rows >= 0]] = np.minimum(scored["weight"][rows >= 0], 1)
    return concatenated([where(scored, rows < 0), _pairs(same, weight=_SAME_IF * (1 + scores))])


def _shared_with_copies(serialized: Serialized, given: Columns, takers: np.ndarray) -> Columns:
    """The pairs, and those that the exact copies in the mask `takers` have in their originals' place."""
    if not (takers & ~serialized.is_original).any():
        return given
    pairs = pd.DataFrame(given, copy=False)
    copies = pd.DataFrame({"original": serialized.originals, "record": np.arange(len(serialized))})[takers]
    copies = copies[copies["original"].duplicated(keep=False)]
    copied = np.zeros(len(serialized), bool)
    copied[copies["original"]] = True
    first_copies = copies.groupby("original").head(_COPIES_PAIRED_WITH_ALL)
    is_shared = touching(pairs, copied)
    parts = [pairs[is_shared]]
    for tables in ((copies, first_copies), (first_copies, copies)):
        part = pairs[is_shared]
        for end, table in zip(("left", "right"), tables, strict=True):
            part = part.merge(table, how="left", left_on=end, right_on="original")
            part = part.assign(**{end: part["record"].fillna(part[end]).astype(np.int64)})[pairs.columns]
        parts.append(part[part["left"] != part["right"]])
    shared = pd.concat(parts)
    pairs = pd.concat([pairs[~is_shared], shared[~pd.Index(keys_of(shared)).duplicated()]])
    return {name: pairs[name].to_numpy() for name in given}


def _matches(serialized: Serialized, accepted: Columns, groups: Positions, labels: Columns) -> pd.DataFrame:
    """Each exact copy takes its original's matches in other sources."""
    left, right = (serialized.source_numbers[records] for records in ends(accepted))
    across = _shared_with_copies(serialized, where(accepted, left != right), takers=np.ones(len(serialized), bool))
    matches = concatenated([where(accepted, left == right), across])
    left, right = ends(matches)
    matches = where(matches, (groups[left] == groups[right]) & (label_of(matches, labels) != 0))
    keys, first = np.unique(keys_of(matches), return_index=True)
    return pd.DataFrame(sides(keys) | {"score": matches["score"][first]}, copy=False)


def link(
    serialized: Serialized,
    scores: pd.DataFrame,
    threshold: float,
    labels: pd.DataFrame,
    settings: MatchingSettings,
    transitive: bool = False,
    *,
    rules: Rules = NO_RULES,
) -> Linkage:
    """If `transitive`, any pair over the threshold joins its groups, whatever the other pairs between them say."""
    known, rules = _pairs(labels, same=labels["same"].to_numpy(bool)), rules.with_sources(serialized, settings)
    pairs = _pairs(scores)
    pairs["score"] = np.where(label_of(pairs, known) == 1, 1, scores["score"].to_numpy() * scores["found"].to_numpy())
    accepted = where(pairs, pairs["score"] >= threshold)
    if len(rules.same):
        accepted = concatenated([_pairs(rules.same, score=np.ones(len(rules.same), pairs["score"].dtype)), accepted])
    # Pairs outside any chain of accepted pairs can never be averaged.
    chains = components(len(serialized), *ends(accepted))
    edges = where(pairs, chains[pairs["left"]] == chains[pairs["right"]])
    edge_scores = edges.pop("score")
    edges["weight"] = _TRANSITIVE * (edge_scores >= threshold) if transitive else edge_scores
    groups = _groups(serialized, edges, threshold, known, rules, settings)
    conflicts = conflicts_in(groups, known, rules, copies=where(edges, _are_copies(serialized, edges)))
    return Linkage(_matches(serialized, accepted, groups, known), groups, conflicts)
