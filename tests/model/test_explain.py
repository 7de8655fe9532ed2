"""Explanations against Shapley's formula, worked out on the user's own columns."""

import io
from itertools import product
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from saved.make import table as saved_table
from scipy import sparse

import ridgekit as rk
from ridgekit.cli import run
from ridgekit.model.shapley import ENOUGH

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 8))
Y = X[:, 0] * X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + X[:, 4] + 0.1 * RANDOM.normal(size=300)


def brute_force(function, rows, background):
    """As (rows, columns) or (rows, columns, outputs)."""
    rows, background = pd.DataFrame(rows), pd.DataFrame(background)
    sets, size = np.array(list(product([False, True], repeat=rows.shape[1]))), rows.shape[1]
    row, chosen, other = np.indices((len(rows), len(sets), len(background))).reshape(3, -1)
    ours, theirs = (
        one.iloc[places].reset_index(drop=True) for one, places in ((rows, row), (background, other))
    )
    mixed = function(ours.where(sets[chosen], theirs))
    worth = mixed.reshape(len(rows), len(sets), len(background), *mixed.shape[1:]).mean(axis=2)
    values = []
    for column in range(size):
        weights = [1 / (size * comb(size - 1, one.sum())) for one in sets[~sets[:, column]]]
        gains = worth[:, sets[:, column]] - worth[:, ~sets[:, column]]
        values.append(np.tensordot(gains, weights, (1, 0)))
    return np.stack(values, axis=1)


def adds_up(explanation, expected):
    assert_allclose(explanation.base_values + explanation.values.sum(axis=1), expected, rtol=1e-8, atol=1e-8)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def shops():
    """Every kind of column, in another order than the encoding's."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "region": random.choice(["north", "south", "west", None], 600),
            "id": np.arange(600),
            "price": np.where(random.random(600) < 0.2, np.nan, random.normal(size=600)),
            "day": pd.date_range("2020-01-01", periods=600, freq="2D")[random.permutation(600)],
            "shop": random.choice([f"s{k}" for k in range(150)], 600),
        }
    )
    return frame, frame.price.fillna(2) * (1 + (frame.region == "south")) + 0.1 * random.normal(size=600)


@pytest.fixture(scope="module")
def kernel():
    return rk.RidgeRegressor(rk.Kernel("gaussian", 2.0)).fit(X, Y)


@pytest.mark.parametrize("basis", ["linear", "spline", rk.Polynomial(2)], ids=str)
def test_additive_models_and_those_of_few_columns_are_exact(basis):
    columns = 4 if isinstance(basis, rk.Polynomial) else 8
    model, rows, background = (
        rk.RidgeRegressor(basis).fit(X[:, :columns], Y),
        X[:4, :columns],
        X[50:70, :columns],
    )
    explanation = model.explain(rows, background)
    assert_allclose(explanation.values, brute_force(model.predict, rows, background), atol=1e-9)
    assert_allclose(explanation.base_values, model.predict(background).mean())
    assert_array_equal(explanation.data, rows)
    assert explanation.error_std.max() < 1e-6


@pytest.mark.parametrize("count", [1, 20])
def test_sampled_values_are_near_the_exact_ones_and_more_evaluations_bring_them_nearer(kernel, count):
    expected = brute_force(kernel.predict, X[:6], X[50 : 50 + count])
    explanation = kernel.explain(X[:6], X[50 : 50 + count])
    adds_up(explanation, kernel.predict(X[:6]))
    assert np.corrcoef(explanation.values.ravel(), expected.ravel())[0, 1] > 0.99
    assert np.linalg.norm(explanation.values - expected) <= 2 * np.linalg.norm(explanation.error_std) + 1e-9
    assert error(kernel.explain(X[:6], X[50 : 50 + count], evaluations=20_000).values, expected) < 1e-9


def test_a_rows_values_do_not_depend_on_the_other_rows(kernel):
    assert_allclose(kernel.explain(X[3:4]).values, kernel.explain(X[:9]).values[3:4], atol=1e-4)


def test_a_wide_model_adds_up_and_an_equal_cell_gets_nothing():
    wide = np.hstack([X, RANDOM.normal(size=(300, 30))])
    model, background = rk.RidgeRegressor(rk.Kernel("gaussian", 5.0)).fit(wide, Y), np.tile(wide, (5, 1))
    background[:, 4] = wide[0, 4]
    explanation = model.explain(wide[:1], background)
    adds_up(explanation, model.predict(wide[:1]))
    assert explanation.base_values[0] == pytest.approx(model.predict(background).mean())
    assert explanation.values[0, 4] == 0


@pytest.mark.parametrize("basis", ["linear", "trees"])
def test_every_kind_of_column_keeps_its_name_and_place(shops, basis, tmp_path):
    frame, y = shops
    model, rows = (
        rk.RidgeRegressor(basis).fit(frame, y),
        frame[:3].assign(shop=["s1", "new", "s2"]),
    )
    explanation = model.explain(rows, frame[100:110])
    assert explanation.feature_names == list(frame) and not explanation.values[:, 1].any()
    assert list(explanation.data[:, 4]) == ["s1", "new", "s2"] and explanation.data[0, 3] == frame.day[0]
    assert error(explanation.values, brute_force(model.predict, rows, frame[100:110])) < 0.03
    model.save(tmp_path / "m")
    rows.to_parquet(tmp_path / "rows.parquet")
    own = rk.load(tmp_path / "m").explain(tmp_path / "rows.parquet")
    assert_allclose(own.values, model.explain(rows.to_dict("records")).values, atol=1e-9)
    adds_up(own, model.predict(rows))
    assert own.base_values[0] == pytest.approx(y.mean(), abs=0.15 * y.std())


def test_the_default_background_holds_no_rare_level_and_no_cell(shops):
    frame, y = shops
    model = rk.RidgeRegressor("linear").fit(frame, y).model_
    made_up, names = model.population.value.background, model.encoding.outputs
    shown = {names[column][5:] for column in made_up.columns if names[column].startswith("shop=")}
    assert shown and frame.shop.value_counts()[list(shown)].min() >= 5
    assert not np.isin(frame.price, made_up.values).any()


@pytest.mark.parametrize(("classes", "basis"), list(product([2, 3], ["linear", rk.Polynomial(2)])), ids=str)
def test_classes_are_explained_by_their_logits(classes, basis):
    labels = np.array(list("abc"))[np.digitize(Y, [0.5, 1.5][-classes + 1 :])]
    model = rk.RidgeClassifier(basis).fit(X[:, 1:], labels)
    explanation = model.explain(X[:4, 1:], X[50:66, 1:])
    adds_up(explanation, model.decision_function(X[:4, 1:]))
    assert error(explanation.values, brute_force(model.decision_function, X[:4, 1:], X[50:66, 1:])) < ENOUGH
    assert explanation.output_names == (None if classes == 2 else ["a", "b", "c"])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_log_link_on_dense_and_sparse_rows(form):
    rows = X * (np.abs(X) > 0.6)
    model = rk.RidgeRegressor("linear", loss="poisson").fit(
        form(rows), np.exp(rows @ np.linspace(-0.5, 0.5, 8)).round()
    )
    expected = brute_force(lambda mixed: model.predict(mixed.to_numpy()), rows[:5], rows[50:80])
    assert error(model.explain(form(rows[:5]), form(rows[50:80])).values, expected) < 0.04
    adds_up(model.explain(rows[:5]), model.predict(rows[:5]))


def test_an_exposure_is_one_more_column():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "years": np.exp(X[:, 2])})
    counts = RANDOM.poisson(frame.years * np.exp(frame.a / 2))
    model = rk.RidgeRegressor("linear", loss="poisson").fit(frame, counts, exposure="years")
    explanation = model.explain(frame[:5])
    assert explanation.feature_names == ["a", "b", "years"]
    adds_up(explanation, model.predict(frame[:5]))
    assert_allclose(explanation.values[:, 2], explanation.base_values * (frame.years[:5] - 1))


def test_targets_that_were_fitted_apart():
    frame = pd.DataFrame(X[:, :3], columns=list("abc")).assign(
        p=Y, q=np.where(X[:, 5] > 1, np.nan, 1e6 * X[:, 0])
    )
    model = rk.RidgeRegressor("linear").fit(frame, ["p", "q"])
    rows, background = frame[list("abc")][:3], frame[list("abc")][10:30]
    assert_allclose(
        model.explain(rows, background).values, brute_force(model.predict, rows, background), atol=1e-6
    )


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "saved" / "v1").glob("*.ridge")), ids=lambda path: path.stem
)
def test_old_files_are_explained_and_checked(path):
    model, rows = rk.load(path), saved_table()[:4]
    adds_up(model.explain(rows), getattr(model, "decision_function", model.predict)(rows))
    assert "movement is unknown" in str(model.check(rows))


@pytest.mark.parametrize("basis", ["linear", "spline", rk.Kernel("gaussian", 2.0)], ids=str)
def test_relevance_is_the_share_of_the_mean_contribution(basis):
    model = rk.RidgeRegressor(basis).fit(X, Y + X[:, 5] ** 2)
    sizes = np.abs(model.explain(X[:100]).values).mean(axis=0)
    assert_allclose(list(model.feature_relevance_.values()), sizes / sizes.sum(), atol=0.05)


def test_the_command_adds_columns_that_add_up(shops, tmp_path, capsys):
    frame, y = shops
    model = rk.RidgeRegressor("linear").fit(frame, y)
    model.save(saved := str(tmp_path / "m"))
    frame[:20].to_csv(path := str(tmp_path / "t.csv"), index=False)
    assert run(["predict", saved, path, "--explain", "--background", path]) == 0
    written = pd.read_csv(io.StringIO(capsys.readouterr().out))
    parts = written.filter(like="contribution_")
    assert list(parts) == [f"contribution_{name}" for name in ("region", "price", "day", "shop")]
    assert_allclose(written.base_value + parts.sum(axis=1), written.prediction)
    assert_allclose(parts.mean(), 0, atol=1e-9)
    assert run(["predict", saved, path, "--background", path]) == 1


def test_the_plots(shops):
    frame, y = shops
    model = rk.RidgeRegressor("linear").fit(frame.rename(columns={"price": r"$\nope^$"}), y)
    explanation = model.explain(frame.rename(columns={"price": r"$\nope^$"})[:50])
    for shown, row in ((explanation, 7), (explanation[7], 0)):
        ax = rk.plot.waterfall(shown, Figure().add_subplot(), row=row, most=2)
        ends = ax.lines[0].get_xdata()
        assert ends[1] - ends[0] == pytest.approx(explanation.values[7].sum())
        assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(ends[1] - ends[0])
        assert ax.get_yticklabels()[3].get_text() == "3 other columns"
    swarm = rk.plot.overview(explanation, Figure().add_subplot())
    assert_allclose(swarm.collections[0].get_offsets()[:, 0], explanation.values[:, 2])
    for drawn in (ax, swarm):
        drawn.figure.savefig(io.BytesIO(), format="svg")


def test_mistakes_get_one_line(kernel):
    for call, message in [
        (lambda: kernel.explain(X[:2], X[:0]), "no rows|0 sample"),
        (lambda: kernel.explain(X[:2], X[:, :3]), "3 features"),
        (lambda: kernel.explain(X[:2], evaluations=0), "whole number"),
        (lambda: rk.plot.waterfall(kernel), "takes model.explain"),
        (lambda: rk.plot.waterfall(kernel.explain(X[:1]), row=1), "no row 1"),
    ]:
        with pytest.raises(rk.RidgekitError, match=message):
            call()
    assert kernel.explain(X[:0]).values.shape == (0, 8)
