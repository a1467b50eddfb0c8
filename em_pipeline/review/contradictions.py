"""Labels that cannot all hold: a chain of "same" between two records that are labelled different."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, ends, keys_of, pair_keys
from em_pipeline.entities.clustering import components
from em_pipeline.explaining.findings import among


def contradiction(count: int, before: pd.DataFrame, after: pd.DataFrame) -> list[pd.DataFrame]:
    """The claims of one contradiction that the labels `after` have and those `before` did not, or none.

    Each is some rows of `after`, and reversing any one of them breaks the chain. The last is all the "different"
    labels that the chain defeats, as a split leaves many.
    """
    chains = _chains(count, after)
    broken = _broken(after, chains)
    broken = broken[~np.isin(keys_of(broken), keys_of(_broken(before, _chains(count, before))))]
    if broken.empty:
        return []
    members = chains == chains[broken["left"].iloc[0]]
    same, broken = among(after[after["same"]], members), among(broken, members)
    path = nx.shortest_path(nx.from_pandas_edgelist(same, "left", "right"), *broken[["left", "right"]].iloc[0])
    links = pair_keys(*np.array(list(pairwise(path))).T)
    return [*(same[keys_of(same) == link] for link in links), broken]


def _chains(count: int, labels: pd.DataFrame) -> Positions:
    return components(count, *ends(labels[labels["same"]]))


def _broken(labels: pd.DataFrame, chains: Positions) -> pd.DataFrame:
    left, right = ends(labels)
    return labels[~labels["same"].to_numpy(bool) & (chains[left] == chains[right])]
