"""Dicts are read as the table with the same cells is."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ridgekit as rk

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": np.r_[np.nan, RANDOM.normal(size=59)],
        "kind": ["a", None, "b"] * 20,
        "code": pd.Categorical([10, 20] * 30),
        "open": RANDOM.random(60) < 0.5,
        "day": pd.date_range("2020-01-01", periods=60),
        "y": RANDOM.normal(size=60),
    }
)


@pytest.fixture(scope="module")
def model():
    return rk.RidgeRegressor("linear", alpha=1).fit(FRAME, "y")


def test_every_form_of_records(model):
    expected, sent = model.predict(FRAME), json.loads(FRAME.to_json(orient="records", date_format="iso"))
    for records in (sent, FRAME.to_dict("records"), FRAME.to_dict("list"), dict(FRAME.items())):
        assert_allclose(model.predict(records), expected)
    for row in range(3):
        assert_allclose(model.predict(sent[row] | {"extra": {"a": [1]}}), expected[row : row + 1])
    assert_allclose(model.predict_interval(sent), model.predict_interval(FRAME))
    assert model.score(sent, "y") == pytest.approx(model.score(FRAME, "y"))
    assert model.predict([]).shape == (0,)


def test_types_may_differ_between_rows_and_a_key_may_be_absent_from_some(model):
    rows = FRAME[:3].to_dict("records")
    del rows[0]["size"], rows[1]["kind"]
    rows[1] |= {"size": str(rows[1]["size"]), "code": "20", "day": date(2020, 1, 2)}
    rows[2] |= {"open": int(rows[2]["open"]), "day": np.datetime64("2020-01-03", "ns")}
    assert_allclose(model.predict(rows), model.predict(FRAME[:3]))


def test_a_model_of_an_array_takes_its_own_names_in_any_order():
    model = rk.RidgeClassifier("linear").fit(X := RANDOM.normal(size=(40, 2)), X[:, 0] > 0)
    assert_allclose(model.predict_proba({"x1": 2, "x0": -0.1}), model.predict_proba([[-0.1, 2]]))


def test_mistakes_get_one_line(model):
    row = FRAME.to_dict("records")[2]
    for records, message in [
        ({key: value for key, value in row.items() if key != "size"}, "lacks the key 'size'"),
        (row | {"size": [1, 2]}, "holds a list"),
        ([row, 3], "mixes dicts"),
        (FRAME.to_dict("list") | {"size": [1]}, "differ in length"),
    ]:
        with pytest.raises(rk.RidgekitError, match=message):
            model.predict(records)
