import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose

import ridgekit as rk


def test_an_error_in_a_later_file_counts_rows_from_the_first(tmp_path):
    X, y = slow.table(200, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    model = rk.RidgeRegressor("linear").fit(frame, "y")
    frame.loc[150, "a"] = np.inf
    frame[:100].to_parquet(tmp_path / "0.parquet", index=False)
    frame[100:].to_parquet(tmp_path / "1.parquet", index=False)
    for use in (lambda: model.predict(tmp_path), lambda: model.score(tmp_path, "y")):
        with pytest.raises(rk.RidgekitError, match="row 150 "):
            use()


def test_a_large_array_is_predicted_in_strips_as_it_is_whole(monkeypatch):
    X = np.random.default_rng(0).normal(size=(50_000, 30))
    y = X[:500, 0] + X[500:1000, 1]
    regressor = rk.RidgeRegressor("linear").fit(X[:500], y)
    classifier = rk.RidgeClassifier("linear").fit(X[:500], np.digitize(y, [-1, 1]))
    X[[5, 40_000], 2], X[30_000, 3] = 1e3, np.nan
    for use in (regressor.predict, classifier.predict_proba, classifier.predict_log_proba):
        with pytest.warns(rk.RidgekitWarning) as caught:
            whole = use(X)
            with monkeypatch.context() as patch:
                patch.setattr("ridgekit.model.predicting.FEWEST_STRIPPED", 0)
                assert_allclose(use(X), whole, rtol=1e-12, atol=1e-14)
        (first, second) = [(str(one.message), one.filename) for one in caught]
        assert first == second and "in 2 rows" in first[0] and first[1] == __file__
    monkeypatch.setattr("ridgekit.model.predicting.FEWEST_STRIPPED", 0)
    X[45_000, 0] = np.inf
    with pytest.raises(rk.RidgekitError, match="row 45000"):
        regressor.predict(X)
