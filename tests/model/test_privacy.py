"""A file and a report hold summaries, and no training row except a kernel's centres."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from saved.make import outputs, table

import ridgekit as rk
from ridgekit.report.page import page_html

VERSION_1 = sorted((Path(__file__).parents[1] / "saved" / "v1").glob("*.ridge"))
ROWS = 237


def arrays(path):
    with np.load(path) as archive:
        return [archive[name] for name in archive.files if name != "model.json"]


def found_in(path, values):
    saved = np.concatenate([array.ravel() for array in arrays(path) if array.dtype.kind == "f"])
    return np.isin(values, saved).sum()


@pytest.mark.parametrize(
    "settings",
    [
        {"basis": "linear"},
        {"basis": "linear", "loss": "huber", "cv": 5},
        {"basis": "polynomial"},
        {"basis": "spline"},
        {"basis": ["linear", rk.RBF("rows", 0.01)], "blend": False},
    ],
)
@pytest.mark.parametrize("columns", [1, 4])
def test_a_file_holds_no_cell_and_no_array_of_rows(settings, columns, tmp_path):
    X, y = slow.table(ROWS, columns)
    model = rk.RidgeRegressor(**settings).fit(X, y, sample_weight=(weight := np.linspace(1, 2, ROWS) ** 0.5))
    model.save(path := tmp_path / "m")
    assert not any(ROWS in array.shape for array in arrays(path))
    assert found_in(path, np.r_[y, weight[1:], model.cv_predictions_]) == 0
    assert found_in(path, X) <= columns  # the medians
    assert "holds training rows" not in model.summary()


def test_a_wide_models_covariance_is_parallel_to_no_row(tmp_path):
    X, y = slow.table(12, 40)
    for alpha in ("auto", 1.0):
        rk.RidgeRegressor("linear", alpha=alpha, standardize=False, fit_intercept=False).fit(X, y).save(
            tmp_path / "m"
        )
        for vectors in (array for array in arrays(tmp_path / "m") if array.shape == (40, 12)):
            cosines = X @ vectors / np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(vectors, axis=0))
            assert np.abs(cosines).max() < 0.99


def test_a_classifier_holds_no_rows_class(tmp_path):
    X, y = slow.table(ROWS, 3)
    rk.RidgeClassifier("linear").fit(X, y > 0).save(tmp_path / "m")
    assert not any(ROWS in array.shape for array in arrays(tmp_path / "m"))


@pytest.mark.filterwarnings("ignore::ridgekit.RidgekitWarning")
def test_groups_and_left_out_columns_are_in_neither_file_nor_report(tmp_path):
    X, y = slow.table(60, 1)
    names = {
        "mail": [f"secret{k}@x.org" for k in range(60)],
        "ward": [f"secret ward {k % 9}" for k in range(60)],
    }
    pd.DataFrame({"x": X[:, 0], "y": y, **names}).to_csv(tmp_path / "t.csv", index=False)
    model = rk.RidgeRegressor("linear").fit(tmp_path / "t.csv", "y", groups="ward")
    model.save(tmp_path / "m")
    assert b"secret" not in (tmp_path / "m").read_bytes()
    assert "secret" not in page_html(model.model_)


@pytest.mark.parametrize("basis", [rk.Kernel("gaussian", 1.0), rk.RBF("rows", 1.0)])
def test_the_summary_and_the_report_say_when_a_model_has_centres(basis):
    model = rk.RidgeRegressor(basis).fit(*slow.table(30, 2))
    for text in (model.summary(), page_html(model.model_)):
        assert "holds training rows" in text and "30 centres" in text


@pytest.mark.filterwarnings("ignore::ridgekit.RidgekitWarning")
@pytest.mark.parametrize("old", VERSION_1, ids=lambda path: path.stem)
def test_an_old_model_opens_whole_and_is_saved_without_its_rows(old, tmp_path):
    model = rk.load(old)
    assert len(model.cv_predictions_) == 60
    model.save(new := tmp_path / "m")
    assert_allclose(outputs(rk.load(new)), outputs(model), rtol=1e-12)
    assert not hasattr(rk.load(new), "cv_predictions_")
    assert found_in(new, table().amount[1:]) == 0
    with zipfile.ZipFile(new) as archive:
        assert json.loads(archive.read("model.json"))["model"]["diagnostics"]["report"]["sample"] is None
