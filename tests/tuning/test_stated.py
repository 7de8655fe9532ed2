"""The stated error, its baseline, and what the summary makes of them."""

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import TimeSeriesSplit

import ridgekit as rk
from ridgekit.report.page import page_html
from ridgekit.report.summary import summary_data
from ridgekit.tuning.routes import kernel_routes

pytestmark = pytest.mark.filterwarnings("ignore::ridgekit.RidgekitWarning")


@pytest.mark.parametrize(
    "settings",
    [
        {"basis": ["linear", rk.Kernel("gaussian", centers=30)]},
        {"basis": rk.Kernel("gaussian", centers=30)},
        {"basis": "linear", "memory": "100KB"},
        {"basis": "linear", "memory": "2MB", "loss": rk.Huber(1.0), "alpha": 1},
        {"basis": "linear", "cv": TimeSeriesSplit(3)},
    ],
)
def test_noise_with_one_huge_target_shows_no_skill_whichever_rows_judge(settings, tmp_path):
    random, rows = np.random.default_rng(0), 40_000 if "memory" in settings else 3100
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=[*"aby"])
    for row in (0, 1):
        frame.assign(y=frame.y + 1e4 * (frame.index == row)).to_parquet(tmp_path / "t.parquet")
        found = summary_data(rk.RidgeRegressor(**settings).fit(tmp_path / "t.parquet", "y").model_)
        assert found["cv_error"] > 0.97 * found["baseline_error"]
        assert "cv" in settings or found["cv_error"] < 1.05 * found["baseline_error"]


def test_a_rare_class_that_is_ranked_well_is_not_called_no_better():
    random = np.random.default_rng(0)
    X, chance = random.normal(size=(3000, 2)), random.random(3000)
    ranked = rk.RidgeClassifier("linear").fit(X, chance < 1 / (1 + np.exp(4.2 - X[:, 0])))
    assert "log loss" in ranked.summary() and "no better" not in ranked.summary() + page_html(ranked.model_)
    assert "no better" in rk.RidgeClassifier("linear").fit(X, chance < 0.03).summary()


def test_a_flat_model_has_no_relevant_column():
    model = rk.RidgeRegressor("linear", alpha=1e9).fit(*slow.table(100, 3))
    assert set(model.feature_relevance_.values()) == {0}
    assert "relevant" not in model.summary()


def test_a_blends_weights_sum_to_one_beside_many_levels(monkeypatch):
    # As on a large table, the kernels have fewer centres than there are levels.
    monkeypatch.setattr(kernel_routes, "_centre_count", lambda *_: 40)
    random = np.random.default_rng(0)
    x, shop = random.normal(size=900), np.arange(900) % 150
    y = 3 * np.sin(2 * x) + random.normal(size=150)[shop] + 0.1 * random.normal(size=900)
    model = rk.RidgeRegressor().fit(pd.DataFrame({"x": x, "shop": [f"s{k}" for k in shop]}), y)
    assert sum(model.basis_.weights) == pytest.approx(1)
    assert sum(one["weight"] for one in summary_data(model.model_)["candidates"]) == pytest.approx(1)
    assert "plus a linear fit" in model.summary()


@pytest.mark.parametrize("other", ["gappy", "a date first"])
def test_a_selector_never_takes_one_columns_coefficient_for_anothers(other):
    X, y = slow.table(50, 2)
    first = {
        "gappy": {"id": np.arange(50), "c": [np.nan, *X[1:, 1]]},
        "a date first": {"day": (np.arange(50) % 3).astype("M8[D]")},
    }[other]
    frame = pd.DataFrame({**first, "good": X[:, 0]})
    model = rk.RidgeRegressor("linear").fit(frame, 5 * X[:, 0] + 0.01 * y)
    assert np.abs(model.coef_).argmax() == list(frame).index("good")
    assert model.get_feature_names_out()[np.abs(model.coef_).argmax()] == "good"
    if other == "a date first":
        selector = SelectFromModel(rk.RidgeRegressor("linear"), max_features=1).fit(frame, X[:, 0])
        assert list(selector.get_feature_names_out()) == ["good"]


@pytest.mark.parametrize("task", ["squared", "poisson", "linear wins"])
def test_long_tails_do_not_carry_a_slope_that_their_edges_lack(task):
    random = np.random.default_rng(5)
    X = random.standard_cauchy(size=(3300, 4))
    X[:, 0] = random.normal(size=3300) if task == "linear wins" else X[:, 0]
    truth = X[:, 0] if task == "linear wins" else 2 + np.tanh(X[:, 0]) - np.tanh(X[:, 1]) / 2
    y = random.poisson(10 * truth) / 10 if task == "poisson" else truth + 0.3 * random.normal(size=3300)
    model = rk.RidgeRegressor(loss="poisson" if task == "poisson" else "squared").fit(X[:300], y[:300])
    assert np.mean((model.predict(X[300:]) - truth[300:]) ** 2) < 0.1


def test_a_slope_that_a_long_tail_bears_out_goes_on():
    random = np.random.default_rng(0)
    X = np.c_[random.lognormal(0, 1.5, 300), random.normal(size=300)]
    model = rk.RidgeRegressor().fit(X, 2 * X[:, 0] + 3 * np.sin(2 * X[:, 1]) + 0.3 * random.normal(size=300))
    assert_allclose(model.predict([[2000.0, 0]]), 4000, rtol=0.02)


def test_with_one_example_a_class_the_error_is_unknown(tmp_path):
    with pytest.warns(rk.RidgekitWarning, match="unknown"):
        rk.RidgeClassifier().fit([[0, 1], [1, 0], [5, 5]], [*"abc"]).save(tmp_path / "m")
    model = rk.load(tmp_path / "m")
    assert np.isnan(model.cv_error_) and "Expected error: unknown" in model.summary()
    assert "Confusion" not in page_html(model.model_)
    assert list(model.predict([[0, 1.2], [4, 6]])) == ["a", "c"]


@pytest.mark.parametrize("seed", range(3))
def test_a_straight_line_goes_on_through_any_long_tail(seed):
    random = np.random.default_rng(seed)
    x = random.lognormal(0, 1.5, (150, 1))
    model = rk.RidgeRegressor().fit(x, x[:, 0] + 5 * random.normal(size=150))
    low, high = model.predict_interval([[3 * x.max()]], level=0.99)
    assert low[0] < 3 * x.max() < high[0] < 6 * x.max()
    X = random.standard_cauchy(size=(300, 2))
    X[0, 0] = -3000
    model = rk.RidgeRegressor().fit(X, 2 * X[:, 0] - X[:, 1] + 0.3 * random.normal(size=300))
    assert_allclose(model.predict([[9000, 0], [0, -9000]]), [18_000, 9000], rtol=0.01)


@pytest.mark.parametrize("exact_rows", [12_000, 1000])
def test_wild_targets_in_or_out_of_the_judged_rows_hardly_move_the_stated_error(exact_rows, monkeypatch):
    monkeypatch.setattr("ridgekit.tuning.routes.kernel_routes.EXACT_ROWS", exact_rows)
    random = np.random.default_rng(0)
    X, noise = random.normal(size=(3200, 2)), random.normal(size=3200)
    noise[:3] = [60, -50, 40]
    for _ in range(2):
        model = rk.RidgeRegressor().fit(X, X[:, 0] + random.permutation(noise))
        assert model.cv_error_ == pytest.approx(np.mean(noise**2), rel=0.15)


@pytest.mark.parametrize("seed", [1, 2])
def test_one_held_out_sample_counts_and_names_mistakes_within_the_targets_range(seed, monkeypatch):
    monkeypatch.setattr("ridgekit.tuning.routes.kernel_routes.EXACT_ROWS", 1000)
    random = np.random.default_rng(seed)
    X, noise = random.normal(size=(3200, 2)), 0.1 * random.normal(size=3200)
    truth = 10 * np.sin(X[:, 0]) + 3 * X[:, 1]
    wrong_sign = np.sort(np.argsort(-np.abs(truth))[200:203])
    noise[wrong_sign] = -2 * truth[wrong_sign]
    model = rk.RidgeRegressor("kernel").fit(X, truth + noise)
    assert model.cv_error_ == pytest.approx(np.mean(noise**2), rel=0.15)
    assert model.cv_results_["error"].min() == pytest.approx(model.cv_error_)
    assert "positions {}, {}, {})".format(*wrong_sign) in " ".join(model.summary().split())


def in_groups(count, rows, seed):
    random, group = np.random.default_rng(seed), np.arange(count).repeat(rows)
    X = np.column_stack([random.normal(size=count)[group], random.normal(size=len(group))])
    return X, X.sum(axis=1) + random.normal(size=count)[group] + 0.5 * random.normal(size=len(group)), group


def test_eight_groups_do_not_flatter_the_stated_error():
    (new, actual, _), tables = in_groups(2000, 1, 999), (in_groups(8, 30, seed) for seed in range(100))
    models = [rk.RidgeRegressor("linear").fit(X, y, groups=group) for X, y, group in tables]
    real = np.mean([(model.predict(new) - actual) ** 2 for model in models])
    assert np.mean([model.cv_error_ for model in models]) == pytest.approx(real, rel=0.1)


def test_the_band_of_a_column_that_is_constant_in_a_group_allows_for_the_groups():
    covered = []
    for X, y, group in (in_groups(30, 20, seed) for seed in range(20)):
        effect = next(iter(rk.RidgeRegressor("spline").fit(X, y, groups=group).effects().values()))
        truth = effect.grid - X[:, 0].mean()
        covered.append(np.mean((effect.low <= truth) & (truth <= effect.high)))
    assert np.mean(covered) > 0.88


def test_rows_that_come_again_later_do_not_shrink_the_intervals():
    random = np.random.default_rng(0)
    X = random.normal(size=(420, 3))
    y, rows = X[:, 0] + 0.3 * random.normal(size=420), np.arange(180) % 120
    model = rk.RidgeRegressor().fit(X[rows], y[rows], time=np.arange(180))
    low, high = model.predict_interval(X[120:])
    assert np.mean((low < y[120:]) & (y[120:] < high)) > 0.8
