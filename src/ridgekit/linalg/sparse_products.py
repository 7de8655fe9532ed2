"""Dot products between the rows of sparse matrices, where some columns are far from sparse."""

import numpy as np

from ridgekit.linalg.backend import Array, Floats, dense, is_sparse

# A column that this share of the rows have is multiplied faster by BLAS, zeros and all.
COMMON_SHARE = 0.08
# So few rows are quicker written out, as SciPy takes long to start on each slice and product.
FEW_ROWS = 4


class RowProducts:
    """With some fixed rows."""

    def __init__(self, rows: Array) -> None:
        counts = np.bincount(rows.indices, minlength=rows.shape[1])
        self._common = np.flatnonzero(counts > COMMON_SHARE * rows.shape[0])
        rare = rows.copy()
        rare.data *= counts[rows.indices] <= COMMON_SHARE * rows.shape[0]
        rare.eliminate_zeros()
        self._dense, self._rare = rows[:, self._common].toarray().T, rare.T.tocsr()

    def add_to(self, sums: Floats, rows: Array) -> Floats:
        """In place: `rows` times each of the last fixed ones, of which `sums` says how many."""
        count = self._rare.shape[1]
        first = count - sums.shape[1]
        if len(self._common):
            sums += dense(rows[:, self._common]) @ self._dense[:, first:]
        if not is_sparse(rows):
            used = np.flatnonzero(rows.any(axis=0))
            sums += (self._rare[used].T @ rows[:, used].T).T[:, first:]
            return sums
        # The terms are added up as they are made dense, which is quicker than a sparse product.
        terms = self._rare[rows.indices]
        terms.data *= np.repeat(rows.data, np.diff(terms.indptr))
        by_row = type(terms)((terms.data, terms.indices, terms.indptr[rows.indptr]), (len(sums), count))
        sums += by_row.toarray()[:, first:]
        return sums


def own_products(rows: Array) -> Floats:
    """Of a few hundred rows with each other. Only the columns that two of them have are written out."""
    is_shared = np.bincount(rows.indices, minlength=rows.shape[1]) > 1
    owners, entries = np.arange(count := rows.shape[0]).repeat(np.diff(rows.indptr)), is_shared[rows.indices]
    shared = np.zeros((count, is_shared.sum()), rows.dtype)
    shared[owners[entries], is_shared.cumsum()[rows.indices[entries]] - 1] = rows.data[entries]
    products: Floats = shared @ shared.T
    np.fill_diagonal(products, np.bincount(owners, rows.data**2, count))
    return products
