import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from ridgekit.linalg.sparse_products import RowProducts, own_products


@pytest.mark.parametrize("density", [0.0, 0.02, 0.08, 0.5])
def test_products_of_sparse_rows_are_those_of_dense_ones(density):
    rows = sparse.random_array((60, 90), density=density, format="csr", rng=0)
    expected = rows.toarray() @ rows.toarray().T
    assert_allclose(own_products(rows), expected)
    assert_allclose(RowProducts(rows).add_to(np.ones((60, 20)), rows), 1 + expected[:, 40:])
    assert_allclose(RowProducts(rows).add_to(np.ones((3, 20)), rows[:3].toarray()), 1 + expected[:3, 40:])
