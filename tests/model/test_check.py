"""`check` finds what was changed in new rows, and nothing in rows that are like the training rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

import ridgekit as rk
from ridgekit.cli import run


def table(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": random.normal(size=rows),
            "rooms": random.integers(1, 4, rows),
            "age": np.where(random.random(rows) < 0.3, np.nan, random.exponential(size=rows)),
            "kind": random.choice(["flat", "house", "barn"], rows, p=[0.6, 0.3, 0.1]),
            "town": random.choice([f"t{k}" for k in range(140)], rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(700, size=rows), "D"),
        }
    )
    return frame.assign(price=2 * frame["size"] + (frame.kind == "house") + random.normal(size=rows))


@pytest.fixture(scope="module")
def model():
    return rk.RidgeRegressor("linear").fit(table(2000, 0), "price")


@pytest.mark.parametrize("rows", [1, 30, 3000])
def test_like_rows_have_not_moved(model, rows):
    assert model.check(table(rows, 1))["moved"] == []


def test_each_change_is_found_in_its_own_column(model):
    new = table(1000, 1)
    new["size"] += 1
    new["day"] += pd.Timedelta(days=350)
    new.loc[:49, "rooms"], new.loc[:299, "kind"], new.loc[300:309, "kind"] = np.nan, "yurt\x1b", None
    found = model.check(new.drop(columns="price"))
    size, rooms, kind, day = (found["columns"][name] for name in ("size", "rooms", "kind", "day"))
    assert set(found["moved"]) == {"size", "kind", "day"} and found["errors"] is None
    assert size["shift"] == pytest.approx(1, abs=0.1) and size["distance"] == pytest.approx(0.383, abs=0.04)
    assert day["outside"] == pytest.approx((new.day > table(2000, 0).day.max()).mean(), abs=0.005)
    assert (rooms["new_gaps"], kind["new_gaps"], kind["new_levels"]) == (0.05, 0.01, 0.3)
    assert kind["distance"] == pytest.approx(0.31, abs=0.02) and kind["new_level_names"] == ["yurt\x1b"]
    assert found["columns"]["age"]["new_gaps"] == 0 and "\x1b" not in str(found)
    assert model.check(table(500, 1).assign(age=np.nan))["moved"] == ["age"]


def test_the_real_error_and_coverage_stand_beside_the_stated_ones(model):
    new = table(1000, 1)
    new["price"] += np.random.default_rng(2).normal(size=1000)
    new.loc[:9, "price"] = np.nan
    errors, known = model.check(new)["errors"], new[10:]
    (low, high), measures = model.predict_interval(known), errors["targets"]["price"]
    assert errors["rows"] == 990
    rmse = np.sqrt(np.mean((model.predict(known) - known.price) ** 2))
    assert measures["rmse"] == pytest.approx({"stated": model.cv_error_**0.5, "actual": rmse})
    assert measures["coverage"] == pytest.approx(
        {"stated": 0.9, "actual": known.price.between(low, high).mean()}
    )
    assert model.check(new.assign(price=np.nan))["errors"] is None
    assert model.check(new.to_dict("records")) == model.check(new)


def test_a_feature_is_not_taken_for_a_target_of_the_same_name():
    kinds = table(100, 0)[["kind"]]
    assert rk.RidgeRegressor("linear").fit(kinds, kinds.kind == "flat").check(kinds)["errors"] is None


def test_the_command_on_several_files_agrees_with_python(model, tmp_path, capsys):
    new = table(300, 1).assign(kind="yurt")
    model.save(saved := str(tmp_path / "m"))
    for number in range(3):
        new[100 * number : 100 * number + 100].to_csv(tmp_path / f"{number}.csv", index=False)
    assert run(["check", saved, str(tmp_path / "*.csv"), "--json"]) == 0
    found, expected = json.loads(capsys.readouterr().out), model.check(new)
    for name, column in expected["columns"].items():
        for key, value in column.items():
            assert found["columns"][name][key] == pytest.approx(value)
    assert found["errors"]["targets"]["price"]["rmse"] == pytest.approx(
        expected["errors"]["targets"]["price"]["rmse"]
    )
    assert run(["check", saved, str(tmp_path / "*.csv")]) == 0
    assert capsys.readouterr().out == f"{expected}\n"


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_classifier_of_an_array(form):
    X = table(900, 0)[["size", "rooms"]].to_numpy()
    y = table(900, 0).price > 2
    model = rk.RidgeClassifier("linear").fit(form(X[:600]), y[:600])
    found = model.check(form(X[600:]), y[600:])
    auc = roc_auc_score(y[600:], model.decision_function(X[600:]))
    assert found["errors"]["targets"]["price"]["auc"] == pytest.approx(
        {"stated": model.cv_measures_["auc"], "actual": auc}
    )
    assert found["moved"] == [] and "x1" in str(found)
