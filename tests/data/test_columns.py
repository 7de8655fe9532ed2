"""Columns as they come, in every kind of data frame."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import slow
from numpy.testing import assert_allclose

import ridgekit as rk


@pytest.fixture
def mixed():
    random = np.random.default_rng(0)
    size, colour = random.normal(size=200), random.choice(["red", "None", "blue"], 200)
    day, flag = (
        pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, 200), "D"),
        random.random(200) < 0.5,
    )
    y = size + (colour == "red") + 2 * flag + 3 * (day.day_of_week >= 5) + 0.05 * random.normal(size=200)
    frame = pd.DataFrame({"size": size, "colour": colour, "day": day, "flag": flag, "y": y})
    frame.loc[::17, "size"], frame.loc[::23, "colour"], frame.loc[::41, "day"] = np.nan, None, None
    return frame


CONTAINERS = {
    "polars": pl.from_pandas,
    "polars with NaN": lambda frame: pl.from_pandas(frame, nan_to_null=False),
    "polars categorical": lambda frame: pl.from_pandas(frame).cast(
        {"colour": pl.Categorical, "day": pl.Date}
    ),
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "categorical": lambda frame: frame.astype({"colour": "category"}),
    "dates as text": lambda frame: frame.assign(day=frame.day.dt.strftime("%Y-%m-%d")),
    "zoned": lambda frame: frame.assign(day=frame.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "odd index": lambda frame: frame.set_index(frame.index[::-1] // 2),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_model(mixed, name):
    expected, other = rk.RidgeRegressor("linear").fit(mixed, "y"), CONTAINERS[name](mixed)
    assert_allclose(
        rk.RidgeRegressor("linear").fit(other, "y").predict(mixed), expected.predict(mixed), atol=1e-9
    )
    assert_allclose(expected.predict(other), expected.predict(mixed), atol=1e-9)
    assert_allclose(expected.predict(CONTAINERS[name](mixed[:1])), expected.predict(mixed)[:1], atol=1e-9)


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_text_dates_booleans_and_gaps_are_all_used(mixed, basis):
    model, whole = rk.RidgeRegressor(basis).fit(mixed, "y"), mixed.dropna()
    assert np.abs(model.predict(whole) - whole.y).mean() < 0.12
    assert model.feature_names_in_.tolist() == ["size", "colour", "day", "flag"]


def test_an_unseen_level_counts_as_the_average_and_case_does_not_matter(mixed):
    model = rk.RidgeRegressor("linear").fit(mixed, "y")
    red, blue, unseen, loud = model.predict(
        mixed[1:2].loc[[1] * 4].assign(colour=["red", "blue", "mauve", " RED"])
    )
    assert blue < unseen < red == loud


def test_missing_values_in_arrays():
    X, y = slow.table(200, 2, noise=0.1)
    complete = rk.RidgeRegressor("linear").fit(X, y)
    assert complete.predict([[np.nan, np.nan]])[0] == pytest.approx(y.mean())
    X[::4, 0], y[::4] = np.nan, 50
    model = rk.RidgeRegressor("linear").fit(X, y)
    assert model.get_feature_names_out().tolist() == ["x0", "x1", "x0 missing"]
    assert model.predict([[np.nan, 0]])[0] == pytest.approx(50, abs=1)


def test_identifiers_free_text_and_empty_columns_are_left_out_with_a_notice():
    X, y = slow.table(60, 1)
    frame = pd.DataFrame({"x": X[:, 0], "year": range(1950, 2010), "customer_id": range(60), "blank": np.nan})
    frame = frame.assign(
        code=[f"A{k}" for k in range(60)], remark=[f"it was fine on day {k % 40}" for k in range(60)]
    )
    model = rk.RidgeRegressor("linear").fit(frame, y)
    assert model.get_feature_names_out().tolist() == ["x", "year"]
    assert all(f"'{name}'" in model.summary() for name in ("customer_id", "blank", "code", "remark"))
    assert_allclose(model.predict(frame[["year", "x"]]), model.predict(frame))


def test_rows_without_a_target_are_counted(mixed):
    mixed.loc[[3, 9], "y"] = np.nan
    model = rk.RidgeRegressor("linear").fit(mixed, "y")
    assert "2 rows without a target" in model.summary()
    assert np.flatnonzero(np.isnan(model.cv_predictions_)).tolist() == [3, 9]
    assert model.score(mixed, "y") == pytest.approx(model.score(mixed.drop([3, 9]), mixed.y.dropna()))


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_a_category_with_thousands_of_levels(basis):
    random = np.random.default_rng(0)
    shop, x = random.integers(4000, size=24_000), random.uniform(-2, 2, 24_000)
    y = random.normal(size=4000)[shop] + (x if basis == "linear" else x**2) + 0.3 * random.normal(size=24_000)
    frame = pd.DataFrame({"shop": np.char.add("s", shop.astype(str)), "x": x})
    tracemalloc.start()
    model = rk.RidgeRegressor(basis, memory="100MB").fit(frame[:20_000], y[:20_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert np.mean((model.predict(frame[20_000:]) - y[20_000:]) ** 2) < 0.16
    assert "shop" in model.summary()


@pytest.mark.parametrize(
    "labels",
    [["b", "a"], [True, False], [7, -1], [1.0, 0.0], [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]],
)
@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_any_label_type(labels, container):
    X = np.linspace(-1, 1, 20)[:, None]
    y = [labels[k >= 10] for k in range(20)]
    assert rk.RidgeClassifier("linear").fit(X, container(y)).predict(X[[0, -1]]).tolist() == labels


def test_the_users_table_is_neither_changed_nor_kept():
    X, y = slow.table(60, 2)
    y = np.sin(3 * y)
    copies = X.copy(), y.copy()
    model, twin = rk.RidgeRegressor().fit(X, y), rk.RidgeRegressor().fit(*copies)
    assert_allclose(np.c_[X, y], np.c_[copies])
    X[:], y[:] = 0, 0
    assert_allclose(model.predict_interval(copies[0]), twin.predict_interval(copies[0]))
    assert model.summary() == twin.summary()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: (frame, "Y2"), "no column 'Y2'"),
        (lambda frame: (frame, "colour"), "column 'colour' holds '.*' where a number"),
        (lambda frame: (frame[["y"]], "y"), "no column to predict from"),
        (lambda frame: (frame.rename(columns={"flag": "size"}), "y"), "more than one column is named 'size'"),
        (lambda frame: (frame, frame.y[:5]), "200 rows, but y has 5"),
        (lambda frame: (frame[:0], "y"), "0 sample"),
        (lambda frame: (frame.assign(size=np.inf), "y"), "column 'size'.*infinite"),
    ],
)
def test_bad_tables_are_refused_by_their_cause(mixed, change, cause):
    with pytest.raises(rk.RidgekitError, match=cause):
        rk.RidgeRegressor("linear").fit(*change(mixed))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_new_gap_in_a_float32_column_gets_its_mean(streamed, tmp_path):
    X = (1.7e9 + np.random.default_rng(0).uniform(0, 3000, (30_000, 2))).astype(np.float32)
    frame = pl.from_numpy(X, ["a", "b"]).with_columns(y=(X[:, 0].astype(float) - 1.7e9) / 1000)
    frame.write_parquet(tmp_path / "t.parquet")
    model = rk.RidgeRegressor("linear", memory="1MB" if streamed else None)
    model.fit(tmp_path / "t.parquet" if streamed else frame, "y")
    assert model.predict(np.array([[np.nan, 1.7e9]])) == pytest.approx(frame["y"].mean(), abs=0.05)


def test_gaps_are_filled_and_flagged_in_every_block():
    X, y = slow.table(120_000, 20)
    X[np.random.default_rng(0).random(X.shape) < 0.3 * (np.arange(20) < 3)] = np.nan
    weight, gaps = np.linspace(0.5, 2, len(X)), np.isnan(X)
    means = np.nansum(X * weight[:, None], axis=0) / (weight @ ~gaps)
    encoding = rk.RidgeRegressor("linear").fit(X, y, weight).model_.encoding
    assert_allclose(encoding.encode(X), np.hstack([np.where(gaps, means, X), gaps[:, :3]]), atol=1e-12)
    X[-1, 5] = np.inf
    for call in (lambda: encoding.encode(X), lambda: rk.RidgeRegressor("linear").fit(X, y)):
        with pytest.raises(rk.RidgekitError, match="column 5, row 119999"):
            call()


def test_waves_are_the_sines_and_cosines_of_each_harmonic():
    seconds = np.random.default_rng(0).integers(16 * 10**8, 17 * 10**8, 20_000)
    frame = pd.DataFrame({"at": seconds.astype("datetime64[s]"), "kind": ["a", "b"] * 10_000})
    encoding = rk.RidgeRegressor("linear").fit(frame, seconds % 7).model_.encoding
    encoded = dict(zip(encoding.outputs, encoding.encode(frame).T))
    assert_allclose(encoded["at week sin3"], np.sin(6 * np.pi * seconds / (7 * 86_400)), atol=1e-9)
    assert_allclose(encoded["at day cos2"], np.cos(4 * np.pi * seconds / 86_400), atol=1e-9)
    assert_allclose(encoded["kind=b"], np.arange(20_000) % 2)


def test_labels_may_be_numpy_numbers_in_an_object_array():
    X, y = slow.table(60, 2)
    classes, groups = (np.array([*values], dtype=object) for values in (1 * (y > 0), np.arange(60) // 3))
    model = rk.RidgeClassifier("linear").fit(X, classes, groups=groups)
    plain = rk.RidgeClassifier("linear").fit(X, 1 * (y > 0), groups=np.arange(60) // 3)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X))
    for gap in (None, np.nan, pd.NA):
        classes[7] = gap
        with pytest.raises(rk.RidgekitError, match="missing in row 7"):
            model.fit(X, classes)


def test_penalty_factors_may_be_a_series_whatever_its_names():
    X, y = slow.table(40, 3)
    frame, factors = pd.DataFrame(X, columns=["value", "gradient", "groups"]), [1.0, 20.0, 300.0]
    fits = (
        rk.RidgeRegressor("linear", penalty=p).fit(frame, y)
        for p in (factors, pd.Series(factors, frame.columns))
    )
    assert_allclose(*(fit.coef_ for fit in fits))


TYPES = [pl.Int8, pl.UInt64, pl.Float32, pl.Decimal(9, 2), pl.Boolean, pl.Duration("ms"), pl.Duration("ns")]
TYPES += [pl.Date, pl.Datetime("ms", "Asia/Tokyo"), pl.Time, pl.String]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_each_type_is_read_alike_to_fit_and_to_predict(dtype, gaps, convert):
    X, noise = slow.table(60, 1)
    steps = np.arange(60) % (2 if dtype == pl.Boolean else 5)
    scale = 10**9 if dtype in (pl.Time, pl.Duration, pl.Datetime) else 1
    column = pl.Series([None if gaps and row == 7 else scale * int(k) for row, k in enumerate(steps)]).cast(
        dtype
    )
    frame = pl.DataFrame({"x": X[:, 0], "typed": column, "y": steps + X[:, 0] + 1e-3 * noise})
    model = rk.RidgeRegressor("linear", alpha=1e-6).fit(convert(frame), "y")
    for names in (["x", "typed"], ["y", "typed", "x"]):
        assert_allclose(model.predict(convert(frame[names])), frame["y"], atol=0.02)


@pytest.mark.parametrize("dtype", [pl.UInt64, pl.Int128])
def test_whole_numbers_of_any_width_side_by_side(dtype):
    frame = pl.DataFrame({"a": np.arange(9), "b": pl.Series(np.arange(9) ** 2).cast(dtype)})
    model = rk.RidgeRegressor("linear", alpha=0).fit(frame, np.arange(9.0))
    assert_allclose(model.predict(frame), np.arange(9), atol=1e-9)


def test_many_levels_are_encoded_as_few_are():
    shops = [f"s{k % 200:03}" for k in range(600)]
    frame = pd.DataFrame({"x": np.arange(600.0) % 7, "shop": shops, "kind": ["a", "b", None] * 200})
    encoding = rk.RidgeRegressor("linear").fit(frame, frame.x).model_.encoding
    expected = pd.get_dummies(frame, prefix_sep="=").assign(**{"kind missing": frame.kind.isna()})
    frame.loc[5, "shop"], expected.loc[5, "shop=s005"] = "unseen", False
    assert_allclose(encoding.encode(frame).toarray(), expected[encoding.outputs].astype(float))
