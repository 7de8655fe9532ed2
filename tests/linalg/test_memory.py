import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import ridgekit as rk
from ridgekit.linalg import memory
from ridgekit.linalg.memory import Budget


def test_sizes_are_read_as_people_write_them():
    sizes = [Budget.parse(text).bytes for text in ("2GB", "1.5 gb", "512MiB", "300M", 10**6, 2e9)]
    assert sizes == [2 * 10**9, 15 * 10**8, 2**29, 3 * 10**8, 10**6, 2 * 10**9]


@pytest.mark.parametrize(
    ("line", "limited", "limit_file", "key"),
    [
        ("0::/job/step", "job/step", "memory.max", "anon"),
        ("0::/job/step", "job", "memory.max", "anon"),
        ("0::/", "", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
        ("4:memory:/outside/the/container", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_default_budget_keeps_within_the_jobs_cgroup(
    tmp_path, monkeypatch, line, limited, limit_file, key
):
    (tmp_path / "own").write_text(f"3:cpuset:/\n{line}\n")
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / limited).mkdir(parents=True, exist_ok=True)
    (tmp_path / limited / limit_file).write_text("150000000\n")
    (tmp_path / limited / "memory.stat").write_text(f"file 7\n{key} 50000000\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    assert Budget().bytes == 60_000_000


def peak_of(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def untidy(kind):
    random = np.random.default_rng(2)
    x = random.normal(size=(60_000, 4))
    y, table = x[:, 0] + random.normal(size=len(x)), pd.DataFrame(x).add_prefix("x")
    if kind == "levels":
        table = table.assign(**{name: pd.Categorical(random.integers(70, size=len(x))) for name in "ab"})
    if kind == "dates":
        table = table.assign(
            **{name: random.integers(10**8, size=len(x)).astype("M8[s]") for name in "abcde"}
        )
    if kind == "gaps":
        table = np.where(random.random((len(x), 60)) < 0.1, np.nan, random.normal(size=(len(x), 60)))
    if kind == "targets":
        y = y[:, None] + random.normal(size=(len(x), 100))
    if kind == "classes":
        y = np.argsort(np.argsort(y)) // 600
    return table, y


@pytest.mark.parametrize("kind", ["levels", "dates", "gaps", "targets", "classes"])
def test_rows_that_swell_when_encoded_keep_within_the_budget(kind):
    (X, y), weight = untidy(kind), np.arange(60_000) % 3
    estimator = rk.RidgeClassifier if kind == "classes" else rk.RidgeRegressor
    expected = estimator("linear", alpha=5.0, cv=3).fit(X, y, weight)
    model = estimator("linear", alpha=5.0, cv=3, memory="30MB", n_jobs=2)
    assert peak_of(lambda: model.fit(X, y, weight)) < 30e6
    assert_allclose(model.raw_scores(X[:50]), expected.raw_scores(X[:50]), atol=1e-6)


@pytest.mark.parametrize("cv", ["auto", 3])
def test_very_many_classes_are_calibrated_within_the_budget(cv):
    random, y = np.random.default_rng(0), np.arange(6000) % 1500
    X = random.normal(size=(1500, 10))[y] + random.normal(size=(6000, 10))
    estimator = rk.RidgeClassifier("linear", alpha=5.0, cv=cv, memory="100MB", n_jobs=2)
    assert peak_of(lambda: estimator.fit(X, y)) < 100e6


def test_rows_that_cannot_be_streamed_are_refused_by_their_encoded_size():
    with pytest.raises(rk.TooLargeError, match="encoded table"):
        rk.RidgeRegressor("linear", cv=KFold(3), memory="30MB").fit(*untidy("levels"))


def test_a_streamed_category_of_very_many_levels_is_gathered(tmp_path):
    random = np.random.default_rng(2)
    shop, x = np.arange(9000) % 3000, random.normal(size=9000)
    y = np.where(np.arange(9000) % 50, x + random.normal(size=3000)[shop] + random.normal(size=9000), np.nan)
    table = pd.DataFrame({"shop": [f"s{number}" for number in shop], "x": x, "y": y})
    table.to_parquet(tmp_path / "t.parquet")
    model = rk.RidgeRegressor("linear", memory="1MB").fit(tmp_path / "t.parquet", "y")
    assert_allclose(model.cv_predictions_, rk.RidgeRegressor("linear").fit(table, "y").cv_predictions_)
