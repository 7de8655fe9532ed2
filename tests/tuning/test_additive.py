import json

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import ridgekit as rk
from ridgekit.cli import run
from ridgekit.linalg.moments import Moments
from ridgekit.solvers import binned, smoothness

CURVES = [
    lambda x: 2 * np.sin(np.pi * x),
    lambda x: np.exp(2 * x),
    lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    lambda x: 0 * x,
]


def gu_wahba(seed, rows=400, noise=2.0):
    random = np.random.default_rng(seed)
    X = random.uniform(size=(rows, 4))
    truth = sum(curve(x) for curve, x in zip(CURVES, X.T))
    return X, truth + noise * random.standard_normal(rows), truth


def miss(values, truth):
    return np.sqrt(np.mean((values - truth) ** 2))


def covers(effect, x, truth):
    low, high = (np.interp(x, effect.grid, side) for side in (effect.low, effect.high))
    return np.mean((low <= truth - truth.mean()) & (truth - truth.mean() <= high))


def test_gu_and_wahbas_example_is_fitted_as_well_as_by_mgcv():
    misses, covered, df = [], [], []
    for X, y, truth in map(gu_wahba, range(20)):
        effects = (model := rk.RidgeRegressor("spline").fit(X, y)).effects().values()
        misses.append(miss(model.predict(X), truth))
        covered.append([covers(effect, x, curve(x)) for effect, x, curve in zip(effects, X.T, CURVES)])
        df.append([effect.df for effect in effects])
    assert np.mean(misses) <= 0.4267  # mgcv's, by REML on these tables
    assert 0.92 < np.mean(covered) < 0.98
    typical = np.median(df, axis=0)
    assert typical[3] == 0 and 1 < typical[1] < 4 < 7 < typical[2]


def test_the_variances_maximise_the_restricted_likelihood(monkeypatch):
    monkeypatch.setattr(smoothness, "SPREAD", 1e6)
    monkeypatch.setattr(smoothness, "LEVEL_NATS", 1e-9)
    random, starts = np.random.default_rng(0), np.array([0, 1, 6])
    X = random.normal(size=(40, 12))
    y = X @ (random.normal(size=12) * np.repeat([3, 1, 0.4], [1, 5, 6])) + random.normal(size=40)
    found = smoothness.tuned_variances(
        [smoothness.WorkingQuadratic.of(Moments.of(X, y[:, None], None), True)], starts
    )
    contrasts = np.linalg.svd(np.ones((1, 40)))[2][1:]

    def loss(variances):
        covariance = contrasts @ (X * variances) @ X.T @ contrasts.T + np.eye(39)
        squares = contrasts @ y @ np.linalg.solve(covariance, contrasts @ y)
        return np.linalg.slogdet(covariance)[1] + 39 * np.log(squares)

    moves = np.repeat(np.vstack([np.eye(3), -np.eye(3)]), [1, 5, 6], axis=1)
    assert found.all() and all(loss(found) < loss(found * 1.02**move) for move in moves)


def test_quick_waves_get_the_knots_that_they_need():
    random = np.random.default_rng(0)
    X = random.uniform(size=(2000, 2))
    truth = np.sin(30 * np.pi * X[:, 0]) + X[:, 1]
    y = truth + 0.5 * random.normal(size=2000)
    model = rk.RidgeRegressor("spline").fit(X, y)
    assert miss(model.predict(X), truth) < 0.12
    assert model.effects()["x0"].df > 30 and model.effects()["x1"].df < 3
    assert miss(rk.RidgeRegressor(rk.Spline(8)).fit(X, y).predict(X), truth) > 0.6
    assert rk.RidgeRegressor(rk.Spline([8, 80])).fit(X, y).basis_ == rk.Spline(80)


def test_a_removed_column_has_no_effect_at_all():
    X, y, _ = gu_wahba(2)
    model = rk.RidgeRegressor("spline").fit(X, y)
    assert model.effects()["x3"].df == 0
    with pytest.warns(rk.RidgekitWarning):
        assert_array_equal(model.predict(X + np.array([0, 0, 0, 1e6])), model.predict(X))


@pytest.mark.parametrize("draw", ["uniform", "normal"])
def test_an_exact_line_is_left_to_the_line_and_so_goes_on(draw):
    X = getattr(np.random.default_rng(0), draw)(size=(600, 2))
    with pytest.warns(rk.RidgekitWarning):
        assert rk.RidgeRegressor("spline").fit(X, X[:, 0]).predict([[50, 0.5]]) == pytest.approx(50)


@pytest.mark.parametrize("cv", ["auto", 5])
def test_tuning_does_not_flatter_the_held_out_error(cv):
    ratios = []
    for seed in range(6):
        X, y = slow.table(250, 8, seed=seed)[0], np.random.default_rng(seed + 99).normal(size=250)
        ratios.append(rk.RidgeRegressor("spline", cv=cv).fit(X, y).cv_error_ / y.var())
    assert np.mean(ratios) > 1


def test_the_tuned_alpha_can_be_passed_back():
    X, y, _ = gu_wahba(0)
    model = rk.RidgeRegressor("spline", cv=4).fit(X, y)
    assert_allclose(
        rk.RidgeRegressor(model.basis_, alpha=model.alpha_).fit(X, y).predict(X), model.predict(X)
    )


def test_effects_add_up_to_the_scores_and_outlast_saving(tmp_path):
    X, y, _ = gu_wahba(0, noise=0.5)
    frame = pd.DataFrame(X[:, :3], columns=list("abc")).assign(kind=np.where(X[:, 3] > 0.4, "up", "down"))
    targets = np.column_stack([y + 2 * (X[:, 3] > 0.4), -y])
    rk.RidgeRegressor("spline").fit(frame, targets).save(tmp_path / "m")
    effects = (model := rk.load(tmp_path / "m")).effects(0.5)
    assert effects["kind"].grid.tolist() == ["down", "up"] and effects["a"].df.shape == (2,)
    for target in range(2):
        total = sum(
            np.interp(frame[name], effects[name].grid, effects[name].values[:, target]) for name in "abc"
        )
        total += effects["kind"].values[(frame.kind == "up").astype(int), target]
        assert_allclose(total + targets[:, target].mean(), model.predict(frame)[:, target], atol=0.03)
    wide, narrow = model.effects(0.95)["a"], effects["a"]
    assert_allclose((wide.high - wide.low) / (narrow.high - narrow.low), 1.95996 / 0.67449, rtol=1e-4)


def test_a_date_gets_curves_that_join_up(tmp_path):
    random = np.random.default_rng(0)
    hours = np.sort(random.uniform(0, 24 * 90, 3000))
    frame = pd.DataFrame({"when": pd.Timestamp("2021-03-01") + pd.to_timedelta(hours, "h")})
    truth = 3 * np.exp(-((hours % 24 - 8) ** 2) / 2)
    rk.RidgeRegressor("spline").fit(frame, truth + 0.3 * random.normal(size=3000)).save(tmp_path / "m")
    day = (model := rk.load(tmp_path / "m")).effects()["when day"]
    assert miss(model.predict(frame), truth) < 0.06
    assert day.grid[day.values.argmax()] == pytest.approx(8, abs=0.3)
    assert day.values[0] == pytest.approx(day.values[-1])
    assert model.effects()["when"].grid.dtype.kind == "M"


def test_a_trend_leaves_the_seasons_to_their_cycle_so_that_they_go_on():
    days = np.arange(1000)
    frame = pd.DataFrame({"when": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D")})
    truth = np.exp(np.cos(days / 365.2425 * 2 * np.pi)) + days / 1000
    y = truth + np.convolve(np.random.default_rng(0).normal(size=1009), np.full(10, 0.05), "valid")
    with pytest.warns(rk.RidgekitWarning):
        later = rk.RidgeRegressor("spline").fit(frame[:760], y[:760]).predict(frame[760:])
    assert miss(later, truth[760:]) < 0.25


@pytest.mark.parametrize("loss", ["poisson", "gamma", "logistic", "huber", rk.Quantile(0.5)], ids=str)
def test_every_loss_gets_curves_and_bands(loss):
    X, _, truth = gu_wahba(0, rows=1200)
    random, scores = np.random.default_rng(1), (truth - truth.mean()) / 3
    y = {
        "poisson": random.poisson(np.exp(scores)),
        "gamma": random.gamma(2, np.exp(scores) / 2),
        "logistic": random.uniform(size=1200) < expit(scores),
    }.get(loss, scores + 0.5 * random.standard_t(1.5, 1200))
    model = (rk.RidgeClassifier if loss == "logistic" else rk.RidgeRegressor)("spline", loss=loss).fit(X, y)
    effects = model.effects().values()
    assert miss(model.raw_scores(X), scores) < (0.33 if loss == "logistic" else 0.17)
    assert np.mean([covers(one, x, curve(x) / 3) for one, x, curve in zip(effects, X.T, CURVES)]) > 0.8
    assert np.mean(model.effects()["x2"].high - model.effects()["x2"].low) < (
        0.9 if loss == "logistic" else 0.4
    )


def test_log_odds_take_an_offset():
    X, _, truth = gu_wahba(0, rows=1500)
    random, scores = np.random.default_rng(1), (truth - truth.mean()) / 3
    offset = 3 * X[:, 3] - 1.5
    y = random.uniform(size=1500) < expit(scores + offset)
    model = rk.RidgeClassifier("spline", loss="logistic").fit(X, y, offset=offset)
    assert np.ptp(model.effects()["x3"].values) < 0.7


def test_groups_keep_a_curve_from_learning_their_own_noise():
    random, groups = np.random.default_rng(0), np.arange(1200) // 30
    X = np.column_stack([random.uniform(size=1200), random.uniform(size=40)[groups]])
    y = np.sin(3 * X[:, 0]) + random.normal(size=40)[groups] + 0.2 * random.normal(size=1200)
    tuned, alike = (
        rk.RidgeRegressor("spline", penalty=one).fit(X, y, groups=groups) for one in (None, [1, 1])
    )
    assert tuned.cv_error_ < 1.01 * alike.cv_error_ and tuned.effects()["x1"].df < 20


@pytest.mark.parametrize("noise", [2.0, 0.01])
def test_bins_give_the_exact_fit_or_are_given_up(noise, monkeypatch):
    X, y, _ = gu_wahba(0, rows=8000, noise=noise)
    weight, targets = np.random.default_rng(0).uniform(0.5, 2, 8000), np.column_stack([y, -y + X[:, 3]])
    exact = rk.RidgeRegressor(rk.Spline(20), cv="loo", alpha=1.0).fit(X, targets, weight)
    monkeypatch.setattr(binned, "FEWEST_ROWS", 0)
    quick = rk.RidgeRegressor(rk.Spline(20), cv="loo", alpha=1.0).fit(X, targets, weight)
    assert 0 < miss(quick.predict(X), exact.predict(X)) < 0.01 * noise or noise < 1
    assert miss(quick.cv_predictions_, exact.cv_predictions_) < 0.06 * noise
    assert_allclose(quick.cv_errors_, exact.cv_errors_, rtol=0.003)


def test_the_command_line_and_the_page_give_the_curves(tmp_path, capsys):
    X, y, _ = gu_wahba(2)
    table, model, page = (str(tmp_path / name) for name in ("t.csv", "m.ridge", "p.html"))
    pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_csv(table, index=False)
    assert not run(
        ["fit", table, "-t", "y", "--basis", "spline", "--knots", "13", "--monotone", "b=1", "-o", model]
    )
    assert not run(["show", model, "--effects", "--report", page])
    assert "removed" in capsys.readouterr().out.splitlines()[-1]
    assert not run(["show", model, "--effects", "--json"])
    curve = json.loads(capsys.readouterr().out)["effects"]["b"]
    assert curve["values"] == rk.load(model).effects()["b"].values.tolist()
    assert np.diff(curve["values"]).min() > -1e-12
    assert f"{curve['df']:.1f} degrees of freedom" in (tmp_path / "p.html").read_text(encoding="utf-8")


def test_what_has_no_curves_says_so():
    X, y, _ = gu_wahba(0, rows=60)
    with pytest.raises(rk.RidgekitError, match="need basis='spline'"):
        rk.RidgeRegressor("linear").fit(X, y).effects()
    with pytest.raises(rk.RidgekitError, match="between 0 and 1"):
        rk.RidgeRegressor("spline").fit(X, y).effects(95)
    with pytest.raises(rk.RidgekitError, match="knots must be"):
        rk.Spline(1)
