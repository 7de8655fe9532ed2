import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import ridgekit as rk


@pytest.mark.parametrize("columns", [4, 40])
def test_the_linear_posterior_is_the_textbook_one(columns):
    X, y = slow.table(25, columns)
    new, weight = 3 * slow.table(6, columns, seed=1)[0], np.linspace(0.5, 2, 25)
    model = rk.RidgeRegressor("linear", alpha=2.0, standardize=False).fit(X, y, weight)
    design, rows = (np.column_stack([np.ones(len(part)), part]) for part in (X, new))
    inverse = np.linalg.inv(design.T * weight @ design + np.diag([0, *[2.0] * columns]))
    noise = weight @ (y - model.predict(X)) ** 2 / (25 - np.trace(inverse @ (design.T * weight @ design)))
    assert model.noise_variance_ == pytest.approx(noise)
    assert_allclose(np.r_[model.intercept_std_, model.coef_std_], np.sqrt(noise * inverse.diagonal()))
    covariance = noise * rows @ inverse @ rows.T
    assert_allclose(model.predict(new, return_std=True)[1], np.sqrt(noise + covariance.diagonal()))
    draws = model.sample_posterior(new, 20_000)
    assert_allclose(np.cov(draws), covariance, atol=0.04 * covariance.max())
    assert_allclose(draws.mean(axis=1), model.predict(new), atol=0.04 * covariance.max() ** 0.5)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_kernels_posterior_is_that_of_a_gaussian_process(intercept, tmp_path):
    X, y = slow.table(30, 2)
    new = 2 * slow.table(5, 2, seed=1)[0]
    settings = {"alpha": 0.3, "standardize": False, "fit_intercept": intercept}
    rk.RidgeRegressor(rk.Kernel("matern32", 1.2), **settings).fit(X, y).save(tmp_path / "m")
    model, both = rk.load(tmp_path / "m"), np.vstack([X, new])
    K = slow.kernel_matrix(both, both, "matern32", 1.2) + 1e7 * intercept
    covariance = K[30:, 30:] - K[30:, :30] @ np.linalg.solve(K[:30, :30] + 0.3 * np.eye(30), K[:30, 30:])
    covariance *= model.noise_variance_ / 0.3
    assert_allclose(
        model.predict(new, return_std=True)[1] ** 2, model.noise_variance_ + covariance.diagonal(), rtol=1e-5
    )
    assert_allclose(np.cov(model.sample_posterior(new, 20_000)), covariance, atol=0.04 * covariance.max())


@pytest.mark.parametrize(
    "basis", ["polynomial", "spline", "rbf", "kernel", rk.Kernel("gaussian", 1.0, centers=20)]
)
def test_every_basis_has_a_band_that_widens_away_from_the_data(basis):
    x = np.linspace(-2, 2, 120)[:, None]
    y = np.sin(2 * x[:, 0]) + 0.2 * np.random.default_rng(0).normal(size=120)
    inside, outside = rk.RidgeRegressor(basis).fit(x, y).predict([[0], [2.6]], return_std=True)[1]
    assert 0.16 < inside < 0.26
    assert outside > 1.05 * inside


def test_draws_and_levels_are_checked():
    X, y = slow.table(20, 2)
    model = rk.RidgeRegressor("linear").fit(X, y)
    with pytest.raises(rk.RidgekitError, match="draws must be"):
        model.sample_posterior(X, draws=0)
    with pytest.raises(rk.RidgekitError, match="between 0 and 1"):
        model.predict_interval(X, level="90%")


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_intervals_in_blocks_are_those_of_each_row(basis, monkeypatch):
    X, y = slow.table(200, 2)
    model = rk.RidgeRegressor(basis).fit(X, np.sin(2 * X[:, 0]) + 0.1 * y * np.exp(X[:, 1]))
    whole = model.predict_interval(2 * X)
    monkeypatch.setattr("ridgekit.model.intervals.BLOCK_ROWS", 7)
    assert_allclose(model.predict_interval(2 * X), whole, rtol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("basis", "columns", "alpha"),
    [
        ("linear", 4, "auto"),
        ("linear", 40, 2.0),
        (rk.Kernel("matern32", 1.2), 2, "auto"),
        (rk.Kernel("matern32", 1.2), 2, 0.3),
    ],
)
def test_the_marginal_likelihood_is_the_normal_density(basis, columns, alpha, intercept, tmp_path):
    X, y = slow.table(25, columns)
    settings = {"alpha": alpha, "standardize": False, "fit_intercept": intercept}
    rk.RidgeRegressor(basis, **settings).fit(X, y).save(tmp_path / "m")
    model = rk.load(tmp_path / "m")
    K = X @ X.T if basis == "linear" else slow.kernel_matrix(X, X, "matern32", 1.2)
    contrasts = np.linalg.svd(np.ones((1, 25)))[2][1:] if intercept else np.eye(25)
    covariance, seen = contrasts @ (K / model.alpha_ + np.eye(25)) @ contrasts.T, contrasts @ y
    noise = seen @ np.linalg.solve(covariance, seen) / len(seen)
    expected = multivariate_normal(cov=noise * covariance).logpdf(seen)
    assert model.log_marginal_likelihood_ == pytest.approx(expected)


@pytest.mark.parametrize("basis", [["linear", "spline", "trees"], "trees"])
def test_a_blend_has_a_deviation_even_with_members_that_have_no_posterior(basis):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (2500, 3))
    y = np.sin(2 * X[:, 0]) + (X[:, 1] * X[:, 2] > 1) + 0.4 * random.normal(size=2500)
    model = rk.RidgeRegressor(basis).fit(X[:500], y[:500])
    predicted, deviation = model.predict(X[500:], return_std=True)
    assert "trees" in str(model.basis_) and not hasattr(model, "log_marginal_likelihood_")
    assert np.std((y[500:] - predicted) / deviation) == pytest.approx(1, abs=0.15)


def test_the_default_is_surer_at_its_rows_than_between_them():
    X = np.random.default_rng(0).uniform(-2, 2, (340, 3))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + np.abs(X[:, 2])
    model = rk.RidgeRegressor().fit(X[:60], y[:60])
    predicted, deviation = model.predict(X, return_std=True)
    assert deviation[60:].mean() > 1.5 * deviation[:60].mean()
    assert np.mean(np.abs(y - predicted)[60:] < 2 * deviation[60:]) > 0.75
