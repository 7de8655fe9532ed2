import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import GammaRegressor, TweedieRegressor
from sklearn.metrics import mean_absolute_error, mean_tweedie_deviance

import ridgekit as rk
from ridgekit.cli import run

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def policies(rows=600, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.uniform(18, 80, rows),
            "power": random.normal(size=rows),
            "zone": random.choice(list("abc"), rows, p=[0.2, 0.5, 0.3]),
            "years": random.uniform(0.1, 5, rows),
        }
    )
    logs = 0.5 - 0.01 * table.age + 0.3 * table.power + 0.4 * (table.zone == "c") + np.log(table.years)
    counts = random.poisson(np.exp(logs))
    targets = {
        "poisson": counts * 1.0,
        "tweedie": random.gamma(2 * counts, 0.5),
        "gamma": random.gamma(3, np.exp(logs) / 3),
        "logistic": (random.uniform(size=rows) < 1 / (1 + np.exp(-logs))) * 1,
        "squared": logs.to_numpy() + random.normal(size=rows),
    }
    return table, targets


def design(table):
    return np.column_stack(
        [np.ones(len(table)), table.age, table.power, table.zone == "a", table.zone == "c"]
    )


def scoring_steps(X, y, offset, weights, loss, ridge=0.0):
    """Fisher scoring, as textbooks give it: coefficients, their covariance and the dispersion."""
    coef = np.zeros(X.shape[1])
    for _ in range(60):
        scores = X @ coef + offset
        mean = 1 / (1 + np.exp(-scores)) if loss == "logistic" else np.exp(scores)
        slope = mean * (1 - mean) if loss == "logistic" else mean
        variance = slope if loss == "logistic" else mean ** POWERS[loss]
        information = X.T @ (X * (weights * slope**2 / variance)[:, None])
        inverse = np.linalg.inv(information + np.diag(ridge * np.ones(len(coef))))
        coef += inverse @ (X.T @ (weights * (y - mean) * slope / variance) - ridge * coef)
    left = len(y) - np.trace(inverse @ information)
    dispersion = weights @ ((y - mean) ** 2 / variance) / left if loss in ("gamma", "tweedie") else 1.0
    return coef, dispersion * inverse, dispersion


def estimator(loss, basis="linear", **settings):
    return (rk.RidgeClassifier if loss == "logistic" else rk.RidgeRegressor)(basis, loss=loss, **settings)


@pytest.mark.parametrize("alpha", [0.0, 7.0])
@pytest.mark.parametrize("loss", [*POWERS, "logistic"])
def test_coefficients_and_errors_are_those_of_fisher_scoring(loss, alpha):
    table, targets = policies()
    X, offset, weights = design(table), np.log(table.years.to_numpy()), 1.0 + np.arange(600) % 3
    variances = np.diag(np.cov(X.T, aweights=weights, ddof=0))
    coef, covariance, dispersion = scoring_steps(
        X, targets[loss], offset, weights, loss, 2 * alpha * variances
    )
    model = estimator(loss, alpha=alpha).fit(X[:, 1:], targets[loss], weights, offset=offset)
    assert_allclose(np.append(model.intercept_, model.coef_), coef, atol=1e-7)
    assert_allclose(np.append(model.intercept_std_, model.coef_std_), np.diag(covariance) ** 0.5, rtol=1e-6)
    assert_allclose(model.dispersion_, dispersion, rtol=1e-6)


@pytest.mark.parametrize(("loss", "columns"), [("squared", 2100), ("gamma", 2100), ("poisson", 60)])
def test_errors_on_wide_data_with_unpenalised_columns(loss, columns):
    random, factors = np.random.default_rng(0), np.append([0, 0], np.ones(columns - 2))
    X, weights = random.normal(3, 1, (40, columns)), random.uniform(1, 2, 40)
    y = np.exp(X[:, 0] / 3 + random.normal(0, 0.3, 40))
    model = estimator(loss, alpha=500, penalty=factors, standardize=False, cv=2).fit(X, y, weights)
    ones = np.column_stack([X, np.ones(40)])
    weights = weights * {"squared": 2, "gamma": 1, "poisson": model.predict(X)}[loss]
    inverse = np.linalg.inv((ones.T * weights) @ ones + np.diag(np.append(1000 * factors, 0)))
    dispersion = 2 * model.noise_variance_ if loss == "squared" else model.dispersion_
    assert_allclose(
        np.append(model.coef_std_, model.intercept_std_) ** 2, dispersion * np.diag(inverse), 1e-6
    )
    if loss == "gamma":
        assert_allclose(X.T @ (weights * (y / model.predict(X) - 1)), 1000 * factors * model.coef_, atol=1e-5)
        left = 40 - np.vdot(ones @ inverse, ones * weights[:, None])
        assert_allclose(dispersion, weights @ (y / model.predict(X) - 1) ** 2 / left)


@pytest.mark.parametrize(("loss", "peer"), [("gamma", GammaRegressor), (rk.Tweedie(1.3), TweedieRegressor)])
def test_the_penalty_converts_from_scikit_learn(loss, peer):
    table, targets = policies()
    X, y, more = design(table)[:, 1:], targets["gamma"], {} if loss == "gamma" else {"power": 1.3}
    theirs = peer(alpha=0.1, solver="newton-cholesky", tol=1e-12, **more).fit(X, y)
    assert_allclose(estimator(loss, alpha=30, standardize=False).fit(X, y).coef_, theirs.coef_, atol=1e-7)


@pytest.mark.parametrize("loss", ["tweedie", "logistic"])
def test_the_rate_table_is_that_of_a_fit_without_the_base_level(loss, tmp_path):
    table, targets = policies()
    offset = np.log(table.years.to_numpy())
    coef, covariance, _ = scoring_steps(design(table), targets[loss], offset, np.ones(600), loss)
    estimator(loss, alpha=0).fit(table.drop(columns="years"), targets[loss], offset=offset).save(
        tmp_path / "m"
    )
    model = rk.load(tmp_path / "m")
    found = pd.DataFrame(model.rate_table())
    assert found.level[found.is_base].tolist() == ["b"]
    others = found[~found.is_base]
    assert_allclose(others.relativity, np.exp(coef), rtol=1e-6)
    assert_allclose(others.upper[1:], np.exp(coef + 1.959964 * np.diag(covariance) ** 0.5)[1:], rtol=1e-6)
    exposure = table.groupby("zone").years.agg("sum" if loss == "tweedie" else "count")
    assert_allclose(found.exposure[3:], exposure)
    model.report(tmp_path / "page.html")
    assert "(base)" in model.summary() and "(base)" in (tmp_path / "page.html").read_text()


def test_the_exposure_of_a_rare_level_is_not_kept():
    table, targets = policies(100)
    table.loc[0, "zone"] = "rare"
    found = pd.DataFrame(estimator("poisson").fit(table, targets["poisson"], exposure="years").rate_table())
    assert found.exposure.isna()[3:].tolist() == [False, False, False, True]


@pytest.mark.parametrize("basis", ["linear", ["linear", "spline"], rk.Kernel("gaussian", 3.0, 20)], ids=str)
@pytest.mark.parametrize("loss", ["tweedie", "squared"])
def test_errors_and_held_out_predictions_are_on_the_targets_own_scale(loss, basis):
    table, targets = policies(300)
    y, offset = targets[loss], np.log(table.pop("years").to_numpy()) + 3
    model = estimator(loss, basis, cv=3).fit(table, y, offset=offset)
    power, share = (1.5, 0.5) if loss == "tweedie" else (0, 1)
    assert_allclose(model.cv_error_, share * mean_tweedie_deviance(y, model.cv_predictions_, power=power))
    assert_allclose(model.cv_results_["error"].min(), model.cv_error_, rtol=0.05)
    assert np.corrcoef(model.predict(table, offset=offset), model.cv_predictions_)[0, 1] > 0.9
    assert_allclose(model.predict(table, offset=offset).mean(), y.mean(), atol=0.1)
    constant = (y - offset).mean() + offset
    if loss == "tweedie":
        constant = np.exp(offset) * (y @ np.exp(-offset / 2)) / np.exp(offset / 2).sum()
    baseline = share * mean_tweedie_deviance(y, constant, power=power)
    assert_allclose(model.model_.record.baseline_errors, baseline, rtol=0.005)


def test_absorbing_an_offset_gives_the_fit_that_adding_it_does():
    table, targets = policies(300)
    settings = {
        "alpha": 3,
        "cv": 3,
        "standardize": False,
        "blend": False,
        "scoring": "neg_mean_absolute_error",
    }
    added, absorbed = (
        estimator("tweedie", basis, **settings).fit(table, targets["tweedie"], exposure="years")
        for basis in ("linear", ["linear", rk.Kernel("gaussian", 1e-3, 5)])
    )
    assert_allclose(absorbed.predict(table), added.predict(table), rtol=1e-6)
    assert_allclose(absorbed.cv_score_, added.cv_score_, rtol=1e-6)
    assert_allclose(-added.cv_score_, mean_absolute_error(targets["tweedie"], added.cv_predictions_))


@pytest.mark.parametrize("loss", ["gamma", "poisson", "squared"])
def test_intervals_cover_short_and_long_exposures(loss):
    (table, targets), (new, outcomes) = policies(1500), policies(4000, seed=1)
    for one in (table, new):
        one["log"] = np.log(one.pop("years"))
    low, high = estimator(loss).fit(table, targets[loss], offset="log").predict_interval(new)
    covered = (low <= outcomes[loss]) & (outcomes[loss] <= high)
    assert 0.87 < covered.mean() < 0.94
    assert min(covered[new.log < 0].mean(), covered[new.log > 1].mean()) > 0.84


@pytest.mark.parametrize("loss", ["poisson", "squared", "logistic"])
def test_a_stream_gives_the_fit_in_memory(loss, tmp_path):
    dask = pytest.importorskip("dask.dataframe")
    table, targets = policies()
    table = table.assign(y=targets[loss], log=np.log(table.pop("years")))
    whole = estimator(loss, alpha=1.0, cv=2).fit(table, "y", offset="log")
    parts = dask.from_pandas(table[["age", "power", "y", "log"]], 2)
    streamed = estimator(loss, alpha=1.0, cv=2).fit(parts, "y", offset="log")
    held = estimator(loss, alpha=1.0, cv=2).fit(parts.compute(), "y", offset="log")
    assert_allclose(streamed.coef_, held.coef_, rtol=1e-6)
    assert_allclose(streamed.coef_std_, held.coef_std_, rtol=1e-6)
    assert_allclose(streamed.predict(parts), held.predict(table), rtol=1e-6)
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    assert_allclose(whole.predict(path), whole.predict(table.drop(columns="log"), offset=table.log))
    assert_allclose(whole.score(path, "y"), whole.score(table, "y"))


def test_a_logistic_offset_is_in_the_probabilities():
    table, targets = policies()
    table["log"] = np.log(table.pop("years"))
    model = rk.RidgeClassifier(loss="logistic").fit(table, targets["logistic"], offset="log")
    assert_allclose(model.decision_function(table), model.raw_scores(table) + table.log)
    assert_allclose(model.predict_proba(table)[:, 1].mean(), targets["logistic"].mean())


class OwnPoisson:
    link = "log"

    def value(self, y, f):
        return np.exp(f) - y * f

    def gradient(self, y, f):
        return np.exp(f) - y

    def curvature(self, y, f):
        return np.exp(f)


def test_a_users_loss_names_its_link():
    table, targets = policies()
    own, built_in = (
        estimator(loss, alpha=2).fit(table, targets["poisson"], exposure="years")
        for loss in (OwnPoisson(), "poisson")
    )
    assert_allclose(own.predict(table), built_in.predict(table), rtol=1e-7)
    assert_allclose(own.coef_std_, built_in.coef_std_, rtol=0.1)


def test_the_command_line_remembers_the_exposure(tmp_path, capsys):
    table, targets = policies()
    rows, saved, out = (str(tmp_path / name) for name in ("rows.csv", "m.ridge", "out.csv"))
    table.assign(y=targets["tweedie"]).to_csv(rows, index=False)
    run(["fit", rows, "-t", "y", "--basis=linear", "--loss=tweedie:1.4", "--exposure=years", "-o", saved])
    run(["predict", saved, rows, "-o", out])
    expected = estimator(rk.Tweedie(1.4)).fit(table, targets["tweedie"], exposure="years").predict(table)
    assert_allclose(pd.read_csv(out).prediction, expected, rtol=1e-6)
    capsys.readouterr()
    run(["show", saved, "--coefficients", "--json"])
    assert json.loads(capsys.readouterr().out)["rate_table"]["level"][3:] == ["a", "b", "c"]


def test_a_forgotten_offset_is_not_passed_over():
    table, targets = policies(100)
    years = table.pop("years")
    model = estimator("poisson").fit(table, targets["poisson"], exposure=years)
    with pytest.warns(rk.RidgekitWarning, match="fitted with an exposure"):
        assert_allclose(model.predict(table) * years, model.predict(table, exposure=years))
    model.fit(table.assign(years=years), targets["poisson"], exposure="years")
    with pytest.raises(rk.RidgekitError, match="years"):
        model.predict(table)
    with pytest.raises(rk.RidgekitError, match="takes none"):
        model.fit(table, targets["poisson"]).predict(table, offset=0.0)


@pytest.mark.parametrize(
    ("model", "target", "given", "message"),
    [
        (estimator("squared"), "squared", {"exposure": "years"}, "needs a log link"),
        (estimator("poisson"), "poisson", {"exposure": "power"}, "row .* has the exposure -"),
        (estimator("poisson"), "poisson", {"offset": np.full(50, np.nan)}, "row 0 .* must be finite"),
        (estimator("poisson"), "poisson", {"offset": np.zeros(3)}, "50 rows"),
        (estimator("poisson"), "poisson", {"offset": 1e4}, "is a logarithm"),
        (estimator("poisson"), "poisson", {"offset": 0.0, "exposure": 1.0}, "not both"),
        (estimator("gamma"), "poisson", {}, "every target above 0"),
        (estimator("logistic", "kernel"), "logistic", {"offset": "power"}, "needs a linear"),
        (rk.RidgeClassifier(), "logistic", {"offset": "power"}, "needs loss='logistic'"),
    ],
)
def test_refusals(model, target, given, message):
    table, targets = policies(50)
    with pytest.raises(rk.RidgekitError, match=message):
        model.fit(table, targets[target], **given)


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_a_levels_only_row_with_most_of_the_exposure_does_not_flatten_the_tariff(basis):
    random, rates = np.random.default_rng(0), np.repeat([0.05, 0.1, 0.2, 0.3], [10, 10, 9, 1])
    table = pd.DataFrame({"zone": [f"z{rate}" for rate in rates], "x": random.normal(size=30)})
    table["years"] = [1000.0] * 29 + [50_000.0]
    claims = random.poisson(table.years * rates)
    model = rk.RidgeRegressor(basis, loss="poisson").fit(table, claims, exposure="years")
    assert_allclose(model.predict(table, exposure="years") / table.years, rates, rtol=0.12)
