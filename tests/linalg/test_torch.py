"""The same code on torch: on the CPU always, and on a CUDA card where there is one."""

import numpy as np
import pandas as pd
import pytest
import slow
import torch
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit

import ridgekit as rk
from ridgekit.linalg import backend
from ridgekit.tuning.routes import kernel_routes

# Two test processes, each with a pool of spinning threads, would crowd each other out.
torch.set_num_threads(1)

needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_card)]
EXACT = {
    "leave-one-out": {"basis": "linear"},
    "folds": {"basis": "linear", "cv": 4, "alpha_per_target": True},
    "forward": {"basis": "linear", "cv": TimeSeriesSplit(3)},
    "evidence": {"basis": "linear", "cv": "evidence", "standardize": False},
    "least squares": {"basis": "linear", "alpha": 0},
    "polynomial": {"basis": rk.Polynomial([1, 2])},
    "spline": {"basis": "spline"},
    "rbf": {"basis": rk.RBF(10, 3.0)},
    "kernel": {"basis": rk.Kernel("matern32", [3.0, 6.0]), "cv": 3},
    "kernel at one alpha": {"basis": rk.Kernel("gaussian", 5.0), "alpha": 0.1},
    "few centres": {"basis": rk.Kernel("gaussian", 5.0, 12)},
    "huber": {"basis": "linear", "loss": "huber", "alpha": [1.0, 10.0]},
    "descent": {"basis": "linear", "alpha": 30.0, "solver": rk.GradientDescent(300)},
}


def on(device, *arrays):
    return [torch.tensor(array, device=device) for array in arrays]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("columns", [4, 70])
@pytest.mark.parametrize("name", EXACT)
def test_tensors_give_numpys_result(device, columns, name):
    X, y = slow.table(60, columns, targets=2)
    X, weight = X * np.logspace(0, 4, columns), np.linspace(0.5, 2, 60)
    expected = rk.RidgeRegressor(**EXACT[name]).fit(X, y, weight)
    model = rk.RidgeRegressor(**EXACT[name]).fit(*on(device, X, y, weight))
    predicted = model.predict(*on(device, X))
    assert (predicted.device.type, predicted.dtype) == (device, torch.float64)
    assert_allclose(predicted.cpu(), expected.predict(X), atol=1e-5)
    assert_allclose(model.cv_predictions_, expected.cv_predictions_, atol=1e-4)
    assert_allclose(
        model.predict_interval(*on(device, X))[1].cpu(), expected.predict_interval(X)[1], rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("columns", [4, 70])
@pytest.mark.parametrize("size", [2, 15])
def test_groups_and_many_float32_targets(device, columns, size):
    X, y = (part.astype(np.float32) for part in slow.table(60, columns, targets=40))
    for settings, groups in [({}, None), ({"cv": 3}, None), ({}, np.arange(60) // size)]:
        estimator = rk.RidgeRegressor("linear", alpha=[0.1, 10, 1000], alpha_per_target=True, **settings)
        expected = estimator.fit(X.astype(float), y.astype(float), groups=groups).cv_errors_
        assert_allclose(estimator.fit(*on(device, X, y), groups=groups).cv_errors_, expected, rtol=1e-5)
    assert estimator.predict(*on(device, X)).dtype == torch.float32


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("large", [False, True])
def test_the_default_runs_on_a_device(device, large, monkeypatch, tmp_path):
    if large:
        for name, value in {
            "EXACT_ROWS": 300,
            "GPU_EXACT_ROWS": 300,
            "ALWAYS_DIRECT": 0,
            "DIRECT_CENTRES": 0,
        }.items():
            monkeypatch.setattr(kernel_routes, name, value)
    X = slow.table(900, 2)[0]
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.where(X[:, 0] > 1, "p", "q")})
    y = np.sin(2 * X[:, 0] * X[:, 1]) + 0.1 * slow.table(900, 1, seed=1)[0][:, 0]
    expected, model = (rk.RidgeRegressor(device=one).fit(frame[:500], y[:500]) for one in (None, device))
    assert model.score(frame[500:], y[500:]) == pytest.approx(expected.score(frame[500:], y[500:]), abs=0.03)
    model.save(tmp_path / "m")
    assert_allclose(rk.load(tmp_path / "m").predict(frame), model.predict(frame), atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_classes_on_tensors(device, loss):
    X, scores = slow.table(90, 3, targets=3)
    y = scores.argmax(axis=1) + 5
    model, expected = (
        rk.RidgeClassifier("linear", loss=loss).fit(*pair) for pair in (on(device, X, y), (X, y))
    )
    assert_allclose(model.predict_proba(*on(device, X)).cpu(), expected.predict_proba(X), atol=1e-6)
    assert model.predict(*on(device, X)).tolist() == expected.predict(X).tolist()
    assert model.score(*on(device, X, y)) == expected.score(X, y)


def test_an_unknown_device_is_refused():
    with pytest.raises(rk.RidgekitError, match="no device 'gpu'"):
        rk.RidgeRegressor(device="gpu").fit(*slow.table(20, 2))


@pytest.mark.parametrize("device", ["mps", "mps:0", torch.device("mps")])
def test_a_device_without_float64_is_refused(device):
    with pytest.raises(rk.RidgekitError, match="no float64"):
        rk.RidgeRegressor(device=device).fit(*slow.table(20, 2))


def test_autocast_does_not_reach_a_fit():
    X, y = (torch.tensor(part, dtype=torch.float32) for part in slow.table(60, 2))
    expected = rk.RidgeRegressor("kernel").fit(X, y).cv_error_
    with torch.autocast("cpu"):
        assert rk.RidgeRegressor("kernel").fit(X, y).cv_error_ == expected
        assert torch.is_autocast_enabled("cpu")


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_orders_beyond_syevd_take_another_routine(monkeypatch, convert):
    monkeypatch.setattr(backend, "SYEVD_OVERFLOW_ORDER", 10)
    X = slow.table(30, 12)[0]
    values, vectors = backend.eigh(matrix := convert(X.T @ X))
    assert type(vectors) is type(matrix)
    assert_allclose((backend.to_numpy(vectors) * values) @ backend.to_numpy(vectors).T, X.T @ X, atol=1e-10)
