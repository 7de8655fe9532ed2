"""Dask collections whose partitions or order depend on how they are computed."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ridgekit as rk

STEPS = {
    "shuffled": lambda frame: frame.shuffle("g"),
    "sorted with ties": lambda frame: frame.sort_values("g"),
    "indexed": lambda frame: frame.set_index("g", drop=False),
    "filtered": lambda frame: frame[frame.u > 0.3],
    "shuffled and filtered": lambda frame: (mixed := frame.shuffle("g"))[mixed.u > 0.3].reset_index(
        drop=True
    ),
    "merged": lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"g": range(30), "m": 1}), 3), on="g"),
    "sampled": lambda frame: frame.sample(frac=0.5, random_state=1),
    "repartitioned": lambda frame: frame.shuffle("g").repartition(npartitions=2),
    "without duplicates": lambda frame: frame.drop_duplicates("u", split_out=3),
}


def linear(**settings):
    return rk.RidgeRegressor("linear", **settings)


@pytest.fixture
def table():
    random = np.random.default_rng(3)
    table = pd.DataFrame(random.normal(size=(600, 3)), columns=["u", "v", "chunks"])
    table = table.assign(g=random.integers(40, size=600), w=random.uniform(0.2, 3, 600))
    with dask.config.set(scheduler="sync"):
        yield table.assign(y=3 * table.u - table.v + random.normal(size=600))


@pytest.fixture
def stored(table, tmp_path):
    dd.from_pandas(table, 6).to_parquet(tmp_path, write_index=False)
    return dd.read_parquet(tmp_path)


@pytest.mark.parametrize("step", STEPS)
def test_the_columns_of_one_frame_stay_paired(stored, step):
    frame = STEPS[step](stored)
    model, expected = (
        linear(alpha=2.0, cv=3).fit(one[["u", "v"]], one.y + 1, one.w, one.g)
        for one in (frame, frame.compute())
    )
    assert_allclose(model.coef_, expected.coef_)
    scores = [model.score(one[["u", "v"]], one.y + 1, one.w) for one in (frame, frame.compute())]
    assert scores[0] == pytest.approx(scores[1])


def test_every_pass_over_a_shuffle_has_the_same_folds(stored):
    frame = stored.shuffle("g")
    assert len({linear(cv=3).fit(frame[["u", "v"]], frame.y).cv_error_ for _ in range(3)}) == 1


def test_rows_without_a_fixed_order_are_not_paired_by_position(table):
    turns = iter(range(1000))
    frame = dd.from_pandas(table, 3).shuffle("g")
    frame = frame.map_partitions(lambda part: part.sample(frac=1, random_state=next(turns)), meta=table)
    with pytest.raises(rk.RidgekitError, match="persist"):
        linear().fit(frame[["u", "v"]], table.y.to_numpy())
    with pytest.raises(rk.RidgekitError, match="persist"):
        linear().fit(frame[["u", "v"]].values, frame.y.values)
    with pytest.warns(rk.RidgekitWarning, match="persist"):
        linear().fit(frame, "y").predict(frame)


@pytest.mark.filterwarnings("error::ridgekit.RidgekitWarning")
def test_predictions_come_in_the_frames_order(table, stored):
    model = linear(alpha=2.0).fit(table[["u", "v"]], table.y)
    for frame in (stored, stored.sort_values("w"), stored[stored.u > 0], stored.shuffle("g").persist()):
        whole = frame.compute()
        assert_allclose(model.predict(frame), model.predict(whole))
        assert model.score(frame[["u", "v"]], whole.y.to_numpy()) == pytest.approx(model.score(whole, "y"))


def test_y_of_another_collection_is_paired_by_position(table, stored):
    expected = linear(alpha=2.0).fit(table[["u", "v"]], table.y).coef_
    for y in (dd.from_pandas(table.y, 6), da.from_array(table.y.to_numpy(), 77), table.y.tolist()):
        assert_allclose(linear(alpha=2.0).fit(stored[["u", "v"]], y).coef_, expected)
    with pytest.raises(rk.RidgekitError, match="rows"):
        linear().fit(stored[stored.u > 0][["u", "v"]], stored.y)


def test_several_targets_and_listed_labels(table, stored):
    expected = linear(alpha=2.0).fit(table, ["y", "w"]).coef_
    assert_allclose(linear(alpha=2.0).fit(stored, ["y", "w"]).coef_, expected)
    assert_allclose(
        linear(alpha=2.0).fit(stored.drop(columns=["y", "w"]), stored[["y", "w"]]).coef_, expected
    )
    labels = ["up" if value > 0 else "down" for value in table.u]
    assert rk.RidgeClassifier("linear").fit(stored, labels).score(stored, labels) > 0.9
