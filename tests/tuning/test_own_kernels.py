import pickle

import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.model_selection import cross_val_predict

import ridgekit as rk


def jaccard(X, Z):
    return 1 - cdist(X > 0, Z > 0, "jaccard")


def fingerprints(families, size, seed=0, bits=256):
    """Families of close analogues, whose activity is a draw from the Tanimoto kernel's process."""
    random = np.random.default_rng(seed)
    parents = np.repeat(random.uniform(size=(families, bits)) < 0.12, size, axis=0)
    X = (parents ^ (random.uniform(size=parents.shape) < 0.015)) * 1.0
    y = np.linalg.cholesky(jaccard(X, X) + 0.02 * np.eye(len(X))) @ random.normal(size=len(X))
    return X, y, np.repeat(np.arange(families), size)


def test_each_kind_matches_kernel_ridge():
    X, y, _ = fingerprints(20, 5)
    weight, K, new = np.linspace(0.5, 2, 70), jaccard(X[:70], X[:70]), jaccard(X[70:], X[:70])
    expected = KernelRidge(alpha=0.3, kernel="precomputed").fit(K, y[:70], weight).predict(new)
    for shape, train, test in [
        ("precomputed", K, new),
        ("tanimoto", X[:70], X[70:]),
        ("tanimoto", sparse.csr_array(X[:70]), sparse.csr_array(X[70:])),
        (jaccard, X[:70], X[70:]),
    ]:
        model = rk.RidgeRegressor(rk.Kernel(shape), alpha=0.3, fit_intercept=False).fit(train, y[:70], weight)
        assert_allclose(model.predict(test), expected, atol=1e-9)


def test_leave_one_out_is_exact_and_scikit_learn_cuts_the_matrix():
    X, y = slow.table(25, 3)
    model, K = rk.RidgeRegressor(rk.Kernel("precomputed"), alpha=0.2, cv="loo"), rbf_kernel(X)
    assert_allclose(model.fit(K, y).cv_predictions_, cross_val_predict(model, K, y, cv=25), atol=1e-9)


@pytest.mark.parametrize("kernel", [rbf_kernel, polynomial_kernel])
def test_the_deviation_is_that_of_a_gaussian_process(kernel, tmp_path):
    (X, y), new = slow.table(40, 2), 1.5 * slow.table(6, 2, seed=1)[0]
    settings = {"alpha": 0.3, "fit_intercept": False}
    model, across = rk.RidgeRegressor(rk.Kernel(kernel), **settings).fit(X, y), kernel(new, X)
    left = (kernel(new) - across @ np.linalg.solve(kernel(X) + 0.3 * np.eye(40), across.T)).diagonal()
    expected = np.sqrt(model.noise_variance_ * (1 + left / 0.3))
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(new, return_std=True)[1], expected)
    rk.RidgeRegressor("precomputed", **settings).fit(kernel(X), y).save(tmp_path / "m")
    assert_allclose(rk.load(tmp_path / "m").predict(across, return_std=True)[1], expected, rtol=1e-3)
    with pytest.raises(rk.RidgekitError, match="holds no code"):
        model.save(tmp_path / "m")


# With the second seed, α is tuned to next to nothing.
@pytest.mark.parametrize(("shape", "seed"), [("precomputed", 0), ("tanimoto", 0), ("precomputed", 2)])
def test_intervals_cover_analogues_and_new_families(shape, seed):
    X, y, family = fingerprints(110, 8, seed)
    new = family >= 60
    known = ~new & (np.arange(len(y)) % 8 < 5)
    rows = jaccard(X, X[known]) if shape == "precomputed" else X
    low, high = rk.RidgeRegressor(shape).fit(rows[known], y[known]).predict_interval(rows)
    inside = (low <= y) & (y <= high)
    assert inside[new].mean() > 0.85 and inside[~new & ~known].mean() > 0.85
    assert (high - low)[new].mean() > 1.3 * (high - low)[~new & ~known].mean()


def test_rows_that_are_left_out_keep_their_columns():
    X, y = slow.table(30, 2)
    weight, K = 1.0 * (np.arange(30) % 4 > 0), rbf_kernel(X)
    with pytest.warns(rk.RidgekitWarning, match="weight of zero"):
        model = rk.RidgeRegressor("precomputed", alpha=0.1).fit(K, y, weight)
    expected = rk.RidgeRegressor(rk.Kernel(rbf_kernel), alpha=0.1).fit(X[weight > 0], y[weight > 0])
    assert_allclose(model.predict(K), expected.predict(X))


@pytest.mark.parametrize("settings", [{"loss": "logistic"}, {"basis": rk.Kernel("tanimoto", centers=80)}])
def test_other_losses_and_fewer_centres(settings, tmp_path):
    X, y, _ = fingerprints(20, 10)
    rk.RidgeClassifier(**{"basis": "tanimoto"} | settings).fit(X[::2], y[::2] > 0).save(tmp_path / "m")
    assert rk.load(tmp_path / "m").score(X[1::2], y[1::2] > 0) > 0.7


@pytest.mark.parametrize(
    ("basis", "rows", "cause"),
    [
        ("precomputed", lambda X: X, "must be square"),
        ("precomputed", lambda X: cdist(X, X), "not distances"),
        ("precomputed", lambda X: rbf_kernel(X)[::-1], "not symmetric"),
        (["precomputed", "linear"], rbf_kernel, "no other basis"),
        (rk.Kernel(lambda X, Z: X.sum()), lambda X: X, "each pair of rows"),
        (rk.Kernel(lambda X, Z: np.nan * X @ Z.T), lambda X: X, "NaN"),
    ],
)
def test_what_is_no_kernel_is_refused(basis, rows, cause):
    X, y = slow.table(20, 2)
    with pytest.raises(rk.RidgekitError, match=cause):
        rk.RidgeRegressor(basis).fit(rows(X), y)
