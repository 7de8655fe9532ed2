"""Times, groups, weights and labels, however they are given."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ridgekit.data.rows import Inputs, Rows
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
