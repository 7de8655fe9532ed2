import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import PolynomialFeatures

import ridgekit as rk
from ridgekit.bases.b_splines import Curve


def wave(rows, seed=0, columns=1):
    random = np.random.default_rng(seed)
    X = random.uniform(-3, 3, (rows, columns))
    return X, np.sin(2 * X[:, 0]) + 0.1 * random.normal(size=rows)


@pytest.mark.parametrize("rows", [15, 60])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_polynomial_is_ridge_on_the_monomials(rows, standardize, intercept):
    X, y = slow.table(rows, 3)
    X = X * [1, 2, 0.5] + [2, 0, -1]
    inputs = (X - X.mean(axis=0) * intercept) / X.std(axis=0) if standardize else X
    expansion = PolynomialFeatures(3, include_bias=False).fit(X)
    coef, constant = slow.ridge(expansion.transform(inputs), y, 0.7, intercept=intercept)
    model = rk.RidgeRegressor(
        rk.Polynomial(3), alpha=0.7, standardize=standardize, fit_intercept=intercept
    ).fit(X, y)
    assert_allclose(model.predict(X), expansion.transform(inputs) @ coef + constant, atol=1e-8)
    assert_allclose(expansion.transform(X) @ model.coef_ + model.intercept_, model.predict(X), atol=1e-8)
    assert model.get_feature_names_out().tolist() == expansion.get_feature_names_out().tolist()


@pytest.mark.parametrize("cv", ["loo", 4])
def test_each_searched_degree_equals_its_own_fit(cv):
    X, y = wave(40, columns=2)
    searched = rk.RidgeRegressor(rk.Polynomial([1, 3, 9]), alpha=[0.1, 10], cv=cv).fit(X, y).cv_results_
    for degree in (1, 3, 9):
        alone = rk.RidgeRegressor(rk.Polynomial(degree), alpha=[0.1, 10], cv=cv).fit(X, y).cv_results_
        assert_allclose(searched["error"][searched["degree"] == degree], alone["error"], rtol=1e-7)


def test_the_degree_is_found_and_too_many_terms_are_refused():
    X, _ = slow.table(200, 2)
    y = X[:, 0] ** 3 - X[:, 0] * X[:, 1] + 0.1 * slow.table(200, 1, seed=1)[0][:, 0]
    assert rk.RidgeRegressor("polynomial").fit(X, y).basis_.degree == 3
    with pytest.raises(rk.TooLargeError, match="96,560,645 terms"):
        rk.RidgeRegressor(rk.Polynomial(5)).fit(*slow.table(20, 100))


def test_a_polynomial_does_not_repeat_a_categorys_levels():
    frame = pd.DataFrame({"x": np.arange(30.0), "kind": list("abc") * 10})
    names = rk.RidgeRegressor(rk.Polynomial(2)).fit(frame, frame.x).get_feature_names_out().tolist()
    assert names == ["x", "kind=a", "kind=b", "kind=c", "x^2", "x kind=a", "x kind=b", "x kind=c"]


def test_splines_are_scipys():
    x = np.sort(np.random.default_rng(0).lognormal(size=100))
    curve = Curve.through(0, x, 8)
    assert_allclose(
        curve(x[:, None]), BSpline.design_matrix(x, curve.knots, 3).toarray() @ curve.mixing, atol=1e-12
    )


@pytest.mark.parametrize(
    "basis", ["spline", "rbf", rk.RBF(40, "shared"), "kernel", rk.Kernel("matern52", "shared"), "auto"]
)
def test_curves_are_found_beside_an_idle_column(basis):
    model = rk.RidgeRegressor(basis).fit(*wave(300, columns=2))
    X, y = wave(500, seed=1, columns=2)
    assert np.mean((model.predict(X) - y) ** 2) < (0.03 if "shared" in repr(basis) else 0.013)


@pytest.mark.parametrize("basis", ["rbf", "kernel"])
def test_an_idle_column_gets_a_long_width(basis):
    X, y = wave(300, columns=2)
    widths = rk.RidgeRegressor(basis).fit(pd.DataFrame(X, columns=["used", "idle"]), y).basis_.width
    assert widths["idle"] > 4 * widths["used"]


@pytest.mark.parametrize("centers", ["given", "rows"])
def test_rbf_features_are_the_textbook_bumps(centers):
    X, y = wave(40, columns=2)
    points = X[:7] + 0.1 if centers == "given" else X
    bumps = slow.kernel_matrix(X, points, "gaussian", np.array([0.5, 2]) * X.std(axis=0))
    coef, constant = slow.ridge(bumps, y, 0.1)
    model = rk.RidgeRegressor(
        rk.RBF(points if centers == "given" else "rows", {0: 0.5, 1: 2}), alpha=0.1
    ).fit(X, y)
    assert_allclose(model.predict(X), bumps @ coef + constant, atol=1e-8)


def test_a_list_of_widths_is_searched():
    model = rk.RidgeRegressor(rk.Kernel("gaussian", [0.01, 0.5, 50])).fit(*wave(100))
    assert model.basis_ == rk.Kernel("gaussian", 0.5, "rows")
    assert set(model.cv_results_["width"]) == {0.01, 0.5, 50}


def test_the_blend_drops_what_adds_nothing_and_a_tie_goes_to_the_simpler():
    X, y = slow.table(200, 3)
    assert rk.RidgeRegressor(["spline", "polynomial", "linear"], blend=False).fit(X, y).basis_ == rk.Linear()
    X, y = wave(300, columns=2)
    model = rk.RidgeRegressor(["linear", rk.Polynomial(2), "spline"]).fit(X, y + X[:, 0] * X[:, 1] / 3)
    assert [member.name for member in model.basis_.members] == ["polynomial", "spline"]
    assert sum(model.basis_.weights) == pytest.approx(1)
    assert "blend of 2" in model.summary()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rk.Polynomial(0), "degree"),
        (lambda: rk.Kernel("guassian"), "did you mean 'gaussian'"),
        (lambda: rk.Kernel(width=-1), "width"),
        (lambda: rk.RBF(centers=0), "centers"),
        (lambda: rk.Quantile(90), "between 0 and 1"),
        (lambda: rk.GradientDescent(0), "steps"),
    ],
)
def test_bad_settings_objects_are_refused(make, cause):
    with pytest.raises(rk.RidgekitError, match=cause):
        make()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"basis": "lineer"}, "did you mean 'linear'"),
        ({"alpha": -1}, "not negative"),
        ({"alpha": []}, "alpha must be"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 50}, "50 folds"),
        ({"cv": "kfold"}, "cv must be"),
        ({"cv": [([0, 1], [99])]}, "row numbers below 20"),
        ({"loss": "logistic"}, "regression loss"),
        ({"scoring": "r22"}, "did you mean 'r2'"),
        ({"penalty": [1, 2, 3]}, "3 factors"),
        ({"solver": "sgd"}, "solver"),
        ({"memory": "lots"}, "2GB"),
        ({"standardize": "no"}, "True or False"),
        ({"basis": rk.Kernel("gaussian", {"x0": 1})}, "no value for 'x1'"),
        ({"cv": "gcv", "loss": "poisson"}, "negative|squared loss"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(rk.RidgekitError, match=cause):
        rk.RidgeRegressor(**settings).fit(*slow.table(20, 2))


@pytest.mark.parametrize("basis", ["rbf", "kernel"])
def test_a_chosen_basis_can_be_passed_back(basis):
    X, y = wave(150, columns=2)
    X = np.column_stack([X, np.ones(150)])
    chosen = rk.RidgeRegressor(basis).fit(X, y).basis_
    assert chosen.width["x2"] == np.inf
    assert rk.RidgeRegressor(chosen).fit(X, y).score(X, y) > 0.9


def test_a_kernel_on_few_noisy_rows_is_not_undone_by_its_widths():
    X, y = load_diabetes(return_X_y=True)
    kernel, linear = (rk.RidgeRegressor(basis).fit(X[:300], y[:300]) for basis in ("kernel", "linear"))
    assert kernel.score(X[300:], y[300:]) > linear.score(X[300:], y[300:]) - 0.03


@pytest.mark.parametrize("cv", ["loo", 4])
def test_unpenalised_columns_may_repeat_or_be_curved(cv):
    X, y = wave(60, columns=2)
    new = wave(200, seed=1, columns=2)[0]
    single = rk.RidgeRegressor("linear", alpha=1.0, cv=cv, penalty=[0, 1]).fit(X, y)
    twice = rk.RidgeRegressor("linear", alpha=1.0, cv=cv, penalty=[0, 1, 0]).fit(X[:, [0, 1, 0]], y)
    assert_allclose(twice.predict(new[:, [0, 1, 0]]), single.predict(new), atol=1e-7)
    assert twice.cv_error_ == pytest.approx(single.cv_error_)
    curved = rk.RidgeRegressor("spline", cv=cv, penalty=[0, 1]).fit(X, y)
    assert np.abs(curved.predict(new) - np.sin(2 * new[:, 0])).mean() < 0.15
