"""Nyström's approximation with many centres, by preconditioned conjugate gradients.

A pass never holds more kernel values than fit the cache: each strip of them is made in float32, applied, and
applied again transposed. The fit to all rows and the fit for each fold share those passes, as columns.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ridgekit.bases.kernel import KernelMap, gram, left_factor, right_factor, strips
from ridgekit.bases.shapes import SHAPES
from ridgekit.data.source import Block, sample_rows
from ridgekit.data.validation import Folds, Partition
from ridgekit.errors import ConvergenceError
from ridgekit.linalg import backend
from ridgekit.linalg.backend import (
    Array,
    Floats,
    add_to_diagonal,
    double,
    join,
    like,
    namespace,
    single,
    to_numpy,
)
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.solver import Path, Problem, Range, Solution

SAMPLED_ROWS_PER_CENTRE = 4
BLOCK_ROWS = 4096
# What may be left to gain, as a share of the squared error.
TOLERANCE = 4e-3
MOST_STEPS = 100
MATRICES = 4.5


@dataclass(frozen=True)
class _Products:
    """Φᵀ·W·(Φθ − y) for the features Φ = [kernel values, trend, 1], with a column for each run and target."""

    kernel: KernelMap
    right: Array
    partitions: tuple[Partition, ...]
    means: Floats

    def rest(self, block: Block, intercept: bool) -> Array:
        ones = like(np.full((len(block), 1), float(intercept)), block.y)
        return join([self.kernel.trend(block.X), ones], axis=1) if self.kernel.trend else ones

    def __call__(self, theta: Floats | None, intercept: bool, block: Block) -> tuple[Floats, Floats]:
        """At `theta`, without y; or at θ = 0, with y. Also gives the weighted squares of what Φᵀ is applied to."""
        count, shape = len(self.kernel.centres), SHAPES[self.kernel.shape]
        left, rest = single(left_factor(self.kernel.embedding(block.X))), self.rest(block, intercept)
        counts = [counts for partition in self.partitions for counts, _ in partition.splits(block)]
        weights = like(np.repeat(np.column_stack([*counts, np.ones(len(block))]), len(self.means), 1), left)
        weights, right = weights * block.weights[:, None], like(self.right, left)
        if theta is None:
            fitted = namespace(left).tile(block.y - like(self.means, left), (1, len(counts) + 1))
        else:
            fitted, coef = rest @ like(theta[count:], left), single(like(theta[:count], left))
        pulled = 0.0
        for rows in strips(len(block), count // 2, left):
            values = shape.value(left[rows] @ right)
            if theta is not None:
                fitted[rows] += values @ coef
            pulled += double(single(weights[rows] * fitted[rows]).T @ values)
        weighted = weights * fitted
        return to_numpy(join([pulled.T, rest.T @ weighted])), to_numpy((weighted * fitted).sum(0))  # type: ignore[attr-defined]


class Nystrom:
    def __init__(self, problem: Problem, guess: float, seed: int) -> None:
        kernel, block = problem.features, problem.source.resident.block
        assert isinstance(kernel, KernelMap) and isinstance(problem.validation, Folds)
        self._problem, self._kernel, self._guess = problem, kernel, guess
        weights = to_numpy(block.weights)
        self._weight = weights.sum() * problem.source.count / len(block)
        self._means = weights @ to_numpy(block.y) / weights.sum() * problem.intercept
        right = single(right_factor(kernel.points, SHAPES[kernel.shape]))
        self._products = _Products(kernel, right, problem.validation.partitions, self._means)
        self._penalty = gram(like(kernel.points, block.y), SHAPES[kernel.shape])
        self._sampled = self._sampled_gram(
            block[sample_rows(len(block), SAMPLED_ROWS_PER_CENTRE * kernel.size, seed)]
        )
        self._right, self._spread = self._pass(None)
        self._fits: dict[float, tuple[Floats, Floats]] = {}
        self._held_out: dict[float, Floats] = {}

    def range(self) -> Range:
        guess = self._guess
        return Range(
            guess, 1e-4 * guess, guess, 3 * guess, 1e3 * guess, per_decade=2, tolerance=2e-3, reach=1
        )

    def held_out(self, alphas: Floats) -> Floats:
        block, errors = self._problem.source.resident.block, []
        for alpha in alphas[:, None]:
            squares = (self.predictions(alpha) - to_numpy(block.y)) ** 2
            weights = ~np.isnan(squares[..., :1]) * to_numpy(block.weights)[:, None]
            errors.append(np.nansum(weights * squares, axis=(0, 1)) / weights.sum())
        return np.array(errors)

    def predictions(self, alpha: Floats) -> Floats:
        return np.stack(
            [self._predicted(float(one))[..., k] for k, one in enumerate(alpha * np.ones(len(self._means)))],
            axis=-1,
        )

    def path(self, alphas: Floats) -> Path:
        targets, fits = len(self._means), [self._fit(float(alpha)) for alpha in alphas]
        norm = np.array([(theta * self._penalised(theta)).sum(axis=0)[-targets:] for theta, _ in fits])
        objective = np.array([objective[-targets:] for _, objective in fits])
        return Path(
            alphas, (objective - alphas[:, None] * norm) / self._weight, norm, np.full(len(alphas), np.nan)
        )

    def solve(self, alpha: Floats) -> Solution:
        targets = len(self._means)
        theta = np.column_stack(
            [self._fit(float(one))[0][:, k - targets] for k, one in enumerate(alpha * np.ones(targets))]
        )
        return Solution(theta[:-1], self._means + theta[-1])

    def _predicted(self, alpha: float) -> Floats:
        if alpha not in self._held_out:
            block, targets, theta = self._problem.source.resident.block, len(self._means), self._fit(alpha)[0]
            layers = np.full((len(self._products.partitions), len(block), targets), np.nan)
            tests = [
                (layer, test)
                for layer, part in zip(layers, self._products.partitions)
                for _, test in part.splits(block)
            ]
            for (layer, test), run in zip(tests, np.split(theta, len(tests) + 1, axis=1)):
                for rows in np.array_split(np.flatnonzero(test), test.sum() // BLOCK_ROWS + 1):
                    layer[rows] = (
                        to_numpy(self._kernel.times(block[rows].X, run[:-1])) + run[-1] + self._means
                    )
            self._held_out[alpha] = layers
        return self._held_out[alpha]

    def _fit(self, alpha: float) -> tuple[Floats, Floats]:
        """θ, and the objective that it reaches."""
        if alpha in self._fits:
            return self._fits[alpha]
        root = self._preconditioner(alpha)
        theta, residual, objective = np.zeros_like(self._right), self._right.copy(), self._spread.copy()
        direction, previous = np.zeros_like(theta), np.full(theta.shape[1], np.inf)
        for _ in range(MOST_STEPS):
            step = to_numpy(backend.cholesky_solve(root, like(residual, root)))
            promise = (step * residual).sum(axis=0)
            direction, previous = step + promise / previous * direction, promise.clip(1e-300)
            pushed = self._pass(direction)[0] + alpha * self._penalised(direction)
            length = promise / (direction * pushed).sum(axis=0).clip(1e-300)
            theta, residual, objective = (
                theta + length * direction,
                residual - length * pushed,
                objective - length * promise,
            )
            if (length * promise <= TOLERANCE * np.maximum(objective, 1e-7 * self._spread)).all():
                self._fits[alpha] = theta, objective
                return theta, objective
        raise ConvergenceError(
            f"the kernel did not converge at α = {alpha:.3g}; raise α, or use fewer centres"
        )

    def _pass(self, theta: Floats | None) -> tuple[Floats, Floats]:
        products = partial(self._products, theta, self._problem.intercept)
        return self._problem.source.reduce(products, lambda a, b: (a[0] + b[0], a[1] + b[1]), BLOCK_ROWS)

    def _penalised(self, theta: Floats) -> Floats:
        count = len(self._penalty)
        return np.vstack(
            [to_numpy(self._penalty @ like(theta[:count], self._penalty)), theta[count:-1], 0 * theta[-1]]
        )

    def _sampled_gram(self, sample: Block) -> Array:
        """ΦᵀWΦ estimated from some rows, in float64: its small directions are the ones that matter."""
        xp, size, total = namespace(sample.y), self._kernel.size + 1, 0.0
        roots = xp.sqrt(sample.weights * (self._weight / sample.weights.sum()))[:, None]
        for chunk in slices(len(sample), block_rows(size, least=2048, like=sample.y)):
            part = sample[chunk]
            rows = xp.empty((len(part), size), dtype=roots.dtype, device=roots.device)
            rows[:, -1] = float(self._problem.intercept)

            def fill(strip: slice, rows: Array = rows, part: Block = part) -> None:
                rows[strip, :-1] = self._kernel(part.X[strip])

            parallel_map(fill, slices(len(part), block_rows(size, least=128, like=rows)))
            rows *= roots[chunk]
            total += backend.product(rows.T, rows)
        return total

    def _preconditioner(self, alpha: float) -> Array:
        count, matrix = len(self._penalty), namespace(self._penalty).asarray(self._sampled, copy=True)
        for rows in slices(count, block_rows(count, like=matrix)):
            matrix[rows, :count] += alpha * self._penalty[rows]
        # Float32 products say nothing of directions below their rounding, so those are not stretched.
        floor = 1e-11 * to_numpy(matrix.diagonal()) + np.pad(
            np.full(len(matrix) - count - 1, alpha), (count, 1)
        )
        floor[-1] += not self._problem.intercept
        return backend.cholesky(add_to_diagonal(matrix, like(floor + 1e-300, matrix)))
