import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import ridgekit as rk
from ridgekit.solvers import nystrom
from ridgekit.tuning.routes import kernel_routes


def surface(rows, seed=0, noise=0.1):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    return X, np.sin(X[:, 0] * X[:, 1]) + X[:, 2] + noise * random.normal(size=rows)


@pytest.fixture
def by_gradients(monkeypatch):
    monkeypatch.setattr(kernel_routes, "_is_direct", lambda *_: False)


def test_a_few_centres_solve_nystroms_equations():
    X, y = surface(200)
    model = rk.RidgeRegressor(
        rk.Kernel("matern52", 2.0, 30), alpha=0.1, standardize=False, fit_intercept=False
    ).fit(X, y)
    centres = model.model_.predictor.leader.features.centres
    cross, among = (slow.kernel_matrix(rows, centres, "matern52", 2.0) for rows in (X, centres))
    assert_allclose(
        model.predict(X), cross @ np.linalg.solve(cross.T @ cross + 0.1 * among, cross.T @ y), atol=1e-7
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.1, 1e-5])
def test_conjugate_gradients_equal_the_direct_solve(intercept, alpha, request, monkeypatch):
    X, y = surface(1500)
    y, weight = np.column_stack([y + 100 * intercept, X[:, 3] ** 2]), 1 + np.arange(1500) % 3
    estimator = rk.RidgeRegressor(
        rk.Kernel("matern32", 2.0, 80), alpha=alpha, cv=KFold(3), fit_intercept=intercept
    )
    direct = estimator.fit(X, y, weight)
    expected = direct.predict(X), direct.cv_predictions_, direct.cv_results_["train_error"]
    request.getfixturevalue("by_gradients")
    monkeypatch.setattr(nystrom, "TOLERANCE", 1e-10)
    model = estimator.fit(X, y, weight)
    assert np.isnan(model.cv_results_["df"]).all()
    for ours, theirs in zip(
        (model.predict(X), model.cv_predictions_, model.cv_results_["train_error"]), expected
    ):
        assert_allclose(ours, theirs, atol=2e-3)


def test_stopping_short_is_an_error(by_gradients, monkeypatch):
    monkeypatch.setattr(nystrom, "MOST_STEPS", 1)
    with pytest.raises(rk.ConvergenceError):
        rk.RidgeRegressor(rk.Kernel("gaussian", 2.0, 80), alpha=0.01).fit(*surface(2000))


def test_more_rows_give_no_worse_a_model_across_the_switch(by_gradients, monkeypatch):
    for name, value in {"EXACT_ROWS": 1500, "MOST_CENTRES": 400, "FEWEST_CENTRES": 400}.items():
        monkeypatch.setattr(kernel_routes, name, value)
    monkeypatch.setattr("ridgekit.validation.outer_folds.CROSS_FIT_ROWS", 900)
    (X, y), (X_test, y_test) = surface(4000, noise=0.02), surface(3000, seed=1, noise=0.02)
    models = [rk.RidgeRegressor(rk.Kernel("matern52")).fit(X[:rows], y[:rows]) for rows in (1500, 1501, 4000)]
    errors = [np.median(np.abs(model.predict(X_test) - y_test)) for model in models]
    assert [model.basis_.centers for model in models] == ["rows", 1500, 1500]
    assert max(errors[1:]) < 1.1 * errors[0]
    low, high = models[-1].predict_interval(X_test)
    assert np.mean((low <= y_test) & (y_test <= high)) == pytest.approx(0.9, abs=0.05)


def test_an_exact_kernel_that_cannot_fit_is_refused_with_its_size():
    X, y = surface(5000)
    with pytest.raises(rk.TooLargeError, match=r"needs 260\.0 MB.*centers"):
        rk.RidgeRegressor(rk.Kernel("gaussian", 1.0, "rows"), alpha=1.0, memory="50MB").fit(X, y)
    assert (
        rk.RidgeRegressor(rk.Kernel("gaussian", 1.0), alpha=1.0, memory="20MB").fit(X, y).score(X, y) > 0.85
    )


def test_the_score_and_the_table_describe_the_corrected_kernel(by_gradients, monkeypatch):
    for name, value in {"EXACT_ROWS": 900, "MOST_CENTRES": 100, "FEWEST_CENTRES": 100}.items():
        monkeypatch.setattr(kernel_routes, name, value)
    X, y = surface(2000, noise=0.02)
    model = rk.RidgeRegressor(rk.Kernel("laplace", 1.0), scoring="neg_mean_squared_error").fit(X, y)
    assert model.basis_.centers == 900
    assert model.cv_score_ == pytest.approx(-model.cv_error_)
    assert model.cv_results_["score"].max() == pytest.approx(model.cv_score_)
    assert model.cv_results_["error"].min() == pytest.approx(model.cv_error_)
