"""Exports agree with `predict` in onnxruntime, SQLite and DuckDB."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import slow
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.base import clone

import ridgekit as rk
from ridgekit.cli.commands import ridgekit
from ridgekit.model.fence import Fence
from ridgekit.model.log_scale import LogScale
from ridgekit.model.logits import Calibration
from ridgekit.model.predictor import Predictor
from ridgekit.model.repeats import Repeats

SIZE, KIND, WHEN = 'size "net"; --', "owner's {0} kind", "t1"
KINDS = ["O'Neil", 'say "hi"', "a.b|c\\", "{1}'); DROP TABLE input; --", "Zürich"]


def table(rows=240, seed=0, shops=0):
    rng = np.random.default_rng(seed)
    size, kind, days = rng.normal(size=rows), rng.integers(0, 5, rows), rng.integers(0, 1200, rows)
    frame = pd.DataFrame(
        {
            SIZE: np.where(rng.random(rows) < 0.1, np.nan, size),
            "_ridgekit_1": rng.integers(0, 30, rows) * 1.0,
            KIND: np.where(rng.random(rows) < 0.1, None, np.array(KINDS)[kind]),
            WHEN: (pd.Timestamp("2019-11-01") + pd.to_timedelta(days, "D")).where(rng.random(rows) > 0.1),
        }
    )
    y = np.sin(2 * size) + size * (kind == 1) + 0.3 * kind + np.sin(days / 58.13) + (days % 7 == 2)
    if shops:
        frame["shop"] = [f"s{number}" for number in rng.integers(0, shops, rows)]
        y += frame.shop.str.endswith(("1", "2", "3")).to_numpy()
    return frame, y + 0.1 * rng.normal(size=rows)


def new_rows(shops=0):
    frame = table(60, 1, shops)[0]
    frame.loc[:6, KIND] = ["unseen", " o'neil ", 'SAY "HI"', "aXb|c\\", "", "N/A", "zürich"]
    frame.loc[7:10, "_ridgekit_1"] = [np.nan, 45, -500, 1e4]
    moments = ["1969-12-31 23:59:59", "2024-02-29 13:45:10.25", "2100-03-01", "2000-01-01"]
    frame.loc[11:14, WHEN] = pd.to_datetime(moments, format="ISO8601").as_unit(frame[WHEN].dt.unit)
    return frame.assign(shop=["unseen", None, "S1", *frame.shop[3:]]) if shops else frame


def as_text(column):
    return column.astype(object).map(str).where(column.notna(), "").to_numpy(object)


def in_onnx(model, frame, folder):
    model.export(path := folder / "m.onnx", allow_rows=True)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    feed = {
        one.name: (as_text(frame[one.name]) if "string" in one.type else frame[one.name].to_numpy(float))[
            :, None
        ]
        for one in session.get_inputs()
    }
    return dict(zip([one.name for one in session.get_outputs()], session.run(None, feed)))


def in_sql(model, frame, folder):
    model.export(path := folder / "m.sql")
    with closing(sqlite3.connect(":memory:")) as lite:
        frame.to_sql("input", lite, index=False)
        yield pd.read_sql(path.read_text("utf-8"), lite)
    with duckdb.connect() as duck:
        duck.register("input", frame)
        yield duck.execute(path.read_text("utf-8")).df()


def assert_agrees(model, frame, folder, sql=True, **given):
    found, predicted = in_onnx(model, frame, folder), model.predict(frame, **given)
    tables = list(in_sql(model, frame, folder)) if sql else []
    if hasattr(model, "classes_"):
        assert found["prediction"].tolist() == predicted.tolist()
        assert all(one.prediction.tolist() == predicted.tolist() for one in tables)
        numbers = [found["probabilities"], *(one.iloc[:, 1:] for one in tables)]
        predicted = model.predict_proba(frame, **given)
    else:
        numbers = [found["prediction"], *(one.to_numpy(float).reshape(predicted.shape) for one in tables)]
    for values in numbers:
        assert_allclose(values, predicted, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("basis", ["linear", rk.Polynomial(3), "spline", ["linear", "polynomial", "spline"]])
def test_formulas_agree_everywhere(basis, tmp_path):
    assert_agrees(rk.RidgeRegressor(basis).fit(*table()), new_rows(), tmp_path)


@pytest.mark.parametrize(
    "basis",
    [
        "trees",
        rk.RBF(20, 2.0),
        *(rk.Kernel(shape, 2.0) for shape in ("gaussian", "matern32", "matern52", "laplace")),
    ],
    ids=str,
)
def test_kernels_and_trees_agree_in_onnx(basis, tmp_path):
    assert_agrees(rk.RidgeRegressor(basis).fit(*table()), new_rows(), tmp_path, sql=False)


def test_the_contrasts_of_trees_agree_in_onnx(tmp_path):
    (X, y), new = table(), new_rows()
    X["rounded"], new["rounded"] = X[SIZE].round(1), new[SIZE].round(1)
    for rows in (X, new):
        rows["grade"] = (5 * rows[SIZE].rank(pct=True)).fillna(0).astype(int).astype(str).astype("category")
    model = rk.RidgeRegressor("trees").fit(X, y + (X[SIZE] > X.rounded))
    inputs = model.model_.predictor.leader.features.inputs
    assert inputs.pairs.min() < inputs.columns <= inputs.pairs.max()
    assert_agrees(model, new, tmp_path, sql=False)


@pytest.mark.parametrize("shops", [200, 900])
def test_many_levels_and_pooled_ones(shops, tmp_path):
    X, y = table(400 if shops > 500 else 1000, shops=shops)
    X["shop"] = X.shop.where((X.index % 4 > 0) | (shops < 500), "s1")
    model = rk.RidgeRegressor("linear").fit(X.astype({"shop": "category"}), y)
    shop = next(one for one in model.model_.encoding.categories if one.name == "shop")
    assert shop.pooled if shops > 500 else shop.sparse
    assert_agrees(model, new_rows(shops), tmp_path)


@pytest.mark.parametrize("labels", [["no", "it's"], [False, True], [3, 5, 8], ["a", 'b"', "c", "d", "e"]])
def test_classes_keep_their_labels_and_threshold(labels, tmp_path):
    X, y = table()
    classes = np.array(labels)[pd.qcut(y, len(labels), labels=False)]
    model = rk.RidgeClassifier(["linear", "spline"], threshold=0.2 if len(labels) == 2 else 0.5)
    assert_agrees(model.fit(X, classes), new_rows(), tmp_path)


def test_a_terms_own_scale_a_clamp_a_floor_and_bends(tmp_path):
    X, y = table()
    model = rk.RidgeClassifier("linear").fit(X, y > 1)
    (member,), count = model.model_.predictor.members, len(model.model_.encoding.owners)
    bent = Calibration(np.array(1.5), np.array([0.2]), np.array([[-1.0, 0.5], [0.5, -0.7]]))
    members = (
        replace(member, calibration=bent),
        replace(member, log_scale=LogScale(*np.c_[[0.5, 1.1, 0.3]])),
    )
    fence = Fence(
        np.full(count, -0.5),
        np.full(count, 0.8),
        *np.random.default_rng(0).normal(0, 1e-5, (2, 2 * count, 1)),
    )
    predictor = Predictor(members, np.array([[0.7], [0.3]]), fence, floor=np.array([-1.0]))
    model._model = replace(model.model_, predictor=predictor, calibration=bent)
    assert_agrees(model, new_rows(), tmp_path)


def test_targets_that_were_fitted_apart(tmp_path):
    X, y = table()
    Y = {"a": y, 'b"': np.where(y > 2, np.nan, y**2), "c": -y}
    model = rk.RidgeRegressor("spline").fit(X.assign(**Y), list(Y))
    assert model.model_.parts
    assert_agrees(model, new_rows(), tmp_path)
    assert list(next(in_sql(model, new_rows(), tmp_path))) == [f"prediction_{name}" for name in Y]


@pytest.mark.parametrize(
    ("loss", "role"), [("poisson", "exposure"), ("poisson", "offset"), ("squared", "offset")]
)
@pytest.mark.parametrize("named", [True, False])
def test_offsets_and_links(loss, role, named, tmp_path):
    (X, y), new = table(), new_rows().assign(**{role: np.linspace(0.5, 2, 60)})
    years = np.linspace(0.5, 2, len(y))
    X, given = (X.assign(**{role: years}), role) if named else (X, years)
    model = rk.RidgeRegressor("linear", loss=loss).fit(X, np.exp(y / 2).round(), **{role: given})
    assert_agrees(model, new, tmp_path, **{role: new[role]})


def test_an_array_of_more_columns_than_a_sum_may_have_terms_in_sqlite(tmp_path):
    X, y = slow.table(40, 1100)
    rk.RidgeRegressor("linear").fit(X, y).save(tmp_path / "m")
    model, frame = rk.load(tmp_path / "m"), pd.DataFrame(X).add_prefix("x")
    for found in (in_onnx(model, frame, tmp_path), next(in_sql(model, frame, tmp_path))):
        assert_allclose(found["prediction"], model.predict(X), atol=1e-9)


@pytest.mark.parametrize("levels", [4, 130])
def test_a_table_of_nothing_but_codes(levels, tmp_path):
    codes = np.arange(2 * levels + 9) % levels
    model = rk.RidgeRegressor("linear", cv=3).fit(
        pd.DataFrame({"code": pd.Categorical(codes)}), np.sin(codes)
    )
    assert_agrees(model, pd.DataFrame({"code": [1.0, 3.0, np.nan, 777.0]}), tmp_path)


def test_dates_as_text_in_any_zone(tmp_path):
    moments = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.arange(300) * 7.3, "h")
    model = rk.RidgeRegressor("linear").fit(pd.DataFrame({"at": moments}), np.sin(moments.hour / 3.8))
    texts = [
        "2023-02-03T04:05:06Z",
        "2023-02-03 04:05:06.5+05:30",
        "2023-02-03T23:05:00-08:00",
        "2023-02-03 04:05",
    ]
    expected = model.predict(pd.DataFrame({"at": pd.to_datetime(texts, format="ISO8601", utc=True)}))
    frame = pd.DataFrame({"at": texts})
    for found in (in_onnx(model, frame, tmp_path), *in_sql(model, frame, tmp_path)):
        assert_allclose(found["prediction"], expected, atol=1e-8)
    assert in_onnx(model, frame[:0], tmp_path)["prediction"].shape == (0,)
    with pytest.raises(Exception, match="column 'at' must hold dates"):
        in_onnx(model, wrong := pd.DataFrame({"at": ["03/02/2023"]}), tmp_path)
    assert all(found.prediction.isna().all() for found in in_sql(model, wrong, tmp_path))


def test_numbers_that_a_database_holds_as_text(tmp_path):
    model = rk.RidgeRegressor("spline").fit(pd.DataFrame({"x": [*range(20), np.nan]}), np.arange(21.0) ** 2)
    expected = model.predict(pd.DataFrame({"x": [-15, 1, 0, np.nan, np.nan]}))
    for found in in_sql(model, pd.DataFrame({"x": ["-1.5E1", "True", "false", "", "NA", "$12"]}), tmp_path):
        assert_allclose(found.prediction.astype(float), [*expected, np.nan])


def test_sqlite_misses_a_column_and_does_not_read_its_name_as_text(tmp_path):
    model = rk.RidgeRegressor("linear").fit(*table())
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        next(in_sql(model, new_rows().drop(columns=KIND), tmp_path))


def test_refusals_name_the_part_and_write_nothing(tmp_path):
    X, y = slow.table(200, 2)
    notes = [f"a {'red' if value > 0 else 'blue'} thing number {k}" for k, value in enumerate(y)]
    kernel, line = rk.RidgeRegressor(rk.Kernel("gaussian", 1.0)).fit(X, y), rk.RidgeRegressor("linear")
    for model, name, message in [
        (kernel, "m.onnx", "holds training rows"),
        (kernel, "m.sql", "has 'kernel' features"),
        (kernel, "m.pmml", "as .onnx or .sql"),
        (
            clone(line).fit(pd.DataFrame({"x": X[:, 0], "notes": notes}), y),
            "m.onnx",
            "'notes' is read word by word",
        ),
        (clone(line).fit(pd.DataFrame(X, columns=["a", "prediction"]), y), "m.onnx", "named 'prediction'"),
        (
            clone(line).fit(pd.DataFrame(X, columns=["a", "A"]), y),
            "m.sql",
            "cannot tell the columns 'A', 'a'",
        ),
    ]:
        with pytest.raises(rk.RidgekitError, match=message):
            model.export(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_the_default_on_made_up_centres_that_have_several_levels_of_a_category(tmp_path, monkeypatch):
    monkeypatch.setattr("ridgekit.data.levels.MOST_DENSE_LEVELS", 10)
    model = rk.RidgeRegressor(private=True).fit(*table(150, shops=15))
    assert any(one.kernel and one.kernel.overlap for one in model.model_.predictor.members)
    assert_agrees(model, new_rows(15), tmp_path, sql=False)


@pytest.mark.parametrize("shops", [0, 200])
def test_rows_that_come_again(shops, tmp_path):
    X, y = table(400, shops=shops)
    model = rk.RidgeRegressor("linear").fit(X, y)
    known = np.arange(0, 40, 2)
    repeats = Repeats(model.model_.encoded(X).X[known], known[:, None] + 1.0)
    model._model = replace(model.model_, predictor=replace(model.model_.predictor, repeats=repeats))
    rows = pd.concat([X[:40], X[:4].assign(shop="s7", _ridgekit_1=X._ridgekit_1 + 1e-6 * (not shops))])
    assert_agrees(model, rows, tmp_path, sql=False)
    for name, message in {"m.sql": "rows that come again", "m.onnx": "holds training rows"}.items():
        with pytest.raises(rk.RidgekitError, match=message):
            model.export(tmp_path / name)


def test_a_private_model_goes_from_a_file_to_onnx_on_the_command_line(tmp_path):
    X, y = table(250, shops=30)
    X.assign(y=y).to_csv(data := tmp_path / "t.csv", index=False)
    saved, exported = str(tmp_path / "m.ridge"), tmp_path / "out.onnx"
    for arguments in (
        ["fit", str(data), "-t", "y", "--private", "--basis", "rbf", "-o", saved],
        ["export", saved, "-o", str(exported)],
    ):
        assert CliRunner().invoke(ridgekit, arguments).exit_code == 0
    assert_agrees(rk.load(saved), new_rows(30), tmp_path, sql=False)
    assert exported.read_bytes() == (tmp_path / "m.onnx").read_bytes()
