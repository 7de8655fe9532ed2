"""A level of one or two rows is in no file or report, unless prediction needs it."""

import numpy as np
import pandas as pd
import pytest

import ridgekit as rk
from ridgekit.report.page import page_html

pytestmark = pytest.mark.filterwarnings("ignore::ridgekit.RidgekitWarning")


def calls(effect=0.0, curve=0.0, rare=30):
    """Four numbers call 30 times each, and the rare ones once or twice."""
    random = np.random.default_rng(0)
    caller = random.permutation(np.repeat(np.arange(4 + 2 * rare), [30] * 4 + [1, 2] * rare))
    x, own = random.normal(size=len(caller)), effect * random.normal(size=caller.max() + 1)
    phone = [f"{'often' if number < 4 else 'seldom'}-{number}" for number in caller]
    y = x + curve * np.sin(3 * x) + own[caller] + 0.1 * random.normal(size=len(x))
    return pd.DataFrame({"x": x, "phone": phone, "y": y})


def shown(model, folder):
    model.save(folder / "m")
    return (folder / "m").read_bytes().decode("latin1") + page_html(model.model_) + model.summary()


@pytest.mark.parametrize(
    "settings",
    [{"basis": "linear"}, {"basis": "trees"}, {"basis": "spline"}, {"effort": "quick"}, {}],
    ids=str,
)
def test_rare_levels_are_not_kept(settings, tmp_path):
    text = shown(rk.RidgeRegressor(**settings).fit(calls(curve=1), "y"), tmp_path)
    assert "often-0" in text and "seldom" not in text


def test_a_rare_level_is_predicted_as_a_new_one_is():
    model = rk.RidgeRegressor("linear").fit(calls(), "y")
    with pytest.warns(rk.RidgekitWarning, match="'phone' .* rare or unseen in training in 3 rows"):
        predicted = model.predict(pd.DataFrame({"x": 0.0, "phone": ["seldom-4", "seldom-5", "new"]}))
    assert not np.ptp(predicted)


@pytest.mark.parametrize("basis", ["linear", "kernel"])
def test_rare_levels_that_tell_are_kept_but_not_in_the_report(basis):
    table = calls(effect=1)
    model = rk.RidgeRegressor(basis).fit(table, "y")
    assert "seldom" not in page_html(model.model_)
    assert model.score(table[table.phone > "p"], "y") > 0.9


@pytest.mark.parametrize("targets", [["y"], ["noise", "y"]])
def test_subjects_measured_twice_keep_their_effects_beside_a_far_stronger_column(targets):
    random, subject = np.random.default_rng(0), np.arange(120) // 2
    table = pd.DataFrame(random.normal(size=(120, 2)), columns=["x", "noise"])
    table["y"] = 30 * table.x + random.normal(size=60)[subject] + 0.1 * random.normal(size=120)
    table["subject"] = [f"s{k}" for k in subject]
    model = rk.RidgeRegressor("linear", alpha=1e-3).fit(table[["x", "subject"]], table[targets])
    assert np.std(model.predict(table).reshape(120, -1)[:, -1] - table.y) < 0.15


def salaries():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"team": random.choice(["sales", "it", "ops"], 300), "years": random.uniform(0, 20, 300)}
    )
    return table.assign(pay=50 + table.years + 15 * (table.team == "it") + random.normal(0, 2, 300))


@pytest.mark.parametrize("private", [False, True])
def test_a_levels_only_row_does_not_set_the_prediction_for_new_levels(private):
    table = salaries()
    table.loc[0] = "board", 10.0, 250.0
    model = rk.RidgeRegressor("linear", private=private).fit(table, "pay")
    assert model.predict({"team": "legal", "years": 10.0})[0] < (80 if private else 120)


@pytest.mark.parametrize("cv", ["auto", 5])
def test_a_new_levels_interval_follows_the_spread_of_the_known_ones(cv):
    model = rk.RidgeRegressor("linear", alpha=1e-7, cv=cv).fit(salaries(), "pay")
    (low,), (high,) = model.predict_interval({"team": "legal", "years": 10.0})
    assert 45 < low < 60 and 75 < high < 90


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("ending", ["@example.org", ""])
def test_a_mostly_empty_column_of_names_keeps_only_its_gaps(method, ending, tmp_path):
    table = salaries().assign(contact=[f"seldom{k}{ending}" if k < 15 else None for k in range(300)])
    table.loc[:14, "pay"] += 40
    model = getattr(rk.RidgeRegressor("linear"), method)(table, "pay")
    assert "seldom" not in shown(model, tmp_path)
    assert model.score(table, "pay") > 0.95


def test_an_experiment_with_two_rows_of_each_treatment_keeps_them():
    table = pd.DataFrame({"treatment": list("abcdefghijkl") * 2, "y": np.arange(24) % 12})
    assert rk.RidgeRegressor("linear").fit(table, "y").score(table, "y") > 0.99


def test_a_column_of_rare_levels_alone_keeps_only_its_words(tmp_path):
    number = np.arange(300) // 2
    words = [f"{'good' if k % 2 else 'bad'} thing{k % 7} seldom{k}" for k in number]
    table = pd.DataFrame({"id": [f"seldom{k % 150}" for k in range(300)], "note": words, "y": number % 2})
    model = rk.RidgeRegressor("linear").fit(table, "y")
    assert "seldom" not in shown(model, tmp_path) and "every value is rare" in model.summary()
    assert rk.load(tmp_path / "m").score(table, "y") > 0.9
