"""Times, groups, weights and labels, however they are given."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ridgekit as rk
from ridgekit.data.arrays import as_matrix
from ridgekit.data.frames import Frame
from ridgekit.data.rows import Coding, Inputs, Rows
from ridgekit.errors import RidgekitError

X, Y = np.arange(8.0).reshape(4, 2), np.arange(4.0)
DAYS = ["2024-03-01", "2024-01-01", "2024-04-01", "2024-02-01"]


@pytest.mark.parametrize("table", [X, pd.DataFrame(X, columns=["a", "b"])], ids=["array", "frame"])
@pytest.mark.parametrize(
    "time",
    [
        [3, 1, 4, 2],
        DAYS,
        np.array(DAYS, dtype="M8[M]"),
        np.array(DAYS, dtype="M8[ns]"),
        np.array([3, 1, 4, 2], dtype="m8[h]"),
        [datetime.fromisoformat(day) for day in DAYS],
        pd.to_datetime(DAYS).tz_localize("Asia/Tokyo"),
        pd.Series(DAYS),
        pl.Series(DAYS).str.to_date(),
    ],
)
def test_time_may_be_given_row_by_row(table, time):
    assert Rows(Inputs(table, Y, time=time), "regression").times.argsort().tolist() == [1, 3, 0, 2]


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("day", "X has no column names"),
        ([1, 2, 3], "time has 3"),
        (X, "one number or date a row"),
        (["soon"] * 4, "time holds 'soon'"),
        (np.array([*DAYS[:3], "NaT"], dtype="M8[D]"), "row 3 .* has no time"),
        ([*DAYS[:3], None], "row 3 .* has no time"),
    ],
)
def test_unusable_times_are_refused(time, message):
    with pytest.raises(RidgekitError, match=message):
        Rows(Inputs(X, Y, time=time), "regression")


def classes(y, X=X):
    return rk.RidgeClassifier("linear").fit(X, y).classes_.tolist()


@pytest.mark.parametrize("values", [["a", "b", "a", "b"], [1, 2, 1, 2]])
def test_a_masked_value_is_missing(values):
    masked = np.ma.array(values, mask=[0, 0, 1, 0])
    with pytest.raises(RidgekitError, match="missing in row 2"):
        classes(masked)
    with pytest.raises(RidgekitError, match=r"row 2 .* no group"):
        Rows(Inputs(X, Y, groups=masked), "regression")
    with pytest.raises(RidgekitError, match=r"row 2 .* weight"):
        Rows(Inputs(X, Y, np.ma.array(Y, mask=masked.mask)), "regression")


def test_nan_in_a_list_of_words_is_no_class():
    with pytest.raises(RidgekitError, match="missing in row 1"):
        classes(["a", np.nan, "b", "a"])


@pytest.mark.parametrize("fitted", [bool, int, float])
@pytest.mark.parametrize("scored", [bool, int, float])
def test_true_is_one(fitted, scored):
    x = np.linspace(-1, 1, 20)
    model = rk.RidgeClassifier("linear").fit(x[:, None], (x > 0).astype(fitted))
    assert model.score(x[:, None], (x > 0).astype(scored)) == 1


def test_durations_in_arrays_are_seconds_and_may_be_missing():
    hours = np.array([[1], ["NaT"], [3]], dtype="m8[h]")
    for given in (hours, hours.astype("m8[ns]"), hours.astype(object), [[3600], [pd.NA], [10_800]]):
        np.testing.assert_array_equal(as_matrix(given), [[3600], [np.nan], [10_800]])
    with pytest.raises(RidgekitError, match="missing in row 1"):
        Rows(Inputs(X[:3], hours[:, 0]), "regression")


@pytest.mark.parametrize("dtype", [pl.Datetime("ns"), pl.Duration("ns"), pl.Int128])
def test_groups_one_step_apart_stay_apart(dtype):
    groups = pl.Series([2**60, 2**60 + 1, 2**60, 2**60 + 2]).cast(dtype)
    for table, given in [(X, groups), (pl.DataFrame({"x": Y, "g": groups}), "g")]:
        assert Rows(Inputs(table, Y, groups=given), "regression").groups.codes.tolist() == [0, 1, 0, 2]


def test_streamed_groups_do_not_share_numbers():
    names = ["plumless", "buckeroo", "a", "a"]  # the first two have the same CRC-32
    rows = Rows(Inputs(X, Y, groups=names), "regression")
    model = rk.RidgeRegressor("linear").fit(X, Y).model_
    assert len(set(rows.block(Coding(model.encoding, model.target, streamed=True)).group)) == 3


def test_columns_named_by_a_number_and_by_its_text():
    table = np.random.default_rng(0).normal(size=(30, 2))
    frame = pd.DataFrame(table, columns=[1, "1"])
    model = rk.RidgeRegressor("linear", alpha=0).fit(frame, table @ [1, 2])
    np.testing.assert_allclose(model.predict(frame[["1", 1]]), table @ [1, 2])


@pytest.mark.parametrize("name", [None, "shop"])
def test_an_arrow_tables_stored_index_is_no_feature(name):
    table = pa.Table.from_pandas(pd.DataFrame({"x": Y}, pd.Index([7, 3, 9, 4], name=name)))
    assert rk.RidgeRegressor("linear").fit(table, Y).get_feature_names_out().tolist() == ["x"]


def test_periods_are_dates():
    frame = Frame(pd.DataFrame({"month": pd.period_range("1970-01", periods=2, freq="M")}))
    assert frame.kind("month") == "date" and frame.seconds("month").tolist() == [0, 31 * 86_400]


@pytest.mark.parametrize("form", ["to_sparse", "to_sparse_csr", "bfloat16"])
def test_sparse_and_short_tensors(form):
    torch = pytest.importorskip("torch")
    table = np.random.default_rng(0).integers(3, size=(40, 3)).astype(float)
    y, tensor = table @ [1, 2, 3], getattr(torch.tensor(table), form)()
    short = [torch.tensor(values).bfloat16() for values in (y, np.ones(40), np.arange(40) // 2)]
    model = rk.RidgeRegressor("linear", alpha=1e-6).fit(tensor, *short[:2], groups=short[2])
    np.testing.assert_allclose(model.predict(tensor), y, atol=1e-3)
    assert classes(short[0] // 8, tensor) == [0, 1]


def test_several_targets_of_a_dask_frame_by_name():
    frame = pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame({"x": Y, "a": Y, "b": Y}), 2)
    assert Inputs(frame, ["a", "b"]).target_names == ["a", "b"]
