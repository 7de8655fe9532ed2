import numpy as np
import pytest
from numpy.testing import assert_allclose

from ridgekit.losses.classification import Logistic, Softmax, SquaredHinge
from ridgekit.losses.loss import UserLoss
from ridgekit.losses.regression import Huber, Quantile, Squared
from ridgekit.losses.tweedie import Tweedie

RANDOM = np.random.default_rng(0)
COUNTS, WEIGHTS = RANDOM.poisson([2.0, 90.0], (200, 2)) * 1.0, RANDOM.uniform(0.5, 2, 200)
SIGNS = 2 * np.eye(3)[RANDOM.integers(3, size=200)] - 1
LOSSES = [Squared(), Huber(1.0), Quantile(0.8, 0.5), Tweedie(1), Logistic(), Softmax(), SquaredHinge()]


@pytest.mark.parametrize("loss", [*LOSSES, UserLoss(Squared())], ids=lambda loss: type(loss).__name__)
def test_the_gradient_vanishes_at_the_best_constants(loss):
    y = SIGNS if loss.for_classes else COUNTS
    scores = loss.best_constants(y, WEIGHTS) + 0 * y
    assert_allclose(np.average(loss.gradient(y, scores), axis=0, weights=WEIGHTS), 0, atol=1e-6)


@pytest.mark.parametrize("loss", [Squared(), Tweedie(1)], ids=lambda loss: loss.name)
def test_the_link_turns_the_best_constants_into_the_mean(loss):
    means = loss.link.mean(loss.best_constants(COUNTS, WEIGHTS))
    assert_allclose(means, np.average(COUNTS, axis=0, weights=WEIGHTS))


def test_a_scale_from_the_data_follows_its_target():
    assert Huber().lacks_scale
    scaled = Huber().with_scale(np.array([1.0, 5.0]), rows=200, columns=3)
    assert not scaled.lacks_scale
    assert_allclose(scaled.of_targets(slice(1, 2)).scale, [5.0])
