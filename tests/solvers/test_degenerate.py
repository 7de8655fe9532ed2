"""Columns and terms that are constant, or all but constant."""

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

import ridgekit as rk


def with_total(rows, columns, dtype):
    """The last column is a sum of shares, so 1 but for rounding."""
    X, y = slow.table(rows, columns)
    shares = np.random.default_rng(1).dirichlet(np.ones(30), rows).astype(dtype)
    total = shares.cumsum(axis=1)[:, -1]
    assert np.ptp(total) > 0
    return np.column_stack([X, total]).astype(dtype), y


def moved(X):
    return np.column_stack([X[:, :-1], X[:, -1] + 1e-3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "settings",
    [
        *({"basis": basis} for basis in ("auto", "linear", "polynomial", "spline", "rbf", "kernel")),
        {"basis": rk.Polynomial(2), "alpha": 0},
        {"basis": "linear", "alpha": 0, "standardize": False},
        {"basis": "linear", "loss": "huber", "cv": 3},
        {"penalty": rk.Banded([0, 0, 1])},
    ],
    ids=str,
)
def test_a_column_that_varies_by_rounding_has_no_effect(dtype, settings):
    X, y = with_total(60, 2, dtype)
    model = rk.RidgeRegressor(**settings).fit(X, y)
    assert_allclose(model.predict(moved(X)), model.predict(X), atol=1e-6)


@pytest.mark.parametrize("form", ["wide", "sparse", "widened", "gaps", "text", "chunks"])
def test_float32_rounding_is_known_in_any_form(form):
    X, y = with_total(60, 80 if form == "wide" else 2, np.float32)
    model = rk.RidgeRegressor("linear")
    given = {
        "sparse": sparse.csr_array(X),
        "widened": pd.DataFrame(X.astype(float)),
        "gaps": np.where(np.arange(60)[:, None] % 9, X, np.nan),
        "text": X.astype(str).astype(float),
    }.get(form, X)
    if form == "chunks":
        model.partial_fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    else:
        model.fit(given, y)
    assert model.coef_[X.shape[1] - 1] == 0


@pytest.mark.parametrize(("offset", "step"), [(1, 1e-9), (1.7e9, 128), (1e7, 1), (9e5, 1)])
def test_small_steps_that_are_no_rounding_still_count(offset, step):
    y = (np.arange(4000) % 100 == 0).astype(float)
    X = (offset + step * y)[:, None]
    assert rk.RidgeRegressor("linear", cv=3).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("degree", [3, 5])
def test_a_polynomial_with_gaps_has_its_true_held_out_error(degree):
    X, y = slow.table(30, 3)
    X[np.random.default_rng(0).random(X.shape) < 0.15] = np.nan
    model = rk.RidgeRegressor(rk.Polynomial(degree)).fit(X, y)
    terms = model.model_.predictor.leader.features(model.model_.encoding.encode(X))
    expected = slow.held_out_ridge(terms, y, model.alpha_, slow.left_out_pairs(np.arange(30)))
    assert_allclose(model.cv_error_, expected, rtol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"cv": 4}, {"loss": rk.Huber(1e6)}], ids=str)
@pytest.mark.parametrize("other", [np.arange(40) % 2, 0.1 + 0.6 * (np.arange(40) % 2), np.full(40, 3.0)])
def test_raw_powers_that_centring_makes_constant_keep_their_coefficients(other, settings):
    X, y = slow.table(40, 2)
    X = np.column_stack([X[:, 0] + 4, other])
    model = rk.RidgeRegressor(rk.Polynomial(3), alpha=5, standardize=False, **settings).fit(X, y)
    expected = slow.ridge(PolynomialFeatures(3, include_bias=False).fit_transform(X), y, 5)[0]
    assert_allclose(model.coef_, expected, atol=1e-6)


@pytest.mark.parametrize("rows", [80, 250])
def test_the_highest_degree_is_no_worse_than_the_mean(rows):
    X, y = slow.table(rows, 1)
    assert rk.RidgeRegressor(rk.Polynomial(100)).fit(X, y).cv_error_ < 1.1 * y.var()


def test_chunks_of_a_constant_column_give_the_mean():
    y = slow.table(20, 1)[1]
    model = rk.RidgeRegressor("linear").partial_fit(np.full((20, 2), 0.1), y)
    assert_allclose(model.predict([[0.1, 7.0]]), y.mean())


def test_wide_data_with_an_unpenalised_column_keeps_its_posterior():
    X, y = slow.table(20, 30)
    free, nearly = (
        rk.RidgeRegressor("linear", alpha=5, penalty={0: factor}).fit(X, y).predict(X + 1, return_std=True)[1]
        for factor in (0.0, 1e-5)
    )
    assert_allclose(free, nearly, rtol=1e-3)


def test_a_split_may_train_on_fewer_rows_than_there_are_huge_columns():
    X, y = slow.table(12, 20)
    X[:, :5] *= 1e4
    pairs = [(np.arange(3), np.arange(3, 12))]
    model = rk.RidgeRegressor("linear", alpha=10, standardize=False, cv=pairs).fit(X, y)
    assert_allclose(model.cv_error_, slow.held_out_ridge(X, y, 10, pairs), rtol=1e-5)
