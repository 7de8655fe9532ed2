import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import ridgekit as rk
from ridgekit.bases.forest import TreeInputs
from ridgekit.losses.regression import Squared
from ridgekit.solvers.trees.booster import BinnedRows, Booster, ScaledLoss, forest_of
from ridgekit.tuning.candidates import boosted_trees


def steps(rows, seed=0, noise=0.3):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    truth = 2.0 * (X[:, 0] > 0.3) * (X[:, 1] < 0.5) + (X[:, 2] > -1)
    return X, truth + noise * random.normal(size=rows), truth


@pytest.mark.parametrize(("leaves", "outputs"), [(2, 1), (8, 2), (9, 1), (17, 1), (32, 3)])
def test_a_forest_predicts_what_lightgbm_does(leaves, outputs):
    random = np.random.default_rng(leaves)
    X = random.normal(size=(900, 5)).round(1)
    y = np.sin(X[:, :outputs] * X[:, 4:]) * 50 + random.normal(size=(900, outputs))
    settings = {"num_leaves": leaves, "min_data_in_leaf": 2, "num_threads": 1}
    booster = Booster(BinnedRows(X, 0, 1), ScaledLoss(Squared(), y, np.ones(900)), settings)
    new = np.vstack([random.normal(size=(300, 5)) * 2, X[:50]])
    expected = booster.grow(100, new) + booster.grow(60, new)
    forest = forest_of(TreeInputs(5, np.empty((0, 2), int), ()), outputs, [booster.trees(2, 1.0)])
    assert forest.split_counts.max() == leaves - 1
    assert_allclose(forest(new), expected, atol=1e-9)
    assert forest(new[:0]).shape == (0, outputs)


def test_trees_find_steps_and_state_their_error():
    (X, y, _), (new, actual, _) = steps(1500), steps(4000, 1)
    model = rk.RidgeRegressor("trees").fit(X, y)
    error = np.mean((model.predict(new) - actual) ** 2)
    assert error < 0.125 and 0.9 < model.cv_error_ / error < 1.2
    low, high = model.predict_interval(new)
    assert 0.87 < np.mean((low <= actual) & (actual <= high)) < 0.94


def test_the_default_takes_trees_where_they_win():
    X, y, _ = steps(800, noise=0.1)
    shares = {one.basis.name: one.share for one in rk.RidgeRegressor().fit(X, y).model_.record.candidates}
    assert shares["trees"] > 0.4


def test_the_mean_targets_of_levels_do_not_give_noise_away():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"shop": [f"s{k}" for k in random.integers(400, size=1200)]})
    table = table.assign(a=random.normal(size=1200), y=random.normal(size=1200))
    assert rk.RidgeRegressor("trees").fit(table, "y").cv_error_ > 0.98 * table.y.var()


def test_groups_are_held_out_whole():
    random = np.random.default_rng(0)
    groups = np.arange(600) // 15
    X, y = random.normal(size=(40, 3))[groups], random.normal(size=40)[groups]
    assert rk.RidgeRegressor("trees").fit(X, y, groups=groups).cv_error_ > 0.8 * y.var()


def test_with_time_the_model_has_seen_the_latest_rows():
    time = np.arange(600.0)
    y = 3.0 * (time > 520) + np.sin(time**2) / 10
    model = rk.RidgeRegressor("trees").fit(np.column_stack([time, np.cos(time)]), y + (time > 150), time=time)
    assert model.predict([[590.0, 0.0]])[0] > 3


@pytest.mark.parametrize("unit", [1e-12, 1e15])
def test_the_targets_unit_does_not_matter(unit):
    X, y, _ = steps(300)
    plain, scaled = (rk.RidgeRegressor("trees").fit(X, y * factor).predict(X) for factor in (1, unit))
    assert_allclose(scaled / unit, plain, atol=0.05)


def test_other_losses():
    (X, y, truth), (new, actual, mean) = steps(1200), steps(2000, 1)
    upper = rk.RidgeRegressor("trees", loss=rk.Quantile(0.9)).fit(X, y).predict(new)
    assert 0.84 < np.mean(actual <= upper) < 0.95
    counts = np.random.default_rng(0).poisson(np.exp(truth))
    rates = rk.RidgeRegressor("trees", loss="poisson").fit(X, counts).predict(new)
    assert np.mean(np.abs(np.log(rates) - mean)) < 0.2


@pytest.mark.parametrize("edges", [[1.5], [0.5, 1.5, 2.5]])
def test_classes_get_probabilities(edges):
    (X, y, _), (new, actual, _) = steps(800), steps(1000, 1)
    model = rk.RidgeClassifier("trees").fit(X, np.digitize(y, edges))
    assert model.score(new, np.digitize(actual, edges)) > 0.88
    assert log_loss(np.digitize(actual, edges), model.predict_proba(new)) < 0.4


def test_a_saved_model_predicts_without_lightgbm(tmp_path):
    X, y, _ = steps(300)
    (model := rk.RidgeRegressor("trees").fit(X, y)).save(tmp_path / "m")
    program = (
        f"import sys; sys.modules[{lightgbm.__name__!r}] = None; import ridgekit as rk; "
        "print(rk.load(sys.argv[1]).predict([[1.0, 0, 0, 0]])[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "m"])
    assert float(printed) == pytest.approx(model.predict([[1.0, 0, 0, 0]])[0])


@pytest.mark.parametrize("settings", [{"alpha": 1.0}, {"cv": "loo"}, {"fit_intercept": False}])
def test_settings_that_trees_cannot_keep(settings):
    X, y, _ = steps(120)
    with pytest.raises(rk.RidgekitError, match="the tree basis"):
        rk.RidgeRegressor("trees", **settings).fit(X, y)
    assert "trees" not in rk.RidgeRegressor(**settings).fit(X, y).cv_results_["basis"]


def test_a_fold_in_which_no_column_varies():
    x = np.r_[np.zeros(150), np.linspace(0, 1, 50)]
    y = x + np.sin(np.arange(200.0) ** 2) / 10
    assert rk.RidgeRegressor("trees").fit(x[:, None], y, time=np.arange(200)).cv_error_ < 0.2
    assert rk.RidgeRegressor("trees").fit(np.ones((200, 2)), y).predict([[1, 1]]) == pytest.approx(
        y.mean(), abs=0.01
    )


def test_no_thread_prints(capfd):
    rk.RidgeRegressor("trees", n_jobs=2).fit(*steps(120)[:2])
    assert capfd.readouterr() == ("", "")


def test_a_small_budget_takes_a_sample(monkeypatch):
    monkeypatch.setattr(boosted_trees, "MANY_ROWS", 1000)
    monkeypatch.setattr(boosted_trees, "MOST_ROWS", 1000)
    (X, y, _), (new, actual, _) = steps(3000), steps(2000, 1)
    model = rk.RidgeRegressor("trees").fit(X, y)
    assert np.isfinite(model.cv_predictions_).sum() == 300
    assert np.mean((model.predict(new) - actual) ** 2) < 0.14


def prices(rows, seed):
    random = np.random.default_rng(seed)
    listed, discount = np.exp(2 * random.normal(size=rows)), random.uniform(0, 0.1, rows)
    X = np.column_stack([listed, listed * (1 - discount), random.normal(size=rows)])
    return X, 1.0 * (discount > 0.05)


def test_trees_compare_columns_that_rise_together():
    (X, y), (new, actual) = prices(600, 0), prices(1000, 1)
    model = rk.RidgeRegressor("trees").fit(X, y)
    assert model.model_.predictor.leader.features.inputs.pairs.tolist() == [[0, 1]]
    assert np.mean((model.predict(new) - actual) ** 2) < 0.1 * actual.var()


def test_ratings_that_are_categories_are_compared_too():
    random = np.random.default_rng(0)
    food, seat = (3 * random.normal(size=900) + 2 * random.normal(size=(2, 900)) + 5).round().clip(0, 10)
    table = pd.DataFrame({"food": food, "seat": seat}).astype(int).astype(str).astype("category")
    model = rk.RidgeRegressor("trees").fit(table[:150], (food > seat)[:150] * 1.0)
    assert np.abs(model.predict(table[150:]) - (food > seat)[150:]).mean() < 0.03


def test_a_random_splits_own_trees_join_the_final_ones(monkeypatch):
    monkeypatch.setattr(boosted_trees, "MANY_ROWS", 1000)
    (X, y), (new, actual) = prices(20_000, 0), prices(1000, 1)
    joined = rk.RidgeRegressor("trees").fit(X, y + 5)
    monkeypatch.setattr(boosted_trees, "JUDGED_SHARE", 0.0)
    alone = rk.RidgeRegressor("trees").fit(X, y + 5)
    trees = [len(model.model_.predictor.leader.features.outputs) for model in (joined, alone)]
    assert trees[0] > 1.5 * trees[1]
    assert np.abs(joined.predict(new) - actual - 5).mean() < 0.02


def test_a_column_with_a_direction_is_in_no_contrast():
    X, y = prices(300, 0)
    model = rk.RidgeRegressor("trees", monotone={1: 1}).fit(X, y)
    assert (model.predict(X * [1, 1.02, 1]) >= model.predict(X)).all()


def test_the_mean_targets_of_levels_say_nothing_of_a_rare_level_s_rows():
    shops = [f"s{k % 12}" for k in range(240)] + ["rare"] * 4
    table = pd.DataFrame({"shop": shops, "y": np.random.default_rng(0).normal(size=244)})
    changed = table.assign(y=table.y + 50 * (table.shop == "rare"))
    models = (rk.RidgeRegressor("trees").fit(rows, "y").model_ for rows in (table, changed))
    one, other = (model.predictor.leader.features.inputs.projections[0].matrix for model in models)
    assert np.count_nonzero(one[:, 1]) == 12
    assert_allclose(one, other, atol=1e-12)
