"""The matrix M that turns targets into dual coefficients, c = My, in the form U·diag(gains)·Uᵀ.

Rows carry √weight throughout. Without free columns M = (K + αI)⁻¹. Free columns, such as the intercept's, are
projected out of it, which fits them exactly and unpenalised.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ridgekit.linalg import backend
from ridgekit.linalg.backend import Array, Floats, double, like, namespace, product, row_squares, to_numpy
from ridgekit.linalg.householder import Reflection, subtract_product
from ridgekit.linalg.spectrum import NULL_TOLERANCE, Filter, Spectrum


@dataclass(frozen=True)
class ExplicitColumns:
    """Columns fitted beside the kernel: first the free ones, then any too large to share its matrix."""

    columns: Floats
    free: int

    def rows(self, chosen: Array, factors: Floats) -> "ExplicitColumns":
        return ExplicitColumns(self.columns[chosen] * factors[:, None], self.free)


class GramInverse(Protocol):
    def at(self, alphas: Floats) -> Filter: ...

    def error_and_norm(self, alphas: Floats) -> tuple[Floats, Floats]:
        """The training rows' squared error ‖αc‖², and cᵀKc, as (alphas, targets)."""


class SpectralInverse:
    """One eigendecomposition serves every α."""

    def __init__(self, gram: Callable[[], Array], y: Array, explicit: ExplicitColumns) -> None:
        matrix, free = double(gram()), explicit.free
        self.size = float(matrix.diagonal().sum())
        reflection = Reflection(explicit.columns)
        # Turned so, the free columns span the first coordinates and the large ones add to a corner alone.
        matrix = reflection.backward_both_sides(matrix)[free:, free:]
        large = like(reflection.triangle[free:, free:], matrix)
        matrix[: len(large), : len(large)] += large @ large.T
        self.trace = float(matrix.diagonal().sum())
        if type(matrix) is np.ndarray:
            matrix = np.ascontiguousarray(matrix)

        def lift(vectors: Array) -> Array:
            lifted = namespace(y).zeros((len(y), vectors.shape[1]), dtype=y.dtype, device=y.device)
            lifted[free:] = vectors
            return reflection.forward(lifted)

        right = reflection.backward(namespace(y).asarray(y, copy=True))[free:]
        self.spectrum = Spectrum.of_kernel(matrix, right, lift, self.size, graded=len(large) > 0)

    def at(self, alphas: Floats) -> Filter:
        return self.spectrum.at(alphas)

    def error_and_norm(self, alphas: Floats) -> tuple[Floats, Floats]:
        solutions = self.at(alphas)
        gains, gram, penalty = solutions.gains, solutions.gram[:, None], solutions.penalty[:, None]
        # A null direction is all residual, at α = 0 too.
        shares = np.where(gram > 0, alphas * gains, (gains > 0) / penalty.clip(1e-300))
        return solutions.weighted_energy(penalty * shares**2), solutions.weighted_energy(gram * gains**2)


class CholeskyInverse:
    """For one α: some twenty times faster than a spectrum, and in place."""

    def __init__(self, gram: Callable[[], Array], y: Array, explicit: ExplicitColumns, alpha: float) -> None:
        self.alpha = alpha
        vectors = backend.invert_upper(backend.cholesky(backend.add_to_diagonal(gram(), alpha)))
        log_det = -2 * np.log(double(to_numpy(vectors.diagonal()))).sum()
        if explicit.free:
            free = like(np.linalg.qr(explicit.columns)[0], y, vectors.dtype)
            basis, triangle = namespace(y).linalg.qr(vectors.T @ free)
            log_det += 2 * np.log(np.abs(to_numpy(triangle.diagonal()))).sum()
            subtract_product(vectors, vectors @ basis, basis.T)
        loadings = times(vectors.T, y)
        # Only the sums of these matter, as traces: M·(K + αI) has one for each direction that is not free.
        penalty = np.full(len(y), float(double(row_squares(vectors)).sum()) / len(y))
        gram_shares = 1 - explicit.free / len(y) - alpha * penalty
        self._filter = Filter(
            vectors, loadings, gram_shares, penalty, 0 * penalty, np.ones((len(y), 1)), float(log_det)
        )

    def at(self, alphas: Floats) -> Filter:
        return self._filter

    def error_and_norm(self, alphas: Floats) -> tuple[Floats, Floats]:
        vectors, loadings = self._filter.vectors, self._filter.loadings
        squares = to_numpy(row_squares(times(vectors, loadings).T))[None]
        return self.alpha**2 * squares, to_numpy(row_squares(loadings.T)) - self.alpha * squares


def times(vectors: Array, right: Array) -> Array:
    """The product in float64, without a float64 copy of float32 vectors."""
    return double(product(vectors, like(right, right, vectors.dtype)))


def solving_gains(solutions: Filter, alpha: Floats) -> Floats:
    """Null directions add nothing to a prediction, so they are dropped where they hold only rounding."""
    noise = alpha * solutions.penalty[:, None] < 1e4 * NULL_TOLERANCE * solutions.rounding[:, None]
    gains: Floats = solutions.gains * ~(noise & (solutions.gram == 0)[:, None])
    return gains
