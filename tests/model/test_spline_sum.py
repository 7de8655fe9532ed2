import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ridgekit as rk
from ridgekit.bases.spline_sum import SplineSum


@pytest.mark.parametrize("columns", [["a", "steps", "when"], ["kind"]])
def test_cubic_pieces_give_the_features_sum(columns):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.lognormal(size=300), "steps": random.integers(5, size=300)})
    table = table.assign(
        when=pd.date_range("2020", periods=300, freq="5D"), kind=random.choice(["p", "q"], 300)
    )
    y = np.column_stack([np.sin(table.a), table.steps % 3 + np.cos(table.when.dt.day_of_year / 58)])
    model = rk.RidgeRegressor("spline").fit(table[columns], y).model_
    member, X = model.predictor.leader, model.encoded(table.assign(a=3 * table.a - 2)).X
    for rows in X, X[:1], X[:0]:
        expected = member.features(rows) @ member.solution.coef
        assert_allclose(SplineSum(member.features, member.solution.coef)(rows), expected, atol=1e-10)
