"""The calibration's Newton steps, against a general optimiser on the plain formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax

from ridgekit.diagnostics import class_likelihoods
from ridgekit.diagnostics.class_likelihoods import Mixed, Scored, Tempered, likeliest
from ridgekit.diagnostics.class_probabilities import calibrated


def scored(classes):
    random = np.random.default_rng(0)
    scores = random.normal(size=(classes, 200))
    labels = (2 * scores + random.gumbel(size=scores.shape)).argmax(axis=0)
    return Scored(scores[1:] if classes == 2 else scores, labels, random.uniform(0.5, 2, 200))


def plain_loss(rows, logits):
    logits = np.vstack([0 * logits, logits]) if len(logits) == 1 else logits
    return -rows.weight @ log_softmax(logits, axis=0)[rows.classes, np.arange(200)]


@pytest.mark.parametrize("classes", [2, 5])
def test_the_temperature(classes):
    rows, function = scored(classes), Tempered(scored(classes))

    def objective(p):
        prior = ((p[0] - class_likelihoods.TEMPERATURE_MEAN) / class_likelihoods.TEMPERATURE_DEVIATION) ** 2
        prior += p[1:] @ p[1:] / class_likelihoods.OFFSET_DEVIATION**2
        return plain_loss(rows, np.exp(p[0]) * rows.scores + p[1:, None]) + prior / 2

    found = likeliest(function, function.prior_mean, 1e-12)
    assert_allclose(found, minimize(objective, function.prior_mean).x, atol=2e-3)
    assert function(found)[0] == pytest.approx(objective(found))


def test_the_matrix():
    rows, directions, usual = scored(4), np.eye(2, 4), 1.5 * np.eye(4, 3, 1)

    def objective(flat):
        offset, slopes = np.split(flat.reshape(4, 3), [1], axis=1)
        prior = (offset**2).sum() / class_likelihoods.OFFSET_DEVIATION**2 + (slopes**2).sum() / 0.3**2
        return plain_loss(rows, (usual[:, 1:] + slopes) @ rows.scores[:2] + offset) + prior / 2

    found = likeliest(Mixed(rows, usual, directions, 0.3), np.zeros((4, 3)), 1e-12)
    assert_allclose(found.ravel(), minimize(objective, np.zeros(12)).x, atol=2e-3)


@pytest.mark.parametrize("seed", range(60))
def test_any_scores_give_a_finite_map(seed):
    random = np.random.default_rng(seed)
    rows, classes = random.choice([2, 20, 1000]), random.choice([3, 10])
    labels = random.choice(classes, rows, p=random.dirichlet(np.full(classes, random.choice([0.1, 5]))))
    scores = random.choice([0, -1, 1e3]) * np.eye(classes)[labels]
    scores += random.choice([0, 1e-9, 1]) * random.standard_cauchy(scores.shape)
    weight = random.lognormal(0, random.choice([0, 5]), rows)
    found = calibrated(scores, labels, weight, np.arange(rows) % 5, seed)
    assert np.isfinite(found.honest_logits(scores, np.arange(rows) % 5)).all()
