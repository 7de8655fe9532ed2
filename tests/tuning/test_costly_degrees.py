"""A search for the degree does not go on to thousands of terms for an iterative loss, unless they gain."""

import numpy as np

import ridgekit as rk


def test_costly_degrees_are_tried_only_after_a_gain():
    random = np.random.default_rng(0)
    X, offset = random.normal(size=(700, 14)), random.normal(size=700)
    y = random.logistic(size=700) < 2 * X[:, 0] + offset
    model = rk.RidgeClassifier("polynomial", loss="logistic", cv=3).fit(X, y, offset=offset)
    assert model.basis_ == rk.Polynomial(1) and set(model.cv_results_["degree"]) == {1, 2}
