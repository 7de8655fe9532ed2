"""The search for α against a dense grid, and the scale that robust losses take from the data."""

from contextlib import nullcontext

import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold

import ridgekit as rk
from ridgekit.solvers.solver import AlphaRange
from ridgekit.tuning.alpha_search import search_alpha

CURVES = {
    "a dip before a long plateau": lambda x: 1 - 0.2 * np.exp(-((x - 3.6) ** 2)) + 0.5 * 10 ** (-x / 2),
    "a plateau above a dip": lambda x: 1 - 0.5 * np.exp(-((x + 5) ** 2) * 2),
    "a steep valley": lambda x: 1 + np.abs(x - 0.6) * np.where(x > 0.6, 3, 1),
    "a slope down to where no fit is": lambda x: np.where(x < -1.8, np.inf, 2 + np.tanh(x / 2)),
}


@pytest.mark.parametrize("name", CURVES)
def test_the_search_finds_the_floor_of_awkward_curves(name):
    curve, found = CURVES[name], []

    def objective(alphas):
        found.extend(curve(np.log10(alphas)))
        return curve(np.log10(alphas))[:, None]

    search_alpha(objective, AlphaRange(1e4, 1e-8, 1, 30, 1e8, None, 1, 1e-4, reach=1, settled=1e-6))
    assert min(found) < 1.03 * curve(np.linspace(-8, 8, 2000)).min()
    assert len(found) < 30


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("graded", [False, True])
@pytest.mark.parametrize("loss", ["squared", "poisson", rk.Huber(0.5), rk.Quantile(0.3, 0.3)], ids=str)
def test_the_search_does_as_well_as_a_grid(loss, graded, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(80, 4))
    y = random.poisson(np.exp(1 + X[:, 0] * [0.1, 0.4, 1][seed] + 0.5 * random.normal(size=80)))
    X = X * np.logspace(-3, 3, 4) ** graded
    searched, listed = (
        rk.RidgeRegressor("linear", loss=loss, alpha=alpha, cv="loo", standardize=not graded).fit(X, y)
        for alpha in ("auto", np.logspace(-7, 9, 33))
    )
    assert searched.cv_error_ < 1.005 * listed.cv_error_


@pytest.mark.parametrize("outliers", [0, 3])
@pytest.mark.parametrize("noise", [0, 1e-5, 1e-2])
@pytest.mark.parametrize("loss", ["huber", rk.Quantile(0.5), rk.Quantile(0.8)], ids=str)
def test_robust_losses_fit_precise_data(loss, noise, outliers):
    for seed in range(2):
        X, y = slow.table(40, 1 + 2 * seed, seed=seed, noise=noise)
        model = rk.RidgeRegressor("linear", loss=loss).fit(X, y + 30 * (np.arange(40) < outliers))
        assert np.abs(model.predict(X) - y).max() < 0.002 + 6 * noise


def test_a_generator_of_splits_serves_every_round():
    X, y = slow.table(60, 3)
    y[:4] += 100
    once, listed = (
        rk.RidgeRegressor("linear", loss="huber", cv=cv).fit(X, y) for cv in (KFold(3).split(X), KFold(3))
    )
    assert_allclose(once.coef_, listed.coef_)


def test_a_penalty_keeps_the_pilot_linear():
    X, y = slow.table(60, 2)
    y += 3 * X[:, 0] ** 2
    default, linear = (
        rk.RidgeRegressor(basis, loss="huber", penalty=[1, 2]).fit(X, y) for basis in ("auto", "linear")
    )
    assert default.cv_error_ == linear.cv_error_


def test_noise_is_not_fitted_where_few_degrees_of_freedom_would_be_left():
    for seed in (98, 288):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(50, 50)), random.normal(size=50)
        assert rk.RidgeRegressor("linear").fit(X, y).predict(random.normal(size=(500, 50))).var() < 0.3


@pytest.mark.parametrize("most_steps", [3000, 12])
def test_a_large_sparse_search_reaches_its_small_columns_if_it_can(monkeypatch, most_steps):
    X, y = slow.table(300, 40)
    X[:, :3] *= 300
    settings = {"basis": "linear", "standardize": False, "cv": 3}
    exact = rk.RidgeRegressor(**settings).fit(X, y)
    monkeypatch.setattr("ridgekit.tuning.routes.feature_routes.LARGEST_SPARSE_GRAM", 10)
    monkeypatch.setattr("ridgekit.solvers.sparse.krylov.MOST_STEPS", most_steps)
    with pytest.warns(rk.RidgekitWarning, match="No α below") if most_steps == 12 else nullcontext():
        model = rk.RidgeRegressor(**settings).fit(sparse.csr_array(X), y)
    assert model.cv_error_ < (1.001 * exact.cv_error_ if most_steps > 12 else y.var())


def test_a_long_sparse_search_needs_no_memory_for_each_row_and_step(monkeypatch):
    X, y = slow.table(20_000, 60)
    X = np.where(np.abs(X) < 2, 0, X) * np.logspace(0, 2, 60)
    settings = {"basis": "linear", "standardize": False, "cv": 3}
    exact = rk.RidgeRegressor(**settings).fit(X, y)
    monkeypatch.setattr("ridgekit.tuning.routes.feature_routes.LARGEST_SPARSE_GRAM", 10)
    model = rk.RidgeRegressor(**settings, memory="3MB").fit(sparse.csr_array(X), y)
    assert_allclose(model.cv_error_, exact.cv_error_, rtol=1e-3)


def test_gcv_on_wide_rows_that_are_not_in_memory_does_not_mistake_rounding_for_a_fit():
    array = pytest.importorskip("dask.array")
    X, y = slow.table(30, 40, noise=8)
    resident, spread = (
        rk.RidgeRegressor("linear", cv="gcv").fit(*given)
        for given in ((X, y), (array.from_array(X, 10), array.from_array(y, 10)))
    )
    assert_allclose(spread.cv_error_, resident.cv_error_, rtol=1e-3)


@pytest.mark.parametrize("cv", [5, "loo"])
def test_a_tiny_alpha_that_promises_nothing_costs_no_factor(cv, monkeypatch):
    X, y = slow.table(200, 20, noise=5)
    X = np.c_[X, X[:, 0] + 1e-5 * np.sin(np.arange(200) ** 2)]
    listed = rk.RidgeRegressor("linear", cv=cv, alpha=np.logspace(-12, 4, 65)).fit(X, y)
    monkeypatch.setattr("ridgekit.linalg.spectrum.Spectrum.of_factor", None)
    assert rk.RidgeRegressor("linear", cv=cv).fit(X, y).cv_error_ <= listed.cv_error_
