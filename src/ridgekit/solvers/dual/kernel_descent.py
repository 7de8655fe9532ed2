"""An exact kernel under the logistic loss, by nonlinear conjugate gradients on its dual coefficients.

A step is one product with the kernel matrix, which the fit to all rows and the fit for each fold share. The
matrix's leading directions precondition it.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ridgekit.bases.kernel_features import KernelMap
from ridgekit.data.sources.source import Block
from ridgekit.linalg import backend
from ridgekit.linalg.backend import Floats, double, like, single, to_numpy
from ridgekit.losses.loss import Loss
from ridgekit.solvers.projected_kernel import ProjectedKernel
from ridgekit.solvers.solver import AlphaRange, Path, Solution, Solver
from ridgekit.solvers.split_predictions import held_out_layers
from ridgekit.validation.splits import Folds

DIRECTIONS, MOST_STEPS, MOST_SECANTS = 48, 30, 8
# The steps end with one that lowers the objective by less than this share.
TOLERANCE = 5e-4
# Below this α, at a mean weight of 1, float32 products lose the scores.
LEAST_ALPHA = 1e-4
ALPHA_STEP, WORTHWHILE = 3.0, 4e-3


@dataclass(frozen=True)
class _Point:
    """Arrays are (rows, runs, targets). The last run is the fit to all rows."""

    coef: Floats
    fitted: Floats  # the kernel matrix times `coef`


class KernelDescent(Solver):
    """The intercept is that of a model without features. The kernel's own breadth makes up the rest."""

    def __init__(self, kernel: KernelMap | ProjectedKernel, block: Block, loss: Loss, folds: Folds) -> None:
        self._kernel, self._block, self._loss, self._folds = kernel, block, loss, folds
        rows = like(kernel.centres, block.y)
        self._factors = (
            [kernel.gram(rows, single)]
            if isinstance(kernel, KernelMap)
            else kernel.gram_factors(rows, single)
        )
        y, weights = double(to_numpy(block.y)), to_numpy(block.weights)
        counts = [train for partition in folds.partitions for train, _ in partition.splits(block)]
        self._y, self._weights = y[:, None], (weights * np.array([*counts, 1 + 0 * weights])).T[..., None]
        # Half a row of each class, as a fold may lack one.
        padded, half = np.vstack([y, 2 * np.eye(max(len(y.T), 2))[:, -len(y.T) :] - 1]), weights.mean() / 2
        self._constants = np.array(
            [
                loss.best_constants(padded, np.append(one, [half] * (len(padded) - len(y))))
                for one in self._weights[..., 0].T
            ]
        )
        basis = np.linalg.qr(self._times(np.random.default_rng(0).normal(size=(len(y), DIRECTIONS))))[0]
        moved = self._times(basis)
        self._values, turn = np.linalg.eigh(basis.T @ moved)
        self._basis, self._moved = basis @ turn, moved @ turn
        self._points: dict[float, _Point] = {}

    def range(self) -> AlphaRange:
        weights = self._weights[:, -1]
        slopes = self._loss.gradient(self._y[:, 0], self._constants[-1] + 0 * self._y[:, 0])
        unit = float(self._values[-1] * (weights * slopes**2).mean())
        return AlphaRange(unit, LEAST_ALPHA * float(weights.mean()), unit / 30, unit / 30, unit)

    def descending_alphas(self) -> Floats:
        """From a strong penalty down, for as long as that pays. Each fit starts from the one before."""
        bounds = self.range()
        alphas = np.array([max(bounds.first, bounds.lowest)])
        while alphas[-1] > bounds.lowest:
            alphas = np.append(alphas, alphas[-1] / ALPHA_STEP)
            before, after = self.held_out(alphas[-2:]).sum(axis=1)
            if after > (1 - WORTHWHILE) * before:
                break
        return alphas

    def held_out(self, alphas: Floats) -> Floats:
        scores = {alpha: self.predictions(np.array([alpha])) for alpha in alphas}
        losses = np.array([self._loss.value(self._y[:, 0], scores[alpha]) for alpha in alphas])
        weights = ~np.isnan(losses[0, ..., :1]) * self._weights[:, -1]
        return np.asarray(np.nansum(weights * losses, axis=(1, 2)) / weights.sum())

    def predictions(self, alpha: Floats) -> Floats:
        scores = self._constants + self._minimum(alpha[0]).fitted
        return held_out_layers(self._folds, self._block, lambda split, rows: scores[rows, split])

    def path(self, alphas: Floats) -> Path:
        points, weights = [self._minimum(alpha) for alpha in alphas], self._weights[:, -1, 0]
        losses = [self._loss.value(self._y, self._constants + point.fitted)[:, -1] for point in points]
        norms = np.array([(point.coef * point.fitted)[:, -1].sum(axis=0) for point in points])
        return Path(alphas, weights @ np.array(losses) / weights.sum(), norms, np.full(len(alphas), np.nan))

    def solve(self, alpha: Floats) -> Solution:
        return Solution(self._kernel.with_trend(self._minimum(alpha[0]).coef[:, -1]), self._constants[-1])

    def _times(self, vectors: Floats) -> Floats:
        flat = like(vectors.reshape(len(vectors), -1).T, self._factors[0], self._factors[0].dtype)
        return np.reshape(double(to_numpy(reduce(backend.product, self._factors, flat))).T, vectors.shape)

    def _minimum(self, alpha: float) -> _Point:
        if alpha not in self._points:
            zeros = np.zeros((len(self._y), *self._constants.shape))
            nearest = min(self._points, key=lambda known: abs(np.log(known / alpha)), default=alpha)
            self._points[alpha] = self._descended(alpha, self._points.get(nearest, _Point(zeros, zeros)))
        return self._points[alpha]

    def _descended(self, alpha: float, start: _Point) -> _Point:
        coef, fitted, previous = start.coef.copy(), start.fitted.copy(), np.array(np.inf)
        direction, change, last_gradient = np.zeros((3, *coef.shape))
        for _ in range(MOST_STEPS):
            scores = self._constants + fitted
            losses, slopes = self._loss.value_and_gradient(self._y, scores)
            residual = self._weights * slopes + 2 * alpha * coef
            gradient = self._times(residual)
            # At the minimum, the mean squared slope is about the mean curvature.
            curvature = (self._weights * slopes**2).mean(axis=0)
            loadings = np.tensordot(self._basis.T, gradient, 1)
            loadings *= curvature / (2 * alpha + curvature * self._values[:, None, None].clip(0))
            step = (residual - np.tensordot(self._basis, loadings, 1)) / (2 * alpha)
            moved = (gradient - np.tensordot(self._moved, loadings, 1)) / (2 * alpha)
            memory = (_dot(step, gradient - last_gradient) / previous).clip(0)
            direction, change = memory * direction - step, memory * change - moved
            previous, last_gradient = _dot(step, gradient).clip(1e-300), gradient
            slope = _dot(direction, gradient)
            penalty = 2 * alpha * _dot(coef, change), 2 * alpha * _dot(direction, change)
            length = self._length(scores, change, slope, *penalty)
            coef += length * direction
            fitted += length * change
            objective = _dot(self._weights, losses) + alpha * _dot(coef, fitted)
            if (-length * slope / 2 <= TOLERANCE * objective).all():
                break
        return _Point(coef, fitted)

    def _length(self, scores: Floats, change: Floats, slope: Floats, level: Floats, rise: Floats) -> Floats:
        """Secants on the objective's slope along the direction. The penalty's is `level` + length·`rise`."""
        short, falling, long, rising = 0 * slope, slope.clip(max=-1e-300), 0 * slope, 0 * slope
        length = 1.0 * (slope < 0)
        for _ in range(MOST_SECANTS):
            slopes = self._weights * self._loss.gradient(self._y, scores + length * change)
            there = _dot(slopes, change) + level + length * rise
            short, falling = np.where(there < 0, [length, there], [short, falling])
            long, rising = np.where(there < 0, [long, rising], [length, there])
            within = short + (long - short) * (falling / (falling - rising)).clip(0.1, 0.9)
            beyond = length * (-slope / (there - slope).clip(1e-300)).clip(1, 4)
            length = np.where(long > 0, within, beyond)
            if (np.abs(there) <= 0.7 * np.abs(slope)).all():
                break
        return np.asarray(length)


def _dot(one: Floats, other: Floats) -> Floats:
    """For each run."""
    return np.asarray(np.einsum("rst,rst->s", one, other)[:, None])
