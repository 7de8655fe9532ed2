import io

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import ridgekit as rk
from ridgekit.report.drawing import shortened

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(80, 3))
Y = X @ [1.0, -2.0, 0.5] + 0.3 * RANDOM.normal(size=80)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def texts(labels):
    return [label.get_text() for label in labels]


def test_predictions_and_residuals_are_held_out(ax):
    model = rk.RidgeRegressor("linear").fit(X, Y)
    assert rk.plot.predictions(model, ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.column_stack([model.cv_predictions_, Y]))
    residuals = rk.plot.residuals(model.model_, Figure().add_subplot()).lines[0].get_ydata()
    np.testing.assert_allclose(residuals, Y - model.cv_predictions_)


def test_a_plot_without_axes_makes_a_pyplot_figure(regressor):
    from matplotlib import pyplot

    matplotlib.use("agg")
    assert rk.plot.relevance(regressor).figure is pyplot.gcf()
    pyplot.close()


@pytest.mark.parametrize("alpha", ["auto", 0, 2.5, [0, 1], [10, 0, 0.1], [2, 3]])
def test_every_alpha_is_in_view_and_the_lowest_error_is_the_models(ax, alpha):
    model = rk.RidgeRegressor("linear", alpha=alpha).fit(X, Y)
    alphas, errors = rk.plot.error_curve(model, ax).lines[0].get_data()
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert list(alphas) == sorted(model.path_["alpha"])
    assert ax.get_xlim()[0] < alphas[0] <= alphas[-1] < ax.get_xlim()[1]
    assert errors.min() == pytest.approx(model.cv_error_**0.5)
    assert ("0" in texts(ax.get_xticklabels())) == (alphas[0] == 0)


def test_the_path_names_the_largest_coefficients_first(ax):
    model = rk.RidgeRegressor("linear").fit(X, Y)
    rk.plot.path(model, ax)
    assert texts(ax.get_legend().get_texts()) == ["x1", "x0", "x2"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), model.path_["coef"][:, 1])


def test_history_is_the_objective_of_gradient_descent(ax):
    model = rk.RidgeRegressor("linear", alpha=1, solver=rk.GradientDescent(50)).fit(X, Y)
    np.testing.assert_array_equal(rk.plot.history(model, ax).lines[0].get_ydata(), model.objective_history_)


def test_relevance_is_ranked(ax, regressor):
    rk.plot.relevance(regressor, ax, most=2)
    assert texts(ax.get_yticklabels()) == ["price", "region"]
    assert ax.patches[0].get_width() == regressor.feature_relevance_["price"]


def test_the_effect_of_a_number_beside_a_sparse_category(ax, regressor):
    assert regressor.model_.encoding.categories[-1].sparse
    x, y = rk.plot.effect(regressor, ax=ax).lines[0].get_data()
    assert ax.get_xlabel() == "price"
    assert np.polyfit(x, y, 1)[0] == pytest.approx(3, abs=0.3)


def test_the_effect_of_a_category(ax, regressor):
    values = rk.plot.effect(regressor, "region", ax).lines[0].get_xdata()
    by_level = dict(zip(texts(ax.get_yticklabels()), values))
    assert by_level["south"] - by_level["north"] == pytest.approx(4, abs=0.3)
    assert by_level["(missing)"] == pytest.approx(by_level["north"], abs=0.3)


def test_the_effect_of_a_date_shows_its_season(ax, regressor):
    days, values = rk.plot.effect(regressor, "day", ax).lines[0].get_data()
    season = 2 * np.sin(2 * np.pi * (days - days.astype("datetime64[Y]")) / np.timedelta64(365, "D"))
    assert np.ptp(values - season) < 0.8


def test_the_curve_and_its_band_are_the_models_own(ax):
    model = rk.RidgeRegressor(rk.Polynomial(3)).fit(X[:, :1], Y)
    line, data = rk.plot.curve(model, ax, level=0.5).lines
    grid = line.get_xdata()[:, None]
    np.testing.assert_allclose(line.get_ydata(), model.predict(grid))
    np.testing.assert_allclose(data.get_xydata(), np.column_stack([X[:, 0], Y]))
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    low, high = model.predict_interval(grid, 0.5)
    assert (band.min(), band.max()) == pytest.approx((low.min(), high.max()))


def test_confusion_has_actual_classes_in_rows(ax, classify):
    model, _, y = classify(3)
    rk.plot.confusion(model, ax)
    assert sum(int(cell.get_text()) for cell in ax.texts) == len(y)
    for cell in ax.texts:
        predicted, actual = cell.get_position()
        assert int(cell.get_text()) == ((y == actual) & (model.cv_predictions_ == predicted)).sum()


def test_calibration_of_many_classes_averages_to_the_accuracy(ax, classify):
    model, _, y = classify(3)
    stated, came_true = rk.plot.calibration(model, ax).lines[0].get_data()
    assert came_true.mean() == pytest.approx((model.cv_predictions_ == y).mean())
    assert stated.mean() == pytest.approx(came_true.mean(), abs=0.03)


def test_two_classes_show_the_probability_of_the_second(ax, classify):
    model, _, _ = classify(2, features=1)
    grid, chances = rk.plot.curve(model, ax).lines[0].get_data()
    np.testing.assert_allclose(chances, model.predict_proba(grid[:, None])[:, 1])
    assert rk.plot.calibration(model, Figure().add_subplot()).lines[0].get_ydata().mean() == pytest.approx(
        0.5
    )


def test_names_are_never_mathtext_and_legends_keep_underscores(ax, hostile):
    rk.plot.effect(hostile, r"$\nope^$", ax).figure.savefig(io.BytesIO(), format="png")
    assert ax.get_xlabel() == r"$\nope^$"
    assert {"_first", r"$\b$"} < set(texts(ax.get_legend().get_texts()))


def test_long_names_keep_both_ends():
    assert shortened("temperature at the inlet of pump 12") == "temperatu…f pump 12"
    assert shortened("温" * 11) == "温温温温…温温温温"


def test_a_plot_that_does_not_apply_says_so_in_one_line(regressor, classify):
    classifier = classify(2)[0]
    wide = rk.RidgeRegressor("linear").fit(RANDOM.normal(size=(80, 12)), RANDOM.normal(size=(80, 10)))
    least = min(wide.feature_relevance_, key=wide.feature_relevance_.get)
    for draw, model, options, message in [
        (rk.plot.confusion, regressor, {}, "needs a classifier"),
        (rk.plot.calibration, regressor, {}, "needs a classifier"),
        (rk.plot.residuals, classifier, {}, "needs a regression"),
        (rk.plot.curve, regressor, {}, "one numeric feature"),
        (rk.plot.history, regressor, {}, "gradient descent"),
        (rk.plot.path, rk.RidgeRegressor("spline").fit(X, Y), {}, "linear and polynomial"),
        (rk.plot.effect, regressor, {"feature": "prize"}, "did you mean 'price'"),
        (rk.plot.effect, wide, {"feature": least}, "only for the leading"),
        (rk.plot.predictions, regressor, {"target": 1}, "no target 1"),
        (rk.plot.predictions, wide, {"target": "y9"}, "first 8 targets"),
        (rk.plot.relevance, rk.RidgeRegressor(), {}, "call fit"),
    ]:
        with pytest.raises(rk.RidgekitError, match=message) as error:
            draw(model, **options)
        assert "\n" not in str(error.value)
