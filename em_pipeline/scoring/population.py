"""All the pairs that could be compared, against which the candidates are judged."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from em_pipeline.candidates.search import searches
from em_pipeline.comparisons.pairing import shard_comparer, shards_of
from em_pipeline.core.pairs import distinct
from em_pipeline.core.sharding import in_shards
from em_pipeline.records.serialized import Serialized

_RANDOM_PAIRS = 6000


@dataclass(frozen=True)
class Population:
    sizes: np.ndarray  # each source's distinct records
    pairs: float  # how many there are
    random_levels: np.ndarray  # how the parts compare in a random sample of them

    @classmethod
    def of(cls, serialized: Serialized) -> Self:
        random, searched = np.random.default_rng(0), list(searches(serialized))
        sides = [
            (indexed, asking) for indexed, askers in searched for asking, _ in askers if len(indexed) and len(asking)
        ]
        drawn = [[random.choice(records, _RANDOM_PAIRS // len(sides) + 1) for records in side] for side in sides]
        left, right = np.hstack([np.empty((2, 0), np.int64), *drawn])
        keys = distinct((left << 32 | right)[left != right])
        sizes = np.array([len(indexed) for indexed, _ in searched])
        pairs = sizes.astype(float) @ serialized.compared @ sizes / 2
        shards, size = shards_of(serialized, keys >> 32, keys & 0xFFFFFFFF), serialized.segments.shard_size
        compare = shard_comparer(serialized, details=False)
        compared = in_shards(lambda shard: {"levels": compare(shard)["levels"]}, [shards], "Comparing at random", size)
        return cls(sizes, float(pairs), compared["levels"])
