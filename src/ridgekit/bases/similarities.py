"""Kernels that users bring: a function, Tanimoto's, or values that they worked out themselves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgekit.bases.kernel_functions import Convert
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Indices, dense, double, eigh, like, row_squares, to_numpy
from ridgekit.linalg.memory import slices

DIAGONAL_ROWS = 64
# Values that differ by less than this share may differ by rounding alone.
EVEN = 1e-6


def tanimoto(X: Floats, Z: Floats) -> Floats:
    """x·z / (x·x + z·z − x·z): for bits, the share of those set in either that are set in both."""
    shared = X @ Z.T
    either = row_squares(X)[:, None] + row_squares(Z) - shared
    return np.asarray(np.divide(shared, either, out=np.ones_like(shared), where=either > 0))


@dataclass(frozen=True)
class SimilarityMap:
    """A kernel's values at its centres. It sees the encoded columns in their own units."""

    kernel: str | Callable[[Floats, Floats], Floats]
    centres: Floats  # encoded rows; of a precomputed kernel, only their `columns`
    columns: Indices | None = None  # where a precomputed kernel has its values at the centres

    @property
    def size(self) -> int:
        return len(self.centres)

    def __call__(self, X: Array) -> Array:
        rows = to_numpy(X)
        return like(
            self.values(rows, self.centres) if self.columns is None else _floats(rows[:, self.columns]), X
        )

    def with_trend(self, dual: Floats) -> Floats:
        """It has no trend, so these are the coefficients of all its features."""
        return dual

    def gram(self, centres: Array, convert: Convert = double) -> Array:
        """Among the centres, which come as an argument to say on which device."""
        matrix = self.centres.copy() if self.columns is not None else self.among(self.centres)
        return convert(like(matrix, centres))

    def among(self, X: Array) -> Floats:
        if self.columns is not None:
            raise RidgekitError(
                "a draw needs the kernel among the new rows; give a function, not precomputed values"
            )
        return self.values(X, X)

    def diagonal(self, X: Array) -> Floats:
        if self.columns is None:
            parts = slices(max(X.shape[0], 1), DIAGONAL_ROWS)
            return np.concatenate([self.among(X[rows]).diagonal() for rows in parts])
        own = self.centres.diagonal()
        if np.ptp(own) <= EVEN * own.max():
            return np.full(X.shape[0], own.mean())
        # The values do not tell a new row's own. They give its part in the span of the training rows, and
        # the rest is taken to be as large as theirs is, or less where it lies next to one.
        values, (whitener, usual) = self(X), self._span
        inside = row_squares(values @ whitener)
        return np.asarray(inside + (inside[:, None] - 2 * values + own).min(axis=1).clip(0, usual))

    @cached_property
    def _span(self) -> tuple[Floats, float]:
        """K^(−1/2), and the usual square of a training row's part outside the span of the others."""
        values, vectors = eigh(self.centres.copy())
        whitener = vectors / np.sqrt(values.clip(EVEN * values[-1] / len(values)))
        return whitener, float(np.mean(1 / row_squares(whitener)))

    def values(self, X: Array, Z: Array) -> Floats:
        if not (shape := (X.shape[0], Z.shape[0]))[0]:
            return np.empty(shape)
        if isinstance(self.kernel, str):
            return tanimoto(_floats(X), _floats(Z))
        values = np.array(dense(self.kernel(_floats(X), _floats(Z))), dtype=np.float64, order="C")
        if values.shape != shape:
            raise RidgekitError(
                f"a kernel function must give each pair of rows a value: shape {shape}, not {values.shape}"
            )
        if not np.isfinite(values).all():
            raise RidgekitError("the kernel function gave a value that is NaN or infinite")
        return values


def _floats(X: Array) -> Floats:
    return np.asarray(dense(X), dtype=np.float64)
