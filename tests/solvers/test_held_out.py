"""Every closed-form hold-out formula against refits."""

import numpy as np
import pandas as pd
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

import ridgekit as rk
from ridgekit.linalg import memory
from ridgekit.linalg.moments import Factor
from ridgekit.solvers.primal import leave_one_out, primal_solver
from ridgekit.tuning.routes import feature_routes

ALPHAS = [1e-3, 0.5, 40.0]
SPLITTERS = {
    "k-fold": KFold(4, shuffle=True, random_state=1),
    "repeated": RepeatedKFold(n_splits=3, n_repeats=3, random_state=1),
    "forward": TimeSeriesSplit(3),
    "overlapping": ShuffleSplit(4, test_size=0.3, train_size=0.5, random_state=1),
}


def errors_of(model):
    results = model.cv_results_
    return results.get("errors", results["error"][:, None])


@st.composite
def problems(draw):
    rows, columns = draw(st.sampled_from([(40, 1), (45, 6), (30, 24), (24, 23), (20, 45)]))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    X, y = slow.table(rows, columns, draw(st.sampled_from([None, 1, 3])), random.integers(1000))
    intercept = draw(st.booleans())
    X = (X + draw(st.sampled_from([0, 1e5 if intercept else 3]))) * 10 ** random.uniform(
        -1, draw(st.sampled_from([0, 5])), columns
    )
    weight = random.uniform(0.1, 4, rows) if draw(st.booleans()) else None
    return X, y + 50, weight, {"fit_intercept": intercept, "standardize": draw(st.booleans())}


def refitted(problem, pairs, per_fold=False):
    X, y, weight, settings = problem
    intercept = settings["fit_intercept"]
    scaling = "fold" if per_fold and len(X) > X.shape[1] + intercept else "all"
    scaling = scaling if settings["standardize"] else None
    return [slow.held_out_ridge(X, y, alpha, pairs, weight, scaling, intercept) for alpha in ALPHAS]


@given(problems())
def test_leave_one_out_equals_refits(problem):
    X, y, weight, settings = problem
    model = rk.RidgeRegressor("linear", alpha=ALPHAS, cv="loo", **settings).fit(X, y, weight)
    assert_allclose(errors_of(model), refitted(problem, slow.left_out_pairs(np.arange(len(X)))), rtol=1e-7)


@given(problems(), st.sampled_from(list(SPLITTERS)))
def test_splitters_equal_refits(problem, name):
    X, y, weight, settings = problem
    model = rk.RidgeRegressor("linear", alpha=ALPHAS, cv=SPLITTERS[name], **settings).fit(X, y, weight)
    assert_allclose(
        errors_of(model), refitted(problem, list(SPLITTERS[name].split(X)), per_fold=True), rtol=1e-7
    )


@given(problems(), st.sampled_from([2, 5, 15]))
def test_groups_equal_refits(problem, count):
    X, y, weight, settings = problem
    groups = np.random.default_rng(0).integers(count, size=len(X))
    model = rk.RidgeRegressor("linear", alpha=ALPHAS, **settings).fit(X, y, weight, groups)
    assert_allclose(errors_of(model), refitted(problem, slow.left_out_pairs(groups)), rtol=1e-7)


@given(problems())
def test_coefficients_equal_a_direct_solve(problem):
    X, y, weight, settings = problem
    model = rk.RidgeRegressor("linear", alpha=0.5, **settings).fit(X, y, weight)
    scales = slow.variances(X, weight) if settings["standardize"] else None
    coef, intercept = slow.ridge(X, y, 0.5, weight, scales, settings["fit_intercept"])
    assert_allclose(model.coef_ * X.std(axis=0), coef.T * X.std(axis=0), rtol=1e-6, atol=1e-7)
    assert_allclose(model.predict(X), X @ coef + intercept, rtol=1e-7)


@given(problems(), st.sampled_from(["loo", 4]))
def test_result_depends_on_neither_column_order_nor_container(problem, cv):
    X, y, weight, settings = problem
    order = np.random.default_rng(0).permutation(X.shape[1])
    fits = [
        rk.RidgeRegressor("linear", alpha=ALPHAS, cv=cv, **settings).fit(table, y, weight)
        for table in (X, X[:, order], np.asfortranarray(X), sparse.csr_matrix(X), X.tolist())
    ]
    for other in fits[1:]:
        assert_allclose(errors_of(other), errors_of(fits[0]), rtol=1e-7)
    assert_allclose(fits[3].predict(sparse.csr_matrix(X)), fits[0].predict(X), rtol=1e-7)


@pytest.mark.parametrize("cv", ["loo", 5])
def test_result_depends_on_neither_block_size_nor_threads(cv, monkeypatch):
    X, y = slow.table(30_000, 3)
    whole = rk.RidgeRegressor("linear", cv=cv, n_jobs=1).fit(X + 1e8, y)
    monkeypatch.setattr(memory, "CACHED_NUMBERS", 1)
    cut = rk.RidgeRegressor("linear", alpha=whole.alpha_, cv=cv, n_jobs=2).fit(X + 1e8, y)
    assert_allclose(cut.cv_predictions_, whole.cv_predictions_, atol=1e-6)
    assert_allclose(cut.coef_, whole.coef_, rtol=1e-8)


@pytest.mark.parametrize("columns", [5, 60])
@pytest.mark.parametrize("cv", ["loo", "groups", *SPLITTERS])
def test_one_alpha_per_target_equals_separate_fits(columns, cv):
    X, y = slow.table(40, columns, 3)
    y = y * [1, 0.05, 0] + np.random.default_rng(1).normal(size=y.shape)
    groups = np.arange(40) // 3 if cv == "groups" else None
    settings = {"basis": "linear", "alpha": np.logspace(-2, 4, 7), "cv": SPLITTERS.get(cv, "loo")}
    joint = rk.RidgeRegressor(alpha_per_target=True, **settings).fit(X, y, groups=groups)
    separate = [rk.RidgeRegressor(**settings).fit(X, column, groups=groups) for column in y.T]
    assert len(set(joint.alpha_)) > 1
    assert_allclose(joint.alpha_, [one.alpha_ for one in separate])
    assert_allclose(joint.cv_errors_, [one.cv_error_ for one in separate])
    assert_allclose(joint.coef_, [one.coef_ for one in separate], atol=1e-10)
    assert_allclose(joint.cv_predictions_.T, [one.cv_predictions_ for one in separate], atol=1e-9)


@pytest.mark.parametrize("columns", [4, 50])
@pytest.mark.parametrize("cv", ["loo", 5])
def test_held_out_predictions_give_the_error(columns, cv):
    X, y = slow.table(35, columns)
    weight = np.arange(35) % 4 + 1
    model = rk.RidgeRegressor("linear", cv=cv).fit(X, y, weight)
    assert model.cv_error_ == pytest.approx(np.average((model.cv_predictions_ - y) ** 2, weights=weight))


@pytest.mark.parametrize("columns", [4, 50])
def test_index_pairs_may_repeat_rows_and_test_on_training_rows(columns):
    X, y = slow.table(30, columns)
    random = np.random.default_rng(0)
    pairs = [(random.integers(30, size=30), np.arange(k, 30, 2)) for k in range(3)]
    model = rk.RidgeRegressor("linear", alpha=2.0, cv=pairs, standardize=False).fit(X, y)
    assert_allclose(model.cv_errors_, slow.held_out_ridge(X, y, 2.0, pairs))


@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(110)])
def test_very_many_folds_go_by_residuals(cv):
    X, y = slow.table(220, 3)
    model = rk.RidgeRegressor("linear", alpha=2.0, cv=cv, standardize=False).fit(X, y)
    assert_allclose(model.cv_errors_, slow.held_out_ridge(X, y, 2.0, list(cv.split(X))))


def test_a_splitter_is_given_the_groups():
    X, y = slow.table(60, 3)
    groups = np.array(list("zebrafinch"))[np.arange(60) % 10]
    model = rk.RidgeRegressor("linear", alpha=2.0, cv=GroupKFold(3), standardize=False).fit(
        X, y, groups=groups
    )
    assert_allclose(model.cv_errors_, slow.held_out_ridge(X, y, 2.0, list(GroupKFold(3).split(X, y, groups))))


@pytest.mark.parametrize("columns", [5, 50])
def test_gcv_and_evidence_follow_their_formulas(columns):
    X, y = slow.table(30, columns)
    alphas, centring = np.logspace(-1, 3, 25), np.eye(30) - 1 / 30
    K = centring @ X @ X.T @ centring
    hats = [K @ np.linalg.inv(K + alpha * np.eye(30)) + 1 / 30 for alpha in alphas]
    gcv = [np.mean((y - hat @ y) ** 2) / (1 - hat.trace() / 30) ** 2 for hat in hats]
    model = rk.RidgeRegressor("linear", alpha=alphas, cv="gcv", standardize=False).fit(X, y)
    assert_allclose(model.cv_results_["error"], gcv)
    assert_allclose(model.cv_results_["df"], [hat.trace() - 1 for hat in hats])
    y = y + 3 * np.random.default_rng(5).normal(size=30)
    spreads = [np.eye(30) + K / alpha for alpha in alphas]
    loss = [
        29 * np.log(y @ centring @ np.linalg.solve(S, centring @ y)) + np.linalg.slogdet(S)[1]
        for S in spreads
    ]
    chosen = rk.RidgeRegressor("linear", alpha=alphas, cv="evidence", standardize=False).fit(X, y).alpha_
    assert alphas[0] < chosen == alphas[np.argmin(loss)]


@pytest.mark.parametrize("columns", [6, 50])
def test_penalty_factors_with_an_unpenalised_column(columns):
    X, y = slow.table(30, columns)
    factors = np.linspace(0, 3, columns)
    model = rk.RidgeRegressor("linear", alpha=ALPHAS, penalty=factors, standardize=False).fit(X, y)
    pairs = slow.left_out_pairs(np.arange(30))
    assert_allclose(
        errors_of(model), [slow.held_out_ridge(X, y, a, pairs, factors=factors) for a in ALPHAS], rtol=1e-7
    )
    assert_allclose(model.coef_, slow.ridge(X, y, model.alpha_, factors=factors)[0], atol=1e-9)


@pytest.mark.parametrize("columns", [6, 50])
def test_the_path_has_coefficients_and_norms(columns):
    X, y = slow.table(30, columns)
    path = rk.RidgeRegressor("linear", alpha=ALPHAS, standardize=False).fit(X, y).path_
    fits = [slow.ridge(X, y, alpha) for alpha in ALPHAS]
    assert_allclose(path["coef"], [coef for coef, _ in fits], atol=1e-9)
    assert_allclose(path["norm"], [coef @ coef for coef, _ in fits])
    assert_allclose(path["train_error"], [np.mean((X @ coef + b - y) ** 2) for coef, b in fits], rtol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(90, 40), (60, 150), (500, 40)])
def test_krylov_equals_refits(shape, intercept, monkeypatch):
    monkeypatch.setattr(feature_routes, "LARGEST_SPARSE_GRAM", 10)
    X, y = slow.table(*shape, targets=2)
    X[np.abs(X) < 1] = 0
    X[:, 0] = 1e3 * intercept + np.arange(len(X)) / 10
    weight, cv, alphas = 1 + np.arange(len(X)) % 3, SPLITTERS["repeated"], [0.1, 3, 100]
    model = rk.RidgeRegressor("linear", alpha=alphas, cv=cv, fit_intercept=intercept).fit(
        sparse.csr_array(X), y, weight
    )
    expected = [slow.held_out_ridge(X, y, a, list(cv.split(X)), weight, "all", intercept) for a in alphas]
    assert np.isnan(model.cv_results_["df"]).all()
    assert_allclose(errors_of(model), expected, rtol=1e-7)
    coef, constant = slow.ridge(X, y, model.alpha_, weight, slow.variances(X, weight), intercept)
    assert_allclose(model.predict(X), X @ coef + constant, atol=1e-6)


def test_a_tall_sparse_fit_takes_no_more_steps_than_it_has_columns(monkeypatch):
    monkeypatch.setattr(feature_routes, "LARGEST_SPARSE_GRAM", 10)
    monkeypatch.setattr("ridgekit.solvers.sparse.krylov.MOST_STEPS", 41)
    X, y = slow.table(500, 40)
    X = np.where(np.abs(X) < 1, 0, X) * np.logspace(0, 3, 40)
    model = rk.RidgeRegressor("linear", alpha=1, standardize=False).fit(sparse.csr_array(X), y)
    dense = rk.RidgeRegressor("linear", alpha=1, standardize=False).fit(X, y)
    assert_allclose(model.predict(X), dense.predict(X), atol=1e-6)


@pytest.mark.parametrize("columns", [4, 40])
def test_batches_of_targets_change_nothing(columns, monkeypatch):
    X, y = slow.table(30, columns, targets=1100)
    settings = {"basis": "linear", "alpha": ALPHAS, "alpha_per_target": True}
    whole = rk.RidgeRegressor(**settings).fit(X, y)
    monkeypatch.setattr(feature_routes, "TARGET_BATCH_NUMBERS", 30_000)
    batched = rk.RidgeRegressor(**settings).fit(X, y)
    for name in ("alpha_", "coef_", "intercept_", "cv_errors_", "cv_predictions_"):
        assert_allclose(getattr(batched, name), getattr(whole, name), atol=1e-9)


@pytest.mark.parametrize("shape", ["gaussian", "matern52", "matern32", "laplace"])
@pytest.mark.parametrize("alphas", [[0.05], ALPHAS])
@pytest.mark.parametrize("cv", ["loo", "groups", "k-fold", "forward"])
def test_kernels_equal_refits(shape, alphas, cv):
    X, y = slow.table(30, 3, targets=2)
    weight, groups, intercept = np.linspace(0.5, 3, 30), np.arange(30) % 7, shape != "matern32"
    K = slow.kernel_matrix(X, X, shape, 1.5)
    pairs = (
        list(SPLITTERS[cv].split(X))
        if cv in SPLITTERS
        else slow.left_out_pairs(groups if cv == "groups" else np.arange(30))
    )

    def predictor(alpha):
        def predict(train, test):
            coef, constant = slow.kernel_ridge(
                K[np.ix_(train, train)], y[train], alpha, weight[train], intercept
            )
            return K[np.ix_(test, train)] @ coef + constant

        return predict

    model = rk.RidgeRegressor(
        rk.Kernel(shape, 1.5),
        alpha=alphas,
        cv=SPLITTERS.get(cv, "loo"),
        standardize=False,
        fit_intercept=intercept,
    )
    model.fit(X, y, weight, groups if cv == "groups" else None)
    assert_allclose(
        errors_of(model), [slow.held_out(predictor(a), y, pairs, weight) for a in alphas], rtol=1e-7
    )
    assert_allclose(model.predict(X), predictor(model.alpha_)(np.arange(30), np.arange(30)), atol=1e-6)


@pytest.mark.parametrize("columns", [4, 300])
@pytest.mark.parametrize("cv", ["loo", 3])
def test_very_many_targets_keep_only_the_predictions_that_fit(columns, cv):
    X, y = slow.table(250, columns, targets=1200)
    whole, lean = (
        rk.RidgeRegressor("linear", alpha=ALPHAS, cv=cv, alpha_per_target=True, memory=memory).fit(X, y)
        for memory in (None, "9MB")
    )
    assert not hasattr(lean, "cv_predictions_")
    assert_allclose(lean.cv_errors_, ((whole.cv_predictions_ - y) ** 2).mean(axis=0), rtol=1e-7)
    widths = [
        np.ptp(model.predict_interval(slow.table(30, columns, seed=1)[0]), axis=0).mean()
        for model in (whole, lean)
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("cv", ["k-fold", "forward"])
def test_eliminating_a_categorys_levels_equals_refits(intercept, cv, monkeypatch):
    monkeypatch.setattr(feature_routes, "LARGEST_SPARSE_GRAM", 10)
    monkeypatch.setattr(feature_routes, "Krylov", None)
    X, y = slow.table(400, 2, targets=2)
    X, level, weight = X * [1, 1e4] + [500, 0], np.arange(400) ** 2 // 7 % 167, 1 + np.arange(400) % 3
    y[:, 0] += 3 * np.sin(level)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(shop=[f"s{k:03}" for k in level])
    model = rk.RidgeRegressor(
        "linear", alpha=ALPHAS, cv=SPLITTERS[cv], alpha_per_target=True, fit_intercept=intercept
    )
    model.fit(frame, y, weight)
    design = np.hstack([X, level[:, None] == np.unique(level)])
    factors = np.r_[slow.variances(X, weight), np.ones(design.shape[1] - 2)]
    pairs = list(SPLITTERS[cv].split(X))
    expected = [slow.held_out_ridge(design, y, a, pairs, weight, None, intercept, factors) for a in ALPHAS]
    assert_allclose(errors_of(model), expected, rtol=1e-7)
    for target, alpha in enumerate(model.alpha_):
        coef, constant = slow.ridge(design, y[:, target], alpha, weight, factors, intercept)
        assert_allclose(model.predict(frame)[:, target], design @ coef + constant, atol=1e-6)
    coef, constant = slow.ridge(design, y, ALPHAS[1], weight, factors, intercept)
    trained = np.average((design @ coef + constant - y) ** 2, axis=0, weights=weight).mean()
    assert model.cv_results_["train_error"][1] == pytest.approx(trained)


@pytest.mark.parametrize("noise", [1e-3, 10])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cv", ["loo", KFold(3)])
def test_patterns_of_shrinkage_equal_refits(noise, dtype, cv, monkeypatch):
    monkeypatch.setattr(leave_one_out.LeaveOneOut, "_likeliest", lambda *_: np.arange(0))
    X, y = (part.astype(dtype) for part in slow.table(60, 8, targets=40, noise=noise))
    alphas, pairs = (
        np.logspace(-2, 4, 20),
        slow.left_out_pairs(np.arange(60)) if cv == "loo" else list(cv.split(X)),
    )
    model = rk.RidgeRegressor("linear", alpha=alphas, cv=cv, standardize=False).fit(X, y)
    expected = [slow.held_out_ridge(X.astype(float), y.astype(float), alpha, pairs) for alpha in alphas[::6]]
    # Float32 targets are themselves rounded by a ten-thousandth of the smaller noise.
    assert_allclose(
        errors_of(model)[::6], expected, rtol=1e-7 if dtype is np.float64 else 2e-3 if noise < 1 else 1e-5
    )


@pytest.mark.parametrize("in_the_difference", [0, 3000])
def test_a_factor_is_made_only_where_a_tiny_alpha_promises_something(monkeypatch, in_the_difference):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 1)) + random.normal(size=(400, 20))
    X = np.c_[X, X[:, 0], X[:, 1] + 3e-4 * random.normal(size=400)]
    y = X[:, 0] + in_the_difference * (X[:, -1] - X[:, 1]) + random.normal(size=400)
    kinds, summarise = [], primal_solver.summarise
    monkeypatch.setattr(
        primal_solver, "summarise", lambda *given: kinds.append(given[1]) or summarise(*given)
    )
    error = rk.RidgeRegressor("linear").fit(X, y).cv_error_
    assert (Factor in kinds) == bool(in_the_difference)
    assert error < 1.0001 * rk.RidgeRegressor("linear", alpha=np.logspace(-9, 4, 200)).fit(X, y).cv_error_
