"""Dot products between the rows of sparse matrices, where some columns are far from sparse."""

import numpy as np

from ridgekit.linalg.backend import Array, Floats

# A column that this share of the rows have is multiplied faster by BLAS, zeros and all.
COMMON_SHARE = 0.04


class RowProducts:
    """With some fixed rows."""

    def __init__(self, rows: Array) -> None:
        counts = np.bincount(rows.indices, minlength=rows.shape[1])
        self._common = np.flatnonzero(counts > COMMON_SHARE * rows.shape[0])
        rare = rows.copy()
        rare.data *= counts[rows.indices] <= COMMON_SHARE * rows.shape[0]
        rare.eliminate_zeros()
        self._dense, self._rare = rows[:, self._common].toarray().T, rare.T.tocsr()

    def __call__(self, rows: Array, first: int | None = None) -> Floats:
        """`rows` times each of the fixed ones, from the `first` on."""
        products: Floats = rows[:, self._common].toarray() @ self._dense[:, first:]
        products += (rows @ self._rare).toarray()[:, first:]
        return products
