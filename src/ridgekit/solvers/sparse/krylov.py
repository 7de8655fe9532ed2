"""Sparse features too many for either Gram matrix. XᵀX + αI has one Krylov space for every α.

So one Lanczos run for each fold serves them all, and the runs advance together, as the columns of one
product.
"""

from functools import cached_property

import numpy as np

from ridgekit.errors import ConvergenceError, RidgekitError, TooLargeError
from ridgekit.linalg.backend import Floats, row_squares
from ridgekit.linalg.memory import slices
from ridgekit.linalg.threads import parallel_map, thread_count
from ridgekit.solvers.scaled_features import ScaledFeatures
from ridgekit.solvers.solver import AlphaRange, Path, Problem, Solution
from ridgekit.solvers.spectral import OVERWHELMING
from ridgekit.solvers.split_predictions import SplitSolver

# The bound on the error of the fitted values, as a share of the target's spread.
TOLERANCE, ROUGH_TOLERANCE = 1e-8, 3e-3
USUAL_STEPS, MOST_STEPS = 500, 3000
SMALLEST_ALPHA, GRADED = 1e-10, 1e3
# With this many entries in a column, a step costs more than keeping its vector orthogonal to the rest.
LONG_COLUMN, STEPS_IN_BLOCK = 100, 16


class _Span:
    """The vectors of every run so far, which on a tall table take less room than their values on its rows.

    Rounding brings the directions of large columns back again and again, which can triple the steps.
    """

    def __init__(self) -> None:
        self._blocks: list[Floats] = []  # (runs, targets, steps, features)
        self._count = 0

    def add(self, vector: Floats) -> None:
        if not (place := self._count % STEPS_IN_BLOCK):
            self._blocks.append(np.zeros((*vector.shape[1:], STEPS_IN_BLOCK, len(vector))))
        self._blocks[-1][:, :, place] = np.moveaxis(vector, 0, -1)
        self._count += 1

    def remove_from(self, vector: Floats) -> None:
        rest = np.moveaxis(vector, 0, -1)[:, :, None].copy()
        for block in self._blocks:
            rest -= (rest @ block.swapaxes(-1, -2)) @ block
        vector[:] = np.moveaxis(rest[:, :, 0], -1, 0)

    def combined(self, run: int, steps: Floats) -> Floats:
        """From `steps` as (targets, alphas, steps) to coefficients as (targets, alphas, features)."""
        parts = zip(slices(steps.shape[-1], STEPS_IN_BLOCK), self._blocks)
        return np.asarray(
            sum(steps[..., part] @ block[run, :, : part.stop - part.start] for part, block in parts)
        )


class Krylov(SplitSolver):
    """Runs are laid out as (splits + the whole fit, targets)."""

    def __init__(self, problem: Problem, rough: bool = False) -> None:
        """A `rough` fit is close enough to be one part of a blend."""
        super().__init__(problem)
        self._tolerance = ROUGH_TOLERANCE if rough else TOLERANCE
        self._features = ScaledFeatures(problem)
        features, block = self._features, self._features.block
        if features.free.any():
            raise RidgekitError(
                "at this size every feature needs a penalty; use a small factor in place of 0"
            )
        matrix = features.whole(features.factor)
        self._row_blocks = [
            (rows, matrix[rows]) for rows in slices(len(block), -(-len(block) // thread_count()))
        ]
        self._size, self._train = float(features.squares.sum()) or 1.0, self._run_weights.T[..., None]
        self._shares = self._train / self._train.sum(axis=0) * problem.intercept
        self._means = (self._shares * block.y[:, None]).sum(axis=0)
        centred = block.y[:, None] - self._means
        self._spread = (self._train * centred**2).sum(axis=0)
        self._vector = self._transposed_product(self._train * centred)
        self._previous = np.zeros_like(self._vector)
        self._diagonal: list[Floats] = []
        self._lengths = [self._normalise()]  # of the right-hand side, then the off-diagonal
        self._tested: list[list[Floats]] = []  # without a span: each step's values on each split's test rows
        self._basis: list[Floats] = []  # the whole fit's vectors
        self._weakest = np.inf  # the least α that has converged
        span_bytes, basis_bytes = self._vector.nbytes, self._vector[:, -1].nbytes
        tested_bytes = 8 * sum(map(len, self._tests)) * problem.targets
        is_tall = matrix.shape[1] <= min(len(block) / 2, matrix.nnz / LONG_COLUMN)
        spanned = is_tall and (span_bytes <= tested_bytes or problem.budget.allows(USUAL_STEPS * span_bytes))
        self._span = _Span() if spanned else None
        self._step_bytes = basis_bytes + (span_bytes if spanned else tested_bytes)

    def range(self) -> AlphaRange:
        typical = self._size / min(len(self._features.block), self._problem.features.size)
        # Where a few large columns set that, the small ones still need an α of their own scale.
        squares = self._features.squares
        small = float(np.quantile(squares[squares > 0], 0.1)) if squares.any() else typical
        scale = small if typical > GRADED * small else typical
        lowest = max(1e-4 * scale, SMALLEST_ALPHA * self._size)
        first = max(scale / 10, lowest)
        return AlphaRange(self._size, lowest, first, 1e3 * typical, OVERWHELMING * self._size, reach=2)

    def held_out(self, alphas: Floats) -> Floats:
        """An α that takes too many steps is ruled out, as long as a stronger one serves."""
        errors = np.full((len(alphas), self._problem.targets), np.inf)
        for weakest in np.sort(alphas):
            try:
                errors[alphas >= weakest] = super().held_out(alphas[alphas >= weakest])
            except (ConvergenceError, TooLargeError):
                if weakest == alphas.max() and self._weakest == np.inf:
                    raise
            else:
                self._weakest = min(self._weakest, weakest)
                break
        return errors

    def path(self, alphas: Floats) -> Path:
        reached = np.maximum(alphas, self._weakest)
        steps = self._steps(reached[:, None])[:, :, -1]
        steps[:, reached > alphas] = np.nan
        norm, weight = (steps**2).sum(axis=0), self._weights.sum()
        squared_error = self._spread[-1] - self._lengths[0][-1] * steps[0] - alphas[:, None] * norm
        return Path(alphas, squared_error.clip(0) / weight, norm, np.full(len(alphas), np.nan))

    def solve(self, alpha: Floats) -> Solution:
        steps, features = self._steps(alpha[None])[:, 0, -1], self._features
        coef = sum(vector * step for vector, step in zip(self._basis, steps)) * features.factor[:, None]
        return Solution(coef, self._means[-1] - features.centre @ coef)

    def _test_predictions(self, alphas: Floats) -> list[Floats]:
        steps = self._steps(alphas)
        return [
            self._test_values(split, steps[:, :, split].T).transpose(1, 2, 0) + self._means[split]
            for split in range(len(self._tests))
        ]

    def _test_values(self, split: int, steps: Floats) -> Floats:
        """From `steps` as (targets, alphas, steps) to centred values as (targets, alphas, test rows)."""
        if self._span is None:
            return steps @ np.stack([tested[split].T for tested in self._tested[: steps.shape[-1]]], axis=1)
        features, coef = self._features, self._span.combined(split, steps)
        values = features.matrix[self._tests[split]] @ (coef * features.factor).reshape(-1, coef.shape[-1]).T
        return np.asarray(values.T.reshape(*coef.shape[:2], -1) - coef @ self._centres[:, [split]])

    @cached_property
    def _centres(self) -> Floats:
        """The features' means in each run."""
        return self._transposed_product(self._shares)[..., 0]

    def _steps(self, alphas: Floats) -> Floats:
        """Solves (T + αI)z = ‖b‖e₁, running on until each α has converged.

        Gives (steps, alphas, runs, targets).
        """
        shifts = np.maximum(alphas, SMALLEST_ALPHA * self._size)[:, None]
        # ‖residual‖²/α bounds the squared error of the fitted values.
        goal = self._tolerance * np.sqrt(shifts * self._spread)
        pivots: list[Floats] = []
        rights = [self._lengths[0] * np.ones_like(shifts)]
        while not pivots or (np.abs(rights[-1]) > goal).any():
            step = len(pivots)
            if step == len(self._diagonal):
                self._advance(float(shifts.min()))
            pivots.append(
                self._diagonal[step] + shifts - (self._lengths[step] ** 2 / pivots[-1] if step else 0)
            )
            rights.append(-self._lengths[step + 1] * rights[-1] / pivots[-1])
        solution = [np.zeros_like(rights[0])]
        for step in reversed(range(len(pivots))):
            solution.append((rights[step] - self._lengths[step + 1] * solution[-1]) / pivots[step])
        return np.stack(solution[:0:-1])

    def _advance(self, alpha: float) -> None:
        steps = len(self._diagonal) + 1
        if steps > MOST_STEPS:
            raise ConvergenceError(
                f"α = {alpha:.3g} did not converge in {MOST_STEPS:,} steps; standardize, or raise α"
            )
        self._problem.budget.require(
            steps * self._step_bytes, f"The search down to α = {alpha:.3g}", "list larger alphas"
        )
        flat = self._vector.reshape(len(self._vector), -1)
        values = np.concatenate(parallel_map(lambda part: part[1] @ flat, self._row_blocks)).reshape(
            -1, *self._means.shape
        )
        values -= np.einsum("ir,irt->rt", self._shares[..., 0], values)
        if self._span is None:
            self._tested.append([values[test, split] for split, test in enumerate(self._tests)])
        self._basis.append(self._vector[:, -1].copy())
        values *= self._train
        following = self._transposed_product(values)
        following -= np.multiply(self._previous, self._lengths[-1], out=self._previous)
        self._diagonal.append(np.einsum("jrt,jrt->rt", following, self._vector))
        following -= np.multiply(self._vector, self._diagonal[-1], out=self._previous)
        if self._span is not None:
            self._span.add(self._vector)
            self._span.remove_from(following)
        self._previous, self._vector = self._vector, following
        self._lengths.append(self._normalise())

    def _transposed_product(self, values: Floats) -> Floats:
        flat = values.reshape(len(values), -1)
        first, *rest = parallel_map(lambda part: part[1].T @ flat[part[0]], self._row_blocks)
        for part in rest:
            first += part
        product: Floats = first.reshape(-1, *values.shape[1:])
        return product

    def _normalise(self) -> Floats:
        lengths: Floats = np.sqrt(row_squares(np.moveaxis(self._vector, 0, -1)))
        self._vector /= np.where(lengths > 0, lengths, 1.0)
        return lengths
