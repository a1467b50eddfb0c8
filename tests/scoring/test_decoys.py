import numpy as np
import pytest

from em_pipeline.scoring.competition import Competition
from em_pipeline.scoring.decoys import DEPTH, Decoys


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_the_share_with_a_partner_is_recovered_however_little_alike_partners_are(share):
    random, count, candidates = np.random.default_rng(0), 2000, 50
    similarity = random.normal(0.15, 0.02, (count, candidates))
    similarity[: int(share * count), 0] = random.normal(0.35, 0.02, int(share * count))
    left, right = np.repeat(np.arange(count), candidates), count + np.arange(count * candidates)
    sources = np.repeat([0, 1], [count, count * candidates])
    standings = Competition(left, right, sources).standings(similarity.ravel(), DEPTH)
    decoys = Decoys.fit(standings)
    above = decoys.sides(standings, left, right, similarity.ravel())["above_decoys"][0].reshape(count, -1).max(axis=1)
    assert above[: int(share * count)].min() > np.quantile(above[int(share * count) :], 0.95)
    assert share - 0.05 < decoys.partnered[1] < share + 0.7 * (1 - share)  # a best always leads a little by chance
