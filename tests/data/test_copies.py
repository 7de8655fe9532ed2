"""Copies of a row are held out together. Rows that are equal or near by chance are not."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold

import ridgekit as rk
from ridgekit.data import loading
from ridgekit.data.loading import Loading, load_dataset
from ridgekit.data.rows import Inputs
from ridgekit.linalg.memory import Budget
from ridgekit.validation.copies import copied_units, with_one_target

TARGETS = {
    "number": lambda y: y,
    "rounded": np.round,
    "mostly zero": lambda y: np.maximum(y - 1, 0),
    "two classes": lambda y: y > 0,
    "classes": lambda y: np.array(list("abc"))[np.digitize(y, [-0.7, 0.7])],
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def units_of(X, y, capacity=12_000):
    classes = np.asarray(y).dtype.kind in "bU"
    task = "classification" if classes else "regression"
    dataset = load_dataset(Inputs(X, y), Loading(task, Budget(), lambda size: False))
    return copied_units(
        with_one_target(dataset.source.resident.block, classes), dataset.encoding, classes, capacity, 0
    )


def assert_together(units, origins):
    assert units is not None
    rows = pd.DataFrame({"unit": units, "origin": origins})
    copied = rows[rows.duplicated("origin", keep=False)]
    assert (copied.groupby("origin").unit.nunique() == 1).mean() > 0.85
    assert units.max() > 0.7 * rows.origin.nunique()


def table(random, rows=200, columns=5):
    X = random.normal(size=(rows, columns))
    return X, X[:, :3] @ [1, -0.8, 0.6][:columns] + 0.5 * random.normal(size=rows)


def stamped(X, stamps):
    return pd.DataFrame(X).add_prefix("x").assign(stamp=stamps)


CHANGES = {
    "none": lambda X, random: X,
    "rounding error": lambda X, random: X + 1e-12 * random.normal(size=X.shape),
    "jitter": lambda X, random: X + 0.02 * random.normal(size=X.shape),
    "rounding": lambda X, random: np.where(random.random((len(X), 1)) < 0.5, X.round(1), X),
    "row number": lambda X, random: np.c_[X, random.permutation(len(X))],
    "row number and jitter": lambda X, random: np.c_[random.normal(X, 0.01), np.arange(len(X))],
    "seconds": lambda X, random: np.c_[X, 1.7e9 + random.uniform(0, 1e6, len(X))],
    "date": lambda X, random: stamped(X, pd.to_datetime(random.integers(800, size=len(X)), unit="D")),
    "category": lambda X, random: stamped(random.normal(X, 0.01), np.where(X[:, 4] > 0, "a", "b")),
    "many levels": lambda X, random: stamped(random.normal(X, 0.01), (99 * X[:, 4]).astype(int).astype(str)),
    "free column": lambda X, random: np.c_[random.normal(X, 0.01), random.normal(size=len(X))],
    "free columns": lambda X, random: np.c_[random.normal(X, 0.01), random.normal(size=(len(X), 3))],
    "free category": lambda X, random: stamped(random.normal(X, 0.01), random.choice(list("uvw"), len(X))),
    "sparse": lambda X, random: sparse.csr_array(random.normal(X, 0.01) * (np.abs(X) > 0.3)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("copies", ["two", "five", "some", "resampled"])
def test_copies_are_found(random, change, target, copies):
    X, y = table(random)
    origins = {
        "two": np.arange(400) % 200,
        "five": np.arange(1000) // 5,
        "some": np.arange(250) % 200,
        "resampled": random.integers(200, size=300),
    }[copies]
    assert_together(units_of(CHANGES[change](X[origins], random), TARGETS[target](y)[origins]), origins)


@pytest.mark.parametrize(
    ("rows", "columns", "jitter", "target_jitter"),
    [
        (20, 3, 0, 0),
        (150, 1, 1e-2, 0),
        (150, 1, 1e-6, 1e-3),
        (150, 2, 1e-2, 1e-2),
        (150, 5, 0, 0.05),
        (150, 5, 0.1, 0),
        (150, 5, 0.1, 0.05),
        (50, 400, 0.3, 0.05),
        (10_000, 6, 1e-2, 1e-2),
    ],
)
def test_jitter_in_tables_of_any_shape(random, rows, columns, jitter, target_jitter):
    (X, y), origins = table(random, rows, columns), np.arange(2 * rows) % rows
    units = units_of(random.normal(X[origins], jitter), random.normal(y[origins], target_jitter))
    assert_together(units, origins)


def grid(levels, columns):
    return np.array(list(product(np.linspace(-1, 1, levels), repeat=columns)))


def test_a_copied_grid(random):
    X, origins = grid(5, 3), np.arange(250) % 125
    assert_together(units_of(X[origins], random.normal(X.sum(axis=1))[origins]), origins)


def test_copies_among_features_and_targets_that_tie_by_chance(random):
    x, origins = random.integers(80, size=(130, 1)), np.arange(260) % 130
    assert_together(units_of(x[origins], random.normal(x[:, 0], 20).round()[origins]), origins)


@pytest.mark.parametrize("noise", [0.01, 1])
def test_the_replicates_of_a_design_are_not_copies(random, noise):
    X = np.repeat(grid(3, 3), 3, axis=0)
    assert units_of(X, random.normal(X @ [1, 0.3, 0.1], noise)) is None


@pytest.mark.parametrize("target", TARGETS)
def test_rows_that_are_repeated_in_place_of_weights(random, target):
    (X, y), origins = table(random, 60), np.repeat(np.arange(60), random.integers(1, 40, 60))
    assert_together(units_of(X[origins], TARGETS[target](y)[origins], capacity=5), origins)


def test_a_tall_table_with_a_class_that_was_oversampled(random):
    X, y = table(random, 1000)
    rare = y > 2.5
    origins = np.r_[:1000, random.choice(np.flatnonzero(rare), 900)]
    assert_together(units_of(X[origins], rare[origins], capacity=5), origins)


def dependent_factors(random, rows, columns, levels):
    shares = 0.5 ** np.arange(levels)
    X = random.choice(levels, (rows, columns), p=shares / shares.sum())
    return np.c_[X, X[:, 0] + X[:, 1], X[:, 0] // 2]


FEATURES = {
    "line": lambda random: random.uniform(-2, 2, (300, 1)),
    "plane": lambda random: random.normal(size=(300, 2)),
    "curve": lambda random: np.cos(random.uniform(0, 3, (300, 1)) * np.arange(1, 6)),
    "heavy tails": lambda random: random.standard_cauchy((500, 3)),
    "grid": lambda random: grid(7, 3),
    "uneven grid": lambda random: np.array(list(product([0, 0.01, 1, 3], np.arange(9) / 4, [0, 1, 2]))),
    "number and flags": lambda random: np.c_[random.normal(size=300), random.integers(2, size=(300, 6))],
    "numbers and flags": lambda random: np.c_[
        random.normal(size=(300, 2)), random.integers(2, size=(300, 6))
    ],
    "few factors": lambda random: dependent_factors(random, 2000, 3, 5),
    "more factors": lambda random: dependent_factors(random, 1000, 6, 4),
    "categories": lambda random: pd.DataFrame(dependent_factors(random, 600, 6, 3)).astype(str),
    "blobs": lambda random: random.normal(random.normal(size=(12, 4))[np.arange(300) % 12], 0.02),
}


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("noise", [0, 0.1, 1])
def test_independent_rows_are_left_alone(random, features, target, noise):
    X = FEATURES[features](random)
    values = np.asarray(X, dtype=float)
    signal = np.arcsinh(values) @ random.normal(size=values.shape[1]) + np.sin(values[:, 0])
    y = random.normal(1.5 * (signal - signal.mean()) / signal.std(), noise)
    assert units_of(X, TARGETS[target](y)) is None


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("used", [1, 2])
def test_columns_that_the_target_ignores_make_no_copies(random, features, used):
    X = FEATURES[features](random)
    values = np.asarray(X, dtype=float)[:, :used]
    assert units_of(X, np.sin(values @ random.normal(size=values.shape[1]))) is None


def test_a_few_close_examples_of_each_class_are_not_copies(random):
    y = np.arange(160) % 40
    assert units_of(random.normal(random.normal(size=(40, 20))[y], 0.1), y.astype(str)) is None


@pytest.mark.parametrize("basis", ["auto", "kernel"])
def test_near_copies_do_not_flatter_the_error(random, basis):
    X, y = table(random, 1100)
    origins = np.arange(300) % 100
    weight = random.uniform(0.5, 2, 300)
    model = rk.RidgeRegressor(basis).fit(
        random.normal(X[origins], 0.01), random.normal(y[origins], 0.01), weight
    )
    assert np.mean((model.predict(X[100:]) - y[100:]) ** 2) < 0.4
    assert model.cv_error_ > 0.15


def test_a_column_that_differs_between_copies_does_not_flatter_the_error(random):
    (X, y), origins = table(random, 1100), np.arange(200) % 100
    copies = np.c_[random.normal(X[origins], 0.01), random.normal(size=(200, 2))]
    model = rk.RidgeRegressor().fit(copies, y[origins])
    error = np.mean((model.predict(np.c_[X[100:], random.normal(size=(1000, 2))]) - y[100:]) ** 2)
    assert error < 0.4
    assert model.cv_error_ == pytest.approx(error, rel=0.4)


def test_copies_in_a_streamed_table(random):
    X, y = table(random, 50, 100)
    frame = pd.DataFrame(random.normal(np.tile(X, (2, 1)), 0.01)).add_prefix("x").assign(y=np.tile(y, 2))
    assert rk.RidgeRegressor("linear").fit(dd.from_pandas(frame, 3), "y").cv_error_ > 0.25


@pytest.mark.parametrize("shared", ["rows", "whole groups"])
def test_copies_in_different_groups_do_not_flatter_the_error(random, shared):
    X, groups = random.normal(size=(200, 3)), np.arange(200) // 5
    y, twice = X[:, 0] + random.normal(size=200), np.tile(np.arange(200), 2)
    again = 40 + (groups if shared == "whole groups" else random.permutation(groups))
    model = rk.RidgeRegressor().fit(X[twice], y[twice], groups=np.r_[groups, again])
    assert 0.7 < model.cv_error_ < 1.5
    assert "copied rows together" in model.summary()


def test_rows_that_repeat_within_their_groups_join_no_groups(random):
    X, groups = random.integers(4, size=(150, 4)).astype(float), np.repeat(np.arange(150), 4)
    y = X[:, 0] + random.integers(3, size=150)
    assert "copied" not in rk.RidgeRegressor().fit(X[groups], y[groups], groups=groups).summary()


@pytest.mark.parametrize(("target", "jitter"), [("number", 0), ("number", 0.01), ("two classes", 0)])
@pytest.mark.parametrize("free", [1, 3])
def test_copies_that_agree_in_one_column_alone(random, target, jitter, free):
    (X, y), origins = table(random, 150, 1), np.arange(300) % 150
    copies = np.c_[random.normal(X[origins], jitter), random.normal(size=(300, free))]
    assert_together(units_of(copies, TARGETS[target](y)[origins]), origins)


@pytest.mark.parametrize("targets", [["y"], ["y", "sometimes"]])
def test_copies_in_a_stream_that_is_longer_than_its_sample(random, targets, monkeypatch):
    monkeypatch.setattr(loading, "_sample_size", lambda *_: 100)
    (X, y), origins = table(random, 150, 100), random.permutation(600) % 150
    frame = pd.DataFrame(random.normal(X[origins], 0.01)).add_prefix("x").assign(y=y[origins])
    frame = frame.assign(sometimes=frame.y.where(origins > 10))[[*frame.columns[:100], *targets]]
    model = rk.RidgeRegressor("linear").fit(dd.from_pandas(frame, 3), targets)
    assert model.cv_error_ > 0.4  # 0.15 if they are predicted from each other
    assert "copied rows together" in model.summary()
    assert np.isfinite(model.predict_interval(frame)).all()


def test_an_explicit_cv_keeps_copies_together_or_says_that_it_does_not(random):
    (X, y), origins = table(random, 60, 40), np.arange(180) % 60
    assert rk.RidgeRegressor("linear", cv=5).fit(X[origins], y[origins]).cv_error_ > 0.4
    for cv in ("loo", "gcv", KFold(4)):
        with pytest.warns(rk.RidgekitWarning, match="copies"):
            rk.RidgeRegressor("linear", cv=cv).fit(X[origins], y[origins])
    apart = list(GroupKFold(4).split(origins, groups=origins))
    assert "copies" not in rk.RidgeRegressor("linear", cv=apart).fit(X[origins], y[origins]).summary()


@pytest.mark.parametrize("target", ["rounded", "two classes", "classes"])
@pytest.mark.parametrize(
    ("rows", "copies", "jitter", "flags"), [(1000, 2, 1e-3, 0), (150, 4, 1e-2, 0), (600, 3, 3e-3, 1)]
)
def test_copies_along_one_column_that_lie_among_other_rows(random, target, rows, copies, jitter, flags):
    x, origins = random.normal(size=rows), np.arange(copies * rows) % rows
    X = np.c_[random.normal(x[origins], jitter), random.integers(2, size=(rows, flags))[origins]]
    units = units_of(X, TARGETS[target](random.normal(np.sin(2 * x)))[origins])
    assert (units == units[origins]).mean() > 0.85 and units.max() > 15


def test_such_copies_do_not_flatter_the_error(random):
    x, origins = random.normal(size=3000), np.arange(300) % 150
    y = np.round(random.normal(np.sin(2 * x), 0.7))
    model = rk.RidgeRegressor().fit(random.normal(x[origins], 1e-3)[:, None], y[origins])
    assert model.cv_error_ == pytest.approx(np.mean((model.predict(x[150:, None]) - y[150:]) ** 2), rel=0.3)


@pytest.mark.parametrize("kind", ["rough signal", "repeated measurements", "long tail"])
def test_neighbours_that_only_agree_or_only_bunch_are_not_copies(random, kind):
    x = random.lognormal(0, 3, 1000) if kind == "long tail" else random.normal(size=1000)
    x = random.normal(x[np.arange(1000) % 250], 1e-3) if kind == "repeated measurements" else x
    y = np.sin(300 * x) if kind == "rough signal" else random.normal(np.sin(x), 2)
    assert units_of(x[:, None], y > 0) is None


@pytest.mark.parametrize("decimals", [0, 1, 12])
@pytest.mark.parametrize("dated", [False, True])
def test_many_subjects_that_were_measured_twice_are_not_copies(dated, decimals):
    random, subject = np.random.default_rng(0), np.arange(400) % 200
    x = random.normal(size=400)
    table = pd.DataFrame({"subject": [f"s{k}" for k in subject]})
    table["x"] = pd.Timestamp("2020") + pd.to_timedelta((30 * x).round(), "D") if dated else x
    y = random.normal(0, 5, 200)[subject] + x + random.normal(0, 0.5, 400)
    assert rk.RidgeRegressor("linear").fit(table, y.round(decimals)).cv_error_ < 1


@pytest.mark.parametrize("edited", [0.03, 0.1, 0.3])
def test_copies_under_one_level_are_found_though_some_targets_were_edited(edited):
    random = np.random.default_rng(0)
    record = random.permutation(np.arange(1200) % 600)
    y = (random.normal(size=600)[record] + (random.random(1200) < edited)).round(1)
    table = pd.DataFrame({"key": [f"k{k}" for k in record], "stamp": random.random(1200).cumsum()})
    assert rk.RidgeRegressor("linear").fit(table, y).cv_error_ > 0.9 * y.var()
