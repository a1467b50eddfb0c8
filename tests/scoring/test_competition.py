import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.scoring.competition import Competition

PAIRS = st.dictionaries(
    st.tuples(st.integers(0, 8), st.integers(0, 8)).filter(lambda pair: pair[0] < pair[1]),
    st.sampled_from([0, 0.25, 0.5, 0.75, 1]),
)


@settings(derandomize=True, deadline=None)
@given(PAIRS)
def test_standing_agrees_with_looking_at_each_pair(values):
    sources = np.arange(9) // 3
    left, right = np.array(list(values), np.int64).reshape(-1, 2).T
    given = left, right, np.array(list(values.values()), float)
    standings = Competition(left, right, sources).standings(given[-1], depth=4)
    standing = standings.of(*given) | standings.places(*given)
    best_two, shares = standings.rivals(*given), Competition(left, right, sources).odds(given[-1]).shares(*given)
    for at, (pair, value) in enumerate(values.items()):
        for side, (record, partner) in enumerate([pair, pair[::-1]]):
            rivals = [
                other_value
                for other, other_value in values.items()
                if other != pair and record in other and sources[sum(other) - record] == sources[partner]
            ]
            assert {name: column[side, at] for name, column in standing.items()} == {
                "rank": sum(rival > value for rival in rivals),
                "rival": max(rivals, default=0),
                "below": max((rival for rival in rivals if rival < value), default=0),
                "last": sorted([value, *rivals, 0, 0, 0], reverse=True)[3],
                "total": sum(rivals),
            }
            assert [rival[side, at] for rival in best_two] == sorted([*rivals, 0, 0], reverse=True)[:2]
            assert shares[side, at] == pytest.approx(np.exp(value) / np.exp([value, *rivals]).sum())
