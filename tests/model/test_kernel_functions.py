import pickle

import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose

from ridgekit.bases.feature_maps import Affine
from ridgekit.bases.kernel_functions import DotProduct, KernelMatrix, Radial, Sum
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.linalg.backend import double, single

X, CENTRES = np.split(slow.table(1100, 3)[0], [700])
HALVED = Affine(np.zeros(3), np.full(3, 0.5))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_sums_values_gram_matrix_and_diagonal_follow_the_formula(shape):
    kernel = Sum(Radial(HALVED, SHAPES[shape]), DotProduct(HALVED))
    expected = slow.kernel_matrix(X, X, shape, 2.0) + X @ X.T / 4
    assert_allclose(kernel.values(X[:300], X[300:]), expected[:300, 300:], atol=1e-9)
    assert_allclose(kernel.gram(X), expected, atol=1e-7)
    assert_allclose(kernel.diagonal(X), expected.diagonal(), atol=1e-7)
    assert kernel.gram(X, single).dtype == np.float32


@pytest.mark.parametrize(("convert", "tolerance"), [(double, 1e-9), (single, 1e-4)])
def test_products_by_strips_are_those_of_the_whole_matrix(convert, tolerance):
    matrix, random = (
        KernelMatrix(Radial(HALVED, SHAPES["matern52"]), CENTRES, convert),
        np.random.default_rng(0),
    )
    K, coef = slow.kernel_matrix(X, CENTRES, "matern52", 2.0), random.normal(size=(400, 2)) / 400
    offset, weights = random.normal(size=(700, 2)), random.random((700, 2))
    product, residuals = matrix.normal_product(X, coef, offset, weights)
    assert_allclose(residuals, K @ coef + offset, atol=tolerance)
    assert_allclose(product, K.T @ (weights * residuals), atol=10 * tolerance)
    assert_allclose(pickle.loads(pickle.dumps(matrix)).times(X, coef), K @ coef, atol=tolerance)
