"""A few new rows that are far from the training rows must not be predicted wildly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import ridgekit as rk

pytestmark = pytest.mark.filterwarnings("ignore::ridgekit.RidgekitWarning")


def long_tails(seed, columns, curve):
    random = np.random.default_rng(seed)
    X = random.pareto(1, (3000, columns)) * (random.random((3000, columns)) < 0.6 / columns**0.5)
    return sparse.csr_array(X), curve(X) @ random.normal(size=columns) + 0.3 * random.normal(size=3000)


@pytest.mark.parametrize("columns", [4, 400])
def test_long_tails_of_a_sparse_matrix_do_not_make_the_default_worse_than_the_mean(columns):
    for seed in range(4):
        X, y = long_tails(seed, columns, np.tanh)
        assert rk.RidgeRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > -0.1


def test_a_true_slope_of_a_sparse_matrix_goes_on():
    X, y = long_tails(0, 4, np.positive)
    assert rk.RidgeRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.999


@pytest.mark.parametrize("estimator", [rk.RidgeRegressor, rk.RidgeClassifier])
def test_a_fence_treats_sparse_and_dense_rows_alike(estimator, tmp_path):
    X, y = long_tails(0, 30, np.tanh)
    model = estimator().fit(
        X[:300], y[:300] if estimator is rk.RidgeRegressor else np.digitize(y[:300], [-1, 1])
    )
    model.save(tmp_path / "m")
    assert model.model_.predictor.fence is not None
    assert_allclose(rk.load(tmp_path / "m").raw_scores(X), model.raw_scores(X.toarray()), atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"cv": 5}, {"loss": "huber"}])
def test_slopes_do_not_cancel_on_the_rounding_of_two_columns(settings):
    random = np.random.default_rng(0)
    steps = random.integers(1, 26, 600)
    x, twin = (np.array([float(f"{v:.5g}") for v in steps * 70 + 0.123 + shift]) for shift in (0, 0.02))
    y = x / 500 + (x > 1000) + 0.5 * random.normal(size=600)
    model = rk.RidgeRegressor("linear", **settings).fit(np.c_[x, twin], y)
    assert model.predict([[700, 770]]) == pytest.approx(1.7, abs=0.5)


def test_slopes_do_not_cancel_by_luck():
    for random in map(np.random.default_rng, range(20)):
        x = random.normal(size=300)
        X, y = np.c_[x, random.normal(x, 1e-6)], x + random.normal(size=300)
        assert np.abs(rk.RidgeRegressor("linear").fit(X, y).coef_).max() < 2


def test_a_duration_between_two_timestamps_is_found():
    random = np.random.default_rng(0)
    start, seconds = 1.7e9 + random.integers(3e7, size=1000), random.integers(60, 600, 1000)
    model = rk.RidgeRegressor("linear").fit(np.c_[start, start + seconds], random.normal(seconds / 200))
    assert_allclose(model.coef_, [-1 / 200, 1 / 200], rtol=0.15)


@pytest.mark.parametrize("basis", ["auto", rk.RBF(centers=10, width=20.0)], ids=str)
def test_intervals_of_a_wide_sparse_matrix_widen_for_a_far_value(basis):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 250)) * (random.random((400, 250)) < 0.2)
    model = rk.RidgeRegressor(basis).fit(sparse.csr_array(X), X[:, -1] ** 2 + 0.1 * random.normal(size=400))
    low, high = model.predict_interval(sparse.csr_array(np.outer([0, 30], np.ones(250))))
    assert (high - low)[1] > 5 * (high - low)[0]


@pytest.mark.parametrize("columns", [600, 6000])
def test_long_tails_in_very_many_dense_columns_do_not_spoil_the_default(columns):
    random = np.random.default_rng(0)
    causes = random.normal(size=(600, 4))
    X = np.exp(0.7 * causes @ random.normal(size=(4, columns)) + 1.4 * random.normal(size=(600, columns)))
    y = causes[:, 0] + 0.3 * random.normal(size=600)
    model = rk.RidgeRegressor(effort="quick").fit(X[:100], y[:100])
    assert np.mean((model.predict(X[100:]) - y[100:]) ** 2) < min(0.4, 2 * model.cv_error_)


def test_the_default_has_a_fence_wherever_it_is_a_line():
    random = np.random.default_rng(0)
    X = random.pareto(1, (300, 2))
    noisy = np.tanh(X[:, :1]) + 0.3 * random.normal(size=(300, 501))
    assert np.abs(rk.RidgeRegressor().fit(X, noisy).predict([[1e9, 1e9]])).max() < 3
    model = rk.RidgeClassifier(loss="logistic").fit(X, noisy[:, 0] > 0.6, offset=noisy[:, 1] / 10)
    assert np.abs(model.decision_function([[1, 1e9]], offset=[0.0])) < 10
