import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_curve

from em_pipeline.thresholds.sweep import Ranking


def test_the_sweep_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    scores = random.random(500).round(2)
    truth = random.random(500) < scores
    precision, recall, _ = precision_recall_curve(truth, scores)
    sweep = Ranking(scores, truth).sweep()
    assert sweep.precision == pytest.approx(precision[-2::-1])
    assert sweep.recall == pytest.approx(recall[-2::-1])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.floats(0, 1, width=32), st.floats(0, 1)), min_size=1, max_size=20), st.integers(1, 3))
def test_each_threshold_gives_the_figures_that_it_claims(pairs, missed):
    scores, truth = np.array(pairs, dtype=np.float32).T
    sweep = Ranking(scores, truth, missed).sweep()
    assert len(set(sweep.accepted)) == len(sweep.accepted) == len(set(scores))
    for threshold, f1 in zip(sweep.thresholds.tolist(), sweep.f1, strict=True):
        accepted = scores >= threshold
        hits, false, misses = truth[accepted].sum(), (1 - truth[accepted]).sum(), truth[~accepted].sum() + missed
        assert f1 == pytest.approx(2 * hits / (2 * hits + false + misses), abs=1e-5)


def test_cuts_fall_midway_unless_no_number_lies_between():
    assert Ranking(np.array([0.25, 0.75]), [0, 1]).sweep().thresholds.tolist() == [0.5, 0.25]
    touching = np.array([0.5, np.nextafter(np.float32(0.5), 1)], dtype=np.float32)
    assert Ranking(touching, [0, 1]).sweep().accepted.tolist() == [1, 2]
