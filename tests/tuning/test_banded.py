import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.metrics import r2_score

import ridgekit as rk

LABELS = np.repeat([0, 1], [10, 70])


@pytest.mark.parametrize("rows", [50, 200])
def test_the_group_without_signal_is_shut_out(rows):
    X, y = slow.table(rows + 500, 10)
    X = np.hstack([X, slow.table(rows + 500, 70, seed=1)[0]])
    banded, plain = (
        rk.RidgeRegressor("linear", penalty=p).fit(X[:rows], y[:rows]) for p in (rk.Banded(LABELS), None)
    )
    assert banded.alpha_[1] > 50 * banded.alpha_[0]
    assert banded.score(X[rows:], y[rows:]) > plain.score(X[rows:], y[rows:])
    expected = slow.ridge(X[:rows], y[:rows], 1.0, factors=banded.alpha_[LABELS] * X[:rows].var(axis=0))[0]
    assert_allclose(banded.coef_, expected, atol=1e-8)


@pytest.mark.parametrize("rows", [60, 200])
def test_each_target_gets_its_own_alphas(rows):
    X, noise = slow.table(rows, 80)[0], slow.table(rows, 2, seed=1)[0]
    y = np.column_stack([X[:, :10].sum(axis=1), X[:, 10:].sum(axis=1)]) + noise
    model = rk.RidgeRegressor(penalty=rk.Banded([slice(0, 10), range(10, 80)]), alpha_per_target=True).fit(
        X, y
    )
    assert model.alpha_[0, 0] < model.alpha_[1, 0] / 20
    assert model.alpha_[1, 1] <= model.alpha_[0, 1]
    for target in range(2):
        expected = slow.ridge(X, y[:, target], 1.0, factors=model.alpha_[LABELS, target] * X.var(axis=0))[0]
        assert_allclose(model.coef_[target], expected, atol=1e-7)
    assert_allclose(((model.cv_predictions_ - y) ** 2).mean(axis=0), model.cv_errors_)


def test_groups_by_name_share_out_a_prediction(tmp_path):
    X, y = slow.table(80, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=np.where(y > 0, "up", "down"))
    rk.RidgeRegressor(penalty=rk.Banded({"one": ["a", "kind"], "two": ["b", "c"]})).fit(frame, y).save(
        tmp_path / "m"
    )
    model = rk.load(tmp_path / "m")
    parts = model.group_predictions(frame)
    assert_allclose(parts["two"], X[:, 1:] @ model.coef_[1:3])
    assert_allclose(parts["one"] + parts["two"] + model.intercept_, model.predict(frame))


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([[0], [0, 1, 2]], "more than one"),
        ([[0], [1]], "'x2'"),
        ([0, 1], "2 labels"),
        ([[0, 1], [2, 7]], "no column 7"),
    ],
)
def test_bad_groups_are_named(groups, cause):
    with pytest.raises(rk.RidgekitError, match=cause):
        rk.RidgeRegressor(penalty=rk.Banded(groups)).fit(*slow.table(20, 3))


def test_targets_in_patterns_of_unequal_size_list_their_results_and_save(tmp_path):
    X, y = slow.table(60, 6, targets=80)
    model = rk.RidgeRegressor(penalty=rk.Banded([0, 0, 1, 1, 2, 2]), alpha_per_target=True).fit(X, y)
    assert len({len(column) for column in model.cv_results_.values()}) == 1
    assert "errors" not in model.cv_results_
    model.save(tmp_path / "m")
    assert_allclose(rk.load(tmp_path / "m").predict(X), model.predict(X))


def test_a_group_may_be_a_mask():
    X, y = slow.table(50, 3)
    first = np.array([True, False, True])
    fits = (
        rk.RidgeRegressor("linear", penalty=rk.Banded(groups)).fit(X, y)
        for groups in ([first, ~first], [[0, 2], [1]])
    )
    assert_allclose(*(fit.coef_ for fit in fits))


@pytest.mark.parametrize("per_target", [False, True])
def test_the_validation_shuts_out_a_slow_group_that_fits_serial_noise(per_target):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 70))
    X[:, 10:] = lfilter([0.4], [1, -0.92], X[:, 10:], axis=0)
    y = X[:, :10] @ random.normal(size=(10, 3)) / 4 + lfilter(
        [0.7], [1, -0.7], random.normal(size=(200, 3)), axis=0
    )
    banded, known = (
        rk.RidgeRegressor("linear", penalty=penalty, alpha_per_target=per_target).fit(
            X, y, groups=np.arange(200) // 40
        )
        for penalty in (rk.Banded(LABELS[:70]), 1e4 ** LABELS[:70])
    )
    assert banded.cv_error_ < 1.01 * known.cv_error_


def test_the_score_of_several_patterns_is_the_scorers():
    X, y = slow.table(60, 6, targets=5)
    settings = {"penalty": rk.Banded([0, 0, 1, 1, 2, 2]), "alpha_per_target": True}
    model = rk.RidgeRegressor(scoring="r2", **settings).fit(X, y)
    assert_allclose(model.cv_score_, r2_score(y, model.cv_predictions_))
    fixed = rk.RidgeRegressor(alpha=dict(enumerate([1, 2, 3, 4, 5])), **settings).fit(X, y)
    assert_allclose(fixed.alpha_.min(axis=0), [1, 2, 3, 4, 5])


@pytest.mark.parametrize("rows", [50, 200])
def test_unpenalised_columns_are_a_last_group_without_a_penalty(rows):
    X, y = slow.table(rows, 80)[0], slow.table(rows, 10)[1]
    X[:, :10] = slow.table(rows, 10)[0]
    penalty = rk.Banded(LABELS, unpenalised=[0, 79])
    model, moved = (rk.RidgeRegressor(penalty=penalty).fit(X, y + size * X[:, 79]) for size in (0, 1000))
    factors = model.alpha_[np.r_[2, LABELS[1:-1], 2]] * X.var(axis=0)
    assert model.alpha_[2] == 0 and list(model.group_predictions(X)) == [0, 1, "unpenalised"]
    assert_allclose(model.coef_, slow.ridge(X, y, 1.0, factors=factors)[0], atol=1e-7)
    assert_allclose(moved.coef_[:-1], model.coef_[:-1], atol=1e-4)


@pytest.mark.parametrize("per_target", [False, True])
def test_the_tuned_alphas_can_be_passed_back(per_target):
    X, y = slow.table(60, 7, targets=3)
    settings = {"penalty": rk.Banded([0, 0, 1, 1, 2, 2, 2], [6]), "alpha_per_target": per_target}
    tuned = rk.RidgeRegressor(**settings).fit(X, y)
    assert_allclose(rk.RidgeRegressor(alpha=tuned.alpha_, **settings).fit(X, y).coef_, tuned.coef_, atol=1e-9)
    assert_allclose(
        rk.RidgeRegressor(alpha=tuned.alpha_, **settings).fit(X[:30], y[:30]).alpha_, tuned.alpha_
    )


def test_a_grid_of_alphas_is_still_searched():
    model = rk.RidgeRegressor(penalty=rk.Banded([0, 1, 2]), alpha=np.logspace(-1, 1, 3)).fit(
        *slow.table(40, 3)
    )
    assert_allclose(np.unique(model.cv_results_["alpha"]), [0.1, 1, 10])
