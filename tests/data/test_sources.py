"""Memory, files, Dask and partial fits give one result."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import slow
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_allclose, assert_array_equal

import ridgekit as rk
from ridgekit.cli import run
from ridgekit.data.sources.parts import FileParts

ROWS, SMALL = 9000, "1MB"


def write(frame, folder, suffix="parquet"):
    for number, rows in enumerate(np.split(np.arange(len(frame)), [1234, 5000])):
        getattr(frame.iloc[rows], f"to_{suffix}")(folder / f"{number}.{suffix}", index=False)
    return str(folder / f"*.{suffix}")


@pytest.fixture
def numeric():
    X, y = slow.table(ROWS, 4, noise=5)
    return pd.DataFrame(X * [1, 1e3, 1, 1] + [0, 0, 1e6, 0], columns=list("abcd")).assign(y=y)


@pytest.fixture
def untidy(numeric):
    rows = np.arange(ROWS)
    frame = numeric.assign(kind=np.where(rows > 8000, "late", np.where(rows % 3, "x", "z")), w=rows % 4 * 1.0)
    frame.loc[7000::50, "a"], frame.loc[6000::70, "y"] = np.nan, np.nan
    return frame


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**settings) as cluster, Client(cluster) as connected:
        yield connected


def assert_same(model, expected):
    assert model.alpha_ == pytest.approx(expected.alpha_, rel=1e-9)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-9)
    assert model.cv_error_ == pytest.approx(expected.cv_error_, rel=1e-9)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("cv", [5, "loo", "gcv"])
def test_streamed_files_equal_memory(untidy, tmp_path, suffix, cv):
    pattern, settings = write(untidy, tmp_path, suffix), {"cv": cv, "alpha": "auto" if cv == 5 else [1, 100]}
    expected = rk.RidgeRegressor("linear", **settings).fit(untidy, "y", "w")
    model = rk.RidgeRegressor("linear", memory=SMALL, **settings).fit(pattern, "y", "w")
    assert not hasattr(model, "cv_predictions_")
    assert_same(model, expected)
    assert_allclose(model.predict(pattern), expected.predict(untidy), atol=1e-7)
    assert model.score(pattern, "y") == pytest.approx(expected.score(untidy, "y"))
    assert_allclose(
        np.ptp(model.predict_interval(untidy), axis=0).mean(),
        np.ptp(expected.predict_interval(untidy), axis=0).mean(),
        rtol=0.1,
    )


@pytest.mark.parametrize(("cv", "passes"), [(5, 1), ("loo", 2)])
def test_a_numeric_table_takes_the_fewest_passes(numeric, tmp_path, monkeypatch, cv, passes):
    made, fold = [], FileParts.fold
    monkeypatch.setattr(FileParts, "fold", lambda *arguments: made.append(1) or fold(*arguments))
    rk.RidgeRegressor("linear", cv=cv, alpha=[1, 10], memory=SMALL).fit(
        write(numeric, tmp_path), "y"
    ).summary()
    assert len(made) == passes


@pytest.mark.parametrize("column", ["a", "y"])
def test_a_late_gap_in_a_numeric_table_is_noticed(numeric, column):
    numeric.loc[8500, column] = np.nan
    model = rk.RidgeRegressor("linear", cv=5, memory=SMALL).fit(pl.from_pandas(numeric).lazy(), "y")
    assert_same(model, rk.RidgeRegressor("linear", cv=5).fit(numeric, "y"))


@pytest.mark.parametrize(
    "settings", [{"basis": rk.Polynomial(2)}, {"basis": "linear", "loss": rk.Huber(3.0), "alpha": 5.0}]
)
def test_other_bases_and_losses_stream(numeric, tmp_path, settings):
    model = rk.RidgeRegressor(cv=3, memory=SMALL, **settings).fit(write(numeric, tmp_path), "y")
    assert_allclose(
        model.predict(numeric),
        rk.RidgeRegressor(cv=3, **settings).fit(numeric, "y").predict(numeric),
        atol=1e-6,
    )


def test_the_default_classifier_streams_and_keeps_groups_together(tmp_path):
    X = slow.table(60_000, 2)[0]
    frame = pd.DataFrame(
        {
            "a": X[:, 0],
            "b": X[:, 1],
            "g": np.arange(60_000) // 50,
            "y": np.where((X**2).sum(axis=1) > 1.4, "out", "in"),
        }
    )
    model = rk.RidgeClassifier(memory="10MB").fit(write(frame, tmp_path), "y", groups="g")
    assert not hasattr(model, "cv_predictions_")
    assert model.score(frame, "y") > 0.97
    assert "groups" in model.summary()


def test_a_damaged_file_or_a_changed_schema_is_named(numeric, tmp_path):
    pattern = write(numeric, tmp_path)
    numeric.rename(columns={"b": "other"}).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(rk.RidgekitError, match=r"1\.parquet"):
        rk.RidgeRegressor("linear", memory=SMALL).fit(pattern, "y")
    (tmp_path / "1.parquet").write_bytes((tmp_path / "0.parquet").read_bytes()[:-99])
    with pytest.raises(rk.RidgekitError, match=r"1\.parquet"):
        rk.RidgeRegressor("linear", memory=SMALL).fit(pattern, "y")


@pytest.mark.parametrize("cuts", [[1, 2, 700], [4000]])
@pytest.mark.parametrize("intercept", [True, False])
def test_partial_fit_is_exact_alpha_included(numeric, cuts, intercept):
    model = rk.RidgeRegressor("linear", fit_intercept=intercept)
    for rows in np.split(np.arange(ROWS), cuts):
        model.partial_fit(numeric.iloc[rows], "y")
    assert_same(model, rk.RidgeRegressor("linear", cv=5, fit_intercept=intercept).fit(numeric, "y"))
    assert "9,000 rows" in model.summary()


def test_partial_fit_goes_on_from_a_fit_and_loses_nothing_silently():
    X, y = slow.table(100, 3)
    model = rk.RidgeRegressor("linear", alpha=2.0).fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])
    assert_allclose(model.coef_, rk.RidgeRegressor("linear", alpha=2.0).fit(X, y).coef_)
    classifier = rk.RidgeClassifier("linear").partial_fit(X[y > 0], y[y > 0] > 0, classes=[False, True])
    assert classifier.partial_fit(X[y <= 0], y[y <= 0] > 0).score(X, y > 0) > 0.7
    with pytest.raises(rk.RidgekitError, match="class"):
        classifier.partial_fit(X[:2], [5, 6])
    frame = pd.DataFrame({"kind": list("ababab"), "y": y[:6]})
    with pytest.raises(rk.RidgekitError, match="'kind' has a level"):
        rk.RidgeRegressor("linear").partial_fit(frame, "y").partial_fit(frame.assign(kind="c"), "y")


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize("cv", [5, "loo"])
def test_dask_equals_memory(client, untidy, numeric, cv):
    def fitted(*arguments):
        return rk.RidgeRegressor("linear", cv=cv, alpha=[1, 30, 1000]).fit(*arguments)

    frame = dd.from_pandas(untidy, npartitions=11)
    assert_same(model := fitted(frame, "y", "w"), expected := fitted(untidy, "y", "w"))
    assert_allclose(model.predict(frame), expected.predict(untidy), atol=1e-7)
    assert model.score(frame, "y") == pytest.approx(expected.score(untidy, "y"))
    X, y = numeric.drop(columns="y"), numeric.y
    expected = fitted(X.to_numpy(), y.to_numpy())
    assert_same(
        fitted(da.from_array(X.to_numpy(), chunks=(1000, 2)), da.from_array(y.to_numpy(), chunks=700)),
        expected,
    )
    assert_same(fitted(dd.from_pandas(X, npartitions=3), dd.from_pandas(y, npartitions=3)), expected)
    assert_same(fitted(dd.from_pandas(X, npartitions=3), y.to_numpy()), expected)


@pytest.mark.xdist_group("dask")
def test_the_command_line_fits_on_a_scheduler(client, numeric, tmp_path):
    options = [
        "--target",
        "y",
        "--basis",
        "linear",
        "--scheduler",
        client.scheduler.address,
        "-o",
        str(tmp_path / "m"),
    ]
    assert run(["fit", write(numeric, tmp_path), *options]) == 0
    assert_same(rk.load(tmp_path / "m"), rk.RidgeRegressor("linear", cv=5).fit(numeric, "y"))


@pytest.mark.xdist_group("dask")
def test_killing_a_worker_changes_nothing(client, numeric, tmp_path):
    def dying_in_the_second_pass(block, block_id=None):
        # The first call for this block belongs to the survey, and the second to the moments.
        if block_id[0] == 5 and get_worker():
            calls = len(list(tmp_path.iterdir()))
            (tmp_path / str(calls)).touch()
            if calls == 1:
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    X, y = da.from_array(numeric.drop(columns="y").to_numpy(), chunks=(500, -1)), numeric.y.to_numpy()
    calm = rk.RidgeRegressor("linear").fit(X, y)
    shaken = rk.RidgeRegressor("linear").fit(X.map_blocks(dying_in_the_second_pass, meta=X._meta), y)
    assert len(list(tmp_path.iterdir())) > 2
    assert_array_equal(shaken.coef_, calm.coef_)


ROW_FAULTS = [("g", np.nan), ("w", -1), ("y", np.inf), ("a", np.inf)]


@pytest.mark.parametrize("form", ["memory", "files", "dask"])
@pytest.mark.parametrize(("column", "value"), ROW_FAULTS)
def test_an_error_counts_rows_from_the_start_of_the_table(numeric, tmp_path, form, column, value):
    frame = numeric.assign(g=np.arange(ROWS) // 10 * 1.0, w=np.arange(ROWS) % 7 * 1.0)
    frame.loc[8500, column] = value
    table = {"memory": frame, "files": write(frame, tmp_path), "dask": dd.from_pandas(frame, 4)}[form]
    with pytest.raises(rk.RidgekitError, match=r"row 8500 \(counting from 0\)"):
        rk.RidgeRegressor("linear", cv=3, memory=SMALL).fit(table, "y", "w", groups="g")


def test_a_worker_names_a_missing_target_by_its_row_in_the_whole_array(numeric, client):
    numeric.loc[8500, "y"] = np.nan
    values = da.from_array(numeric.to_numpy(), chunks=(2000, -1))
    with pytest.raises(rk.RidgekitError, match="y is NaN or missing in row 8500 "):
        rk.RidgeRegressor("linear", cv=3).fit(values[:, :-1], values[:, -1])


def test_the_predict_command_counts_rows_across_files(numeric, tmp_path, capsys):
    rk.RidgeRegressor("linear").fit(numeric, "y").save(model := tmp_path / "m.ridge")
    numeric.loc[8500, "a"] = np.inf
    assert run(["predict", str(model), write(numeric, tmp_path), "-o", str(tmp_path / "out.csv")]) == 1
    assert "row 8500 " in capsys.readouterr().err
