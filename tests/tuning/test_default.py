"""The default model: its search for widths, and the honesty of what it reports."""

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_absolute_error
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import ridgekit as rk
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.data.encoding import Encoding
from ridgekit.solvers.metric.gradient import JITTER, LearningBlock, block_gradient
from ridgekit.solvers.metric.parameters import Metric, RampCoding
from ridgekit.solvers.solver import AlphaRange
from ridgekit.tuning.alpha_search import search_alpha
from ridgekit.tuning.candidates import metric_learning
from ridgekit.validation import outer_folds


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("grouped", [False, True])
def test_the_gradient_is_that_of_the_refitted_held_out_error(shape, grouped):
    X, y = slow.table(24, 3, targets=2)
    random, weight, units = (
        np.random.default_rng(0),
        np.linspace(0.5, 1.5, 24),
        np.arange(24) // (1 + 2 * grouped),
    )
    code = RampCoding.of(X, Encoding(None, None, np.zeros(3), np.arange(0)))
    ramps, columns = (view - view.mean(axis=0, dtype=float) for view in code.views(X))
    parameters = {name: 0.2 * random.normal(size=value.shape) for name, value in code.start().items()}

    def loss(parameters):
        metric = Metric(code, parameters)
        Z, T = metric.embedded(ramps), metric.trended(columns)
        K = slow.kernel_matrix(Z, Z, shape, 1.0) + T @ T.T
        K += JITTER * K.diagonal().mean() * np.eye(24)

        def predict(train, test):
            coef, constant = slow.kernel_ridge(K[np.ix_(train, train)], y[train], metric.alpha, weight[train])
            return K[np.ix_(test, train)] @ coef + constant

        return np.log(slow.held_out(predict, y, slow.left_out_pairs(units), weight).sum()) / 2

    rows = LearningBlock(ramps, columns, y, weight[:, None], units if grouped else None)
    gradient = block_gradient(Metric(code, parameters), SHAPES[shape], rows, intercept=True, robust=False)
    for name, value in parameters.items():
        move = 1e-5 * random.normal(size=value.shape)
        change = (loss(parameters | {name: value + move}) - loss(parameters | {name: value - move})) / 2
        assert np.sum(gradient[name] * move) == pytest.approx(change, rel=1e-4, abs=1e-12), name


@pytest.mark.parametrize("best", [1e-7, 0.0123, 47.0, 3e5])
def test_the_alpha_search_leaves_its_first_grid_and_refines(best):
    tried = []

    def objective(alphas):
        tried.extend(alphas)
        return np.log1p(np.log(alphas / best) ** 2)[:, None] + 1

    search_alpha(objective, AlphaRange(1.0, 1e-12, 0.1, 100, 1e9))
    assert np.abs(np.log(np.array(tried) / best)).min() < 0.002


@pytest.mark.parametrize(("rows", "columns"), [(60, 100), (200, 10), (3300, 4)])
def test_pure_noise_shows_no_skill(rows, columns):
    X, y = slow.table(rows, columns)[0], slow.table(rows, 1, seed=5)[0][:, 0]
    assert rk.RidgeRegressor().fit(X, y).cv_error_ > 0.96 * y.var()


def test_the_same_input_gives_the_same_model():
    X, y = slow.table(700, 3)
    first, second = (rk.RidgeRegressor().fit(X, y + np.sin(3 * X[:, 0])).predict(X) for _ in range(2))
    assert_array_equal(first, second)


@pytest.mark.parametrize("cv", [TimeSeriesSplit(5), KFold(5), "auto"])
def test_a_search_never_sees_the_rows_that_judge_it(cv, monkeypatch):
    X, y = slow.table(120, 2)
    groups, seen, sets = np.arange(120) % 12 if cv == "auto" else None, [], []
    search, blind_sets = metric_learning.learnt_metric, outer_folds.blind_sets
    monkeypatch.setattr(
        metric_learning,
        "learnt_metric",
        lambda code, rows, *rest: seen.append(rows) or search(code, rows, *rest),
    )
    monkeypatch.setattr(
        "ridgekit.tuning.candidates.learnt_kernel.blind_sets",
        lambda *given: sets.extend(blind_sets(*given)) or sets,
    )
    rk.RidgeRegressor(rk.Kernel("gaussian"), cv=cv, n_jobs=1).fit(X, y, groups=groups)
    for rows, hidden in zip(seen, sets, strict=True):
        assert_allclose(rows.y[:, 0], ((y - y.mean()) / y.std())[~hidden], atol=1e-3)
        assert rows.units is not None
        assert groups is None or not set(groups[hidden]) & set(groups[~hidden])
    if isinstance(cv, TimeSeriesSplit):
        assert np.flatnonzero(sets[0]).min() > np.flatnonzero(~sets[0]).max()


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_intervals_cover_and_follow_the_noise(basis):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (5000, 2))
    y = X[:, 0] + np.where(X[:, 1] > 0, 1, 0.2) * random.normal(size=5000)
    model = rk.RidgeRegressor(basis).fit(X[:1000], y[:1000])
    for level in (0.5, 0.9):
        low, high = model.predict_interval(X[1000:], level)
        assert np.mean((low <= y[1000:]) & (y[1000:] <= high)) == pytest.approx(level, abs=0.04)
    assert (high - low)[X[1000:, 1] > 0.3].mean() > 3 * (high - low)[X[1000:, 1] < -0.3].mean()
    assert np.isfinite(model.predict_interval(X, 0.99999)).all()


@pytest.mark.parametrize("basis", ["spline", rk.Kernel("gaussian", 0.2), "auto"])
def test_intervals_widen_in_a_gap(basis):
    random = np.random.default_rng(0)
    x = np.r_[random.uniform(-3, -1, 150), random.uniform(1, 3, 150)][:, None]
    low, high = (
        rk.RidgeRegressor(basis)
        .fit(x, np.sin(3 * x[:, 0]) + 0.1 * random.normal(size=300))
        .predict_interval([[-2], [0], [2]])
    )
    assert (high - low)[1] > 1.2 * (high - low)[[0, 2]].max()


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_probabilities_are_calibrated_and_agree_with_predict(basis):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 3))
    logits = 1.5 * X
    labels = np.array(["ash", "elm", "oak"])[(logits + random.gumbel(size=X.shape)).argmax(axis=1)]
    model = rk.RidgeClassifier(basis).fit(X[:600], labels[:600])
    chances, truth = model.predict_proba(X[600:]), np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert log_loss(labels[600:], chances) < 1.05 * log_loss(labels[600:], truth[600:])
    assert_array_equal(model.classes_[chances.argmax(axis=1)], model.predict(X[600:]))
    assert_array_equal(model.decision_function(X[600:]).argmax(axis=1), chances.argmax(axis=1))
    assert model.cv_error_ == pytest.approx(np.mean(model.cv_predictions_ != labels[:600]))


def test_the_classifier_fits_plus_and_minus_one_and_weighs_classes():
    X, y = slow.table(300, 2, noise=2)
    rare = y > np.quantile(y, 0.9)
    coef, constant = slow.ridge(X, 2.0 * rare - 1, 3.0)
    plain = rk.RidgeClassifier("linear", alpha=3.0, standardize=False).fit(X, rare)
    assert_allclose(plain.raw_scores(X), X @ coef + constant)
    balanced = rk.RidgeClassifier("linear", class_weight="balanced").fit(X, rare)
    weighted = rk.RidgeClassifier("linear").fit(X, rare, np.where(rare, 5, 5 / 9))
    assert_allclose(balanced.predict_proba(X), weighted.predict_proba(X), atol=1e-6)
    assert balanced.predict(X).mean() > 2 * plain.predict(X).mean()


def test_a_scorer_chooses_alpha_by_its_mean_over_the_folds():
    X, y = slow.table(40, 20, noise=3)
    alphas, folds = [0.01, 3, 30, 3000], list(KFold(4).split(X))
    model = rk.RidgeRegressor(
        "linear", alpha=alphas, cv=folds, scoring="neg_mean_absolute_error", standardize=False
    ).fit(X, y)
    fits = [[(slow.ridge(X[train], y[train], alpha), test) for train, test in folds] for alpha in alphas]
    scores = [
        -np.mean([mean_absolute_error(y[test], X[test] @ c + b) for (c, b), test in row]) for row in fits
    ]
    assert_allclose(model.cv_results_["score"], scores)
    assert (model.alpha_, model.cv_score_) == pytest.approx((alphas[np.argmax(scores)], max(scores)))


def test_alphas_may_be_fixed_by_target():
    X, y = slow.table(30, 3, targets=2)
    frame = pd.DataFrame(np.hstack([X, y]), columns=list("abcuv"))
    model = rk.RidgeRegressor("linear", alpha={"v": 50, 0: 0.1}, standardize=False).fit(frame, ["u", "v"])
    assert_allclose(model.coef_, [slow.ridge(X, y[:, 0], 0.1)[0], slow.ridge(X, y[:, 1], 50)[0]])


def test_several_targets_in_different_units():
    X = slow.table(400, 2)[0]
    y = np.column_stack([1e4 * np.sin(2 * X[:, 0]), 1e-3 * X[:, 0] * X[:, 1]])
    model = rk.RidgeRegressor().fit(X[:250], y[:250])
    assert model.score(X[250:], y[250:]) > 0.95
    assert model.predict_interval(X[:3])[0].shape == (3, 2)


def test_the_summary_points_out_a_column_that_gives_the_target_away():
    X, y = slow.table(200, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    assert "alone explains" not in rk.RidgeRegressor("linear").fit(frame, y).summary()
    assert (
        "'leak' alone explains" in rk.RidgeRegressor("linear").fit(frame.assign(leak=2 * y + 1), y).summary()
    )
    assert (
        "'leak' alone explains"
        in rk.RidgeClassifier("linear").fit(frame.assign(leak=np.where(y > 0, "p", "q")), y > 0).summary()
    )


@pytest.mark.parametrize("alpha", ["auto", 1e-9, 0.01, 0])
@pytest.mark.parametrize("columns", [140, 300])
def test_intervals_cover_where_the_fit_all_but_interpolates(alpha, columns):
    X, y = slow.table(3150, columns)
    low, high = rk.RidgeRegressor("linear", alpha=alpha).fit(X[:150], y[:150]).predict_interval(X[150:])
    assert np.mean((low <= y[150:]) & (y[150:] <= high)) == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("settings", [{}, {"basis": "linear"}, {"basis": "linear", "loss": rk.Quantile(0.9)}])
@pytest.mark.parametrize("slope", [0, 0.1])
def test_intervals_cover_where_the_features_say_little(settings, slope):
    for seed in range(5):
        random = np.random.default_rng(seed)
        X = random.normal(size=(1200, 3))
        y = slope * X[:, 0] + random.normal(size=1200)
        low, high = rk.RidgeRegressor(**settings).fit(X[:200], y[:200]).predict_interval(X[200:])
        assert np.mean((low <= y[200:]) & (y[200:] <= high)) > 0.83


def test_intervals_cover_under_very_uneven_weights():
    shares = []
    for seed in range(10):
        X, y = slow.table(1200, 3, seed=seed)
        weight = np.exp(2 * np.random.default_rng(seed).normal(size=200))
        low, high = rk.RidgeRegressor("linear").fit(X[:200], y[:200], weight).predict_interval(X[200:])
        shares.append(np.mean((low <= y[200:]) & (y[200:] <= high)))
    assert np.mean(shares) > 0.87


@pytest.mark.parametrize("shape", [(30, 30), (30, 29), (50, 50)])
def test_a_lucky_interpolation_of_noise_is_passed_over(shape):
    for seed in range(60):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(shape[0] + 500, shape[1])), random.normal(size=shape[0] + 500)
        model = rk.RidgeRegressor("linear").fit(X[: shape[0]], y[: shape[0]])
        assert np.mean((model.predict(X[shape[0] :]) - y[shape[0] :]) ** 2) < 3


@pytest.mark.parametrize("settings", [{"cv": "gcv"}, {"loss": "huber"}, {"loss": "poisson"}])
def test_a_fit_through_every_row_never_reports_no_error(settings):
    X, y = slow.table(40, 60)[0], 1.0 + np.random.default_rng(0).poisson(5, 40)
    model = rk.RidgeRegressor("linear", alpha=[0, 1e-9, 100], **settings).fit(X, y)
    assert model.alpha_ == 100
    assert model.cv_results_["error"].min() > 0.2


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_an_alpha_that_cannot_be_fitted_is_ruled_out(loss):
    model = rk.RidgeClassifier("linear", loss=loss, alpha=[0, 1]).fit(
        slow.table(40, 60)[0], np.arange(40) % 2
    )
    assert model.alpha_ == 1
    assert model.cv_error_ > 0.25


def test_a_rare_class_can_be_scored_and_an_unsuitable_scorer_or_splitter_is_named():
    X, y = slow.table(100, 2)
    labels = np.where(np.arange(100) < 3, "rare", np.where(y > 0, "up", "down"))
    assert -1 < rk.RidgeClassifier("linear", cv=10, scoring="neg_log_loss").fit(X, labels).cv_score_ < 0
    for settings in ({"scoring": "accuracy"}, {"cv": KFold(101)}):
        with pytest.raises(rk.RidgekitError, match=r"accuracy|KFold"):
            rk.RidgeRegressor("linear", **settings).fit(X, y)


def clustered_classes(rows, columns, classes, seed=0):
    """Their means lie in three dimensions, so most directions of the scores hold no signal."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    means = random.normal(size=(classes, 3)) @ random.normal(size=(3, columns)) * 1.5 / columns**0.5
    return means[labels] + random.normal(size=(rows, columns)), labels


@pytest.mark.parametrize(("columns", "classes", "rows"), [(3, 12, 600), (10, 10, 600), (30, 25, 2000)])
@pytest.mark.parametrize("settings", [{}, {"cv": 5}, {"loss": "squared_hinge"}])
def test_the_calibration_cannot_read_classes_off_held_out_scores(columns, classes, rows, settings):
    X, labels = clustered_classes(rows + 5000, columns, classes)
    model = rk.RidgeClassifier("linear", **settings).fit(X[:rows], labels[:rows])
    assert model.cv_error_ == pytest.approx(1 - model.score(X[rows:], labels[rows:]), abs=0.07)


def test_with_many_classes_the_default_is_not_fooled_into_the_linear_basis():
    random = np.random.default_rng(0)
    X, centres = random.normal(size=(3000, 3)), random.normal(size=(24, 3))
    labels = ((X[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1) % 12
    model = rk.RidgeClassifier().fit(X[:700], labels[:700])
    error = 1 - model.score(X[700:], labels[700:])
    assert error < 0.25 and model.cv_error_ == pytest.approx(error, abs=0.05)


@pytest.mark.parametrize("kind", ["linear", "discrete", "curved"])
def test_a_few_centres_serve_only_where_the_full_kernel_gains_nothing(kind, monkeypatch):
    X, y = slow.table(5000, 4)
    X = np.sign(X) if kind == "discrete" else X
    y = y + 2 * np.sin(2 * X[:, 0] * X[:, 1]) if kind == "curved" else y
    quick = rk.RidgeRegressor().fit(X[:4000], y[:4000])
    monkeypatch.setattr("ridgekit.tuning.candidates.kernel_screening.FEWEST_ROWS", 10**9)
    full = rk.RidgeRegressor().fit(X[:4000], y[:4000])
    assert quick.score(X[4000:], y[4000:]) > full.score(X[4000:], y[4000:]) - 0.002
    assert any("200 centres" in model for model in quick.cv_results_["model"]) == (kind != "curved")


@pytest.mark.parametrize("kind", ["smooth", "steps"])
def test_a_large_table_gets_a_rough_kernel_only_where_trees_lead(kind, monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(2800, 4)) if kind == "smooth" else random.integers(40, size=(2800, 4))
    y = np.sin(X[:, 0] * X[:, 1]) if kind == "smooth" else random.normal(size=40)[X].sum(axis=1)
    y = y + random.normal(0, 0.1, len(y))
    both = rk.RidgeRegressor().fit(X[:800], y[:800])
    monkeypatch.setattr("ridgekit.tuning.default.DEAR_KERNEL_ROWS", 500)
    spared = rk.RidgeRegressor().fit(X[:800], y[:800])
    assert any("laplace" in model for model in spared.cv_results_["model"]) == (kind == "steps")
    assert spared.score(X[800:], y[800:]) > both.score(X[800:], y[800:]) - 0.005


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False},
        {"cv": TimeSeriesSplit(5)},
        {"cv": RepeatedKFold(n_splits=3, n_repeats=3, random_state=0)},
        {"cv": ShuffleSplit(5, test_size=0.3, random_state=0)},
    ],
)
def test_a_matrix_learnt_on_the_folds_models_serves_the_final_one(seed, settings):
    random = np.random.default_rng(seed)
    X = random.normal(size=(3800, 2))
    labels = np.digitize(X[:, 0] + 0.2 * random.normal(size=3800), np.linspace(-1.5, 1.5, 7))
    model = rk.RidgeClassifier("linear", **settings).fit(X[:800], labels[:800])
    error = 1 - model.score(X[800:], labels[800:])
    assert error < 0.35 and model.cv_error_ > error - 0.05
