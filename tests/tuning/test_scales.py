"""The default on other scales than the plain squared loss: likelihoods, logarithms and repeats."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import ridgekit as rk
from ridgekit.bases.feature_maps import Affine
from ridgekit.bases.kernel_features import KernelMap
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.data.sources.source import Block
from ridgekit.losses.classification import Logistic, Softmax, probabilities
from ridgekit.solvers.dual import kernel_descent
from ridgekit.solvers.metric.evidence import minus_log_evidence
from ridgekit.validation.outer_folds import as_folds
from ridgekit.validation.splits import LeaveOut


@pytest.mark.parametrize("classes", [2, 3])
def test_kernel_descent_agrees_with_logistic_regression(classes, monkeypatch):
    monkeypatch.setattr(kernel_descent, "TOLERANCE", 1e-9)
    labels = np.arange(150) % classes
    X = np.random.default_rng(0).normal(size=(150, 2)) + labels[:, None]
    block = Block(X, (2.0 * np.eye(classes)[labels] - 1)[:, int(classes == 2) :])
    kernel, folds = (
        KernelMap(Affine(np.zeros(2), np.ones(2)), "laplace", X),
        as_folds(LeaveOut(), block, True, 0),
    )
    solver = kernel_descent.KernelDescent(kernel, block, Logistic() if classes == 2 else Softmax(), folds)
    features, alpha = np.linalg.cholesky(kernel.gram(X)), np.array([0.1])

    def slow(rows):
        # The classes are even, so the intercept is 0.
        fit = LogisticRegression(C=5, fit_intercept=False, tol=1e-9, max_iter=1000)
        return fit.fit(features[rows], labels[rows]).predict_proba(features)

    assert_allclose(probabilities(kernel(X) @ solver.solve(alpha).coef), slow(labels >= 0), atol=2e-3)
    for train, test in folds.partitions[0].splits(block):
        assert_allclose(probabilities(solver.predictions(alpha)[0, test]), slow(train > 0)[test], atol=2e-3)


def test_the_evidences_gradient():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(30, 2)), random.normal(size=(30, 2))

    def at(p):
        return minus_log_evidence(X * np.exp(p[1:]), y, np.full(30, np.exp(p[0])), SHAPES["matern52"], True)

    point = np.array([-1.0, 0.2, -0.5])
    assert_allclose(np.hstack(at(point)[1:]), approx_fprime(point, lambda p: at(p)[0], 1e-6), rtol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_few_runs_of_a_simulator_are_fitted_as_by_a_gaussian_process():
    unit = np.random.default_rng(1).random((1080, 8))
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    X = low + unit * (np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045]) - low)
    well, reach, upper, head, lower, foot, length, conductivity = X.T
    log = np.log(reach / well)
    y = (
        2
        * np.pi
        * upper
        * (head - foot)
        / (log + 2 * length * upper / (well**2 * conductivity) + log * upper / lower)
    )
    peer = GaussianProcessRegressor(kernels.ConstantKernel() * kernels.RBF(np.ones(8)), normalize_y=True)
    theirs = peer.fit(unit[:80], y[:80]).predict(unit[80:]) - y[80:]
    ours = rk.RidgeRegressor().fit(X[:80], y[:80]).predict(X[80:]) - y[80:]
    assert np.linalg.norm(ours) <= 1.2 * np.linalg.norm(theirs)


@pytest.mark.parametrize("zeros", [0.0, 0.7])
def test_a_skewed_target(zeros, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(2500, 6))
    mean = np.exp(X @ np.full(6, 0.4))
    y = mean * random.lognormal(-0.02, 0.2, 2500) * (random.random(2500) >= zeros) / (1 - zeros)
    (model := rk.RidgeRegressor().fit(X[:500], y[:500])).save(tmp_path / "m")
    predicted = rk.load(tmp_path / "m").predict(X[500:])
    unlogged = rk.RidgeRegressor(["linear", "spline", "kernel"]).fit(X[:500], y[:500]).predict(X[500:])
    ours, theirs = (np.median(np.abs(one / mean[500:] - 1)) for one in (predicted, unlogged))
    assert ours < (1.02 if zeros else 0.9) * theirs
    assert model.cv_predictions_.mean() == pytest.approx(y[:500].mean(), rel=0.05)
    assert "on the log scale" in model.summary()
    far = model.predict(-10 * np.abs(X[:50]))
    assert (far >= 0).all() if zeros else (far > 0).all()


def test_a_rare_class_gets_its_probability():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 4))
    chance = 1 / (1 + np.exp(5.5 - 2 * X[:, 0] - X[:, 1] ** 2 / 2))
    y = random.random(6000) < chance
    found = rk.RidgeClassifier().fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    assert log_loss(y[1000:], found) < 1.12 * log_loss(y[1000:], chance[1000:])


def test_a_known_row_is_put_to_use_and_the_stated_error_is_that_of_new_rows(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 3))
    y, rows = X[:, 0] + random.normal(size=400), random.integers(200, size=500)
    (model := rk.RidgeRegressor().fit(X[rows], y[rows])).save(tmp_path / "m")
    assert np.mean((rk.load(tmp_path / "m").predict(X[rows]) - y[rows]) ** 2) < 0.01
    assert model.cv_error_ == pytest.approx(np.mean((y - X[:, 0])[rows] ** 2), rel=0.1)
    assert model.feature_relevance_["x0"] > 0.75 and "predicts a repeat" in model.summary()


def test_intervals_follow_a_trend_that_the_floor_stops():
    x = np.linspace(0, 10, 200)[:, None]
    model = rk.RidgeRegressor().fit(x, 100 - 8 * x[:, 0] + np.random.default_rng(0).normal(size=200))
    (low,), (high,) = model.predict_interval([[15.0]])
    assert low < -20 and 0 < model.predict([[15.0]])[0] <= high


def test_a_spline_does_not_take_copies_for_evidence():
    random = np.random.default_rng(1)
    X = random.normal(size=(620, 3))
    y, rows = X[:, 0] + random.normal(size=620), np.arange(360) % 120
    assert np.std(rk.RidgeRegressor("spline").fit(X[rows], y[rows]).predict(X[120:]) - y[120:]) < 1.1


@pytest.mark.parametrize("seed", range(3))
def test_uneven_groups_do_not_give_their_class_away(seed):
    random = np.random.default_rng(seed)
    shop = random.integers(100, size=400)
    table = pd.DataFrame({"shop": [f"s{k}" for k in shop], "y": (random.random(100) < 0.5)[shop]})
    model = rk.RidgeClassifier("linear").fit(table[["shop"]], table.y, groups=shop)
    assert model.cv_measures_["auc"] < 0.6


def test_a_known_rows_class_is_put_to_use():
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 3))
    y, rows = X[:, 0] + 2 * random.normal(size=150) > 0, np.arange(450) % 150
    model = rk.RidgeClassifier(blend=False).fit(X[rows], y[rows])
    assert model.score(X, y) > 0.95 and model.cv_error_ > 0.25
