"""One target's gaps do not decide another's fit."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ridgekit as rk
from ridgekit.report.page import page_html
from ridgekit.report.summary import summary_data

pytestmark = pytest.mark.filterwarnings("ignore::ridgekit.RidgekitWarning")
TARGETS = ["u", "v", "w"]


def assays(rows=150):
    """`u` and `w` have the same gaps, and no row has both `u` and `v` in the first half."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    lacks = random.random(rows) < 0.4
    frame = frame.assign(u=frame.a**2, v=100 * frame.b + 1e4, w=np.exp(frame.a / 2))
    frame[TARGETS] += [0.2, 20, 0.1] * random.normal(size=(rows, 3))
    frame.loc[lacks, ["u", "w"]] = frame.loc[~lacks & (frame.index < rows / 2), "v"] = np.nan
    return frame


def alone(frame, name, **settings):
    return rk.RidgeRegressor(**settings).fit(frame[["a", "b", name]], name)


@pytest.mark.parametrize(
    "settings",
    [
        {"basis": "linear"},
        {"basis": "linear", "loss": "huber"},
        {"basis": "linear", "penalty": rk.Banded([["a"], ["b"]])},
        {"basis": "polynomial"},
        {"basis": rk.Kernel("gaussian", 2.0), "cv": 4},
        {},
    ],
)
def test_a_target_is_fitted_as_if_it_were_alone(settings, tmp_path):
    frame = assays()
    together, single = rk.RidgeRegressor(**settings).fit(frame, TARGETS), alone(frame, "v", **settings)
    together.save(tmp_path / "m")
    for model in (together, rk.load(tmp_path / "m")):
        assert_allclose(model.predict(frame)[:, 1], single.predict(frame))
        assert_allclose(np.array(model.predict_interval(frame))[..., 1], single.predict_interval(frame))
        assert_allclose(model.cv_errors_[1], single.cv_error_)
        assert_allclose(model.alpha_[..., 1], single.alpha_)
    assert_array_equal(np.isnan(together.cv_predictions_), frame[TARGETS].isna())
    assert set(together.cv_results_["target"]) == {"u, w", "v"}
    assert "own rows" in together.summary() and len(summary_data(together.model_)["alpha"]) == 3


def test_coefficients_posteriors_scores_and_the_report_cover_every_target():
    frame = assays()
    together, single = (
        rk.RidgeRegressor("polynomial").fit(frame, TARGETS),
        alone(frame, "v", basis="polynomial"),
    )
    terms = len(single.coef_)
    assert_allclose(
        together.coef_[1], np.pad(single.coef_, (0, len(together.get_feature_names_out()) - terms))
    )
    assert_allclose(together.coef_std_[1, :terms], single.coef_std_)
    assert_allclose(
        together.predict(frame, return_std=True)[1][:, 1], single.predict(frame, return_std=True)[1]
    )
    assert together.sample_posterior(frame, 4).shape == (150, 4, 3)
    misses = (frame[TARGETS] - together.predict(frame)) ** 2
    assert together.score(frame, TARGETS) == pytest.approx(
        1 - (misses.mean() / frame[TARGETS].var(ddof=0)).mean()
    )
    assert "Residuals: v" in page_html(together.model_)


@pytest.mark.parametrize("way", ["streamed", "dask", "partial_fit", "fit, then partial_fit"])
def test_every_source_keeps_each_targets_rows(way, tmp_path):
    frame, model = assays(30_000), rk.RidgeRegressor("linear", alpha={"u": 0, "v": 0, "w": 0}, memory="1MB")
    frame = frame.sort_values("v", key=np.isnan, kind="stable").sort_values("u", key=np.isnan, kind="stable")
    if way == "streamed":
        frame.to_parquet(tmp_path / "t.parquet", index=False)
        model.fit(tmp_path / "t.parquet", TARGETS)
    elif way == "dask":
        model.fit(dd.from_pandas(frame.reset_index(drop=True), 4), TARGETS)
    else:
        (model.partial_fit if way == "partial_fit" else model.fit)(frame[:12_000], TARGETS)
        model.partial_fit(frame[12_000:], TARGETS)
    assert_allclose(
        model.coef_, [alone(frame, name, basis="linear", alpha=0).coef_ for name in TARGETS], atol=1e-7
    )


def test_a_target_without_values_is_named():
    with pytest.raises(rk.RidgekitError, match="'v' has 0 value"):
        rk.RidgeRegressor("linear").fit(assays().assign(v=np.nan), TARGETS)


def test_a_value_that_is_far_out_for_one_target_is_named():
    frame = assays().assign(a=np.linspace(0, 20, 150))
    model = rk.RidgeRegressor("linear").fit(frame.assign(v=frame.b.where(frame.a < 1)), TARGETS)
    with pytest.warns(rk.RidgekitWarning, match="'a' has a value far outside"):
        model.predict(frame.tail(1))
