import hashlib
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose, assert_array_equal
from saved.make import MODELS, fitted, outputs

import ridgekit as rk
from ridgekit.model.format import archive

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def path(tmp_path):
    rk.RidgeRegressor("linear").fit(*slow.table(12, 2)).save(tmp_path / "model.ridge")
    return tmp_path / "model.ridge"


def resealed(path, change):
    """The file with its entries changed and a checksum to match, as only a program could make it."""
    with zipfile.ZipFile(path) as opened:
        entries, content = change({name: opened.read(name) for name in opened.namelist()}), io.BytesIO()
        with zipfile.ZipFile(
            content, "w", zipfile.ZIP_DEFLATED if "big" in entries else zipfile.ZIP_STORED
        ) as copy:
            copy.comment = opened.comment
            for name, entry in entries.items():
                copy.writestr(name, entry)
    body = content.getvalue()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())
    return path


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_bit_identical(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "first")
    loaded = rk.load(tmp_path / "first")
    for copy in (loaded, pickled := pickle.loads(pickle.dumps(model))):
        assert_array_equal(outputs(copy), outputs(model))
        assert copy.summary() == model.summary()
    assert_array_equal(pickled.cv_predictions_, model.cv_predictions_)
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


@pytest.mark.parametrize(
    "saved", sorted(SAVED.glob("*/*.ridge")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_models_saved_by_every_release_still_open(saved):
    model = rk.load(saved)
    assert_allclose(outputs(model), np.load(saved.with_suffix(".npy")), rtol=1e-6, atol=1e-6)
    assert "Expected error" in model.summary()
    assert len(model.cv_results_["alpha"])


def test_each_basis_has_a_saved_model_of_this_version():
    assert {path.stem for path in SAVED.glob(f"v{archive.VERSION}/*.ridge")} == set(MODELS)


def test_loading_and_predicting_need_only_numpy(tmp_path):
    X, y = slow.table(100, 2)
    model = rk.RidgeRegressor().fit(X, np.sin(3 * X[:, 0]) * y)
    model.save(tmp_path / "m")
    script = """if True:
        import sys
        absent = "scipy sklearn polars pandas narwhals threadpoolctl psutil rich"
        sys.modules.update(dict.fromkeys(absent.split()))
        import ridgekit
        model = ridgekit.load(sys.argv[1])
        model.summary(), model.predict_interval([[0.5, 1.0]])
        print(repr(float(model.predict([[0.5, 1.0]])[0])))"""
    assert (
        float(subprocess.check_output([sys.executable, "-c", script, tmp_path / "m"]))
        == model.predict([[0.5, 1.0]])[0]
    )


def test_a_linear_model_holds_no_rows_of_features(tmp_path):
    X, y = slow.table(200, 5)
    model = rk.RidgeRegressor("linear").fit(X, y)
    model.save(tmp_path / "m")
    for content in ((tmp_path / "m").read_bytes(), pickle.dumps(model)):
        assert not any(row[:2].tobytes() in content for row in X)


def test_every_flipped_bit_and_every_cut_is_refused(path):
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for place in [*range(80), *range(len(whole) - 200, len(whole)), *random.integers(len(whole), size=200)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << place % 8
        for damaged in (flipped, whole[:place]):
            path.write_bytes(damaged)
            with pytest.raises(rk.ModelFileError):
                rk.load(path)


def test_a_newer_version_asks_for_an_upgrade(path):
    resealed(
        path,
        lambda parts: parts | {"model.json": parts["model.json"].replace(b'"version": 2', b'"version": 9')},
    )
    with pytest.raises(rk.ModelFileError, match=r"version 9.*upgrade"):
        rk.load(path)


def test_a_file_that_claims_too_much_is_refused(path, monkeypatch):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    whole = path.read_bytes()
    for change in ({"0.npy": header.getvalue()}, {"big": bytes(10**7)}):
        path.write_bytes(whole)
        with pytest.raises(rk.ModelFileError, match="claims"):
            rk.load(resealed(path, lambda parts, change=change: parts | change))
    monkeypatch.setattr(archive, "LARGEST_FILE", 100)
    with pytest.raises(rk.ModelFileError, match="larger than"):
        rk.load(path)


def test_loading_runs_no_code(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([print], dtype=object))
    whole = path.read_bytes()
    for change in (
        {"0.npy": pickled.getvalue()},
        {"model.json": b'{"version": 1, "arrays": 0, "model": {"eval": {}}}'},
    ):
        path.write_bytes(whole)
        with pytest.raises(rk.ModelFileError):
            rk.load(resealed(path, lambda parts, change=change: parts | change))


def test_a_mangled_model_with_a_right_checksum_loads_whole_or_is_refused(path):
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0

    def mangled(parts):
        node = document = json.loads(parts["model.json"])
        while True:
            key = random.choice(list(node)) if isinstance(node, dict) else random.integers(len(node))
            if not isinstance(node[key], dict | list) or not node[key] or random.random() < 0.15:
                node[key] = [None, 3, -1, "x", [], {"array": 1}][random.integers(6)]
                return parts | {"model.json": json.dumps(document)}
            node = node[key]

    for _ in range(300):
        path.write_bytes(whole)
        try:
            model = rk.load(resealed(path, mangled))
        except rk.ModelFileError:
            refused += 1
        else:
            assert len(model.predict(np.zeros((3, model.n_features_in_)))) == 3
    assert refused > 100


def edited(saved, path, edit):
    """A copy of a saved model whose JSON `edit` has changed in place."""

    def change(parts):
        edit((document := json.loads(parts["model.json"]))["model"])
        return parts | {"model.json": json.dumps(document)}

    path.write_bytes((SAVED / saved).read_bytes())
    return resealed(path, change)


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model["prediction"]["calibration"].update(offset=model["inputs"]["encoding"]["fill"]),
        lambda model: model["outputs"].update(classes=["low", "top"]),
        lambda model: model["uncertainty"]["posteriors"].pop(),
        lambda model: model["prediction"].update(unheard_of=1),
    ],
)
def test_sections_that_disagree_are_refused(edit, tmp_path):
    with pytest.raises(rk.ModelFileError):
        rk.load(edited("v2/classifier.ridge", tmp_path / "m", edit))


def test_the_cells_that_version_1_listed_are_not_saved_again(tmp_path):
    def as_dict(**items):
        return {"dict": [list(item) for item in items.items()]}

    cells = as_dict(type="category", levels=["p", "q", "r", "secret"])
    formats = as_dict(columns=as_dict(kind=cells, mail=cells, a=as_dict(type="number", percent=True)))
    model = rk.load(
        edited("v1/linear.ridge", tmp_path / "m", lambda old: old["Model"].update(formats=formats))
    )
    assert model.model_.formats["columns"] == {
        "kind": {"type": "category"},
        "a": {"type": "number", "percent": True},
    }
    model.save(tmp_path / "m")
    assert b"secret" not in (tmp_path / "m").read_bytes()


def test_a_failed_write_leaves_the_previous_file_whole(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    whole = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        rk.RidgeRegressor("linear").fit(*slow.table(20, 3)).save(path)
    assert path.read_bytes() == whole
    assert list(path.parent.iterdir()) == [path]
