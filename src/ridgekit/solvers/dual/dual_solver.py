"""Squared loss from a Gram matrix of the rows: for kernels, and for more features than rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Array, Floats, Indices, NotPositiveDefiniteError, double, like, to_numpy
from ridgekit.linalg.spectrum import Filter
from ridgekit.solvers.alpha_cache import AlphaCache
from ridgekit.solvers.dual.gram_inverse import (
    CholeskyInverse,
    ExplicitColumns,
    GramInverse,
    SpectralInverse,
    solving_gains,
    times,
)
from ridgekit.solvers.dual.held_out_residuals import held_out_sets, residuals
from ridgekit.solvers.solver import AlphaRange, Path, Solution, Solver
from ridgekit.solvers.spectral import noise_variance, spectral_range
from ridgekit.solvers.split_predictions import held_out_layers
from ridgekit.validation.splits import Folds, LeaveOut, Validation

# Where K is singular, M's blocks are mostly rounding for an α below this share of K's size.
SMALLEST_ALPHA = 1e-13


@dataclass(frozen=True)
class Gram:
    """K is built when asked for, as the factorisations overwrite it."""

    matrix: Callable[[], Array]
    explicit: ExplicitColumns
    intercept: bool  # whether the first explicit column is the intercept's

    @classmethod
    def beside_intercept(cls, matrix: Callable[[], Array], rows: int, intercept: bool) -> "Gram":
        return cls(matrix, ExplicitColumns(np.ones((rows, int(intercept))), int(intercept)), intercept)


class Dual(Solver):
    """The solution's `coef` has a row for each training row, then for each explicit column's slope."""

    def __init__(
        self, gram: Gram, block: Block, validation: Validation, only_alpha: float | None = None
    ) -> None:
        self._gram, self._block, self._validation = gram, block, validation
        self._weights = to_numpy(block.weights)
        self._roots = np.sqrt(self._weights)
        self._mean = self._weights @ to_numpy(block.y) / self._weights.sum() * gram.intercept
        self._y = (block.y - like(self._mean, block.y)) * like(self._roots[:, None], block.y)
        self._explicit = gram.explicit.rows(slice(None), self._roots)
        self._basis, self._triangle = np.linalg.qr(self._explicit.columns)
        self._inverse = self._inverted(only_alpha)
        self._residuals_by_alpha = AlphaCache[Floats](latest_only=True)

    def range(self) -> AlphaRange:
        inverse = self._inverse
        assert isinstance(inverse, SpectralInverse)
        found = spectral_range(
            inverse.spectrum, inverse.trace, self.path, self._validation, 1e-11 * inverse.size
        )
        return replace(found, guesses=None)

    def held_out(self, alphas: Floats) -> Floats:
        parts = (
            [self._residuals_at(alphas)] if len(alphas) == 1 else self._residuals(alphas, per_target=False)
        )
        errors = []
        for part in parts:
            weight = (~np.isnan(part[0, :, :, 0]) @ self._weights).sum()
            errors.append(np.nansum(part**2, axis=(1, 2)) / weight)
        return np.concatenate(errors)

    def predictions(self, alpha: Floats) -> Floats:
        predicted: Floats = to_numpy(self._block.y) - self._residuals_at(alpha)[0] / self._roots[:, None]
        return predicted

    def path(self, alphas: Floats) -> Path:
        solutions, free, rows = self._inverse.at(alphas), self._explicit.free, len(self._block)
        (squared_error, norm), log_det = self._inverse.error_and_norm(alphas), solutions.log_det
        return Path(
            alphas,
            squared_error / self._weights.sum(),
            norm,
            solutions.df + free - self._gram.intercept,
            rows,
            self._weights.sum(),
            self._gram.intercept,
            lambda: (log_det - (rows - free) * np.log(np.maximum(alphas, 1e-300)), free),
        )

    def solve(self, alpha: Floats) -> Solution:
        coef, explicit = self._coefficients(alpha)
        distinct, which = np.unique(alpha, return_inverse=True)
        path = self.path(distinct)
        squared_error = path.train_error[which, np.arange(coef.shape[1])] * path.weight
        intercept = self._gram.intercept
        return Solution(
            np.vstack([coef, explicit[intercept:]]),
            self._mean + (explicit[0] if intercept else 0),
            noise=noise_variance(squared_error, path.rows, path.df[which] + intercept),
        )

    def inverse(self, alpha: Floats) -> tuple[Array, Floats]:
        """U and the gains, for rows without their √weight."""
        solutions = self._inverse.at(alpha)
        return solutions.vectors * like(self._roots[:, None], solutions.vectors), solving_gains(
            solutions, alpha
        )

    def _inverted(self, only_alpha: float | None) -> GramInverse:
        def weighted() -> Array:
            matrix = self._gram.matrix()
            if self._block.weight is not None:
                matrix *= like(self._roots, matrix, matrix.dtype)
                matrix *= like(self._roots[:, None], matrix, matrix.dtype)
            self._coupling = times(matrix, like(self._basis, matrix)).T
            return matrix

        if only_alpha and self._explicit.free == self._explicit.columns.shape[1]:
            try:
                return CholeskyInverse(weighted, self._y, self._explicit, only_alpha)
            except NotPositiveDefiniteError:
                pass  # α is below rounding, where only the spectrum can tell null directions apart
        return SpectralInverse(weighted, self._y, self._explicit)

    def _coefficients(self, alpha: Floats) -> tuple[Floats, Floats]:
        solutions = self._inverse.at(alpha)
        weighted = times(
            solutions.vectors, like(solving_gains(solutions, alpha), self._y) * solutions.loadings
        )
        coef, fitted = to_numpy(weighted), to_numpy(self._coupling @ weighted)
        # The explicit columns take what is left of y = Kc + αc + Fβ.
        left = self._basis.T @ (to_numpy(self._y) - alpha * coef) - fitted
        norms = np.linalg.norm(self._triangle, axis=0).clip(1e-300)
        explicit = np.linalg.lstsq(self._triangle / norms, left, rcond=1e-13)[0] / norms[:, None]
        return coef * self._roots[:, None], explicit

    def _residuals_at(self, alpha: Floats) -> Floats:
        return self._residuals_by_alpha.get(alpha, lambda _: next(self._residuals(alpha, len(alpha) > 1)))

    def _residuals(self, alphas: Floats, per_target: bool) -> Iterator[Floats]:
        """For some of the α at a time, residuals times √weight as (alphas, partitions, rows, targets)."""
        validation = self._validation
        if isinstance(validation, Folds) and not all(part.complementary for part in validation.partitions):
            return (
                self._refitted(validation, alpha) for alpha in ([alphas] if per_target else alphas[:, None])
            )
        layers = len(validation.partitions) if isinstance(validation, Folds) else 1
        return residuals(
            self._resolved_at(alphas), held_out_sets(validation, self._block), layers, per_target
        )

    def _resolved_at(self, alphas: Floats) -> Filter:
        inverse = self._inverse
        if isinstance(inverse, SpectralInverse) and not inverse.at(alphas).gram.all():
            floor = max(SMALLEST_ALPHA * inverse.size, 1e-10 * inverse.spectrum.span()[0])
            return inverse.at(np.maximum(alphas, floor))
        return inverse.at(alphas)

    def _refitted(self, folds: Folds, alpha: Floats) -> Floats:
        def predict(split: int, rows: Indices) -> Floats:
            cross, fit = self._split_fits[split]
            coef, explicit = fit._coefficients(alpha)
            return np.asarray(cross @ coef + self._gram.explicit.columns[rows] @ explicit + fit._mean)

        left_out = to_numpy(self._block.y) - held_out_layers(folds, self._block, predict)
        return np.asarray(left_out[None] * self._roots[:, None])

    @cached_property
    def _split_fits(self) -> list[tuple[Floats, "Dual"]]:
        """Splits that do not train on exactly the untested rows, as in time, get a fit each.

        It comes with the kernel between the split's test rows and its training rows.
        """
        assert isinstance(self._validation, Folds)
        matrix, fits = self._gram.matrix(), []
        only_alpha = self._inverse.alpha if isinstance(self._inverse, CholeskyInverse) else None
        for partition in self._validation.partitions:
            for counts, tested in partition.splits(self._block):
                train, test = np.flatnonzero(counts), np.flatnonzero(tested)
                block = replace(self._block[train], weight=like(self._weights[train] * counts[train], matrix))
                explicit = self._gram.explicit.rows(train, np.ones(len(train)))
                gram = Gram(partial(_part, matrix, train, train), explicit, self._gram.intercept)
                cross = to_numpy(double(_part(matrix, test, train)))
                fits.append((cross, Dual(gram, block, LeaveOut(), only_alpha)))
        return fits


def _part(matrix: Array, rows: Indices, columns: Indices) -> Array:
    return matrix[like(rows[:, None], matrix), like(columns, matrix)]
