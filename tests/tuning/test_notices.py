"""What a fit and a prediction say about the rows, and that they say nothing about ordinary ones."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import slow
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.signal import lfilter

import ridgekit as rk


def said(action, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action(*arguments, **options)
    ours = [one for one in caught if one.category is rk.RidgekitWarning]
    assert all(one.filename == __file__ for one in ours)
    return [str(one.message) for one in ours]


def linear(**settings):
    return rk.RidgeRegressor("linear", **settings)


@pytest.fixture(params=[4, 150])
def cars(request):
    random = np.random.default_rng(0)
    make, days = np.arange(600) % request.param, random.integers(900, size=600)
    frame = pd.DataFrame({"miles": random.normal(size=600), "seats": random.integers(1, 4, 600)})
    frame = frame.assign(make=[f"m{k}" for k in make], sold=days.astype("M8[D]"))
    return frame, frame.miles + make % 4 + random.normal(size=600)


@pytest.mark.parametrize(
    ("column", "value", "what"),
    [
        ("miles", 1e3, "far outside"),
        ("miles", np.nan, "gap"),
        ("make", "other", "level"),
        ("make", None, "gap"),
        ("sold", pd.NaT, "gap"),
        ("sold", pd.Timestamp("2100-01-01"), "far outside"),
    ],
)
def test_one_warning_names_the_column_through_every_interface(cars, column, value, what, tmp_path):
    frame, y = cars
    model, new = linear().fit(frame, y), frame.copy()
    new.loc[[3, 500], column] = value
    new.to_parquet(tmp_path / "new.parquet")
    model.save(tmp_path / "m")
    for table in (new, pl.from_pandas(new), tmp_path / "new.parquet", dd.from_pandas(new, 3)):
        (message,) = said(model.predict, table)
        assert f"column {column!r}" in message and what in message and "2 rows" in message
    assert said(rk.load(tmp_path / "m").predict_interval, new) == [message]
    assert said(rk.RidgeClassifier("linear").fit(frame, y > 1).predict_proba, new) == [message]
    assert not said(model.predict, frame)


def test_a_new_gap_is_filled_with_the_mean_and_the_input_is_left_alone():
    X, y = slow.table(50, 2)
    model, new = linear().fit(X, y), np.array([[np.nan, 1], [X[:, 0].mean(), 1]])
    assert len(said(model.predict, new, return_std=True)) == 1
    with pytest.warns(rk.RidgekitWarning, match="'x0' has a gap"):
        assert_allclose(*model.predict(new))
    assert np.isnan(new[0, 0])


@pytest.mark.parametrize("noise", ["normal", "laplace", "exponential"])
def test_ordinary_rows_raise_nothing(noise):
    for random in map(np.random.default_rng, range(30)):
        X = random.normal(size=(600, 3))
        y = X[:, 0] + getattr(random, noise)(size=600)
        for rows in (np.arange(100), np.argsort(y[:100])):
            assert not said((model := linear()).fit, X[rows], y[rows])
            assert not said(rk.RidgeClassifier("linear").fit, X[rows], y[rows] > 0.5)
        assert not said(model.predict, X)


@pytest.mark.parametrize("settings", [{}, {"loss": "huber"}, {"cv": 5}])
@pytest.mark.parametrize("rows", [25, 2000])
def test_a_wild_target_is_named_by_its_row(settings, rows):
    X, y = slow.table(rows, 3)
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(price=y)
    frame.loc[[2, 11], "price"] = np.nan, 9999
    model = linear(**settings)
    assert any(
        "'price'" in line and "row 12 (counting from 1" in line for line in said(model.fit, frame, "price")
    )
    assert "row 12" in model.summary() and "9999" not in model.summary()


def test_a_far_target_that_the_columns_explain_is_not_wild():
    X = slow.table(200, 1)[0]
    X[5] = 300
    assert not said(linear().fit, X, 2 * X[:, 0] + 0.01 * np.sin(np.arange(200) ** 2))


@pytest.mark.parametrize("estimator", [rk.RidgeRegressor, rk.RidgeClassifier])
def test_residuals_in_series_point_to_time(estimator):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 2))
    y = X[:, 0] + lfilter([1], [1, -0.9], random.normal(size=500))
    y = y if estimator is rk.RidgeRegressor else y > 0
    (message,) = said(estimator("linear").fit, X, y)
    assert "in series" in message and "time=" in message
    assert not said((model := estimator("linear")).fit, X, y, time=np.arange(500))
    assert "forward in time" in model.summary()


@pytest.mark.parametrize("way", ["streamed", "partial_fit"])
def test_ranges_and_wild_targets_come_from_all_rows_of_a_stream(way, tmp_path):
    X, y = slow.table(200_000, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    frame.loc[777, "a"], frame.loc[[777, 150_000], "y"] = 100, (0, 1e6)
    frame.to_parquet(tmp_path / "t.parquet")
    model = linear(memory="1MB")
    if way == "streamed":
        assert any("row 150001" in line for line in said(model.fit, tmp_path / "t.parquet", "y"))
    else:
        model.partial_fit(frame, "y")
    assert not said(model.predict, frame)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_rare_events_are_not_wild(loss):
    for random in map(np.random.default_rng, range(10)):
        claims = (random.random(300) < 0.015) * random.exponential(900, 300)
        assert not said(linear(loss=loss).fit, random.normal(size=(300, 2)), claims + (np.arange(300) == 0))


def test_several_wild_rows_of_a_later_target_are_named():
    X, y = slow.table(300, 3, targets=10)
    y[[4, 50, 90, 200, 250], 9] = 9999
    assert any("'y9'" in line and "rows 5, 51, 91, 201, 251" in line for line in said(linear().fit, X, y))


def test_a_column_that_was_constant_and_now_differs_is_named():
    X, y = slow.table(100, 2)
    frame = pd.DataFrame(X, columns=[*"ab"]).assign(dose=0.1, unused=0.0)
    model = linear().fit(frame, y)
    assert not said(model.predict, frame.astype("float32"))
    for column in ("dose", "unused"):
        (message,) = said(model.predict, frame.assign(**{column: 0.2}))
        assert f"{column!r} has another value" in message


@pytest.mark.parametrize("value", [500, 0])
def test_a_far_value_in_a_sparse_matrix_is_named(value):
    X, y = slow.table(300, 3)
    X = np.c_[X * (X > 0.5), 100 + X[:, 0] ** 2]
    model, new = linear().fit(sparse.csr_array(X), y), X.copy()
    new[[1, 2], 3] = value
    assert not said(model.predict, sparse.csr_array(X))
    (message,) = said(model.predict, sparse.csr_array(new))
    assert "'x3' has a value far outside the training range in 2 rows" in message
    assert said(model.predict, new) == [message]


def test_new_words_and_counts_of_rare_words_are_ordinary():
    random = np.random.default_rng(0)
    counts = sparse.csr_array(random.poisson(3 / np.arange(1, 1001), (600, 1000)))
    assert not said(linear().fit(counts[:200], random.normal(size=200)).predict, counts[200:])


@pytest.mark.parametrize("shop", ["named", "named, some days closed", "numbered"])
def test_series_that_a_panel_interleaves_point_to_time(shop):
    random = np.random.default_rng(0)
    walks = random.normal(size=(100, 6)).cumsum(axis=0)
    day, number = np.divmod(np.arange(600), 6)
    frame = pd.DataFrame(
        {"day": day, "shop": number if shop == "numbered" else np.array([*"uvwxyz"])[number]}
    )
    frame = frame.assign(y=(walks - walks.mean(axis=1, keepdims=True)).ravel())
    (message,) = said(linear().fit, frame[random.random(600) > 0.2 * ("closed" in shop)], "y")
    assert "in series" in message


def test_a_table_that_is_merely_sorted_has_no_series():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 2))
    y = X[:, 1] + 2 * X[:, 0] ** 2 + random.normal(size=600)
    for rows in (np.argsort(X[:, 0]), np.argsort(y.round()), np.roll(np.argsort(y), 1)):
        assert not said(linear().fit, X[rows], y[rows])
    rows = np.lexsort((y > 2, np.arange(600) // 300))
    assert not said(rk.RidgeClassifier("linear").fit, X[rows], y[rows] > 2)
    X[:, 0].sort()
    assert said(linear().fit, X, X[:, 1] + random.normal(size=600).cumsum())


def test_partial_fit_warns_once_of_each_thing():
    X, y = slow.table(300, 2)
    y[150] = 9999
    model = linear()
    assert said(model.partial_fit, X[:100], y[:100], np.arange(100) != 3) == [
        "Left out 1 row with a weight of zero."
    ]
    assert not said(model.partial_fit, X[100:200], y[100:200])
    with pytest.warns(rk.RidgekitWarning, match="far from what the other rows suggest"):
        model.predict(X)
    assert not said(model.partial_fit(X[200:], y[200:]).predict, X)
