"""Models without training rows: `private=True`, and the default's small stand-in kernel."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

import ridgekit as rk
from ridgekit.bases.feature_maps import Affine
from ridgekit.bases.kernel_features import KernelMap, KernelStack
from ridgekit.bases.overlap import Overlap
from ridgekit.linalg.backend import double
from ridgekit.model.privacy import centres_held, kernels_of, rows_held
from ridgekit.solvers.kernel_ridge import Whitened
from ridgekit.solvers.projected_kernel import ProjectedKernel
from ridgekit.tuning import default, fit, stand_in
from ridgekit.tuning.final_model import assembled
from ridgekit.tuning.made_up_centres import with_made_up_centres


def curved(rows, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, np.sin(2 * X[:, 0] * X[:, 1]) + np.exp(-(X**2).sum(axis=1)) + noise * rng.normal(size=rows)


def centres(model):
    return np.vstack([one.centres for member in model.model_.predictor.members for one in kernels_of(member)])


def assert_clear(model, X):
    rows = np.unique(X, axis=0) / X.std(axis=0)
    usual = np.median(np.sort(cdist(rows, rows))[:, 1])
    assert cdist(centres(model) / X.std(axis=0), rows).min() > 0.2 * usual
    assert not centres_held(model.model_) and "holds training rows" not in model.summary()


@pytest.mark.parametrize(
    "settings",
    [
        {"basis": rk.Kernel("laplace", 1.0, "rows")},
        {"basis": rk.Kernel("gaussian", 1.0, 30), "loss": "huber"},
        {"basis": rk.RBF("rows", 1.0)},
        {"basis": rk.RBF(60, 1.0)},
    ],
)
def test_centres_keep_clear_of_rows_in_a_saved_model(settings, tmp_path):
    X, y = curved(150)
    rk.RidgeRegressor(**settings, private=True).fit(X, y).save(tmp_path / "m")
    assert_clear(model := rk.load(tmp_path / "m"), X)
    assert len(centres(model)) <= 75


def test_a_large_kernel_gets_no_rows_for_its_last_step(monkeypatch):
    for name, value in {"EXACT_ROWS": 400, "ALWAYS_DIRECT": 10, "DIRECT_CENTRES": 10}.items():
        monkeypatch.setattr(f"ridgekit.tuning.routes.kernel_routes.{name}", value)
    X, y = curved(600)
    assert_clear(rk.RidgeRegressor(rk.Kernel("laplace", 1.0), private=True).fit(X, y), X)


@pytest.mark.parametrize("layout", ["grid", "clusters", "two rows"])
def test_where_a_mean_of_neighbours_would_be_a_row(layout):
    rng = np.random.default_rng(0)
    spots = rng.normal(size=(30, 2))
    X = {
        "grid": rng.integers(0, 12, (150, 1)) * 1.0,
        "clusters": spots.repeat(5, axis=0) + 1e-6 * rng.normal(size=(150, 2)),
        "two rows": spots[np.arange(150) % 2],
    }[layout]
    model = rk.RidgeRegressor(rk.Kernel("gaussian", 1.0), private=True).fit(X, np.sin(X[:, 0]))
    assert cdist(centres(model), X).min() > 0.01


def test_the_stated_error_is_that_of_the_made_up_centres():
    X, y = curved(40)
    model = rk.RidgeRegressor(rk.Kernel("laplace", 1.0), alpha=0.1, cv="loo", private=True).fit(X, y)
    kernel = model.model_.predictor.leader.kernel
    design, penalty = np.c_[kernel(X), np.ones(40)], np.pad(0.1 * kernel(kernel.centres), (0, 1))
    misses = []
    for row, others in enumerate(~np.eye(40, dtype=bool)):
        coef = np.linalg.solve(design[others].T @ design[others] + penalty, design[others].T @ y[others])
        misses.append(design[row] @ coef - y[row])
    assert_allclose(model.cv_error_, np.mean(np.square(misses)), rtol=1e-5)


def test_a_projected_kernel_predicts_its_own_fitted_values():
    X, y = slow.table(50, 3)
    unit = Affine(np.zeros(3), np.ones(3))
    kernel = KernelMap(unit, "matern52", X[:9] + 0.1, unit)
    projected, values = ProjectedKernel(Whitened.of(kernel), X), kernel(X)[:, :9]
    gram = values @ np.linalg.solve(kernel.radial.gram(kernel.centres), values.T) + X @ X.T
    assert_allclose(np.matmul(*projected.gram_factors(X, double)), gram, atol=1e-8)
    assert_allclose(kernel.times(X, projected.with_trend(y[:, None]))[:, 0], gram @ y, atol=1e-7)


def test_the_private_default_learns_classes_and_remembers_no_copies():
    X, y = curved(120, noise=0.1)
    X, labels = X.repeat(2, axis=0), y.repeat(2) > 0.2
    model = rk.RidgeClassifier(private=True).fit(X, labels)
    assert_clear(model, X)
    assert model.model_.predictor.repeats is None
    new, truth = curved(500, noise=0.1, seed=1)
    assert model.score(new, truth > 0.2) > 0.75


def test_levels_of_a_few_rows_are_pooled(tmp_path):
    X, y = curved(60)
    frame = pd.DataFrame({"x": X[:, 0], "town": ["secret"] * 4 + ["north", "south"] * 25 + ["dale"] * 6})
    for fitted in (
        rk.RidgeRegressor("linear", private=True).fit,
        rk.RidgeRegressor("linear", private=True).partial_fit,
    ):
        fitted(frame, y).save(tmp_path / "m")
        with zipfile.ZipFile(tmp_path / "m") as archive:
            assert b"north" in (text := archive.read("model.json")) and b"secret" not in text
            assert b"dale" not in text  # it joins them, so that their effect is that of five rows or more


def test_a_centres_terms_and_levels_do_not_tell_which_row_they_came_from(monkeypatch):
    rng, words = np.random.default_rng(0), np.array([f"w{k}x" for k in range(25)])
    texts = [" ".join(rng.choice(words, rng.integers(2, 7))) for _ in range(200)]
    X, y = curved(200)
    frame = pd.DataFrame(X).add_prefix("x").assign(text=texts)
    training = []
    monkeypatch.setattr(fit, "assembled", lambda *given: training.append(given[0]) or assembled(*given))
    encoding = rk.RidgeRegressor("linear").fit(frame, y).model_.encoding
    ones = np.ones(len(encoding.owners) - encoding.dense_size)
    kernel = KernelMap(training[0].columns.standardizer, "laplace", None, None, Overlap(2.0, ones, ones))
    kernel = with_made_up_centres(training[0], kernel, 50)
    assert encoding.texts and kernel.centre_count == 50
    assert kernel.made_up and kernel.centres.has_sorted_indices
    for column in kernel.overlap.columns(kernel.centres).toarray().T:
        assert len(np.unique(column.round(9))) <= 4  # none to three of the rows have it


@pytest.mark.parametrize("basis", [rk.Kernel("tanimoto"), rk.RBF(np.zeros((2, 3)), 1.0)])
def test_what_needs_its_own_centres_is_refused(basis):
    with pytest.raises(rk.RidgekitError, match="private"):
        rk.RidgeRegressor(basis, private=True).fit(*curved(30))


def test_the_default_gives_up_its_rows_only_where_that_costs_little(monkeypatch):
    calls = []
    monkeypatch.setattr(
        default, "with_stand_in", lambda *given: calls.append(given) or stand_in.with_stand_in(*given)
    )
    monkeypatch.setattr(stand_in, "TOLERATED", np.inf)
    X, y = curved(150)
    assert_clear(small := rk.RidgeRegressor().fit(X, y), X)
    ((training, exact),) = calls
    assert any(map(rows_held, exact.predictor.members))
    ours, theirs = (small.cv_predictions_ - y) ** 2, (exact.held_out[0, :, 0] - y) ** 2
    rise = brentq(lambda rise: (gaps := ours - (1 + rise) * theirs).mean() + gaps.std() / 150**0.5, -1, 100)
    for margin in (-1e-3, 1e-3):
        monkeypatch.setattr(stand_in, "TOLERATED", rise + margin)
        assert (stand_in.with_stand_in(training, exact) is exact) == (margin < 0)


@pytest.mark.parametrize("noise", [0.001, 1.0])
def test_no_stand_in_is_tried_for_kernels_with_far_more_degrees_of_freedom(noise, monkeypatch):
    monkeypatch.setattr(stand_in, "TOLERATED", np.inf)
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 6))
    y = (np.sin(3 * X[:, 0] * X[:, 1]) + X[:, 2:].prod(axis=1) if noise < 1 else 0) + np.sin(
        X[:, 0] + X[:, 1]
    )
    model = rk.RidgeRegressor().fit(X, y + random.normal(0, noise, 1000))
    assert ("holds training rows" in model.summary()) == (noise < 1)


def test_two_classes_get_a_stand_in_by_their_likelihood_too(monkeypatch):
    monkeypatch.setattr(stand_in, "TOLERATED", np.inf)
    tried, stand_ins = [], stand_in._stand_ins
    monkeypatch.setattr(stand_in, "_stand_ins", lambda *given: tried.extend(stand_ins(*given)) or tried)
    X = np.random.default_rng(0).normal(size=(1300, 2))
    y = np.hypot(*X.T) + np.sin(3 * X[:, 0]) > 1.2
    model = rk.RidgeClassifier().fit(X[:300], y[:300])
    assert [one.gives_logits for one in tried] == [False, True]
    assert_clear(model, X[:300])
    assert model.score(X[300:], y[300:]) == pytest.approx(1 - model.cv_error_, abs=0.03)


def test_a_stack_of_kernels_with_different_numbers_of_centres_is_the_sum_of_its_features():
    X = np.random.default_rng(0).normal(size=(30, 2))
    stack = KernelStack(
        tuple(KernelMap(Affine(np.zeros(2), np.ones(2)), "gaussian", X[:k]) for k in (5, 3, 7))
    )
    coef = np.arange(15.0)[:, None]
    assert stack.times(X, coef) == pytest.approx(stack(X) @ coef)
