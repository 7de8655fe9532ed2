"""Adding rows to a fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from scipy import sparse

import ridgekit as rk


def coverage(model, X, y):
    low, high = model.predict_interval(X)
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("rows", [300, 12_000])
def test_a_few_added_rows_leave_the_error_and_the_intervals_to_all_rows(rows, grouped):
    X, y = slow.table(rows + 2000, 4)
    groups = np.arange(rows + 3) // 10 if grouped else None
    for added in (slice(rows, rows + 1), slice(rows, rows + 3)):
        model = rk.RidgeRegressor("linear").fit(X[:rows], y[:rows], groups=groups[:rows] if grouped else None)
        before = model.cv_error_, model.coef_
        model.partial_fit(X[added], y[added], groups=groups[added] if grouped else None)
        assert_allclose(model.cv_error_, before[0], rtol=0.06)
        assert_allclose(model.coef_, before[1], atol=0.04)
        assert coverage(model, X[rows + 3 :], y[rows + 3 :]) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("settings", [{"alpha": 3.0}, {"alpha": 0}, {"alpha": 1.0, "fit_intercept": False}])
@pytest.mark.parametrize("rows", [5001, 6000])
def test_rows_added_to_a_large_fit_give_the_coefficients_of_one_fit(rows, settings, form):
    X, y = slow.table(rows + 50, 5, targets=2)
    X[:, 1], X[:, 2], X[:, 3] = X[:, 0] + 1e-4 * X[:, 1], np.arange(len(X)) == 7, 1e6 + X[:, 3]
    X, weight = form(X), np.random.default_rng(0).uniform(0.1, 3, len(X))
    model = rk.RidgeRegressor("linear", **settings).fit(X[:rows], y[:rows], weight[:rows])
    model.partial_fit(X[rows:], y[rows:], weight[rows:])
    whole = rk.RidgeRegressor("linear", **settings).fit(X, y, weight)
    assert_allclose(model.coef_, whole.coef_, rtol=1e-5, atol=1e-7)
    assert_allclose(model.noise_variance_, whole.noise_variance_, rtol=1e-6)
    assert_allclose(model.cv_error_, whole.cv_error_, rtol=0.05)


@pytest.mark.parametrize("rows", [400, 8000])
def test_groups_stay_whole_across_a_fit_and_later_chunks(rows):
    X, y = slow.table(40, 20, noise=3)
    groups = np.arange(rows + 200) % 40
    X, y, names = np.pad(X[groups], ((0, 0), (0, 10))), y[groups], groups.astype(str)
    chunks, resumed = rk.RidgeRegressor("linear"), rk.RidgeRegressor("linear")
    chunks.partial_fit(X[:rows], y[:rows], groups=names[:rows])
    resumed.fit(X[:rows], y[:rows], groups=names[:rows])
    for model in (chunks, resumed):
        model.partial_fit(X[rows:], y[rows:], groups=names[rows:])
    assert_allclose(resumed.cv_error_, chunks.cv_error_)
    assert np.isfinite(resumed.partial_fit(X[:3], y[:3]).cv_error_)


def test_a_generator_gives_its_seed_once():
    X, y = slow.table(100, 60)
    model = rk.RidgeRegressor("linear", random_state=np.random.default_rng(3))
    for rows in np.split(np.arange(100), 4):
        model.partial_fit(X[rows], y[rows])
    seed = int(np.random.default_rng(3).random() * 2**31)
    whole = rk.RidgeRegressor("linear", cv=5, random_state=seed).fit(X, y)
    assert_allclose(model.cv_error_, whole.cv_error_)


def test_chunks_of_several_targets_share_the_alpha_of_one_fit():
    X, y = slow.table(6000, 60, targets=2, noise=30)
    y[:, 1] = 1e4 * (X[:, 0] + y[:, 1] / 100)
    model = rk.RidgeRegressor("linear").partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    assert_allclose(model.alpha_, rk.RidgeRegressor("linear", cv=5).fit(X, y).alpha_)


def test_chunks_read_text_as_a_fit_does():
    X, y = slow.table(60, 1)
    frame = pd.DataFrame({"x": X[:, 0].round(3).astype(str), "y": y})
    model = rk.RidgeRegressor("linear", alpha=1).partial_fit(frame[:30], "y").partial_fit(frame[30:], "y")
    assert_allclose(model.predict(frame), rk.RidgeRegressor("linear", alpha=1).fit(frame, "y").predict(frame))


@pytest.mark.parametrize("added", [1, 3])
@pytest.mark.parametrize("rows", [300, 7000])
def test_a_pickle_goes_on_without_the_rows(rows, added):
    X, y = slow.table(rows + 2000, 4)
    new, fitted = slice(rows, rows + added), rk.RidgeRegressor("linear").fit(X[:rows], y[:rows])
    model = pickle.loads(pickle.dumps(fitted)).partial_fit(X[new], y[new])
    assert_allclose(model.cv_error_, fitted.partial_fit(X[new], y[new]).cv_error_)
    assert coverage(model, X[rows:], y[rows:]) == pytest.approx(0.9, abs=0.05)
    assert f"{rows + added:,} rows" in model.summary()
    fitted = rk.RidgeClassifier("linear").fit(X[:rows], y[:rows] > 0)
    model = pickle.loads(pickle.dumps(fitted)).partial_fit(X[new], y[new] > 0)
    assert_allclose(model.predict_proba(X), fitted.predict_proba(X), atol=0.05)


def test_chunks_with_one_example_of_each_class_state_no_error():
    X = np.eye(6)
    model = rk.RidgeClassifier("linear").partial_fit(X, np.arange(6))
    assert np.isnan(model.cv_error_)
    assert (model.predict(X) == np.arange(6)).all()
