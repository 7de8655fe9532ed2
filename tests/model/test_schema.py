"""The schema, its page in the manual and the files agree."""

import importlib
import inspect
import json
import pkgutil
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved.make import table
from scipy.interpolate import BSpline
from scipy.spatial.distance import cdist
from scipy.special import softmax

import ridgekit as rk
from ridgekit.model.format import schema
from ridgekit.model.format.codecs import Nullable, OneOf, Struct

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "tests" / "saved" / "v2").glob("*.ridge"))
PERIODS = {"day": 86_400, "week": 7 * 86_400, "year": 365.2425 * 86_400}
SHAPES = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    "laplace": lambda r: np.exp(-r),
}
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def records(codec):
    """Each as its name and its fields, with a question mark after those that may be null."""
    if isinstance(codec, Struct):
        inner = [one for _, one in codec.fields.values()]
        fields = [key + "?" * isinstance(one, Nullable) for key, one in zip(codec.fields, inner)]
        return {(codec.name, *fields)}.union(*map(records, inner))
    if isinstance(codec, OneOf):
        return set().union(*map(records, codec.options.values()))
    return records(codec.item) if hasattr(codec, "item") else set()


def test_the_manual_lists_every_record_and_field():
    text = (ROOT / "docs" / "model-file.md").read_text(encoding="utf-8").partition("## The schema")[2]
    rows = re.findall(r"^\| `(\w+)` \|([^|]*)\|", text, re.MULTILINE)
    listed = {(name, *re.findall(r"[\w?]+", fields.replace("`", ""))) for name, fields in rows}
    assert listed == records(schema.MODEL)


@each_file
def test_a_file_names_no_class(path):
    names = [one.name for one in pkgutil.walk_packages(rk.__path__, "ridgekit.")]
    layers = [name for name in names if name.split(".")[1] in ("model", "bases", "solvers")]
    layers.remove("ridgekit.bases.fused_kernel")  # It needs Triton, and defines no class.
    classes = {
        name
        for layer in layers
        for name, _ in inspect.getmembers(importlib.import_module(layer), inspect.isclass)
    }
    with zipfile.ZipFile(path) as archive:
        words = set(re.findall(r'"([A-Z]\w*)"', archive.read("model.json").decode()))
    assert len(classes) > 50 and not words & classes


@each_file
def test_a_predictor_written_from_the_manual_agrees(path):
    rows, loaded = table()[:14].assign(a=np.linspace(-9, 9, 14)), rk.load(path)
    with np.load(path) as archive:
        model = json.loads(
            archive["model.json"],
            object_hook=lambda node: archive[str(node["array"])] if "array" in node else node,
        )["model"]
    prediction, x = model["prediction"], encoded(model["inputs"]["encoding"], rows)
    scores = np.hstack([fit_scores(fit, x) for fit in prediction["fits"]])
    scores = scores if prediction["order"] is None else scores[:, prediction["order"]]
    with pytest.warns(rk.RidgekitWarning):
        expected = getattr(loaded, "predict_proba", loaded.predict)(rows).reshape(14, -1)
    if calibration := prediction["calibration"]:
        scores = softmax(np.dot(scores, calibration["matrix"]) + calibration["offset"], axis=1)
    assert_allclose(np.exp(scores) if prediction["link"] == "log" else scores, expected, rtol=1e-5, atol=1e-5)


def encoded(encoding, rows):
    numbers = rows[encoding["numbers"]].to_numpy()
    x = [np.where(np.isnan(numbers), encoding["fill"], numbers), np.isnan(numbers)[:, encoding["flagged"]]]
    for date in encoding["dates"]:
        t = (rows[date["name"]] - pd.Timestamp(0)).dt.total_seconds()
        angles = [2 * np.pi * k * t / PERIODS[cycle] for cycle, k in date["waves"]]
        x += [t / 86_400, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))]
    x += [rows[one["name"]] == level for one in encoding["categories"] for level in one["levels"]]
    return np.column_stack(x)


def fit_scores(fit, x):
    inside, beyond = x.copy(), 0
    if clamp := fit["clamp"]:
        count, width = len(clamp["low"]), clamp["high"] - clamp["low"]
        inside[:, :count] = x[:, :count].clip(clamp["low"], clamp["high"])
        cut = (x - inside)[:, :count]
        for d, slopes in ((cut, clamp["slopes"]), (cut.clip(-width, width), clamp["limited_slopes"])):
            beyond += np.hstack([d.clip(max=0), d.clip(min=0)]) @ slopes
    weights = [1] if fit["weights"] is None else fit["weights"]
    scores = beyond + sum(w * term_scores(term, inside) for w, term in zip(weights, fit["terms"]))
    return scores if fit["floor"] is None else np.maximum(scores, fit["floor"])


def term_scores(term, x):
    t = apply(term["features"], x) @ term["coefficients"] + term["intercept"]
    if calibration := term["calibration"]:
        t = np.dot(t, calibration["matrix"]) + calibration["offset"]
    if scale := term["log_scale"]:
        t = (np.exp(np.minimum(t, scale["highest"])) - scale["shift"]) * scale["factor"]
    return t


def walked(op, u):
    sums, first = np.zeros((len(u), op["size"])), 0
    for tree, (output, count) in enumerate(zip(op["outputs"], op["split_counts"].tolist())):
        for row, values in zip(sums, u):
            at = 0
            while at >= 0:
                goes_right = values[op["columns"][first + at]] > op["thresholds"][first + at]
                at = int(op["children"][first + at, int(goes_right)])
            row[output] += op["values"][first + tree - 1 - at]
        first += count
    return sums


def apply(op, x):
    match op["op"]:
        case "identity":
            return x
        case "scale":
            return (x[:, : len(op["shift"])] - op["shift"]) * op["factor"]
        case "monomials":
            u, features = apply(op["inputs"], x), []
            for parent, column in zip(op["parents"], op["columns"]):
                features.append(u[:, column] * (features[parent] if parent >= 0 else 1))
            return np.column_stack(features)
        case "splines":
            u = apply(op["inputs"], x)
            return np.hstack([u, *(apply(curve, u) for curve in op["curves"])])
        case "curve":
            return BSpline(op["knots"], op["mixing"], 3)(x[:, op["column"]].clip(*op["knots"][[0, -1]]))
        case "cycle":
            z = x[:, [op["column"] + 1]] + 1j * x[:, [op["column"]]]
            z = z ** np.arange(1, len(op["mixing"]) // 2 + 1)
            return np.dstack([z.imag, z.real]).reshape(len(x), -1) @ op["mixing"]
        case "kernel":
            r = cdist(apply(op["embedding"], x), apply(op["embedding"], op["centres"]))
            return np.hstack([SHAPES[op["shape"]](r), apply(op["trend"], x) if op["trend"] else x[:, :0]])
        case "warp":
            ramps = op["ramps"]
            r = ((x[:, ramps["columns"]] - ramps["starts"]) / ramps["lengths"]).clip(0, 1) - op["centre"]
            return np.hstack([r @ op["mixing"], r[:, : len(op["heights"])] * op["heights"]])
        case "trees":
            inputs = op["inputs"]
            more = [
                x[:, one["start"] :][:, : len(one["matrix"])] @ one["matrix"] for one in inputs["projections"]
            ]
            a, b = (x[:, places] for places in inputs["pairs"].T)
            contrasts = (a - b) / (abs(a) + abs(b) + 1e-300)
            return walked(op, np.hstack([x[:, : inputs["columns"]], contrasts, *more]))
        case "concatenate":
            return np.hstack([apply(kernel, x) for kernel in op["kernels"]])


def test_targets_fitted_apart_share_one_encoding(tmp_path):
    rows = table()[["a", "kind", "amount", "b", "count"]]
    model = rk.RidgeRegressor("spline").fit(rows, ["amount", "b", "count"])
    model.save(tmp_path / "first")
    (loaded := rk.load(tmp_path / "first")).save(tmp_path / "second")
    content = (tmp_path / "first").read_bytes()
    assert (tmp_path / "second").read_bytes() == content
    assert content.count(b'"levels": ["p"') == 1
    assert_array_equal(loaded.predict_interval(rows), model.predict_interval(rows))
    assert_array_equal(loaded.predict(rows, return_std=True), model.predict(rows, return_std=True))
    assert loaded.summary() == model.summary()
