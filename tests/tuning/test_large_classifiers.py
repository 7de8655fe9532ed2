"""Large classifiers that are judged on a part of their rows, against fits that judge them all."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ridgekit as rk
from ridgekit.data import loading
from ridgekit.data.targets import Target
from ridgekit.diagnostics import class_likelihoods
from ridgekit.diagnostics.class_probabilities import calibrated
from ridgekit.linalg.moments import Moments
from ridgekit.tuning.routes import smooth_route

ROWS = 5000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(loading, "SAMPLED_SCORES", 0)
    monkeypatch.setattr(loading, "FEWEST_JUDGED", 2000)


def clusters(classes=40, columns=16, seed=0):
    centres = np.random.default_rng(9).normal(size=(classes, columns)) * 3.5 / columns**0.5
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=ROWS)
    return 100 + centres[y] + random.normal(size=(ROWS, columns)), y


def is_sampled(model):
    return "sample of 2,000" in model.model_.record.validation


@pytest.mark.parametrize("weighted", [False, True])
def test_sums_by_class_are_the_moments_of_the_codes(weighted):
    X, y = clusters()
    weight = np.random.default_rng(0).lognormal(size=ROWS) if weighted else None
    fast, slow = Moments.of(X, y[:, None], weight, 41), Moments.of(X, Target(41, True).codes(y), weight)
    for name in ("y_mean", "xy", "yy"):
        assert_allclose(getattr(fast, name), getattr(slow, name), atol=1e-8)


@pytest.mark.parametrize("case", ["plain", "weights", "no intercept", "lone column", "collinear", "tensor"])
def test_the_sample_finds_the_fit_of_all_rows(case):
    (X, y), settings, weight = clusters(), {"alpha": np.logspace(0, 6, 13)}, None
    if case == "weights":
        weight, settings["class_weight"] = np.arange(ROWS) % 7, "balanced"
    if case == "no intercept":
        X, settings["fit_intercept"] = X - 100, False
    if case == "lone column":
        X, settings["alpha"] = np.c_[X, np.eye(ROWS, 6)], [1e-9, 1e-8]
    if case == "collinear":
        X, settings["alpha"] = np.c_[X, X[:, 0] + 1e-5 * np.sin(np.arange(ROWS))], 1e-9
    given = pytest.importorskip("torch").tensor(X) if case == "tensor" else X
    fast = rk.RidgeClassifier("linear", **settings).fit(given, y, weight)
    slow = rk.RidgeClassifier("linear", cv="loo", **settings).fit(X, y, weight)
    assert is_sampled(fast) and not is_sampled(slow)
    assert_allclose(fast.cv_results_["error"], slow.cv_results_["error"], rtol=1e-3)
    assert_allclose(fast.raw_scores(X[:50]), slow.raw_scores(X[:50]), atol=1e-6)
    assert fast.cv_error_ == pytest.approx(slow.cv_error_, abs=0.03)
    assert_allclose(fast.cv_probabilities_, slow.cv_probabilities_, atol=1e-5)


def test_the_stated_error_is_that_of_new_rows(tmp_path):
    (X, y), (new, actual) = clusters(400, 48), clusters(400, 48, seed=1)
    X, y = np.vstack([X, clusters(400, 48, 2)[0]]), np.r_[y, clusters(400, 48, 2)[1]]
    model = rk.RidgeClassifier("linear").fit(X, y)
    assert is_sampled(model)
    assert 0 < model.cv_error_ - (1 - model.score(new, actual)) + 0.03 < 0.1
    model.save(tmp_path / "model")
    assert_array_equal(rk.load(tmp_path / "model").predict(new[:99]), model.predict(new[:99]))


def test_copies_are_held_out_together():
    X, y = (np.repeat(part[:1250], 4, axis=0) for part in clusters(columns=200))
    model, (new, actual) = rk.RidgeClassifier("linear").fit(X, y), clusters(columns=200, seed=1)
    assert is_sampled(model) and "copied rows" in model.model_.record.validation
    assert model.cv_error_ > 1 - model.score(new, actual) - 0.03


def test_every_rows_prediction_is_never_made_from_changed_rows():
    X, y = clusters()
    table = pd.DataFrame(X).add_prefix("x").assign(y=[None, *(f"c{label}" for label in y[1:])])
    copy = pickle.loads(pickle.dumps(rk.RidgeClassifier("linear").fit(table, "y")))
    assert is_sampled(copy) and len(copy.cv_predictions_) == ROWS and copy.cv_predictions_[0] is None
    model = rk.RidgeClassifier("linear").fit(X, y)
    X[7, 3] = 0
    assert not hasattr(model, "cv_predictions_")


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("offsets", [0.0, 2.0])
def test_float32_calibrates_as_float64_does(monkeypatch, library, offsets):
    random = np.random.default_rng(0)
    scores = random.normal(size=(2000, 130))
    y = (3 * scores + offsets * random.normal(size=130) + random.gumbel(size=scores.shape)).argmax(axis=1)
    arguments = y, np.ones(2000), np.arange(2000) % 5, 0
    fast = calibrated(scores, *arguments, near=pytest.importorskip(library).ones(1)).calibration
    monkeypatch.setattr(class_likelihoods, "MANY_CLASSES", 1000)
    slow = calibrated(scores, *arguments).calibration
    assert fast.matrix == pytest.approx(slow.matrix, rel=0.01)
    # Without offsets, many classes are centred by their scores and few by their shares.
    common = np.bincount(y, minlength=130) >= 5
    assert not offsets or np.ptp((fast.offset - slow.offset)[common]) < 0.2


def test_one_fold_of_a_long_sparse_table_finds_the_logistic_fit_of_five(monkeypatch):
    monkeypatch.setattr(smooth_route, "TELLING_ROWS", 1000)
    random = np.random.default_rng(0)
    X = sparse.random_array((12_000, 2600), density=0.005, format="csr", rng=random)
    y = X @ random.normal(size=2600) + random.normal(size=12_000) > 0
    fast, slow = (rk.RidgeClassifier("linear", loss="logistic", cv=cv).fit(X, y) for cv in ("auto", 5))
    assert fast.cv_results_["error"].min() != pytest.approx(slow.cv_results_["error"].min(), rel=1e-4)
    assert fast.alpha_ == pytest.approx(slow.alpha_, rel=0.3)
    same = rk.RidgeClassifier("linear", loss="logistic", alpha=fast.alpha_).fit(X, y)
    assert_allclose(fast.coef_, same.coef_, atol=1e-5)
    assert_allclose(fast.cv_probabilities_, same.cv_probabilities_, atol=0.005)
