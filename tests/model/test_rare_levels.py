"""A level of one or two rows is in no file or report, unless prediction needs it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ridgekit as rk
from ridgekit.data import loading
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


@pytest.mark.parametrize(("rare", "kept"), [(30, True), (1, False)])
def test_chunks_and_streams_keep_the_same_levels(rare, kept, tmp_path, monkeypatch):
    table = calls(effect=1, rare=rare).query("phone != 'seldom-5'")
    first = table.drop_duplicates("phone")
    first = table.loc[first.index.union(table.index[: 4 * rare])]
    whole, chunked, streamed = (rk.RidgeRegressor("linear", alpha=1.0) for _ in range(3))
    whole.fit(table, "y")
    chunked.partial_fit(first, "y").partial_fit(table.drop(first.index), "y")
    table.to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr(loading, "COPIES_IN_MEMORY", 10**15)
    for model in (chunked, streamed.fit(tmp_path / "t.csv", "y")):
        assert ("seldom" in shown(model, tmp_path)) == kept
        assert_allclose(model.predict(table), whole.predict(table), atol=1e-8)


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
