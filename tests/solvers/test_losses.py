import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.svm import LinearSVC

import ridgekit as rk
from ridgekit.losses.classification import Logistic, SquaredHinge
from ridgekit.losses.regression import Squared
from ridgekit.losses.tweedie import Tweedie
from ridgekit.tuning.routes import smooth_route

TIGHT = {"tol": 1e-12, "max_iter": 10_000}


class LogCosh:
    def value(self, y, f):
        return np.logaddexp(y - f, f - y)

    def gradient(self, y, f):
        return np.tanh(f - y)

    def curvature(self, y, f):
        return 1 - np.tanh(f - y) ** 2


class SmoothLasso:
    def value(self, theta):
        return np.sqrt(theta**2 + 0.01).sum()

    def gradient(self, theta):
        return theta / np.sqrt(theta**2 + 0.01)


def classes(rows, columns, count, seed=0):
    X, scores = slow.table(rows, columns, count, seed, noise=columns**0.5)
    return X, scores.argmax(axis=1)


def counts(rows, columns):
    X, y = slow.table(rows, columns, noise=0)
    return X, np.random.default_rng(0).poisson(np.exp(y / columns**0.5 / 2 + 1))


def linear(loss, **settings):
    kind = rk.RidgeClassifier if loss in ("logistic", "squared_hinge") else rk.RidgeRegressor
    return kind("linear", loss=loss, **{"standardize": False} | settings)


@pytest.mark.parametrize(
    "loss",
    [Squared(), rk.Huber(0.7), rk.Quantile(0.8, 0.3), Tweedie(1), Tweedie(1.4), Logistic(), SquaredHinge()],
)
def test_gradient_and_curvature_are_the_derivatives(loss):
    f = np.linspace(-2.93, 3, 40)[:, None]
    y = np.where(np.arange(40)[:, None] % 3, 1.0, 0.0 if isinstance(loss, Tweedie) else -1.0)
    for lower, higher in [(loss.value, loss.gradient), (loss.gradient, loss.curvature)]:
        assert_allclose((lower(y, f + 1e-6) - lower(y, f - 1e-6)) / 2e-6, higher(y, f), atol=1e-6)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("shape", [(200, 6), (30, 50), (300, 120)])
@pytest.mark.parametrize("intercept", [True, False])
def test_logistic_matches_scikit_learn(count, shape, intercept):
    X, y = classes(*shape, count)
    weight = 1 + np.arange(len(y)) % 3
    ours = linear("logistic", alpha=2.0, fit_intercept=intercept).fit(X + 1, y, weight)
    theirs = LogisticRegression(C=0.25, solver="newton-cg", fit_intercept=intercept, **TIGHT).fit(
        X + 1, y, weight
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("hessian", [2500, 2])
def test_poisson_matches_scikit_learn(container, hessian, monkeypatch):
    monkeypatch.setattr(smooth_route, "LARGEST_HESSIAN", hessian)
    X, y = counts(200, 6)
    ours = linear("poisson", alpha=3.0).fit(container(X), y)
    theirs = PoissonRegressor(alpha=2 * 3.0 / 200, solver="newton-cholesky", **TIGHT).fit(X, y)
    assert_allclose(np.r_[ours.intercept_, ours.coef_], np.r_[theirs.intercept_, theirs.coef_], atol=1e-5)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    assert ours.predict_interval(X - 3)[0].min() >= 0


def test_squared_hinge_matches_a_linear_svm():
    X, y = classes(200, 6, 2)
    theirs = LinearSVC(C=0.25, fit_intercept=False, **TIGHT).fit(X, y)
    assert_allclose(
        linear("squared_hinge", alpha=2.0, fit_intercept=False).fit(X, y).coef_, theirs.coef_, atol=1e-5
    )


@pytest.mark.parametrize("kind", ["two classes", "three classes", "poisson", "huber"])
def test_approximate_leave_one_out_is_within_a_percent_of_refits(kind):
    if "classes" in kind:
        (X, y), loss, name = classes(300, 10, 2 + ("three" in kind)), None, "logistic"
    else:
        (X, y), loss = counts(300, 10), Tweedie(1) if kind == "poisson" else rk.Huber(1.0)
        name = "poisson" if kind == "poisson" else loss
    approximate = linear(name, alpha=1.0, cv="loo").fit(X, y)
    refitted = linear(name, alpha=1.0, cv=slow.left_out_pairs(np.arange(300))).fit(X, y)
    assert approximate.cv_results_["error"][0] == pytest.approx(refitted.cv_results_["error"][0], rel=0.01)
    assert approximate.cv_results_["error"][0] > 1.02 * approximate.cv_results_["train_error"][0]


def test_folds_of_the_logistic_loss_equal_refits():
    X, y = classes(120, 4, 3)
    predicted = np.empty((120, 3))
    for train, test in KFold(4).split(X):
        predicted[test] = LogisticRegression(C=0.5, **TIGHT).fit(X[train], y[train]).predict_proba(X[test])
    model = linear("logistic", alpha=1.0, cv=KFold(4)).fit(X, y)
    assert model.cv_results_["error"][0] == pytest.approx(log_loss(y, predicted), rel=1e-6)
    assert model.cv_error_ == pytest.approx(np.mean(predicted.argmax(axis=1) != y))


@pytest.mark.parametrize("loss", ["logistic", "poisson", "huber", rk.Quantile(0.7), "squared_hinge"])
@pytest.mark.parametrize("noise_columns", [0, 60])
def test_the_search_finds_the_best_alpha(loss, noise_columns):
    X, y = classes(300, 4, 2) if loss in ("logistic", "squared_hinge") else counts(300, 4)
    X = np.hstack([X, slow.table(300, 60, seed=9)[0][:, :noise_columns]]) * 100
    searched, listed = linear(loss).fit(X, y), linear(loss, alpha=np.logspace(2, 8, 25)).fit(X, y)
    assert searched.cv_results_["error"].min() <= 1.005 * listed.cv_results_["error"].min()


@pytest.mark.parametrize("size", [30, 1e4])
def test_huber_ignores_outliers_at_any_scale(size):
    X, y = slow.table(300, 3, noise=0.1)
    truth = slow.ridge(X, y, 0)[0]
    y[::10] += size
    model = rk.RidgeRegressor("linear", loss="huber").fit(X, y)
    assert_allclose(model.coef_, truth, atol=0.03)
    assert_allclose(
        rk.RidgeRegressor("linear", loss="huber").fit(X, y * 1e-5).coef_ * 1e5, model.coef_, atol=1e-4
    )


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_a_quantile_leaves_its_share_below(q):
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, (3000, 1))
    y = 1e3 * x[:, 0] * (1 + random.exponential(size=3000))
    model = rk.RidgeRegressor("linear", loss=rk.Quantile(q)).fit(x, y)
    assert np.mean(y < model.predict(x)) == pytest.approx(q, abs=0.025)
    assert model.coef_[0] == pytest.approx(1e3 * (1 - np.log(1 - q)), rel=0.1)


@pytest.mark.parametrize(
    "basis", ["polynomial", "spline", rk.RBF(15, 0.5), rk.Kernel("gaussian", 1.0), "kernel", "auto"]
)
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_other_losses_work_on_every_basis(basis, loss):
    random = np.random.default_rng(0)
    x, grid = random.uniform(-2, 2, (250, 1)), np.array([[-1.8], [0], [1.8]])
    if loss == "logistic":
        model = rk.RidgeClassifier(basis, loss=loss).fit(
            x, np.abs(x[:, 0]) + 0.2 * random.normal(size=250) < 1
        )
        assert model.predict(grid).tolist() == [False, True, False]
    else:
        model = rk.RidgeRegressor(basis, loss=loss).fit(x, random.poisson(np.exp(1 + x[:, 0] ** 2 / 2)))
        assert_allclose(model.predict(grid), np.exp(1 + grid[:, 0] ** 2 / 2), rtol=0.25)


def test_a_loss_and_a_penalty_of_ones_own(tmp_path):
    X, y = slow.table(80, 4)
    model = linear(LogCosh(), alpha=5.0, penalty=SmoothLasso()).fit(X, y)
    best = minimize(
        lambda p: LogCosh().value(y, X @ p[1:] + p[0]).sum() + 5 * SmoothLasso().value(p[1:]),
        np.zeros(5),
        tol=1e-10,
    )
    assert_allclose(np.r_[model.intercept_, model.coef_], best.x, atol=1e-5)
    model.save(tmp_path / "own.ridge")
    assert_allclose(rk.load(tmp_path / "own.ridge").predict(X), model.predict(X))


def test_separable_classes_end_in_a_finite_fit_or_a_message():
    X, y = np.linspace(-1, 1, 20)[:, None], np.arange(20) >= 10
    model = linear("logistic").fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) == 1
    with pytest.raises(rk.ConvergenceError, match="separable"):
        linear("logistic", alpha=0).fit(X, y)


def test_bad_counts_and_bad_losses_are_named():
    X, y = slow.table(30, 2)
    with pytest.raises(rk.RidgekitError, match="negative value"):
        linear("poisson").fit(X, y)
    broken = LogCosh()
    broken.value = lambda y, f: np.full(len(y), np.nan)
    with pytest.raises(rk.RidgekitError, match=r"LogCosh\.value returned NaN"):
        linear(broken).fit(X, y)
    broken.value = lambda y, f: -LogCosh().value(y, f)
    with pytest.raises(rk.ConvergenceError, match="derivative"):
        linear(broken).fit(X, y)


@pytest.mark.parametrize(
    "solver",
    [
        rk.GradientDescent(),
        rk.GradientDescent(150, accelerate=True),
        rk.GradientDescent(800, 0.003),
        rk.GradientDescent(800, lambda step: 0.004 / (1 + step / 500)),
    ],
)
def test_gradient_descent_reaches_the_closed_form(solver):
    X, y = slow.table(60, 5)
    model, exact = (
        rk.RidgeRegressor("linear", alpha=3.0, solver=one).fit(X * 7 + 100, y) for one in (solver, "auto")
    )
    assert_allclose(model.predict(X * 7 + 100), exact.predict(X * 7 + 100), atol=1e-6)
    assert model.converged_
    assert len(model.objective_history_) == solver.steps + 1
    assert model.objective_history_[0] == pytest.approx(y @ y)


def test_gradient_descent_takes_textbook_steps_and_says_when_it_stops_short():
    X, y = slow.table(60, 5)
    theta = np.zeros(5)
    for _ in range(3):
        theta -= 0.001 * 2 * (X.T @ (X @ theta - y) + 3 * theta)
    with pytest.warns(rk.ConvergenceWarning):
        model = linear("squared", alpha=3.0, fit_intercept=False, solver=rk.GradientDescent(3, 0.001)).fit(
            X, y
        )
    assert_allclose(model.coef_, theta)
    assert not model.converged_
    assert "stopped short" in model.summary()


def test_gradient_descent_on_a_loss_whose_curvature_grows():
    X, y = counts(100, 3)
    model, exact = (
        linear("poisson", alpha=1.0, solver=one).fit(X, 20 * y) for one in (rk.GradientDescent(), "auto")
    )
    assert_allclose(model.coef_, exact.coef_, atol=1e-5)


@pytest.mark.parametrize("step", [1.0, 0.0125])
def test_a_step_size_that_diverges_says_so(step):
    with pytest.raises(rk.ConvergenceError, match="diverged"):
        linear("squared", alpha=3.0, solver=rk.GradientDescent(100, step)).fit(*slow.table(60, 5))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("count", [2, 5])
def test_a_rough_search_stays_close_to_refits_and_ends_exactly(container, count, monkeypatch):
    monkeypatch.setattr(smooth_route, "LARGEST_HESSIAN", 2)
    monkeypatch.setattr(smooth_route, "LARGEST_JOINT_HESSIAN", 2)
    monkeypatch.setattr("ridgekit.linalg.memory.CACHED_NUMBERS", 10)
    X, y = classes(2400, 30, count)
    model = linear("logistic", alpha=[1.0, 30.0], cv=KFold(3)).fit(container(X), y)
    for alpha, error in zip(model.cv_results_["alpha"], model.cv_results_["error"]):
        peer = LogisticRegression(C=0.5 / alpha, **TIGHT)
        chances = cross_val_predict(peer, X, y, cv=KFold(3), method="predict_proba")
        assert error == pytest.approx(log_loss(y, chances), rel=1e-4)
    whole = LogisticRegression(C=0.5 / model.alpha_, **TIGHT).fit(X, y)
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-5)


def test_folds_do_not_start_from_a_fit_that_passes_through_their_test_rows():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(40, 60)) * 1e9, random.normal(size=40)
    model = rk.RidgeRegressor("linear", loss=rk.Huber(1.0), alpha=1.0, cv=3, standardize=False).fit(X, y)
    assert np.std(model.cv_predictions_ - y) > 0.8 * y.std()
