"""Any mix of options gives a sound model, or a refusal that docs/limits.md lists for that mix.

By default each pair of choices that is quick to fit is tried once.
`SWEEP_CASES=2000` tries that many random mixes instead.
"""

import os
import zlib

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sweep import NEW_ROWS, STREAMS, Case, Table, covering_cases, drawn_cases

import ridgekit as rk
from ridgekit.data import loading

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::ridgekit.errors.RidgekitWarning"),
    pytest.mark.filterwarnings("ignore:The groups parameter is ignored"),
]
COUNT = int(os.environ.get("SWEEP_CASES", 0))
PAST, NEW = slice(-NEW_ROWS), slice(-NEW_ROWS, None)


@pytest.fixture(autouse=True)
def streaming(monkeypatch):
    """Files are streamed, however small they are, and Dask starts no threads."""
    monkeypatch.setattr(loading, "COPIES_IN_MEMORY", 10**15)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("case", drawn_cases(COUNT) if COUNT else covering_cases(), ids=str)
def test_a_mix_of_options(case, tmp_path):
    table = Table.of(case, np.random.default_rng(zlib.crc32(str(case).encode())))
    try:
        model = table.fitted(case, tmp_path)
    except rk.RidgekitError as error:
        if not any(message.search(str(error)) for message in case.refusals):
            raise
        return
    X, y = table.features(case, NEW), table.answers(NEW)
    error = relative_error(case, table, model)
    assert error < allowed_error(case)
    assert 0 <= model.cv_error_ < np.inf
    results = (class_results if case.classifies else number_results)(case, model, X, y)
    model.save(tmp_path / "model.ridge")
    loaded = rk.load(tmp_path / "model.ridge")
    assert_array_equal((class_results if case.classifies else number_results)(case, loaded, X, y), results)
    assert loaded.summary() == model.summary()
    assert not {"nan", "inf"} & set(model.summary().replace(",", " ").replace("%", " ").split())
    if case.source in STREAMS and case.table != "few" and case.basis != "nystrom":
        twin = Case(**vars(case) | {"source": "array" if case.source == "dask array" else "frame"})
        assert error < relative_error(twin, table, table.fitted(twin, tmp_path)) + 0.3


def relative_error(case, table, model):
    """On new rows, over the error of a constant."""
    predicted, y = model.predict(table.features(case, NEW)), table.answers(NEW)
    assert predicted.shape == y.shape
    if case.classifies:
        return np.mean(predicted != y) / (1 - 1 / len(model.classes_))
    # On the scale of counts, one far row would decide.
    scale, mean = np.log1p if case.loss == "link" else np.asarray, table.answers(PAST).mean(axis=0)
    return np.mean((scale(predicted) - scale(y)) ** 2) / np.mean((scale(mean) - scale(y)) ** 2)


def allowed_error(case):
    """Most cases must learn the signal. Some settings rule that out, and must then do little harm."""
    if case.table == "few" and case.dates and not case.fit_intercept:
        return np.inf  # the waves stand in for the intercept, and fail on a weekday that training lacks
    unscaled = (case.table == "units" and not case.standardize) or (
        case.dates and not (case.standardize and case.fit_intercept)
    )
    without_level = not case.fit_intercept and (case.loss == "link" or case.target == "classes")
    hard = case.table in ("few", "wide") or unscaled or without_level or case.basis == "nystrom"
    return 3.0 if hard else 0.9


def class_results(case, model, X, y):
    chances = model.predict_proba(X)
    assert chances.shape == (len(y), len(model.classes_))
    assert chances.min() >= 0
    assert_allclose(chances.sum(axis=1), 1, rtol=1e-6)
    assert_array_equal(model.classes_[chances.argmax(axis=1)], model.predict(X))
    return chances


def number_results(case, model, X, y):
    results = [model.predict(X), *model.predict_interval(X, 0.8)]
    _, low, high = results
    assert (low <= high).all()
    # A `cv` that fixes the splits parts the copies, and the fit says so.
    if case.table != "copies" or case.cv == "auto" or isinstance(case.cv, int):
        assert np.mean((low <= y) & (y <= high)) > (0.3 if case.table in ("few", "wide") else 0.5)
    try:
        results += [model.predict(X, return_std=True)[1], model.sample_posterior(X, 2)[:, 1]]
    except rk.RidgekitError as error:
        assert "posterior" in str(error)
        assert not case.closed_form or case.basis not in ("linear", "spline") or case.penalty == "banded"
    assert all(result.shape == y.shape and np.isfinite(result).all() for result in results)
    return results
