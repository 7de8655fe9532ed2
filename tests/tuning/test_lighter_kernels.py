"""Each way to make a kernel cheaper, against the kernel as it was fitted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import ridgekit as rk
from ridgekit.bases.embedding import Embedding
from ridgekit.bases.kernel_features import KernelMap, KernelStack
from ridgekit.bases.ramps import Ramps
from ridgekit.tuning import default, lighter_kernels


def table(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=[*"abc"])
    shops = random.integers(140, size=rows)
    y = np.sin(2 * frame.a) * frame.b + np.sin(shops) + 0.7 * random.normal(size=rows)
    return frame.assign(shop=[f"s{number}" for number in shops]), y


@pytest.fixture(scope="module")
def before_and_after():
    selections = []

    def recorded(training, selection):
        selections.extend([selection, lighter_kernels.with_lighter_kernels(training, selection)])
        return selections[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(default, "with_lighter_kernels", recorded)
        model = rk.RidgeRegressor().fit(*table(1100, 0))
    before, after = (one.predictor.leader for one in selections)
    return before, after, model.model_.encoding.encode(table(300, 1)[0])


def test_one_kernel_follows_the_stack(before_and_after):
    before, after, X = before_and_after
    assert isinstance(before.features, KernelStack) and isinstance(after.features, KernelMap)
    assert np.std(after.scores(X) - before.scores(X)) < 0.05 * before.scores(X).std()


def test_rounded_values_hardly_move_a_prediction_and_do_not_depend_on_the_other_rows(before_and_after):
    _, member, X = before_and_after
    assert member.features.rounded
    exact = member.features(X) @ member.solution.coef + member.solution.intercept
    assert_allclose(member.scores(X), exact, atol=5e-5 * exact.std())
    assert_allclose(replace(member, features=replace(member.features, rounded=False)).scores(X), exact)
    assert_allclose(np.vstack([member.scores(X[[row]]) for row in range(9)]), member.scores(X)[:9], atol=1e-7)


@pytest.mark.parametrize(("alpha", "tolerance"), [(1.0, 1e-3), (1e-6, 1e-8)])
def test_principal_directions_keep_distances_the_better_the_less_noise_there_is(alpha, tolerance):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 6))
    ramps = Ramps.of(X, range(6), 4)
    weights = np.where(ramps.columns < 2, 1.0, 0.01)
    mixing = weights[:, None] * random.normal(size=(24, 12))
    whole = Embedding(6, ramps, ramps(X).mean(axis=0), mixing, weights)
    few, squares = whole.principal(X, alpha), pdist(whole(X), "sqeuclidean")
    assert few(X).shape[1] <= (8 if alpha == 1 else 24)
    assert abs(pdist(few(X), "sqeuclidean") - squares).mean() < tolerance * squares.mean()


def test_the_mean_embedding_has_the_mean_squared_distances():
    random = np.random.default_rng(0)
    X = random.normal(size=(30, 2))
    ramps = Ramps.of(X, range(2), 3)
    three = [Embedding(2, ramps, np.zeros(6), random.normal(size=(6, 2)), random.random(6)) for _ in range(3)]
    squares = [pdist(one(X), "sqeuclidean") for one in (*three, Embedding.mean_of(three))]
    assert_allclose(squares[-1], np.mean(squares[:3], axis=0))
