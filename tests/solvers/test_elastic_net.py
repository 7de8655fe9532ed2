import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score

import ridgekit as rk
from ridgekit.cli import run
from ridgekit.losses.classification import Logistic, Softmax
from ridgekit.losses.tweedie import Tweedie
from ridgekit.solvers.elastic import by_rows
from ridgekit.solvers.elastic.active_set import ElasticTerms, minimum


def rows(count, columns, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, columns)) + random.normal(size=(count, 1))
    X *= random.uniform(size=X.shape) < 0.7
    return X, X[:, :4] @ [1, -1, 0.5, 0.3] + random.normal(size=count)


def net(ratio=1.0, estimator=rk.RidgeRegressor, factors=None, **settings):
    return estimator(penalty=rk.ElasticNet(ratio, factors), **settings)


def assert_same_with_zeros(ours, theirs):
    assert_allclose(ours, theirs, atol=1e-7)
    assert_array_equal(ours == 0, theirs == 0)


def assert_optimal(descent, coef, alpha, ratio, factors=1.0, atol=1e-6):
    """The subgradient of the objective holds 0."""
    rest, l1 = descent - 2 * alpha * (1 - ratio) * factors * coef, 2 * alpha * ratio * factors
    assert_allclose(rest, np.where(coef == 0, rest.clip(-l1, l1), l1 * np.sign(coef)), atol=atol)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("ratio", "intercept"), [(1.0, True), (0.4, True), (1.0, False)])
@pytest.mark.parametrize("shape", [(120, 20), (40, 150)])
def test_coefficients_are_scikit_learns(shape, ratio, intercept, container):
    (X, y), weights = rows(*shape), 1.0 + np.arange(shape[0]) % 3
    theirs = ElasticNet(0.05, l1_ratio=ratio, fit_intercept=intercept, tol=1e-14, max_iter=10**5).fit(
        X, y, weights
    )
    ours = net(ratio, alpha=0.05 * weights.sum(), standardize=False, fit_intercept=intercept)
    ours.fit(container(X), y, weights)
    assert_same_with_zeros(ours.coef_, theirs.coef_)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)


@pytest.mark.parametrize("shape", [(120, 20), (40, 150)])
def test_standardising_is_that_of_the_columns(shape):
    X, y = rows(*shape)
    X = X * np.geomspace(1e-3, 1e3, shape[1]) + 50
    plain = net(0.7, alpha=4, standardize=False).fit((X - X.mean(axis=0)) / X.std(axis=0), y)
    assert_same_with_zeros(net(0.7, alpha=4).fit(X, y).coef_ * X.std(axis=0), plain.coef_)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 12), (50, 120)])
@pytest.mark.parametrize("loss", [Logistic(), Softmax(), Tweedie(1), Tweedie(2), rk.Huber(0.5)], ids=repr)
def test_other_losses_reach_their_minimum(loss, shape, container):
    (X, y), factors = rows(*shape), np.append(0, np.linspace(0.5, 2, shape[1] - 1))
    settings, offset = {"alpha": 1.0, "standardize": False, "factors": factors, "cv": 2}, 0.1 * X[:, [5]]
    if loss.for_classes:
        labels = np.digitize(y, [-0.7, 0.7] if loss.couples_targets else [0])
        model = net(0.9, rk.RidgeClassifier, loss="logistic", **settings)
        y = model.fit(container(X), labels).model_.target.codes(labels)
        offset = 0
    else:
        y = np.exp(y / 3)[:, None]
        model = net(0.9, loss=loss, **settings).fit(container(X), y, offset=offset)
    slopes = loss.gradient(y, X @ model.coef_.T + model.intercept_ + offset)
    assert_optimal(-slopes.T @ X, model.coef_, 1.0, 0.9, factors, atol=1e-5)
    assert_allclose(slopes.sum(axis=0), 0, atol=1e-5)
    assert (model.coef_ == 0).any()


@pytest.mark.parametrize(("loss", "container"), [("squared", np.asarray), ("poisson", sparse.csr_array)])
def test_coordinate_descent_agrees_with_active_sets(loss, container, monkeypatch):
    X, y = rows(60, 150)
    model, X, y = net(0.2, loss=loss, alpha=2, cv=2), container(X), np.exp(y / 3)
    exact, error = model.fit(X, y).coef_, model.cv_error_
    monkeypatch.setattr(by_rows, "LARGEST_FACTORED", 5)
    assert_allclose(model.fit(X, y).coef_, exact, atol=1e-5)
    assert_allclose(model.cv_error_, error, rtol=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_active_sets_solve_singular_problems_with_signs(seed):
    random = np.random.default_rng(seed)
    X, y = rows(15, 30, seed)
    X = np.column_stack([X, X[:, :3], -X[:, 3], X[:, 4] + X[:, 5], np.zeros(15)])
    zeros, alpha = np.zeros(36), 10 ** random.uniform(-4, 1)
    start = random.normal(size=36) * (seed % 2) * X.any(axis=0)
    coef = minimum(X.T @ X, X.T @ y, ElasticTerms(zeros, zeros + alpha, zeros), start)
    assert_optimal(2 * X.T @ (y - X @ coef), coef, alpha, 1.0)
    signs = random.choice([-1.0, 1.0], 10)
    coef = minimum(
        X[:, :10].T @ X[:, :10], X[:, :10].T @ y, ElasticTerms(zeros[:10], zeros[:10], signs), zeros[:10]
    )
    assert_same_with_zeros(coef * signs, nnls(X[:, :10] * signs, y)[0])


@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(4)], ids=["folds", "time"])
@pytest.mark.parametrize("shape", [(120, 20), (40, 150)])
def test_the_path_holds_the_errors_and_coefficients_of_refits(shape, cv):
    X, y = rows(*shape)
    model = net(cv=cv, standardize=False).fit(X, y)
    path, results = model.path_, model.cv_results_
    assert len(path["alpha"]) > 15 and not path["coef"][-1].any() and path["coef"][-2].any()
    assert_array_equal(path["df"], np.count_nonzero(path["coef"], axis=1))
    assert_allclose(model.cv_error_, np.nanmean((model.cv_predictions_ - y) ** 2))
    for place in (3, -8):
        single = net(alpha=path["alpha"][place], standardize=False, cv=2)
        errors = -cross_val_score(single, X, y, cv=cv, scoring="neg_mean_squared_error")
        assert_allclose(path["error"][place], errors.mean(), rtol=1e-6)
        assert_allclose(results["error_std"][place], errors.std(ddof=1) / 2, rtol=1e-6)
        assert_same_with_zeros(path["coef"][place], single.fit(X, y).coef_)


@pytest.mark.parametrize(
    "settings",
    [{"penalty": rk.ElasticNet(1)}, {}, {"cv": 5}, {"loss": "huber"}, {"basis": rk.Kernel("gaussian", 9.0)}],
    ids=str,
)
def test_one_standard_error(settings):
    X, y = rows(150, 12)
    model = rk.RidgeRegressor(**{"basis": "linear"} | settings, alpha="1se").fit(X, y)
    alphas, errors, deviations = (model.cv_results_[name] for name in ("alpha", "error", "error_std"))
    best = errors.argmin()
    assert model.alpha_ == alphas[errors <= errors[best] + deviations[best]].max() > alphas[best]
    assert alphas[alphas > model.alpha_].min() <= 1.2 * model.alpha_
    assert_allclose(model.cv_error_, errors[alphas == model.alpha_])
    if not settings:
        losses = (rk.RidgeRegressor("linear", alpha=alphas[best]).fit(X, y).cv_predictions_ - y) ** 2
        assert_allclose(deviations[best], losses.std(ddof=1) / 150**0.5)


def test_the_ratio_is_searched_and_saved(tmp_path):
    X, y = rows(80, 200)
    net([0.01, 1.0]).fit(X, y).save(tmp_path / "m")
    model = rk.load(tmp_path / "m")
    assert model.l1_ratio_ == 1.0 and set(model.cv_results_["l1_ratio"]) == {0.01, 1.0}
    assert_allclose(model.coef_, net(alpha=model.alpha_).fit(X, y).coef_, atol=1e-7)


def test_targets_in_other_units_get_the_same_selection():
    X, y = rows(100, 20)
    model = net().fit(X, np.column_stack([y, 1000 * y]))
    assert_same_with_zeros(model.coef_[1] / 1000, model.coef_[0])
    assert_allclose(model.coef_[0], net().fit(X, y).coef_, atol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_stream_gives_the_fit_in_memory(loss):
    array = pytest.importorskip("dask.array")
    X, y = rows(300, 10)
    model, y = net(loss=loss, alpha=[3, 10], cv=3), np.exp(y / 3)
    coef, error = model.fit(X, y).coef_, model.cv_error_
    assert_same_with_zeros(model.fit(array.from_array(X, chunks=(150, 10)), y).coef_, coef)
    assert_allclose(model.cv_error_, error, rtol=1e-5)


def test_the_command_line(tmp_path):
    X, y = rows(100, 6)
    table = pd.DataFrame(X, columns=list("abcdef")).assign(y=y, kind=np.resize(["p", "q", "r"], 100), one=1.0)
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    run(["fit", str(path), "-t", "y", "--l1-ratio", "1", "--alpha", "1se", "-o", str(tmp_path / "m")])
    assert_same_with_zeros(rk.load(tmp_path / "m").coef_, net(alpha="1se").fit(table, "y").coef_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"basis": "spline"}, "linear or polynomial"),
        ({"cv": "loo"}, "number of folds"),
        ({"solver": rk.GradientDescent()}, "corners"),
        ({"alpha": "1se", "scoring": "r2"}, "held-out loss"),
        ({"ratio": 1.5}, "from 0 to 1"),
        ({"ratio": []}, "from 0 to 1"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(rk.RidgekitError, match=message):
        net(**settings).fit(*rows(30, 5))
