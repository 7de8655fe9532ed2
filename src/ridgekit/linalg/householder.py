"""The orthogonal factor of a thin matrix, applied without forming it."""

import numpy as np

from ridgekit.linalg.backend import Array, Floats, like
from ridgekit.linalg.memory import block_rows, slices


class Reflection:
    """Q = I − Y·T·Yᵀ, for which Qᵀ·`columns` is `triangle` above rows of zeros."""

    def __init__(self, columns: Floats) -> None:
        count = min(columns.shape)
        packed, scales = np.linalg.qr(columns, mode="raw") if count else (columns.T, np.zeros(0))
        self.triangle = np.triu(packed.T[:count])
        self._normals = np.tril(packed.T[:, :count], -1) + np.eye(len(columns), count)
        overlaps, self._mixing = self._normals.T @ self._normals, np.diag(scales)
        for k in range(1, count):
            self._mixing[:k, k] = -scales[k] * self._mixing[:k, :k] @ overlaps[:k, k]

    def forward(self, matrix: Array) -> Array:
        """Q·`matrix`, in place."""
        return self._applied(self._mixing, matrix)

    def backward(self, matrix: Array) -> Array:
        """Qᵀ·`matrix`, in place."""
        return self._applied(self._mixing.T, matrix)

    def backward_both_sides(self, matrix: Array) -> Array:
        """Qᵀ·`matrix`·Q, in place."""
        normals = like(self._normals, matrix)
        return subtract_product(
            self.backward(matrix), matrix @ normals @ like(self._mixing, matrix), normals.T
        )

    def _applied(self, mixing: Floats, matrix: Array) -> Array:
        normals = like(self._normals, matrix)
        return subtract_product(matrix, normals, like(mixing, matrix) @ (normals.T @ matrix))


def subtract_product(matrix: Array, left: Array, right: Array) -> Array:
    """`matrix` − `left`·`right` in place, without a second matrix of that size."""
    for rows in slices(len(matrix), block_rows(matrix.shape[1], least=32, like=matrix)):
        matrix[rows] -= left[rows] * right if len(right) == 1 else left[rows] @ right
    return matrix
