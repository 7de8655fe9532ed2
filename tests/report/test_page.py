import base64
import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import ridgekit as rk
from ridgekit.report import tables
from ridgekit.report.answer import answer
from ridgekit.report.page import page_html

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * RANDOM.normal(size=60)


def plots(page):
    """The text in each picture, by its title."""
    found = re.findall(r'alt="Plot: ([^"]*)" src="data:image/svg\+xml;base64,([^"]*)"', page)
    return {title: "".join(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for title, svg in found}


@pytest.fixture(scope="module")
def page(regressor):
    return page_html(regressor.model_)


def test_the_page_leads_with_the_error_and_has_every_part(page, regressor):
    assert page.index(f"off by about {regressor.cv_measures_['median_error']:.3g}") < page.index("Candidates")
    assert "for predicting the mean" in page
    assert set(plots(page)) == {
        *("Error against the penalty", "Actual against predicted", "Residuals", "Relevance"),
        *(f"Effect of {name}" for name in ("price", "region", "shop", "day")),
    }
    assert not re.search(r'<script|<link|href=|src="(?!data:)|url\(', page)


def test_worst_rows_count_from_one_and_past_rows_left_out(regressor):
    assert tables.worst_rows(regressor.model_).rows[0][0].startswith("18, ")


def test_each_columns_treatment_is_told(regressor):
    told = {name: treatment for name, treatment, _ in tables.columns(regressor.model_).rows}
    assert "filled with the mean" in told["price"]
    assert told["region"] == "Category with 2 levels. A gap counts as one more."
    assert told["day"].startswith("Date: a trend, and cycles by year")


def test_a_loaded_model_gives_the_same_page_in_any_style_without_pyplot(page, regressor, tmp_path):
    regressor.save(tmp_path / "m.ridge")
    code = (
        "import sys, matplotlib, ridgekit; matplotlib.rcParams['axes.facecolor'] = 'red'\n"
        "ridgekit.load('m.ridge').report('m.html')\n"
        "assert not {'matplotlib.pyplot', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert (tmp_path / "m.html").read_text("utf-8") == page


def test_a_blend_is_listed_and_the_users_settings_are_left_alone():
    model = rk.RidgeRegressor(["linear", "spline", "polynomial"]).fit(X, Y).model_
    with matplotlib.rc_context({"font.size": 33}):
        page = page_html(model)
        assert (matplotlib.rcParams["font.size"], matplotlib.rcParams["svg.fonttype"]) == (33, "path")
    assert ("their blend" in page) == (model.predictor.shares is not None)
    assert all(f"<td>{one.basis}</td>" in page for one in model.record.candidates)


def test_one_feature_shows_the_data_and_the_curve():
    titles = list(plots(page_html(rk.RidgeRegressor("spline").fit(X[:, :1], Y).model_)))
    assert titles[0] == "Data and fitted curve"
    assert "Relevance" not in titles


def test_several_targets_show_the_first_few():
    page = page_html(rk.RidgeRegressor("linear").fit(X, X @ RANDOM.normal(size=(2, 12))).model_)
    assert "beats the baseline on 12 of 12 targets" in page
    assert [title[-2:] for title in plots(page) if title.startswith("Residuals")] == ["y0", "y1", "y2"]


@pytest.mark.parametrize(("classes", "features"), [(2, 2), (4, 1), (120, 2)])
def test_classes_get_a_confusion_matrix_and_calibration(classify, classes, features):
    model = classify(classes, features)[0]
    page = page_html(model.model_)
    assert f"right class {1 - model.cv_error_:.1%}" in page
    assert {"Confusion matrix", "Calibration"} < set(plots(page))
    assert ("Commonest mistakes" in page) == ("most confused of 120 classes" in page) == (classes == 120)


def test_a_model_that_learnt_nothing_says_so():
    noise = rk.RidgeRegressor("linear", alpha=0).fit(RANDOM.normal(size=(60, 20)), Y)
    assert "no better than the baseline" in answer(noise.model_).details[0]
    page = page_html(rk.RidgeRegressor("linear").fit(X, np.zeros(60)).model_)
    assert "no better than the baseline" in page
    assert "What it relies on" not in page


@pytest.mark.filterwarnings("error")
def test_names_stay_text(hostile):
    page = page_html(hostile.model_)
    assert not re.search("<script|<img src=x|\u202e|\0", page)
    assert "<td>&lt;script&gt;" in page
    assert "<td>{{ 7*7 }}</td>" in page
    assert all(name in plots(page)["Relevance"] for name in (r"$\nope^$", "温度"))


def test_the_headline_is_the_median_miss_and_the_summary_gives_it_where_the_rmse_is_far_larger():
    random = np.random.default_rng(3)
    x = random.normal(size=(500, 2))
    prices = np.exp(2 * x[:, 0] + 0.3 * random.normal(size=500))
    model = rk.RidgeRegressor("spline").fit(x, prices)
    median = np.quantile(np.abs(model.cv_predictions_ - prices), 0.5, method="inverted_cdf")
    assert f"off by about {median:.3g}." in answer(model.model_).sentence
    assert f"Median error: {median:.3g}." in model.summary()
    assert "Median error" not in rk.RidgeRegressor("linear").fit(X, Y).summary()


def test_plots_of_a_single_point_are_dropped():
    titles = set(plots(page_html(rk.RidgeRegressor("linear", alpha=1).fit(X[:15], Y[:15]).model_)))
    assert titles == {"Relevance", "Effect of x0", "Effect of x1"}


def test_with_time_each_series_is_compared_with_its_own_last_value(tmp_path):
    walks = np.random.default_rng(4).normal(size=(200, 3)).cumsum(axis=0) + np.array([0, 50, 100])
    frame = pd.DataFrame(
        {"day": np.repeat(np.arange(200), 3), "store": list("abc") * 200, "sold": walks.ravel()}
    )
    steps, frame = frame.groupby("store").sold.diff(), frame.sample(frac=1, random_state=0)
    model = rk.RidgeRegressor("linear").fit(frame, "sold", time="day")
    expected = (steps[frame.index][~np.isnan(model.cv_predictions_)] ** 2).mean()
    model.save(tmp_path / "m")
    told = f"RMSE {expected**0.5:.3g}: the model is no better"
    assert told in rk.load(tmp_path / "m").summary() and told in page_html(model.model_)


def test_score_gives_each_targets_value():
    both = np.column_stack([Y, X[:, 1]])
    model = rk.RidgeRegressor("linear").fit(X, both)
    np.testing.assert_allclose(
        model.score(X, both, per_target=True), r2_score(both, model.predict(X), multioutput="raw_values")
    )
    assert model.score(X, both, measure="mae") == pytest.approx(np.abs(model.predict(X) - both).mean())
    with pytest.raises(rk.RidgekitError, match="no measure 'auc'"):
        model.score(X, both, measure="auc")


def test_text_is_explained_checked_and_listed_but_has_no_effect_to_draw():
    random = np.random.default_rng(5)
    words = random.choice(["red", "old", "fast", "large", "quiet", "diesel", "coupe", "sport"], (300, 5))
    frame = pd.DataFrame({"advert": [" ".join(row) for row in words], "age": random.normal(size=300)})
    model = rk.RidgeRegressor("linear").fit(frame, 3 * (words == "fast").any(axis=1) + frame.age.to_numpy())
    page, explanation = page_html(model.model_), model.explain(frame)
    assert "Text, read by" in page and [title for title in plots(page) if "Effect" in title] == [
        "Effect of age"
    ]
    np.testing.assert_allclose(explanation.base_values + explanation.values.sum(axis=1), model.predict(frame))
    assert abs(explanation.values[:, 0].mean()) < 0.3
    assert model.check(frame)["moved"] == []
    assert model.check(frame.assign(advert=frame.advert + " fast"))["moved"] == ["advert"]
    with pytest.raises(rk.RidgekitError, match="is text"):
        rk.plot.effect(model, "advert")
