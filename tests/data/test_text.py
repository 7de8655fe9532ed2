"""A data frame's text is read as the same column of a file is."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import ridgekit as rk
from ridgekit.cli import run
from ridgekit.data.column_formats import pruned_formats

pytestmark = pytest.mark.filterwarnings("ignore::ridgekit.errors.RidgekitWarning")


def linear():
    return rk.RidgeRegressor("linear", alpha=1e-3)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    miles, share, days, kind = (random.integers(top, size=120) for top in (90_000, 100, 700, 4))
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    y = miles / 100 + share + days + 50 * (kind == 2) + random.normal(size=120)
    columns = {
        "miles": [f"{value:,} mi." for value in miles],
        "share": ["n/a", *(f"{value}%" for value in share[1:])],
        "day": dates.strftime("%d/%m/%Y"),
        "at": [f"{value % 24}:30" for value in miles],
        "kind": np.array(["red", " Red", "blue", "?"])[kind],
        "code": np.array(["007", "12"])[days % 2],
        "sold": np.array(["TRUE", "false"])[share % 2],
        "x": random.normal(size=120),
        "y": [f"${value:,.2f}" for value in y],
    }
    return pd.DataFrame(columns)


@pytest.fixture
def from_file(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    return linear().fit(tmp_path / "t.csv", "y")


@pytest.mark.parametrize(
    "convert", [lambda t: t.astype(object), pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
)
def test_a_frame_gives_the_files_model(table, from_file, tmp_path, convert):
    expected = from_file.predict(tmp_path / "t.csv")
    linear().fit(convert(table), "y").save(tmp_path / "m.ridge")
    for model in (from_file, rk.load(tmp_path / "m.ridge")):
        assert_allclose(model.predict(convert(table)), expected)
        assert_allclose(model.predict(tmp_path / "t.csv"), expected)
        assert_allclose([model.predict(convert(table[k : k + 1]))[0] for k in range(4)], expected[:4])
        assert model.score(convert(table), "y") == pytest.approx(from_file.score(tmp_path / "t.csv", "y"))


def test_a_target_given_apart_and_rows_left_out(table, from_file):
    assert_allclose(linear().fit(table.drop(columns="y"), table.y).coef_, from_file.coef_)
    longer = pd.concat([table[:1].assign(kind="green", y="n/a"), table])
    assert_allclose(linear().fit(longer, "y").coef_, from_file.coef_)


def test_partitions_are_typed_together(table):
    dd = pytest.importorskip("dask.dataframe")
    table = table.drop(columns=["day", "at"])
    parts = dd.from_pandas(table.sort_values("code", ascending=False, ignore_index=True), 4)
    assert_allclose(
        linear().fit(parts, "y").predict(table), linear().fit(table, "y").predict(table), rtol=1e-6
    )


@pytest.mark.parametrize("fitted", ["%Y-%m-%d", "%Y-%m-%d %H:%M"])
@pytest.mark.parametrize("given", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+02:00"])
def test_iso_dates_are_read_alike_with_and_without_the_reader(fitted, given):
    moments = pd.date_range("2024-01-01", periods=40, freq="31h")
    model = linear().fit(pd.DataFrame({"at": moments.strftime(fitted)}), np.arange(40.0))
    plain = pd.DataFrame({"at": moments.strftime(given)})
    assert_allclose(model.predict(plain), model.predict(" " + plain))


def test_a_categorical_type_and_classes_stay_as_they_are():
    frame = pd.DataFrame({"zip": pd.Categorical(["1", "2", "NA"] * 8), "y": [" a", "?", "?"] * 8})
    model = rk.RidgeClassifier("linear").fit(frame, "y")
    assert model.get_feature_names_out().tolist() == ["zip=1", "zip=2", "zip=NA"]
    assert model.predict(pd.DataFrame({"zip": ["1", "NA", "2 "]})).tolist() == [" a", "?", "?"]


def test_a_refusal_names_a_remedy_for_frames(table):
    with pytest.raises(rk.RidgekitError, match=r"'day' .* '01/02/2024'.*; .* categorical type$"):
        linear().fit(table.assign(day="01/02/2024"), "y")


def test_numbers_beside_words_are_a_category(table):
    model = linear().fit(table.assign(age=["21", "26", "31", "36", "41", "50plus"] * 20), "y")
    assert "age=50plus" in model.get_feature_names_out() and "'age' mixes numbers" in model.summary()


def test_an_older_models_formats_lose_their_cells(from_file):
    columns = {name: {"type": "category", "levels": ["secret"]} for name in ("kind", "email")}
    model = from_file.model_
    pruned = pruned_formats({"columns": columns, "na": ["gone"]}, model.encoding, model.target)
    assert pruned == {"columns": {"kind": {"type": "category"}}, "na": ["gone"]}


def test_numbers_alone_do_not_import_polars():
    code = (
        "import sys, pandas as pd, ridgekit as rk; t = pd.DataFrame({'x': [1, 2, 4.0], 'y': [1, 3, 4.0]});"
        "rk.RidgeRegressor('linear').fit(t, 'y').predict(t); assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_later_chunks_are_read_as_the_first(table):
    model = linear().partial_fit(table[:100], "y")
    for row in range(100, 120):
        model.partial_fit(table[row : row + 1], "y")
    assert model.score(table, "y") > 0.99


@pytest.mark.parametrize(
    "style", ["%Y-%m-%d", "%Y-%m-%d 00:00", "%Y-%m-%dT00:00+02:00", "%Y-%m-%d %H:%M:%S.5"]
)
def test_iso_dates_are_fitted_as_in_a_file_without_its_parser(style, tmp_path, monkeypatch):
    moments = pd.date_range("2024-01-01", periods=40, freq="31h")
    frame = pd.DataFrame({"at": [None, *moments.strftime(style)], "y": np.arange(41.0) % 9})
    frame.to_csv(tmp_path / "t.csv", index=False)
    expected = linear().fit(tmp_path / "t.csv", "y")
    monkeypatch.delattr("ridgekit.tables.reading.tallies.parse_moments")
    model = linear().fit(frame, "y")
    assert_allclose(model.coef_, expected.coef_)
    assert model.model_.formats["columns"]["at"] == expected.model_.formats["columns"]["at"]


def test_an_impossible_iso_date_is_no_date():
    days = pd.DataFrame({"at": ["2023-02-27", "2023-02-28", "2023-02-30"] * 4})
    assert "at=2023-02-30" in linear().fit(days, np.arange(12.0)).get_feature_names_out()


def test_a_lone_surrogate_among_numbers_is_a_word():
    frame = pd.DataFrame({"x": pd.Series(["1", "2", "3\ud800"] * 4, dtype=object)})
    y = np.arange(12.0) % 3
    assert_allclose(linear().fit(frame, y).predict(frame), y, atol=0.01)
    with pytest.warns(rk.RidgekitWarning, match="4 cells"):
        linear().fit(frame.replace("3\ud800", "3"), y).predict(frame)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("miles", "5 km"),
        ("miles", "1-2 mi."),
        ("share", "XL"),
        ("day", "soon"),
        ("at", "7"),
        ("sold", "maybe"),
    ],
)
def test_an_unreadable_cell_of_new_rows_is_a_gap_with_a_warning(table, from_file, name, cell):
    odd, gap = (table.assign(**{name: [*table[name][:-1], last]}) for last in (cell, None))
    with pytest.warns(rk.RidgekitWarning) as caught:
        predicted = from_file.predict(odd)
    assert sum(f"{name!r}: 1 cell, such as {cell!r}" in str(one.message) for one in caught) == 1
    assert_allclose(predicted, from_file.predict(gap))
    assert from_file.score(odd, "y") == pytest.approx(from_file.score(gap, "y"))
    with pytest.raises(rk.RidgekitError, match=name):
        from_file.predict(table.assign(**{name: cell}))


def test_a_lone_word_is_a_gap_but_an_unreadable_target_is_refused(table, from_file):
    row = table[1:2]
    assert from_file.predict(row.assign(share="XL")) == from_file.predict(row.assign(share=None))
    with pytest.raises(rk.RidgekitError, match="'y' should hold numbers"):
        from_file.score(table.assign(y=[*table.y[:-1], "dear"]), "y")


def test_another_unit_in_a_file_is_a_gap_with_a_notice(table, from_file, tmp_path, capsys):
    from_file.save(model := tmp_path / "m.ridge")
    odd, gap = (table.assign(miles=[*table.miles[:-1], last]) for last in ("5 km", None))
    odd.to_csv(path := tmp_path / "new.csv", index=False)
    assert run(["predict", str(model), str(path), "-o", str(tmp_path / "out.csv")]) == 0
    assert "Column 'miles': 1 cell, such as '5 km'" in capsys.readouterr().err
    assert_allclose(pd.read_csv(tmp_path / "out.csv").prediction, from_file.predict(gap))
