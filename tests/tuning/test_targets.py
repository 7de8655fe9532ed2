"""One target's units do not decide another's fit."""

import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV

import ridgekit as rk


def two_targets(rows=90, more=0):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (rows, 3))
    truth = np.column_stack([X[:, 0], np.sin(4 * X[:, 1]), *(X[:, 2] ** (k % 3) for k in range(more))])
    return X, truth + random.normal(size=truth.shape) * [0.8, *[0.05] * (1 + more)]


def assert_follows_units(settings, X, y, factor):
    units = np.r_[factor, np.ones(y.shape[1] - 1)]
    plain, scaled = (rk.RidgeRegressor(**settings).fit(X, values) for values in (y, y * units))
    assert_allclose(scaled.predict(X) / units, plain.predict(X), atol=1e-4)


@pytest.mark.parametrize("factor", [1e-7, 1e5])
@pytest.mark.parametrize(
    "settings",
    [
        *({"basis": basis} for basis in ("auto", "linear", "polynomial", "spline", "rbf", "kernel")),
        {"basis": ["linear", "spline"], "blend": False},
        {"basis": "polynomial", "alpha_per_target": True},
        {"basis": "polynomial", "alpha": [0.01, 1, 100]},
        {"basis": "spline", "cv": "gcv"},
        {"basis": "spline", "cv": "evidence"},
        {"basis": "spline", "cv": 3, "scoring": "r2"},
        {"basis": ["linear", "spline"], "loss": "huber"},
        {"basis": "spline", "loss": rk.Quantile(0.7), "cv": 3},
        {"penalty": rk.Banded([0, 1, 2])},
        {"penalty": rk.Banded([0, 1, 2]), "alpha_per_target": True, "loss": "huber"},
    ],
    ids=str,
)
def test_rescaling_a_target_rescales_its_predictions_alone(settings, factor):
    assert_follows_units(settings, *two_targets(), factor)


def test_the_same_holds_for_counts_and_for_a_blend_of_many_targets():
    X, y = two_targets()
    assert_follows_units({"basis": "spline", "loss": "poisson"}, X, np.round(np.exp(y + 1)), 1e4)
    assert_follows_units({"basis": ["linear", "polynomial", "spline"]}, *two_targets(more=18), 1e5)


def test_a_quantile_reports_the_alpha_that_each_target_got():
    X, y = two_targets()
    y, scale = y * [1000, 1], np.array([100, 0.1])
    model = rk.RidgeRegressor("linear", loss=rk.Quantile(0.5, scale)).fit(X, y)
    alone = rk.RidgeRegressor("linear", loss=rk.Quantile(0.5, 0.1), alpha=model.alpha_[1]).fit(X, y[:, 1])
    assert_allclose(model.coef_[1], alone.coef_, atol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_constant_target_has_no_say(loss):
    X, y = slow.table(40, 20, noise=4)
    alone = rk.RidgeRegressor("linear", loss=loss).fit(X, y)
    joint = rk.RidgeRegressor("linear", loss=loss).fit(X, np.column_stack([y, np.full(40, 0.1)]))
    assert_allclose(joint.cv_errors_[0], alone.cv_error_, rtol=0.02)


def test_a_linear_fit_picks_from_a_list_as_scikit_learn_does():
    X, y = two_targets()
    y, alphas = y * [1, 100], np.logspace(-2, 3, 30)
    ours = rk.RidgeRegressor("linear", alpha=alphas, standardize=False).fit(X, y)
    assert ours.alpha_ == RidgeCV(alphas).fit(X, y).alpha_


def test_a_learnt_kernel_lists_the_errors_and_the_score_that_it_states():
    model = rk.RidgeRegressor(rk.Kernel("laplace"), scoring="r2").fit(*two_targets(150))
    results = model.cv_results_
    best = results["score"].argmax()
    assert_allclose(results["errors"].mean(axis=1), results["error"])
    assert_allclose(results["errors"][best], model.cv_errors_)
    assert_allclose(results["score"][best], model.cv_score_)
