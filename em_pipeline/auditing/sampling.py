"""A stratified random sample. Each pool is cut into strata by rank: small ones where mistakes are likely, large ones
where they are rare. Within a stratum every pair has the same chance."""

import heapq
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from em_pipeline.auditing.pools import Linked, match_pool, miss_pool
from em_pipeline.store.audits import Stratum

SHARE_OF_MATCHES = 0.4  # of the questions
_MATCH_CUTS = np.array([0, 0.15, 0.35, 0.65, 1])  # as shares of the matches
_MISS_STRATA = 5
# The nearest stratum of misses, and all of them, in numbers of matches.
_NEAREST_MISSES, _ALL_MISSES = 0.2, 20
_FEWEST_NEAREST_MISSES = 10


class Sampler:
    def __init__(self, linked: Linked) -> None:
        matches, misses = match_pool(linked), miss_pool(linked)
        # Results with hardly any matches may have missed one for each record.
        nearest = max(_NEAREST_MISSES * len(matches), _FEWEST_NEAREST_MISSES)
        farthest = max(_ALL_MISSES * max(len(matches), nearest), len(linked.groups))
        miss_cuts = np.append(0, np.geomspace(nearest, farthest, _MISS_STRATA))
        self._ranges = [
            (pool, start, stop)
            for pool, cuts in ((matches, _MATCH_CUTS * len(matches)), (misses, miss_cuts))
            for start, stop in pairwise(pool.cuts_near(cuts).tolist())
        ]
        self.strata = [Stratum(matched=pool is matches, size=stop - start) for pool, start, stop in self._ranges]

    def draw(self, count: int, drawn: Mapping[int, int], random: np.random.Generator) -> dict[int, int]:
        """Up to `count` more pairs, in random order. Like `drawn`, it leads from a pair's key to its stratum."""
        news: dict[int, int] = {}
        for stratum in random.permutation(self._allotted(count, Counter(drawn.values()))).tolist():
            pool, start, stop = self._ranges[stratum]
            key = pool.draw(start, stop, random)
            while key in drawn or key in news:
                key = pool.draw(start, stop, random)
            news[key] = stratum
        return news

    def _allotted(self, count: int, drawn: Counter[int]) -> list[int]:
        """A stratum for each question. The strata of a pool share its questions equally, while they have pairs."""
        in_pool = Counter(stratum.matched for stratum in self.strata)
        turns = []
        for number, stratum in enumerate(self.strata):
            share = (SHARE_OF_MATCHES if stratum.matched else 1 - SHARE_OF_MATCHES) / in_pool[stratum.matched]
            questions = range(drawn[number], min(drawn[number] + count, stratum.size))
            turns += [((question + 0.5) / share, number) for question in questions]
        return [number for _, number in heapq.nsmallest(count, turns)]
