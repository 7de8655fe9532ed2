"""What only a CUDA card runs. Without one, Triton interprets its program, and compiles it for no launch."""

import os
import subprocess
import sys
from importlib.util import find_spec
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import slow
import torch
from numpy.testing import assert_allclose

import ridgekit as rk
from ridgekit.bases import fused
from ridgekit.bases.feature_maps import Affine
from ridgekit.bases.kernel_functions import KernelMatrix, Radial
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.data import loading
from ridgekit.linalg.backend import single, to_numpy
from ridgekit.model import predicting
from ridgekit.tuning import footprint
from ridgekit.tuning.routes import kernel_routes

needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton exists only for Linux")
pytestmark = pytest.mark.filterwarnings("error:Triton")

COMPILE = """
import sys, types, torch, triton
from triton.backends.compiler import GPUTarget
from ridgekit.bases.fused import constants
from ridgekit.bases.fused_kernel import shape_times
from ridgekit.bases.kernel_shapes import SHAPES

half, full = torch.zeros(1, dtype=torch.float16), torch.zeros(1)
for card, (capability, shape, depth, vectors) in enumerate(
    [(90, "matern52", 384, 2), (80, "gaussian", 64, 1)]
):
    triton.runtime.driver.set_active(types.SimpleNamespace(
        get_current_device=lambda: card,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    ))
    fixed = constants(SHAPES[shape], depth, vectors)
    compiled = shape_times.warmup(half, half, full, full, 1.0, 128, 128, grid=(1,), **fixed)
    assert compiled.asm["cubin"] and "mma" in compiled.asm["ptx"] and "tf32" not in compiled.asm["ptx"]
    assert compiled.metadata.shared < 100_000
"""


@pytest.fixture
def launches(card, monkeypatch):
    """The shapes of the fused products' vectors. Small products are fused too, in several short runs."""
    seen, product = [], fused.Fused._product
    monkeypatch.setattr(fused, "FEWEST_VALUES", 0)
    monkeypatch.setattr(fused, "RUN", 128)
    monkeypatch.setattr(
        fused.Fused, "_product", lambda *given: seen.append(given[-1].shape) or product(*given)
    )
    fused._agrees_with_float64.cache_clear()
    yield seen
    fused._agrees_with_float64.cache_clear()


def products(shape, X, centres, vectors, device=None, **options):
    """K·coef, and both results of the normal product."""
    random, columns = np.random.default_rng(0), X.shape[1]
    coef, offset = random.normal(size=(len(centres), vectors)), random.normal(size=(len(X), vectors))
    kernel = Radial(Affine(np.zeros(columns), np.ones(columns)), SHAPES[shape])
    X, offset = (torch.tensor(one, device=device) if device else one for one in (X, offset))
    matrix = KernelMatrix(kernel, centres, **options)
    return [
        to_numpy(one) for one in (matrix.times(X, coef), *matrix.normal_product(X, coef, offset, abs(offset)))
    ]


@needs_triton
@pytest.mark.parametrize(
    ("shape", "columns", "spread", "vectors"),
    [*((shape, 12, 0.3, 2) for shape in SHAPES), ("matern52", 45, 0.1, 11), ("laplace", 1, 1e-3, 1)],
)
def test_fused_products_are_as_accurate_as_plain_ones(card, launches, shape, columns, spread, vectors):
    X, centres = np.split(spread * np.random.default_rng(1).normal(size=(280, columns)), [150])
    exact, plain = products(shape, X, centres, vectors), products(shape, X, centres, vectors, convert=single)
    found = products(shape, X, centres, vectors, card, convert=single)
    assert launches[-3:] == [(130, vectors), (130, vectors), (150, vectors)]
    for ours, theirs, right in zip(found, plain, exact):
        assert np.linalg.norm(ours - right) <= 2 * np.linalg.norm(theirs - right)


@needs_triton
@pytest.mark.parametrize("case", ["far row", "float64", "no Triton", "wrong program", "no compiler"])
def test_plain_torch_serves_where_the_fused_product_cannot(card, launches, monkeypatch, recwarn, case):
    X, centres = np.split(np.random.default_rng(1).normal(size=(50, 3)), [30])
    X[0] *= 1000 if case == "far row" else 1
    faults = {
        "no Triton": ("find_spec", lambda _: None),
        "wrong program": ("_halves", lambda factor: (factor.half(), 0 * factor.half())),
        "no compiler": ("constants", lambda *_: 1 / 0),
    }
    if case in faults:
        monkeypatch.setattr(fused, *faults[case])
    found = products("matern52", X, centres, 2, card, **({} if case == "float64" else {"convert": single}))
    for ours, right in zip(found, products("matern52", X, centres, 2)):
        assert_allclose(ours, right, atol=1e-4)
    assert (20, 2) not in launches
    assert sum("Triton's" in str(one.message) for one in recwarn) == (
        case in ("wrong program", "no compiler")
    )


@needs_triton
def test_the_program_compiles_for_real_cards(tmp_path):
    variables = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", COMPILE], env=variables, check=True)


@needs_triton
@pytest.mark.parametrize("place", ["card", "host", "file"])
def test_a_fit_by_fused_products_is_the_processors(card, launches, monkeypatch, tmp_path, place):
    monkeypatch.setattr(kernel_routes, "_is_direct", lambda *_: False)
    for name in "TRIVIAL_BYTES", "USUALLY_SAMPLED":
        monkeypatch.setattr(footprint, name, 0)
    X = slow.table(120, 2)[0]
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.sin(X[:, 0] * X[:, 1])})
    frame.to_parquet(tmp_path / "rows.parquet")
    settings = {"basis": rk.Kernel("matern32", 1.0, 10), "alpha": 0.1, "cv": 2}
    expected = rk.RidgeRegressor(**settings).fit(frame, "y")
    if place != "card":
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (6 * 10**4, 0))
    monkeypatch.setattr(loading, "_streamed", streamed := Mock(wraps=loading._streamed))
    rows = tmp_path / "rows.parquet" if place == "file" else frame
    model = rk.RidgeRegressor(device=card, **settings).fit(rows, "y")
    assert (120, 3) in launches and streamed.called == (place != "card")
    assert_allclose(model.predict(frame), expected.predict(frame), atol=1e-3)


@pytest.mark.parametrize("classes", [False, True])
def test_the_default_keeps_host_and_card_apart(card, monkeypatch, classes):
    """With trees, repeated rows, and a log target or the logistic kernel."""
    X, noise = slow.table(150, 3)[0].round(1), slow.table(150, 1, seed=1)[0][:, 0]
    X[100:] = X[:50]
    y = np.sin(2 * X[:, 0] * X[:, 1]) + (X[:, 2] > 1) + 0.1 * noise
    kind, y = (rk.RidgeClassifier, y > 0.3) if classes else (rk.RidgeRegressor, np.exp(2 * y))
    model = kind(device=card).fit(X, y)
    assert rk.Trees() in [one.basis for one in model.model_.record.candidates]
    monkeypatch.setattr(predicting, "GPU_NUMBERS", 100)
    on_card, of_tensor = model.raw_scores(X), model.raw_scores(torch.tensor(X, device=card))
    for found in on_card, to_numpy(of_tensor):
        assert_allclose(found, model.set_params(device=None).raw_scores(X), rtol=1e-4, atol=1e-4)


def test_a_callers_tf32_does_not_reach_a_fit():
    seen = []
    kernel = rk.Kernel(lambda A, B: seen.append(torch.get_float32_matmul_precision()) or A @ B.T)
    torch.set_float32_matmul_precision("high")
    try:
        rk.RidgeRegressor(kernel).fit(*slow.table(20, 2))
        assert set(seen) == {"highest"} and torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
