"""Inputs on which ridge libraries go wrong silently, and published values."""

import json

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from scipy import sparse
from shared_data import shared
from sklearn.metrics import r2_score

import ridgekit as rk

YEAR_IN_MILLISECONDS = 3.15e10
BASES = ["linear", "polynomial", "spline", "rbf", "kernel", "auto"]


def mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("cv", ["loo", 5, "gcv", "evidence"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("place", [0, 2, 5])
def test_a_column_of_timestamps(random, cv, standardize, place):
    X, y = slow.table(400, 5, noise=0.1)
    time = random.uniform(size=400)
    X, y = np.insert(X, place, 1.7e12 + YEAR_IN_MILLISECONDS * time, axis=1), y + time
    model = rk.RidgeRegressor("linear", cv=cv, standardize=standardize).fit(X[:200], y[:200])
    assert mse(model, X[200:], y[200:]) < 0.0125


@pytest.mark.parametrize("rows", [12, 40])
def test_timestamps_beside_unit_columns_are_exact_when_wide_or_tall(random, rows):
    X, y = slow.table(rows, 20)
    X[:, 3] = 1.7e12 + YEAR_IN_MILLISECONDS * random.uniform(size=rows)
    X[:, 7] *= 1e7
    model = rk.RidgeRegressor("linear", alpha=0.7, standardize=False).fit(X, y)
    assert_allclose(model.predict(X), slow.exact_ridge(X, y, 0.7)(X), atol=1e-8)
    assert model.cv_predictions_[0] == pytest.approx(slow.exact_ridge(X[1:], y[1:], 0.7)(X[:1])[0], rel=1e-7)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_sparse_matrix_with_one_large_column(standardize):
    X, y = slow.table(300, 30)
    X[np.abs(X) < 1] = 0
    X[:, 4] *= 1e5
    fits = [
        rk.RidgeRegressor("linear", cv=5, standardize=standardize).fit(table, y)
        for table in (X, sparse.csr_matrix(X))
    ]
    assert_allclose(fits[1].predict(X), fits[0].predict(X), atol=1e-7)


def test_degree_14_in_calendar_years(random):
    x = np.linspace(1990, 2020, 62)[:, None]
    y = np.sin((x[:, 0] - 1990) / 3) + 0.1 * random.normal(size=62)
    model = rk.RidgeRegressor(rk.Polynomial(14)).fit(x, y)
    assert 0.004 < mse(model, x, y) < 0.012
    z = (x - x.mean()) / x.std()
    pairs = slow.left_out_pairs(np.arange(62))
    assert_allclose(
        model.cv_errors_, slow.held_out_ridge(z ** np.arange(1, 15), y, model.alpha_, pairs), rtol=1e-6
    )


@pytest.mark.parametrize("alpha", [1e-6, 1.0, 1e12])
def test_the_penalty_is_on_raw_monomials_without_standardising(random, alpha):
    x = np.arange(1990, 2021)[:, None]
    y = np.sin((x[:, 0] - 1990) / 3) + 0.1 * random.normal(size=31)
    powers = np.array([[int(year) ** k for k in range(1, 15)] for year in x[:, 0]], dtype=object)
    model = rk.RidgeRegressor(rk.Polynomial(14), alpha=alpha, standardize=False).fit(x, y)
    assert_allclose(model.predict(x), slow.exact_ridge(powers, y, alpha)(powers), atol=1e-5)


@pytest.mark.parametrize(
    "basis", [rk.Kernel("gaussian", 5.0), rk.Kernel("gaussian", "shared"), "rbf", "spline", "auto"]
)
def test_offsets_in_x_and_y_change_nothing(random, basis):
    x = np.round(random.uniform(0, 60, (300, 1)) * 1024) / 1024
    y = np.sin(x[:, 0] / 5) + 0.1 * random.normal(size=300)
    plain = rk.RidgeRegressor(basis, standardize=basis == "auto").fit(x[:150], y[:150])
    moved = rk.RidgeRegressor(basis, standardize=basis == "auto").fit(x[:150] + 1.7e9, y[:150] + 1000)
    assert mse(plain, x[150:], y[150:]) < 0.014
    assert_allclose(moved.predict(x + 1.7e9) - 1000, plain.predict(x), atol=1e-3)


@pytest.mark.parametrize("columns", [1, 400])
def test_float32_gives_the_float64_result(random, columns):
    X = (1.7e9 + random.uniform(0, 3000, (200, columns))).astype(np.float32)
    y = (X[:, 0].astype(float) - 1.7e9) / 300 + 0.1 * random.normal(size=200)
    narrow, wide = (rk.RidgeRegressor("linear").fit(table, y) for table in (X, X.astype(float)))
    assert_allclose(narrow.predict(X), wide.predict(X.astype(float)), atol=1e-6)


@pytest.mark.parametrize("alpha", [1e-10, 1e-6, 0])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_level_seen_once(alpha, grouped):
    X, y = slow.table(50, 2, noise=0.4)
    X = np.hstack([X, np.eye(4)[np.r_[3, 2, np.arange(48) % 2]]])
    units = np.arange(50) // (2 if grouped else 1)
    model = rk.RidgeRegressor("linear", alpha=alpha, standardize=False).fit(
        X, y, groups=units if grouped else None
    )

    def predict(train, test):
        return slow.exact_ridge(X[train], y[train], alpha or 1e-40)(X[test])

    assert_allclose(model.cv_errors_, slow.held_out(predict, y, slow.left_out_pairs(units)), rtol=1e-7)
    assert model.cv_error_ == pytest.approx(np.mean((model.cv_predictions_ - y) ** 2))


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("scale", [100, 1e-3])
def test_alpha_follows_the_units(standardize, scale):
    X, y = slow.table(100, 80, noise=4)
    plain, scaled = (rk.RidgeRegressor("linear", standardize=standardize).fit(X * s, y) for s in (1, scale))
    assert plain.cv_results_["alpha"].min() < plain.alpha_ < plain.cv_results_["alpha"].max()
    assert_allclose(scaled.predict(X * scale), plain.predict(X), atol=1e-8)


@pytest.mark.parametrize("basis", BASES)
def test_units_and_origins_change_nothing_else(basis):
    X, y = slow.table(120, 3, noise=0.3)
    y = y + np.sin(2 * X[:, 0])
    other = X * [1e3, 1e-4, 7] + [5, 0, -300]
    plain, scaled = rk.RidgeRegressor(basis).fit(X, y), rk.RidgeRegressor(basis).fit(other, y * 1e-6 + 1e-4)
    assert_allclose((scaled.predict(other) - 1e-4) * 1e6, plain.predict(X), atol=1e-5)
    assert_allclose(
        (np.array(scaled.predict_interval(other)) - 1e-4) * 1e6, plain.predict_interval(X), atol=1e-4
    )
    assert scaled.cv_error_ * 1e12 == pytest.approx(plain.cv_error_, rel=1e-5)


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_a_zero_weight_is_an_absent_row(basis):
    X, y = slow.table(40, 3)
    weight = np.r_[0, np.ones(39)]
    with_row = rk.RidgeRegressor(basis, scoring="r2").fit(np.vstack([[np.inf] * 3, X[1:]]), y, weight)
    assert_allclose(
        with_row.predict(X), rk.RidgeRegressor(basis, scoring="r2").fit(X[1:], y[1:]).predict(X), atol=1e-8
    )


def test_a_negative_weight_is_refused_by_its_row():
    with pytest.raises(rk.RidgekitError, match=r"row 7 .* -1"):
        rk.RidgeRegressor().fit(*slow.table(20, 2), sample_weight=np.where(np.arange(20) == 7, -1, 1))


@pytest.mark.parametrize("columns", [1, 5, 100])
@pytest.mark.parametrize("classes", [2, 3])
def test_random_labels_score_as_chance(columns, classes):
    X, _ = slow.table(240, columns)
    model = rk.RidgeClassifier("linear", scoring="accuracy").fit(X, np.arange(240) % classes)
    assert abs(model.cv_score_ - 1 / classes) < 0.1
    assert abs(1 - model.cv_error_ - 1 / classes) < 0.1


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_groups_are_held_out_whole(random, basis):
    groups = np.repeat(np.arange(30), 6)
    X = random.normal(size=(30, 40))[groups] + 0.05 * random.normal(size=(180, 40))
    y = random.normal(size=30)[groups]
    assert rk.RidgeRegressor(basis, cv="loo").fit(X, y).cv_error_ < 0.1 * y.var()
    assert rk.RidgeRegressor(basis).fit(X, y).cv_error_ > 0.8 * y.var()  # found as near-copies
    assert rk.RidgeRegressor(basis).fit(X, y, groups=groups).cv_error_ > 0.8 * y.var()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_copied_rows_are_held_out_together(container):
    X, y = slow.table(50, 100, noise=2)
    once = rk.RidgeRegressor("linear").fit(X, y)
    twice = rk.RidgeRegressor("linear").fit(container(np.vstack([X, X])), np.r_[y, y])
    assert twice.cv_error_ == pytest.approx(once.cv_error_, rel=1e-5)
    assert_allclose(twice.coef_, once.coef_, atol=1e-2)
    assert rk.RidgeRegressor("linear", cv="loo").fit(np.vstack([X, X]), np.r_[y, y]).cv_error_ < 1e-6


@pytest.mark.parametrize("flipped", [0, 0.1])
@pytest.mark.parametrize("basis", ["polynomial", "auto"])
def test_replicates_are_not_copies(random, flipped, basis):
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X = np.repeat(cells, 100, axis=0)
    flips = random.uniform(size=400) < flipped
    model = rk.RidgeClassifier(basis).fit(X, X[:, 0] ^ X[:, 1] ^ flips)
    assert model.predict(cells).tolist() == [0, 1, 1, 0]
    assert model.cv_error_ == pytest.approx(flips.mean(), abs=0.01)


@pytest.mark.parametrize("rows", [30, 300])
def test_the_middle_class_is_not_hidden(random, rows):
    y = np.arange(rows) % 3
    X = 6.0 * y[:, None] + random.normal(size=(rows, 1))
    model = rk.RidgeClassifier("linear").fit(X, y)
    assert model.score(X, y) > 0.96
    assert model.cv_error_ < 0.04


def test_columns_are_matched_by_name():
    X, y = slow.table(50, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = rk.RidgeRegressor("linear").fit(frame, y)
    assert_allclose(model.predict(frame[["c", "a", "b"]].assign(other=1)), model.predict(X))
    with pytest.raises(rk.RidgekitError, match="'b'"):
        model.predict(frame[["a", "c"]])


@pytest.mark.parametrize("seed", range(4))
def test_the_default_extrapolates_a_line(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 10, (200, 1))
    model = rk.RidgeRegressor().fit(x, 3 * x[:, 0] + random.normal(size=200))
    assert model.predict([[20]])[0] == pytest.approx(60, abs=2)


def test_a_row_far_outside_gets_a_sane_prediction_and_a_wide_interval(random):
    x = random.uniform(-2, 2, (200, 1))
    model = rk.RidgeRegressor().fit(x, x[:, 0] ** 4 + 0.1 * random.normal(size=200))
    assert abs(model.predict([[100]])[0]) < 200
    low, high = model.predict_interval([[0], [5]])
    assert (high - low)[1] > 10 * (high - low)[0]


@pytest.mark.parametrize(
    ("estimator", "X", "y", "cause"),
    [
        (rk.RidgeRegressor, [[1.0]], [1.0], "1 sample"),
        (rk.RidgeClassifier, [[1.0], [2.0]], ["a", "a"], "one class"),
        (rk.RidgeRegressor, [[1.0, 2], [2, np.inf]], [1, 2], "column 1, row 1 .* infinite"),
        (rk.RidgeRegressor, [[1.0], [2.0]], [1, np.inf], "infinite in row 1"),
    ],
)
def test_degenerate_tables_are_refused_by_their_cause(estimator, X, y, cause):
    with pytest.raises(rk.RidgekitError, match=cause):
        estimator().fit(X, y)


@pytest.mark.parametrize("basis", BASES)
def test_degenerate_tables_that_can_be_fitted(basis):
    X, y = slow.table(30, 2, noise=0.1)
    two = rk.RidgeRegressor(basis).fit([[0.0], [1.0]], [0.0, 2.0])
    assert two.predict([[0.5]])[0] == pytest.approx(1, abs=0.6)
    constant = rk.RidgeRegressor(basis).fit(X, np.full(30, 0.1))
    assert_allclose(constant.predict(X), 0.1)
    assert_allclose(constant.predict_interval(X), 0.1)
    assert_allclose(
        rk.RidgeRegressor(basis).fit(np.ones((30, 2)), y).predict(np.ones((1, 2))), y.mean(), atol=1e-6
    )
    padded = np.column_stack([X, X[:, 0], np.full(30, 0.3)])
    assert r2_score(y, rk.RidgeRegressor(basis).fit(padded, y).predict(padded)) > 0.95


@pytest.mark.parametrize(("rows", "repeats"), [(10, 1), (40, 2), (10, 2)])
def test_least_squares_has_the_minimum_norm(rows, repeats):
    X, y = slow.table(rows, 15)
    X = np.tile(X, repeats)
    model = rk.RidgeRegressor("linear", alpha=0, standardize=False).fit(X, y)
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ y, atol=1e-9)
    pairs = slow.left_out_pairs(np.arange(rows))
    assert_allclose(model.cv_errors_, slow.held_out_ridge(X, y, 0, pairs), rtol=1e-7)


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(name, standardize):
    certified = json.loads(shared("nist/certified.json").read_text())[name]
    frame = pd.read_csv(shared(f"nist/{name}.csv"))
    basis = "linear" if name == "Longley" else rk.Polynomial(certified["degree"])
    model = rk.RidgeRegressor(
        basis, alpha=0, standardize=standardize, fit_intercept=certified["intercept"]
    ).fit(frame, "y")
    first = not certified["intercept"]
    assert_allclose(
        np.r_[model.intercept_, model.coef_][first:], np.array(certified["coef"], float), rtol=1e-7
    )
    assert_allclose(
        np.r_[model.intercept_std_, model.coef_std_][first:],
        np.array(certified["sd"], float),
        rtol=1e-6,
        atol=1e-8,
    )


@pytest.mark.parametrize(
    ("alpha", "slopes", "error"),
    [
        (0, [0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267], 0.521),
        (24, [0.420, 0.238, -0.046, 0.162, 0.227, 0.000, 0.040, 0.133], 0.492),
    ],
)
def test_prostate_as_in_the_elements_of_statistical_learning(alpha, slopes, error):
    frame = pd.read_csv(shared("tables/prostate.csv"))
    train, y, X = frame.pop("train"), frame.pop("lpsa"), (frame - frame.mean()) / frame.std()
    model = rk.RidgeRegressor("linear", alpha=alpha, standardize=False).fit(X[train], y[train])
    assert_allclose(model.coef_, slopes, atol=0.003)
    assert mse(model, X[~train], y[~train]) == pytest.approx(error, abs=0.003)
    assert model.path_["df"][0] == pytest.approx(5 if alpha else 8, abs=0.05)
