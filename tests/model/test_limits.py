from dataclasses import replace

import numpy as np
from numpy.testing import assert_array_equal

import ridgekit as rk
from ridgekit.model.deferred import known


def test_only_rows_outside_the_training_range_get_the_far_limits():
    x = np.linspace(0, 1, 50)
    model = rk.RidgeRegressor("linear").fit(x[:, None], 10 * x + np.sin(99 * x)).model_
    limits = {"limits": np.array([[2.0], [7.0]]), "far_limits": np.array([[-3.0], [12.0]])}
    model = replace(model, intervals=known(replace(model.intervals.value, **limits)))
    low, high = model.interval(model.encoded(np.array([[-0.9], [0.01], [0.99], [1.9]])), 0.9)
    assert_array_equal([*low[:2, 0], *high[2:, 0]], [-3, 2, 7, 12])
