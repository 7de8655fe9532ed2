"""Classes with few examples, and tables from which little or nothing can be held out."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import ridgekit as rk
from ridgekit.data.sources.source import Block
from ridgekit.validation.splits import forward_folds

pytestmark = pytest.mark.filterwarnings("ignore:The error on new rows is unknown")
BASES = ["auto", "linear", "polynomial", "spline", "rbf", "kernel"]


def blobs(seed, classes, columns, apart=1.0, rows=600):
    random, y = np.random.default_rng(seed), np.arange(rows) % classes
    return random.normal(apart * random.normal(size=(classes, columns))[y]), y


@pytest.mark.parametrize(("classes", "examples", "columns"), [(10, 2, 8), (10, 2, 60), (4, 5, 10), (2, 3, 5)])
def test_probabilities_cost_no_accuracy(classes, examples, columns):
    count, costs = classes * examples, []
    for seed in range(40):
        X, y = blobs(seed, classes, columns, apart=2.5 / columns**0.5)
        model = rk.RidgeClassifier("linear").fit(X[:count], y[:count])
        scores = model.raw_scores(X)
        costs.append(
            np.mean((scores > 0 if classes == 2 else scores.argmax(axis=1)) == y) - model.score(X, y)
        )
    assert np.mean(costs) < 0.005


def test_a_rare_class_keeps_its_share():
    X, _ = blobs(0, 1, 3, rows=60)
    chances = rk.RidgeClassifier("linear").fit(X, np.arange(60) % 6 == 0).predict_proba(X)
    assert chances[:, 1].mean() == pytest.approx(1 / 6, abs=0.03)


def test_the_stated_error_of_random_classes_is_a_half():
    errors = [
        rk.RidgeClassifier("linear").fit(random.normal(size=(40, 5)), random.integers(2, size=40)).cv_error_
        for random in map(np.random.default_rng, range(100))
    ]
    assert np.mean(errors) > 0.47


@pytest.mark.parametrize("loss", ["squared", "logistic", "squared_hinge"])
@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("examples", [1, 4])
def test_one_example_or_one_group_a_class(basis, loss, examples):
    (X, y), count = blobs(0, 6, 12, apart=2), 6 * examples
    groups = y[:count] if examples > 1 else None
    model = rk.RidgeClassifier(basis, loss=loss).fit(X[:count], y[:count], groups=groups)
    assert np.isnan(model.cv_error_)
    assert model.score(X, y) > 0.85
    assert log_loss(y, model.predict_proba(X)) < 0.7
    assert_array_equal(model.predict(X[:count]), y[:count])


@pytest.mark.parametrize("settings", [{}, {"standardize": False}, {"cv": 2}, {"scoring": "accuracy"}])
@pytest.mark.parametrize("places", [[3, 50], [0, 10, 20, 60]])
def test_one_example_a_class_on_a_line_gives_the_nearest(settings, places):
    x, new = np.array(places)[:, None], np.arange(-10.25, 70)[:, None]
    model = rk.RidgeClassifier(**settings).fit(x, places, sample_weight=1 + np.arange(len(x)))
    assert_array_equal(model.predict(new), x[np.abs(new - x.T).argmin(axis=1), 0])


@pytest.mark.parametrize("classes", [2, 3])
def test_examples_that_are_all_alike_give_even_chances(classes):
    model = rk.RidgeClassifier().fit(np.ones((classes, 2)), np.arange(classes))
    assert_allclose(model.predict_proba([[1, 1]]), 1 / classes)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_stream_of_few_groups(count):
    X, y = blobs(0, 3, 4, apart=3, rows=60)
    for first in range(6):
        groups = first + np.arange(60) // (60 // count)
        model = rk.RidgeClassifier("linear").fit(*map(da.from_array, (X, y)), groups=da.from_array(groups))
        assert model.score(X, y) > 0.9
        assert np.isnan(model.cv_error_) if count == 1 else model.cv_error_ < 0.1


def test_a_single_group_is_tuned_by_its_rows():
    X, y = blobs(0, 3, 4, rows=50)
    grouped, plain = (rk.RidgeRegressor("linear").fit(X, y, groups=groups) for groups in ([7] * 50, None))
    assert_allclose(grouped.coef_, plain.coef_)
    with pytest.raises(rk.RidgekitError, match="one group"):
        rk.RidgeRegressor("linear", cv=3).fit(X, y, groups=[7] * 50)


@pytest.mark.parametrize("count", [2, 9])
def test_folds_in_time_keep_groups_apart(count):
    times, groups = np.arange(180.0) // 9, np.arange(180) % count
    (partition,) = forward_folds(times, 5, groups).partitions
    splits = list(partition.splits(Block(times[:, None], times[:, None])))
    for train, test in splits:
        assert times[train > 0].max() < times[test].min()
        assert not set(groups[train > 0]) & set(groups[test])
    assert_array_equal(np.sum([test for _, test in splits], axis=0), times >= 3)


@pytest.mark.parametrize(("classes", "examples"), [(5, 3), (5, 2), (10, 3), (3, 3)])
def test_few_examples_of_classes_along_a_line_do_not_hide_each_other(classes, examples):
    y, count, found = np.arange(600) % classes, classes * examples, []
    for random in map(np.random.default_rng, range(15)):
        X = random.normal(y[:, None], 0.3)
        model = rk.RidgeClassifier("linear").fit(X[:count], y[:count])
        found.append((model.score(X[count:], y[count:]), 1 - model.cv_error_))
    accuracy, stated = np.mean(found, axis=0)
    assert accuracy > 0.75  # the best possible is 0.92
    assert stated == pytest.approx(accuracy, abs=0.15)
