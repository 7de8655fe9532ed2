"""Each example draws its picture, and the numbers behind the picture show what it claims."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an example as the command line would, and returns its variables."""

    def run(name):
        picture = tmp_path / "picture.png"
        monkeypatch.setattr(sys, "argv", [f"{name}.py", str(picture)])
        variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        assert list(tmp_path.iterdir()) == [picture]
        assert plt.imread(picture).std() > 0
        return SimpleNamespace(**variables)

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield run
    plt.close("all")


def test_ridge_mends_least_squares(run):
    example = run("least_squares")
    plain, ridge = (np.array(example.coefs[name]) for name in ("least squares", "ridge"))
    assert plain.std(axis=0).min() > 3
    assert plain.sum(axis=1) == pytest.approx(2, abs=0.6)
    assert ridge == pytest.approx(1, abs=0.5)

    plain, ridge = (np.array(example.errors[name]) for name in ("least squares", "ridge"))
    counts = np.array(example.counts)
    assert abs(counts[plain.argmax()] - 40) <= 2
    assert plain.max() > 20 * ridge[plain.argmax()]
    assert np.all(plain[counts >= 20] > 1.5 * ridge[counts >= 20])
    assert ridge[-1] < ridge[0] / 2


def test_the_norm_falls_along_the_path_though_coefficients_need_not(run):
    example = run("regularisation_path")
    assert np.all(np.diff(example.alphas) > 0)
    assert np.all(np.diff(example.squared_norms) < 0)
    assert example.squared_norms[-1] < 1e-3 * example.squared_norms[0]
    assert example.coefs[:, 5].min() < -1 < 1 < example.coefs[:, 5].max()


def test_held_out_error_chooses_alpha_and_training_error_cannot(run):
    example = run("polynomial")
    assert np.all(np.diff(example.loo.path_["train_error"]) > 0)
    for model in (example.loo, example.five_fold):
        errors = model.path_["error"]
        assert min(errors[0], errors[-1]) > 3 * errors.min()
    assert 0.1 < example.five_fold.alpha_ / example.loo.alpha_ < 10

    truth = example.truth(example.grid)
    misses = {name: np.mean((fit.predict(example.grid) - truth) ** 2) for name, fit in example.fits.items()}
    assert min(misses["too weak"], misses["too strong"]) > 2 * misses["chosen"]


def test_the_right_width_has_the_least_error_and_the_tightest_band(run):
    example = run("rbf_widths")
    right = example.models["right"]
    mean, std = right.predict(example.grid, return_std=True)
    assert np.all(np.abs(mean - example.truth(example.grid)) < 2 * std)
    assert np.median(std) == pytest.approx(0.2, rel=0.25)
    for wrong in (example.models["too narrow"], example.models["too wide"]):
        assert wrong.cv_error_ > 3 * right.cv_error_
        assert wrong.predict(example.grid, return_std=True)[1].mean() > 1.5 * std.mean()


def test_squared_loss_bounds_the_zero_one_loss(run):
    example = run("squared_loss_classifier")
    assert np.all(example.squared_loss >= example.zero_one_loss)
    assert 0 < example.zero_one_loss.mean() < 0.1
    assert example.squared_loss.mean() < 0.35


def test_gradient_descent_reaches_the_closed_form(run):
    example = run("gradient_descent")
    assert example.models["auto"].coef_ == pytest.approx(example.exact.coef_, abs=1e-8)
    assert example.gaps["auto"][-1] == pytest.approx(0, abs=1e-8)
    assert all(np.all(np.diff(gap) < 1e-9) for gap in example.gaps.values())
    assert np.all(
        np.diff([example.gaps[name][50] for name in ("auto", "0.4 / L", "0.1 / L", "1.99 / L")]) > 0
    )
    assert [name for name, model in example.models.items() if model.converged_] == ["0.4 / L", "auto"]
    assert "diverged" in example.divergence


def test_prediction_error_chooses_k_and_distortion_cannot(run):
    example = run("choosing_k")
    assert np.all(np.diff(example.distortions) < 0)
    assert 12 <= example.counts[np.argmin(example.errors)] <= 32
    assert min(example.errors[0], example.errors[-1]) > 1.3 * min(example.errors)


@pytest.mark.parametrize("name", sorted(script.stem for script in (ROOT / "examples").glob("*.py")))
def test_the_docs_show_every_example(name):
    page = (ROOT / "docs" / "examples.md").read_text(encoding="utf-8")
    assert f"python examples/{name}.py" in page
    assert f"(images/{name}.png)" in page
    assert (ROOT / "docs" / "images" / f"{name}.png").stat().st_size < 60_000
