"""Where an audit looks for missed matches: the run's own candidates, and several times as many lexical neighbours."""

import numpy as np
import pandas as pd

from em_pipeline.candidates.search import NEIGHBOURS, lexical_index, similarities
from em_pipeline.core.pairs import Positions, distinct, from_keys, keys_of, pair_keys, places
from em_pipeline.records.serialized import Serialized

MOST_NEIGHBOURS = 4 * NEIGHBOURS
_NEIGHBOURS_IN_ALL = 8_000_000  # a bound on the memory: past it each record gets fewer, down to the run's most
_BUDGETS = 3  # a query reads this many times the postings that it reads in a run


def wider_neighbours(
    serialized: Serialized, compared: np.ndarray, candidates: pd.DataFrame, scores: pd.DataFrame
) -> pd.DataFrame:
    """left, right, similarity, and score, which is 0 for a pair that the run did not score.

    `compared` says whether pairs of two sources, by number, are counted.
    """
    pairs = from_keys(distinct(np.append(keys_of(candidates), _searched(serialized, compared))))
    cosines = similarities(serialized, pairs)
    scored = scores.iloc[np.argsort(keys_of(scores))]
    score = np.append(scored["score"].to_numpy(np.float32), np.float32(0))[places(keys_of(scored), keys_of(pairs))]
    return pairs.assign(similarity=(cosines["words"] + cosines["trigrams"]) / 2, score=score)


def _searched(serialized: Serialized, compared: np.ndarray) -> Positions:
    index, sources = lexical_index(serialized, _BUDGETS), serialized.source_numbers
    count = int(np.clip(_NEIGHBOURS_IN_ALL / max(len(serialized), 1), NEIGHBOURS, MOST_NEIGHBOURS))
    keys = [np.empty(0, np.int64)]
    for target, asking in enumerate(compared):
        asked, found = index.nearest(np.flatnonzero(serialized.is_searchable & asking[sources]), target, count)
        keys.append(pair_keys(asked, found)[asked != found])
    return np.concatenate(keys)
