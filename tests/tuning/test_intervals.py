"""Intervals cover the rows that users bring, and not only those that resemble held-out ones."""

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose

import ridgekit as rk

pytestmark = pytest.mark.filterwarnings("ignore::ridgekit.RidgekitWarning")


def covered(model, X, y, level=0.9, **options):
    low, high = model.predict_interval(X, level, **options)
    return np.asarray((low <= y) & (y <= high))


def seeds(count):
    return map(np.random.default_rng, range(count))


def clinics(random, count, patients, prefix):
    clinic = np.repeat(np.arange(count), patients)
    X = np.c_[random.normal(size=(count, 2))[clinic], random.normal(size=len(clinic))]
    y = X.sum(axis=1) + random.normal(size=count)[clinic] + 0.2 * random.normal(size=len(clinic))
    return pd.DataFrame(X, columns=[*"abc"]).assign(clinic=[f"{prefix}{k}" for k in clinic]), y, clinic


@pytest.mark.parametrize("basis", ["linear", rk.Kernel("matern52", 3.0)])
@pytest.mark.parametrize("columns", [[*"abc"], [*"abc", "clinic"]])
def test_new_groups_are_covered_without_waste(basis, columns):
    shares, widths = [], []
    for random in seeds(8):
        (X, y, clinic), (new, truth, _) = clinics(random, 40, 6, "old"), clinics(random, 300, 1, "new")
        model = rk.RidgeRegressor(basis).fit(X[columns], y, groups=clinic)
        shares.append(covered(model, new, truth).mean())
        widths.append(-np.median(np.subtract(*model.predict_interval(new))))
    assert 0.86 < np.mean(shares) < 0.96
    assert max(widths) < 6  # the noise alone needs 3.4


@pytest.mark.parametrize("rows", [200, 1000])
def test_a_mostly_zero_target_is_covered_at_every_height_and_never_below_zero(rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows + 3000, 3))
    y = (X[:, 0] + X[:, 1] + 0.5 * random.normal(size=len(X)) > 1) * random.exponential(80, len(X))
    model = rk.RidgeRegressor("linear").fit(X[:rows], y[:rows])
    thirds = covered(model, X[rows:], y[rows:])[np.argsort(model.predict(X[rows:]))].reshape(3, -1)
    assert thirds.mean(axis=1).min() > 0.85
    low, high = model.predict_interval(5 * X)
    assert model.predict(X).min() < 0 == low.min() and (low <= high).all()


def test_a_share_stays_within_its_whole_but_a_trend_may_pass_it():
    X, y = slow.table(300, 2)
    low, high = rk.RidgeRegressor("linear").fit(X, 1 / (1 + np.exp(-3 * y))).predict_interval(X, 0.99)
    assert (low.min(), high.max()) == (0, 1)
    x = np.linspace(3, 97, 80)[:, None]
    assert covered(rk.RidgeRegressor("linear").fit(x, x[:, 0] + np.sin(x[:, 0] ** 2)), [[140.0]], 140).all()


@pytest.mark.parametrize("scale", [1, 1e5])
@pytest.mark.parametrize("precisions", [True, False])
def test_uneven_weights_cover_rows_whether_or_not_their_weights_are_given(scale, precisions):
    random = np.random.default_rng(0)
    X, weight = random.normal(size=(4000, 3)), np.exp(2 * random.normal(size=4000))
    y = X[:, 0] + random.normal(size=4000) * weight ** (-0.5 * precisions)
    model = rk.RidgeRegressor("linear").fit(X[:1000], y[:1000], scale * weight[:1000])
    assert covered(model, X, y).mean() == pytest.approx(0.9, abs=0.03)
    by_weight = covered(model, X, y, sample_weight=scale * weight)[np.argsort(weight)].reshape(4, -1)
    assert_allclose(by_weight.mean(axis=1), 0.9, atol=0.04)


def test_weights_for_intervals_may_be_a_column_of_a_frame_or_a_file(tmp_path):
    X, y = slow.table(200, 2)
    frame = pd.DataFrame(X, columns=[*"ab"]).assign(y=y, w=np.linspace(0.1, 9, 200))
    frame.to_parquet(tmp_path / "t.parquet")
    model = rk.RidgeRegressor("linear").fit(frame[[*"aby"]], "y")
    expected = model.predict_interval(frame, sample_weight=frame.w)
    for table in (frame, tmp_path / "t.parquet"):
        assert_allclose(model.predict_interval(table, sample_weight="w"), expected)
    low, high = model.predict_interval(X[[0, 0, 0]], sample_weight=[1, 4, 0])
    assert (high - low)[0] / (high - low)[1] == pytest.approx(2, abs=0.1) and np.isinf(high[2])
    with pytest.raises(rk.RidgekitError, match="3 rows"):
        model.predict_interval(X[:3], sample_weight=[1, 2])


@pytest.mark.parametrize("level", [0.9, 0.99])
def test_a_level_that_few_rows_cannot_show_is_widened(level):
    shares = []
    for random in seeds(40):
        X = random.normal(size=(515, 1))
        y = X[:, 0] + random.standard_t(4, 515)
        shares.append(covered(rk.RidgeRegressor("linear").fit(X[:15], y[:15]), X[15:], y[15:], level).mean())
    assert np.mean(shares) > level - (1 - level) / 4


@pytest.mark.parametrize(
    "basis", ["linear", "polynomial", "spline", "rbf", rk.Kernel("gaussian", 0.5), "auto"]
)
@pytest.mark.parametrize("curve", [np.exp, np.tanh, np.positive])
def test_rows_outside_the_range_are_covered(basis, curve):
    random = np.random.default_rng(1)
    x, new = (
        random.uniform(-2, 2, (150, 1)),
        random.uniform(2, 3, (200, 1)) * random.choice([-1, 1], (200, 1)),
    )
    model = rk.RidgeRegressor(basis).fit(x, curve(x[:, 0]) + 0.05 * random.normal(size=150))
    assert covered(model, new, curve(new[:, 0]) + 0.05 * random.normal(size=200)).mean() > 0.8


def test_a_true_line_and_a_wide_table_are_not_doubted_for_nothing():
    X, y = slow.table(300, 2)
    widths = -np.subtract(*rk.RidgeRegressor("linear").fit(X, y).predict_interval([[0, 0], [6, 0]]))
    assert widths[1] < 1.5 * widths[0]
    X, y = slow.table(560, 800)
    model = rk.RidgeRegressor("linear").fit(X[:60], y[:60], groups=np.arange(60) // 2)
    assert 0.8 < covered(model, X[60:], y[60:]).mean() < 0.98


@pytest.mark.parametrize("basis", ["linear", rk.Polynomial(2)])
@pytest.mark.parametrize("shared", [0, 0.9])
def test_new_gaps_and_levels_are_covered(basis, shared):
    random = np.random.default_rng(0)
    X = (1 - shared) ** 0.5 * random.normal(size=(1500, 3)) + shared**0.5 * random.normal(size=(1500, 1))
    kind, days = random.integers(6, size=1500), random.integers(200, size=1500)
    y = X.sum(axis=1) + kind + days / 50 + 0.2 * random.normal(size=1500)
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(kind=[f"k{k}" for k in kind], day=days.astype("M8[D]"))
    model = rk.RidgeRegressor(basis).fit(frame[:600], y[:600])
    for unknown in [
        {"a": np.nan},
        dict.fromkeys("abc", np.nan),
        {"kind": "new"},
        {"kind": None},
        {"day": pd.NaT},
    ]:
        assert covered(model, frame[600:].assign(**unknown), y[600:]).mean() > 0.84, unknown


def sales(random, walk):
    weeks = pd.date_range("2021-01-01", periods=125, freq="7D")
    sold = (
        random.uniform(200, 900, (6, 1))
        + random.normal(0, walk, (6, 125)).cumsum(1)
        + random.normal(0, 8, (6, 125))
    )
    table = pd.DataFrame(
        {"shop": np.repeat([*"abcdef"], 125), "week": np.tile(weeks, 6), "sold": sold.ravel()}
    )
    return table[table.week < weeks[100]], table[table.week >= weeks[100]]


@pytest.mark.parametrize("time", [None, "week"])
@pytest.mark.parametrize("walk", [0, 8])
def test_later_dates_are_covered_and_their_error_is_stated(time, walk):
    shares, ratios = [], []
    for random in seeds(10):
        past, future = sales(random, walk)
        model = rk.RidgeRegressor("linear").fit(past, "sold", time=time)
        shares.append(covered(model, future, future.sold).mean())
        ratios.append(model.later_error_ / np.mean((model.predict(future) - future.sold) ** 2))
    assert 0.8 < np.mean(shares) < 0.98
    assert 0.7 < np.median(ratios) < 1.4
    assert "On later dates" in model.summary()


def test_the_default_stays_sane_after_its_training_period():
    past, future = sales(np.random.default_rng(100), 8)
    model = rk.RidgeRegressor().fit(past, "sold")
    assert np.mean((model.predict(future) - future.sold) ** 2) ** 0.5 < 60  # the last known value has 31
    assert covered(model, future, future.sold).mean() > 0.8


def test_one_large_group_does_not_decide_the_intervals():
    shares = []
    for random in seeds(20):
        group = np.r_[np.zeros(800, int), 1 + np.arange(200) // 4, 51 + np.arange(500)]
        X = random.normal(size=(1500, 2))
        y = X[:, 0] + random.normal(size=551)[group] + 0.3 * random.normal(size=1500)
        model = rk.RidgeRegressor("linear").fit(X[:1000], y[:1000], groups=group[:1000])
        shares.append(covered(model, X[1000:], y[1000:]).mean())
    assert np.mean(shares) > 0.86


def test_a_falling_line_may_pass_zero_outside_the_range_but_a_price_may_not():
    random = np.random.default_rng(0)
    x, new = random.uniform(0, 9, (200, 1)), random.uniform(11, 14, (200, 1))
    model = rk.RidgeRegressor("linear").fit(x, 100 - 10 * x[:, 0] + random.normal(size=200))
    assert covered(model, new, 100 - 10 * new[:, 0] + random.normal(size=200)).mean() > 0.85
    prices = 100 * np.exp(-x[:, 0] / 4 + 0.1 * random.normal(size=200))
    assert rk.RidgeRegressor("linear").fit(x, prices).predict_interval(new)[0].min() == 0


@pytest.mark.parametrize("rows", [500, 3000])
@pytest.mark.parametrize("columns", ["levels", "flags", "mostly zero"])
def test_rows_with_equal_predictions_are_covered(columns, rows):
    random = np.random.default_rng(0)
    X = {
        "levels": random.integers(5, size=(6000, 1)),
        "flags": random.integers(2, size=(6000, 2)),
        "mostly zero": random.normal(size=(6000, 2)) * (random.random((6000, 2)) < 0.3),
    }[columns]
    y = X.sum(axis=1) + 0.5 * random.normal(size=6000)
    by_target = np.argsort(y[:rows])
    model = rk.RidgeRegressor("linear").fit(X[by_target], y[by_target])
    assert covered(model, X[rows:], y[rows:]).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("basis", "count", "draws"), [(rk.Polynomial([1, 2, 3]), 8, 40), ("linear", 3, 100)])
def test_new_groups_are_covered_where_few_chose_the_model(basis, count, draws):
    shares = []
    for random in seeds(draws):
        group, rows = np.r_[np.arange(10 * count) // 10, count + np.arange(200)], 10 * count
        x = random.normal(size=(count + 200, 1))[group]
        y = x[:, 0] + random.normal(size=count + 200)[group] + 0.1 * random.normal(size=len(x))
        x = x if count > 3 else random.normal(size=x.shape)
        model = rk.RidgeRegressor(basis).fit(x[:rows], y[:rows], groups=group[:rows])
        shares.append(covered(model, x[rows:], y[rows:]).mean())
    assert 0.86 < np.mean(shares) < 0.95


@pytest.mark.parametrize("basis", ["linear", "spline"])
@pytest.mark.parametrize(
    ("curve", "widest"),
    [(lambda x: 2 * x**3, 750), (lambda x: -((x - 1) ** 2), 320), (lambda x: np.tanh(3 * x), 40)],
    ids=["cubic", "parabola", "levelling off"],
)
def test_rows_far_outside_the_range_are_covered_without_waste(basis, curve, widest):
    random = np.random.default_rng(0)
    X = np.c_[np.r_[random.uniform(-1, 1, 200), random.uniform(2, 5, 200)], random.uniform(-1, 1, 400)]
    y = curve(X[:, 0]) + X[:, 1] + 0.1 * random.normal(size=400)
    model = rk.RidgeRegressor(basis).fit(X[:200], y[:200])
    assert covered(model, X[200:], y[200:]).mean() > 0.9
    reach = -np.subtract(*model.predict_interval(X[200:])) / 2
    assert reach.max() < widest  # the curves go on to 250, −16 and 1
