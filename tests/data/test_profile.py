"""A table's columns are judged by all its rows, wherever they are."""

import json

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ridgekit as rk
from ridgekit.cli import run
from ridgekit.data import census, column_kinds

ROWS = 6000
ROW = np.arange(ROWS)
X, NOISE = np.random.default_rng(5).normal(size=(2, ROWS))
LATE = ROW >= 2500
# Each column, and whether it is a feature.
COLUMNS = {
    "distinct at first": ("shop", [f"s{row % 110}" for row in ROW], True),
    "distinct later": ("code", np.where(ROW > 200, [f"c{row}x" for row in ROW], "none"), False),
    "text after a gap": ("kind", np.where(LATE, np.where(ROW % 2, "u", "v"), None), True),
    "prose after a gap": (
        "note",
        np.where(LATE, [f"this is the note of row {row}" for row in ROW], None),
        False,
    ),
    "dates after a gap": (
        "day",
        pd.Series(pd.date_range("2020-01-01", periods=ROWS, freq="5h")).where(LATE),
        True,
    ),
    "a day for each part": ("day", pd.Timestamp("2020-01-01") + pd.to_timedelta(ROW // 1000 * 3, "D"), True),
    "numbers after a gap": ("size", np.where(LATE, NOISE, np.nan), True),
    "an id that repeats": ("shop_id", ROW % 2000, True),
    "an id": ("shop_id", ROW * 7919 % 100_003, False),
    "a counter": ("No", ROW + 1, False),
    "a counter that starts again": ("step", ROW % 3000, True),
    "nothing": ("void", np.full(ROWS, np.nan), False),
}


def linear(**settings):
    return rk.RidgeRegressor("linear", alpha=3.0, cv=2, **settings)


@pytest.mark.parametrize("case", COLUMNS)
def test_streamed_and_loaded_columns_agree(tmp_path, case):
    name, values, is_feature = COLUMNS[case]
    table = pd.DataFrame({"x": X, name: values, "y": X + NOISE[::-1]})
    table.to_parquet(tmp_path / "t.parquet")
    expected = linear().fit(table, "y")
    assert (name in expected.model_.encoding.used) == is_feature
    spread = dd.from_pandas(table, 1).repartition(divisions=[0, 100, *range(1000, ROWS, 1000), ROWS - 1])
    with dask.config.set(scheduler="sync"):
        for source in (tmp_path / "t.parquet", spread):
            model = linear(memory="100kB" if name != "shop" else None).fit(source, "y")
            assert model.model_.encoding.left_out == expected.model_.encoding.left_out
            assert list(model.get_feature_names_out()) == list(expected.get_feature_names_out())
            assert_allclose(model.predict(table), expected.predict(table), atol=1e-4)


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (1 * LATE, "classification"),
        (np.where(LATE, ROW % 2, np.nan), "classification"),
        (np.where(LATE, np.where(ROW % 2, "u", "v"), None), "classification"),
        (np.where(LATE, NOISE, ROW % 2), "regression"),
        (ROW // 2000, "regression"),
    ],
)
def test_the_whole_target_decides_the_task(tmp_path, capsys, y, task):
    pd.DataFrame({"x": X, "y": y}).to_csv(path := str(tmp_path / "t.csv"), index=False)
    for more in ([], ["--memory", "100kB"]):
        assert run(["fit", path, "-t", "y", "--basis", "linear", "--json", *more]) == 0
        assert json.loads(capsys.readouterr().out)["task"] == task


@pytest.mark.parametrize(("distinct", "hashes", "is_feature"), [(ROWS, 1400, False), (120, 50, True)])
def test_many_texts_are_judged_by_a_bounded_sample(monkeypatch, distinct, hashes, is_feature):
    monkeypatch.setattr(column_kinds, "MOST_HASHES", hashes)
    monkeypatch.setattr(census, "MOST_LEVELS_ON_TRIAL", 100)
    table = pd.DataFrame({"x": X, "code": [f"c{row % distinct}x" for row in ROW], "y": X + NOISE})
    frame = dd.concat([dd.from_pandas(table[:10], 1), dd.from_pandas(table[10:], 3)])
    assert ("code" in linear().fit(frame, "y").model_.encoding.used) == is_feature


N, Z, E = ROW[:200], X[:200], NOISE[:200]


@pytest.mark.parametrize(
    ("columns", "y", "is_feature"),
    [
        ({"n": N, "z": Z}, Z + E, False),
        ({"n": N + 1, "z": Z}, np.where(N % 9, Z + E, np.nan), False),
        ({"n": N * 77 % 200, "z": Z}, Z + E, False),
        ({"n": N, "z": Z}, 2 * Z, False),
        ({"n": ROW + 10_001, "z": X}, X + NOISE, False),
        ({"n": N}, E, True),
        ({"n": 1990 + N[:31], "z": Z[:31]}, E[:31], True),
        ({"n": 10 * N, "z": Z}, Z + E, True),
        ({"n": N, "z": Z}, Z + N / 50 + E, True),
        ({"n": N, "z": Z}, 100 * Z + N / 50 + E, True),
        ({"n": N, "m": N + 1, "z": Z}, Z + N / 50 + E, True),
        ({"n": N, "z": Z}, 2 * np.cos(N / 4) + E, True),
        ({"n": N, "z": Z}, (N - 100) * Z + E, True),
    ],
)
def test_a_row_counter_stays_only_where_it_may_be_a_feature(columns, y, is_feature):
    model = linear().fit(pd.DataFrame({**columns, "y": y}), "y")
    assert ("n" in model.model_.encoding.used) == is_feature


def test_a_counter_of_a_sorted_table_does_not_give_the_target_away_silently():
    table = pd.DataFrame({"n": N, "z": Z})
    assert rk.RidgeClassifier("linear").fit(table, N // 70).model_.encoding.used == ["z"]
    assert "n" in rk.RidgeClassifier("linear").fit(table, N + 30 * E > 100).model_.encoding.used
    assert "sorted by the target" in " ".join(linear().fit(table, np.sort(E)).summary().split())


def test_a_counter_that_is_the_time_stays(tmp_path, capsys):
    pd.DataFrame({"n": N, "z": Z, "y": Z + E}).to_csv(path := str(tmp_path / "t.csv"), index=False)
    assert run(["fit", path, "-t", "y", "--basis", "linear", "--json", "--time", "n"]) == 0
    assert json.loads(capsys.readouterr().out)["features"] == ["n", "z"]
