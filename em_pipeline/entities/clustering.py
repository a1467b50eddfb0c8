"""Average-linkage clustering of a sparse graph of probabilities, under constraints.

Two clusters merge when the pairs between them are, on average, above the threshold, so a few false links cannot join
two large groups. All clusters that prefer each other merge in the same round, so that the work is done on whole arrays.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from em_pipeline.core.pairs import Pairs, Positions, pair_keys
from em_pipeline.entities.rules import Agreement

# Search gives a record only so many neighbours, and in a large cluster most of them are its own members. So between two
# clusters it finds about this many pairs times the root of the smaller one's size, and more missing ones say nothing.
_PAIRS_EXPECTED = 4


def components(count: int, left: np.ndarray, right: np.ndarray) -> Positions:
    graph = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def agglomerate(
    groups: Positions,
    edges: Pairs,
    members: np.ndarray,
    compared: np.ndarray,
    threshold: float,
    names: NDArray[np.uint64],
    agreements: Sequence[Agreement] = (),
) -> Positions:
    """Merges the starting `groups` and returns each record's cluster.

    `edges` has left, right and weight, where minus infinity forbids a merge. `members` counts each group's records by
    source, and `compared` says which sources' records are compared. The groups' `names` break ties, so that the result
    does not depend on which others are there. `agreements` have a row a record, and hold for whole clusters.
    """
    one, other, total = groups[edges["left"]], groups[edges["right"]], np.asarray(edges["weight"], float)
    pairs, members = np.ones(len(total)), members.astype(float)
    merged_into, component = np.arange(len(members)), components(len(members), one[total > 0], other[total > 0])
    agreements = [agreement.by_group(groups, len(members)) for agreement in agreements]
    while True:
        apart = one != other
        slots, keys = pd.factorize(pair_keys(one[apart], other[apart]))
        one, other = keys >> 32, keys & 0xFFFFFFFF
        total, pairs = np.array([np.bincount(slots, values[apart], len(keys)) for values in (total, pairs)], float)
        ours, theirs = members[one], members[other]
        possible = np.einsum("ps,ps->p", ours @ compared, theirs)
        expected = _PAIRS_EXPECTED * np.sqrt(np.minimum(ours.sum(axis=1), theirs.sum(axis=1)))
        average = total / np.maximum(pairs, np.minimum(possible, expected))
        eligible = np.flatnonzero(average >= threshold)
        for agreement in agreements:
            eligible = eligible[~agreement.forbids(one[eligible], other[eligible])]
        if not len(eligible):
            return components(len(members), np.arange(len(members)), merged_into)[groups]

        # Scrambling breaks ties so that a group of equals halves each round.
        scrambled = pd.util.hash_array(names[one[eligible]] + names[other[eligible]])
        eligible = eligible[np.lexsort((scrambled, average[eligible].round(4)))]
        preference = np.arange(len(eligible))
        best = np.full(len(members), -1)
        for clusters in (one, other):
            np.maximum.at(best, clusters[eligible], preference)
        mutual = eligible[(best[one[eligible]] == preference) & (best[other[eligible]] == preference)]
        members[one[mutual]] += members[other[mutual]]
        merged_into[other[mutual]] = one[mutual]
        agreements = [agreement.by_group(merged_into, len(members)) for agreement in agreements]
        # A merge can make any pair in its component eligible. The other components are finished.
        unfinished = np.zeros(len(members), bool)
        unfinished[component[one[eligible]]] = True
        live = unfinished[component[one]]
        one, other, total, pairs = merged_into[one[live]], merged_into[other[live]], total[live], pairs[live]
