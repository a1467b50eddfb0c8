import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.comparisons.levels import Level
from em_pipeline.scoring.regression import fit_logistic
from tests.library import mistyped, people, records_of, resolve


@pytest.mark.parametrize("stored", [np.asarray, csr_array])
def test_the_regression_agrees_with_scikit_learn(stored):
    random = np.random.default_rng(0)
    design, weights = random.normal(size=(500, 6)), random.random(500)
    targets = (design @ random.normal(size=6) + random.normal(size=500) > 0).astype(float)
    oracle = LogisticRegression(C=1 / 3, fit_intercept=False, tol=1e-8).fit(design, targets, weights)
    np.testing.assert_allclose(fit_logistic(stored(design), targets, 3, weights), oracle.coef_[0], atol=2e-3)


def test_a_rare_value_counts_for_more_than_a_common_one_and_a_blank_for_nothing():
    towns = ["Ys"] * 2 + [""] * 2 + ["London"] * 196
    rows = [person | {"town": town} for person, town in zip(people(200), towns, strict=True)]
    rows += [mistyped(row, n) for n, row in enumerate(rows[100:])]
    result = resolve(records_of(a=[{"id": f"{n:03}", **row} for n, row in enumerate(rows)]))
    compared = Comparer(result.serialized).compare(np.array([0, 2, 4]), np.array([1, 3, 5]))
    town = [field.name for field, _ in result.serialized.schema.parts].index("town")
    assert compared["levels"][:, town].tolist() == [Level.EQUAL, Level.BLANK, Level.EQUAL]
    rare, blank, common = result.scorer.adaptations[-1].weights.by_part(compared)[:, town]
    assert rare > 4 > 0.5 > abs(common)
    assert blank == 0


def test_near_coordinates_agree_better_than_far_ones():
    result = resolve(records_of(a={"latitude": ["51.50735", "51.50738", "51.59735", "-51.50735"]}))
    levels = Comparer(result.serialized).compare(np.zeros(3, int), np.arange(1, 4))["levels"][:, 0]
    assert levels.tolist() == [Level.NEARLY_EQUAL, Level.DIFFERENT, Level.DIFFERENT]
