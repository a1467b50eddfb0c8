"""From scores to definite matches, and the groups of records that they form.

In order of rank: "same" labels join, "different" labels keep apart, exact copies join, and scores decide the rest.
The two records of a match are always in one group.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import Positions, ends, from_keys, keys_of, label_of, pair_keys, touching
from em_pipeline.entities.clustering import agglomerate, components
from em_pipeline.records.serialized import Serialized

_OVERWHELMING = 1e12
# Between two large groups of exact copies, only this many of each are paired with all of the other.
_COPIES_PAIRED_WITH_ALL = 30


@dataclass(frozen=True)
class Linkage:
    matches: pd.DataFrame  # left, right, score
    groups: Positions  # each record's group
    conflicts: pd.DataFrame  # pairs labelled different that a chain of "same" labels joins


Link = Callable[[Serialized, pd.DataFrame, float, pd.DataFrame], Linkage]  # `link`, under a project's settings


def _groups(
    serialized: Serialized, scores: pd.DataFrame, threshold: float, labels: pd.DataFrame, settings: MatchingSettings
) -> Positions:
    count, originals = len(serialized), serialized.originals
    same, different = labels[labels["same"]], labels[~labels["same"]]
    labelled = np.zeros(count, bool)
    labelled[np.concatenate(ends(labels))] = True
    # Copies that no label mentions cannot break a label, so they start in their original's group.
    follows = np.where(labelled, np.arange(count), originals)
    groups = components(count, np.append(same["left"], np.arange(count)), np.append(same["right"], follows))

    content = serialized.contents
    left, right = ends(scores)
    exact = (content[left] == content[right]) & (content[left] != 0)
    edges = scores[["left", "right"]].assign(weight=np.where(exact, _OVERWHELMING, scores["weight"].to_numpy(float)))
    edges = pd.concat([edges, different[["left", "right"]].assign(weight=-np.inf)])

    members = np.zeros((groups.max(initial=-1) + 1, len(serialized.compared)))
    np.add.at(members, (groups, serialized.source_numbers), originals == np.arange(count))
    exclusive = np.array([settings.duplicates.get(source) is False for source in serialized.layout.sources])
    first = np.unique(groups, return_index=True)[1]
    names = content[first] + serialized.source_numbers[first].astype(np.uint64)
    return agglomerate(groups, edges, members, serialized.compared, exclusive, max(threshold, 1e-9), names)


def _with_copies(serialized: Serialized, matches: pd.DataFrame) -> pd.DataFrame:
    """Gives each exact copy its original's matches in other sources."""
    if serialized.is_original.all():
        return matches
    copies = pd.DataFrame({"original": serialized.originals, "record": np.arange(len(serialized))})
    copies = copies[copies["original"].duplicated(keep=False)]
    copied = np.zeros(len(serialized), bool)
    copied[copies["original"]] = True
    left, right = (serialized.source_numbers[records] for records in ends(matches))
    across = matches[touching(matches, copied) & (left != right)]
    first_copies = copies.groupby("original").head(_COPIES_PAIRED_WITH_ALL)
    parts = [matches]
    for tables in ((copies, first_copies), (first_copies, copies)):
        part = across
        for end, table in zip(("left", "right"), tables, strict=True):
            part = part.merge(table, how="left", left_on=end, right_on="original")
            part = part.assign(**{end: part["record"].fillna(part[end]).astype(np.int64)})[matches.columns]
        parts.append(part)
    return pd.concat(parts)


def link(
    serialized: Serialized,
    scores: pd.DataFrame,
    threshold: float,
    labels: pd.DataFrame,
    settings: MatchingSettings,
    transitive: bool = False,
) -> Linkage:
    """If `transitive`, any pair over the threshold joins its groups, whatever the other pairs between them say."""
    labels = labels.astype({"left": np.int64, "right": np.int64, "same": bool})
    known = label_of(scores, labels)
    scores = scores[["left", "right"]].assign(score=np.where(known == 1, 1, scores["score"] * scores["found"]))
    accepted = scores[scores["score"] >= threshold]
    # Pairs outside any chain of accepted pairs can never be averaged.
    chains = components(len(serialized), *ends(accepted))
    left, right = ends(scores)
    edges = scores[chains[left] == chains[right]]
    weights = _OVERWHELMING**0.5 * (edges["score"] >= threshold) if transitive else edges["score"]
    groups = _groups(serialized, edges.assign(weight=weights), threshold, labels, settings)

    matches = _with_copies(serialized, accepted)
    left, right = ends(matches)
    matches = matches[(groups[left] == groups[right]) & (label_of(matches, labels) != 0)]
    keys, first = np.unique(keys_of(matches), return_index=True)
    left, right = ends(labels)
    broken = ~labels["same"].to_numpy() & (groups[left] == groups[right])
    return Linkage(
        from_keys(keys).assign(score=matches["score"].to_numpy()[first]),
        groups,
        from_keys(np.sort(pair_keys(left[broken], right[broken]))),
    )
