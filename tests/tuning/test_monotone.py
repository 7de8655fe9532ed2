import warnings

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

import ridgekit as rk

DIRECTIONS = {"up": 1, "down": -1}


def table(rows=300, seed=0):
    """Both columns go against their direction in places, and `up` most of all at its end."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-2, 2, (rows, 3)), columns=["up", "down", "free"])
    truth = 2 * np.sin(1.3 * frame.up) - frame.down - np.sin(4 * frame.down) / 2 + frame.free**2
    return frame, truth + 0.3 * random.normal(size=rows)


def assert_keeps_directions(predict, frame):
    grid = np.r_[-1e4, np.linspace(-9, 9, 181), 1e4]
    for name, sign in DIRECTIONS.items():
        rows = frame[:8].loc[np.repeat(np.arange(8), len(grid))].assign(**{name: np.tile(grid, 8)})
        with warnings.catch_warnings(action="ignore", category=rk.RidgekitWarning):
            steps = sign * np.diff(predict(rows).reshape(8, -1))
        assert steps.min() > -1e-6 and steps.max() > 1e-3


def test_the_linear_basis_is_bounded_ridge():
    X, y = slow.table(60, 5)
    signs = -np.sign(slow.ridge(X, y, 1.0)[0]) * [1, 1, -1, 0, 0]
    model = rk.RidgeRegressor("linear", alpha=3.0, standardize=False, monotone=dict(enumerate(signs))).fit(
        X, y
    )
    design = np.vstack([X - X.mean(axis=0), 3**0.5 * np.eye(5)])
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    expected = lsq_linear(design, np.r_[y - y.mean(), np.zeros(5)], bounds, method="bvls").x
    assert_allclose(model.coef_, expected, atol=1e-7)
    assert (model.coef_ == 0).any()


@pytest.mark.parametrize("basis", ["spline", "trees", "auto"])
def test_predictions_keep_their_directions_everywhere(basis):
    model = rk.RidgeRegressor(basis, monotone=DIRECTIONS).fit(*table())
    assert_keeps_directions(model.predict, table()[0])
    assert model.score(*table(seed=1)) > 0.85
    assert set(model.cv_results_["basis"]) <= {"linear", "spline", "trees"}


@pytest.mark.parametrize(("basis", "loss"), [("auto", "squared"), ("spline", "logistic")])
def test_so_does_the_probability_of_the_second_class(basis, loss):
    frame, y = table()
    model = rk.RidgeClassifier(basis, loss=loss, monotone=DIRECTIONS).fit(frame, y > y.median())
    assert_keeps_directions(lambda rows: model.predict_proba(rows)[:, 1], frame)


def test_a_true_direction_helps_a_curve():
    misses = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        x = random.uniform(size=(200, 1))
        truth = np.tanh(15 * (x[:, 0] - 0.6))
        y = truth + 0.5 * random.normal(size=200)
        fits = (rk.RidgeRegressor("spline", monotone=setting).fit(x, y) for setting in ({0: 1}, None))
        misses.append([np.mean((fit.predict(x) - truth) ** 2) for fit in fits])
    held, free = np.mean(misses, axis=0)
    assert held < free


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"monotone": {"upp": 1}}, "did you mean 'up'"),
        ({"monotone": {"up": 2}}, "1 or -1"),
        ({"monotone": [1, 0, 0]}, "a dict"),
        ({"monotone": {"kind": 1}}, "columns of numbers"),
        ({"monotone": DIRECTIONS, "basis": ["linear", "kernel"]}, "linear, spline or tree"),
        ({"monotone": DIRECTIONS, "solver": rk.GradientDescent(5)}, "default solver"),
        ({"monotone": DIRECTIONS, "cv": "loo"}, "number of folds"),
    ],
)
def test_what_cannot_be_promised_is_refused(settings, cause):
    frame, y = table(30)
    with pytest.raises(rk.RidgekitError, match=cause):
        rk.RidgeRegressor(**settings).fit(frame.assign(kind=list("abc") * 10), y)


def test_nor_can_many_classes_or_a_partial_fit():
    frame, y = table(30)
    with pytest.raises(rk.RidgekitError, match="two classes"):
        rk.RidgeClassifier(monotone=DIRECTIONS).fit(frame, list("abc") * 10)
    with pytest.raises(rk.RidgekitError, match="monotone"):
        rk.RidgeRegressor("linear", monotone=DIRECTIONS).partial_fit(frame, y)
