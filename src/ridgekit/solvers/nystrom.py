"""Nyström's approximation with many centres, by preconditioned conjugate gradients.

The features are Φ = [kernel values, trend, 1]. A pass never holds more kernel values than fit the cache: each
strip of them is made, applied, and applied again transposed. The fit to all rows and the fit for each fold
share those passes, as columns. A sample of the rows gives both the preconditioner and the starting point.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ridgekit.bases.feature_maps import Affine
from ridgekit.bases.kernel_features import KernelMap
from ridgekit.bases.kernel_functions import Convert, KernelMatrix
from ridgekit.data.sources.source import Block, MemorySource, Source
from ridgekit.errors import ConvergenceError
from ridgekit.linalg import backend
from ridgekit.linalg.backend import Array, Floats, add_to_diagonal, join, like, namespace, on_gpu, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.solver import AlphaRange, Path, Problem, Solution, Solver
from ridgekit.solvers.split_predictions import held_out_layers
from ridgekit.validation.splits import Folds, Listed, Partition

SAMPLED_ROWS_PER_CENTRE = 3
BLOCK_ROWS = 4096
# The steps end with one that lowers the objective by less than this share.
TOLERANCE = 1e-2
MOST_STEPS = 100
MATRICES = 4.5


@dataclass(frozen=True)
class _Products:
    """Small enough to send to workers. θ has a column for each run and target."""

    matrix: KernelMatrix
    trend: Affine | None
    partitions: tuple[Partition, ...]
    means: Floats
    intercept: bool

    def rest(self, block: Block) -> Array:
        """The columns of Φ after the kernel values."""
        ones = self.intercept * namespace(block.y).ones_like(block.weights)[:, None]
        return join([self.trend(block.X), ones], axis=1) if self.trend else ones

    def weights(self, block: Block) -> Array:
        tables = [like(part.train.T, block.y)[like(part.cells(block), block.y)] for part in self.partitions]
        counts = join([*tables, namespace(block.y).ones_like(block.weights)[:, None]], axis=1)
        columns = like(np.arange(counts.shape[1]).repeat(len(self.means)), counts)
        return counts[:, columns] * block.weights[:, None]

    def targets(self, block: Block, columns: int) -> Array:
        return namespace(block.y).tile(block.y - like(self.means, block.y), (1, columns // len(self.means)))

    def __call__(self, theta: Floats, with_targets: bool, block: Block) -> tuple[Floats, Floats]:
        """Φᵀ·W·r and Σw·r², where r is Φθ, less y if `with_targets`."""
        count, rest, weights = self.matrix.size, self.rest(block), self.weights(block)
        offset = rest @ like(theta[count:], rest)
        if with_targets:
            offset -= self.targets(block, theta.shape[1])
        pulled, residuals = self.matrix.normal_product(block.X, theta[:count], offset, weights)
        weighted = weights * residuals
        return to_numpy(join([pulled, rest.T @ weighted])), to_numpy((weighted * residuals).sum(0))


def _with_listed_cells(partitions: tuple[Partition, ...], source: Source) -> tuple[Partition, ...]:
    """For rows on a card, dealing them out on the host would take as long as the pass that asks for it."""
    if not (isinstance(source, MemorySource) and on_gpu(source.block.y) and np.all(source.block.place == 0)):
        return partitions
    return tuple(
        replace(one, cells=Listed(like(one.cells(source.block), source.block.y))) for one in partitions
    )


class Nystrom(Solver):
    def __init__(self, problem: Problem, sample: Block, guess: float, convert: Convert) -> None:
        """`sample` starts with the centres' own rows. `convert` sets the number type of the passes."""
        kernel, block = problem.features, problem.source.resident.block
        assert isinstance(kernel, KernelMap) and isinstance(problem.validation, Folds)
        self._problem, self._folds, self._kernel, self._guess = problem, problem.validation, kernel, guess
        weights = to_numpy(block.weights)
        self._weight = weights.sum() * problem.source.count / len(block)
        self.means = weights @ to_numpy(block.y) / weights.sum() * problem.intercept
        self._products = _Products(
            replace(kernel.matrix, convert=convert),
            kernel.trend,
            _with_listed_cells(problem.validation.partitions, problem.source),
            self.means,
            problem.intercept,
        )
        self._rounding = 1e-11 if convert(weights).dtype.itemsize == 4 else 1e-13
        self._penalty = kernel.radial.gram(like(kernel.centres, block.y))
        self._sampled_gram, self._sampled_right = self._sampled(sample)
        self._fits: dict[float, tuple[Floats, Floats]] = {}
        self._held_out: dict[float, Floats] = {}

    def range(self) -> AlphaRange:
        guess = self._guess
        return AlphaRange(
            guess, 1e-4 * guess, guess, 3 * guess, 1e5 * guess, per_decade=2, tolerance=2e-3, reach=1
        )

    def held_out(self, alphas: Floats) -> Floats:
        block, errors = self._problem.source.resident.block, []
        for alpha in alphas[:, None]:
            squares = (self.predictions(alpha) - to_numpy(block.y)) ** 2
            weights = ~np.isnan(squares[..., :1]) * to_numpy(block.weights)[:, None]
            errors.append(np.nansum(weights * squares, axis=(0, 1)) / weights.sum())
        return np.array(errors)

    def predictions(self, alpha: Floats) -> Floats:
        alphas = (alpha * np.ones(len(self.means))).tolist()
        return np.stack([self._predicted(one)[..., target] for target, one in enumerate(alphas)], axis=-1)

    def path(self, alphas: Floats) -> Path:
        targets, fits = len(self.means), [self._fit(alpha) for alpha in alphas.tolist()]
        norm = np.array([(theta * self._penalised(theta)).sum(axis=0)[-targets:] for theta, _ in fits])
        objective = np.array([objective[-targets:] for _, objective in fits])
        return Path(
            alphas, (objective - alphas[:, None] * norm) / self._weight, norm, np.full(len(alphas), np.nan)
        )

    def solve(self, alpha: Floats) -> Solution:
        alphas = (alpha * np.ones(len(self.means))).tolist()
        theta = np.column_stack(
            [self._fit(one)[0][:, target - len(alphas)] for target, one in enumerate(alphas)]
        )
        return Solution(theta[:-1], self.means + theta[-1])

    def fitted(self, alpha: float, X: Array) -> Floats:
        """As (rows, splits and then the whole fit, targets)."""
        theta = self._fit(alpha)[0]
        parts = [to_numpy(self._kernel.times(X[rows], theta[:-1])) for rows in slices(X.shape[0], BLOCK_ROWS)]
        values: Floats = (np.concatenate(parts) + theta[-1]).reshape(
            X.shape[0], -1, len(self.means)
        ) + self.means
        return values

    def _predicted(self, alpha: float) -> Floats:
        if alpha not in self._held_out:
            block = self._problem.source.resident.block
            self._held_out[alpha] = held_out_layers(
                self._folds, block, lambda split, rows: self.fitted(alpha, block[rows].X)[:, split]
            )
        return self._held_out[alpha]

    def _fit(self, alpha: float) -> tuple[Floats, Floats]:
        """θ, and the objective that it reaches."""
        if alpha in self._fits:
            return self._fits[alpha]
        root = self._preconditioner(alpha)

        def solved(right: Floats) -> Floats:
            halfway = backend.solve_upper(root, like(right, root), transposed=True)
            return np.asarray(to_numpy(backend.solve_upper(root, halfway)))

        theta = solved(self._sampled_right)
        gradient, objective = self._pass(theta, alpha, with_targets=True)
        floor, direction, previous = 1e-6 * objective, 0 * theta, np.full(theta.shape[1], np.inf)
        for _ in range(MOST_STEPS):
            step = solved(gradient)
            promise = (step * gradient).sum(axis=0)
            direction, previous = promise / previous * direction - step, promise.clip(1e-300)
            pushed, curvature = self._pass(direction, alpha, with_targets=False)
            length = promise / curvature.clip(1e-300)
            theta = theta + length * direction
            gradient = gradient + length * pushed
            objective = objective - length * promise
            if (length * promise <= TOLERANCE * np.maximum(objective, floor)).all():
                self._fits[alpha] = theta, objective
                return theta, objective
        raise ConvergenceError(
            f"the kernel did not converge at α = {alpha:.3g}; raise α, or use fewer centres"
        )

    def _pass(self, theta: Floats, alpha: float, with_targets: bool) -> tuple[Floats, Floats]:
        """Half the objective's gradient, and its value."""
        products, penalised = partial(self._products, theta, with_targets), alpha * self._penalised(theta)
        pulled, squares = self._problem.source.reduce(
            products, lambda a, b: (a[0] + b[0], a[1] + b[1]), BLOCK_ROWS
        )
        return pulled + penalised, squares + (theta * penalised).sum(axis=0)

    def _penalised(self, theta: Floats) -> Floats:
        count = len(self._penalty)
        of_kernel = backend.product(like(theta[:count].T, self._penalty), self._penalty).T
        return np.vstack([to_numpy(of_kernel), theta[count:-1], 0 * theta[-1]])

    def _sampled(self, sample: Block) -> tuple[Array, Floats]:
        """ΦᵀWΦ and ΦᵀWy from the sample, in float64: the small directions are the ones that matter."""
        xp, size, count = namespace(sample.y), self._kernel.size + 1, self._kernel.centre_count
        # The centres' own rows weigh on them most, so they stand for themselves and the others for the rest.
        others = (self._problem.source.count - count) / max(len(sample) - count, 1)
        sample = replace(
            sample,
            weight=sample.weights * like(np.where(np.arange(len(sample)) < count, 1, others), sample.y),
        )
        total, right = 0.0, 0.0
        for chunk in slices(len(sample), block_rows(size, least=2000, like=sample.y)):
            part = sample[chunk]
            roots = xp.sqrt(part.weights)[:, None]
            rows = xp.empty((len(part), size), dtype=roots.dtype, device=roots.device)
            rows[:, -1:] = self._problem.intercept * roots

            def fill(strip: slice, rows: Array = rows, X: Array = part.X, roots: Array = roots) -> None:
                xp.multiply(self._kernel(X[strip]), roots[strip], out=rows[strip, :-1])

            parallel_map(fill, slices(len(part), block_rows(size, least=64, like=rows)))
            weights = self._products.weights(part)
            # A fold's start must not have seen the rows that it tests.
            right += rows.T @ (self._products.targets(part, weights.shape[1]) * weights / roots)
            total += backend.product(rows.T, rows)
        return total, to_numpy(right)

    def _preconditioner(self, alpha: float) -> Array:
        count, matrix = len(self._penalty), namespace(self._penalty).asarray(self._sampled_gram, copy=True)
        for rows in slices(count, block_rows(count, like=matrix)):
            matrix[rows, :count] += alpha * self._penalty[rows]
        # The products say nothing of directions below their rounding, so those are not stretched.
        floor = self._rounding * to_numpy(matrix.diagonal())
        floor[count:] += [*[alpha] * (len(matrix) - count - 1), not self._problem.intercept]
        return backend.cholesky(add_to_diagonal(matrix, like(floor + 1e-300, matrix)))
