"""A few columns beside one category with very many levels.

Each row has one level, so the levels' block of XᵀX is diagonal and can be eliminated. What is left for each α
is a small system: the columns' spread within the levels, plus as much of the spread between them as α leaves
over.
"""

from dataclasses import dataclass, replace

import numpy as np

from ridgekit.bases.feature_maps import LinearMap, Penalty
from ridgekit.data.sources.source import MemorySource
from ridgekit.linalg.backend import Array, Floats, add_to_diagonal
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.scaled_features import ScaledFeatures
from ridgekit.solvers.solver import AlphaRange, Path, Problem, Solution
from ridgekit.solvers.spectral import OVERWHELMING
from ridgekit.solvers.split_predictions import SplitSolver

# Of a typical level's weight. Below this, the intercept cannot be told from the sum of the levels.
SMALLEST_ALPHA = 1e-8


@dataclass(frozen=True)
class _LevelMoments:
    """Of one split's training rows, over [columns, intercept, targets]."""

    totals: Floats  # each level's weight
    means: Floats  # each level's
    within: Floats  # cross-products about those means


class LevelElimination(SplitSolver):
    def __init__(self, problem: Problem, levels: int) -> None:
        """The last `levels` features are the category's."""
        super().__init__(problem)
        block, penalty, size = self._block, problem.penalty, problem.features.size - levels
        leading = Penalty(
            penalty.factors[:size], None if penalty.standardized is None else penalty.standardized[:size]
        )
        source = MemorySource(replace(block, X=block.X[:, :size].toarray()))
        self._features = features = ScaledFeatures(
            replace(problem, source=source, features=LinearMap(size), penalty=leading)
        )
        self._means = self._weights @ block.y / self._weights.sum() * problem.intercept
        ones = np.full((len(block), 1), float(problem.intercept))
        self._table = np.hstack([features.whole(features.factor), ones, block.y - self._means])
        self._level_matrix, self._level_penalty = block.X[:, size:], penalty.factors[size:]
        self._penalty, self._size = np.append(~features.free, not problem.intercept), size + 1
        self._runs = parallel_map(self._summarised, list(self._run_weights))
        self._typical = float(np.median(self._runs[-1].totals / self._level_penalty))

    def range(self) -> AlphaRange:
        unit, typical = float(self._weights.sum() + self._features.squares.sum()), self._typical
        return AlphaRange(
            unit, 1e-6 * typical, typical / 100, 100 * typical, OVERWHELMING * unit, tolerance=1e-6, reach=2
        )

    def path(self, alphas: Floats) -> Path:
        run, errors, norms = self._runs[-1], [], []
        for theta, effects in (self._solved(run, alpha) for alpha in alphas[:, None]):
            signed = np.vstack([-theta, np.eye(theta.shape[1])])
            errors.append(
                (signed * (run.within @ signed)).sum(axis=0)
                + run.totals @ (run.means @ signed - effects) ** 2
            )
            norms.append(self._penalty @ theta**2 + self._level_penalty @ effects**2)
        return Path(
            alphas, np.array(errors) / run.totals.sum(), np.array(norms), np.full(len(alphas), np.nan)
        )

    def solve(self, alpha: Floats) -> Solution:
        (theta, effects), features = self._solved(self._runs[-1], alpha), self._features
        coef = theta[:-1] * features.factor[:, None]
        return Solution(np.vstack([coef, effects]), self._means + theta[-1] - features.shift @ coef)

    def _test_predictions(self, alphas: Floats) -> list[Floats]:
        def predicted(split: int) -> Floats:
            test = self._tests[split]
            theta, effects = (
                np.hstack(part) for part in zip(*(self._solved(self._runs[split], one) for one in alphas))
            )
            fitted = self._table[test, : self._size] @ theta + self._level_matrix[test] @ effects
            return np.asarray(fitted.reshape(len(test), len(alphas), -1).swapaxes(0, 1) + self._means)

        return parallel_map(predicted, range(len(self._tests)))

    def _summarised(self, weights: Floats) -> _LevelMoments:
        weighted: Array = self._level_matrix.T * weights
        totals = weighted.sum(axis=1)
        means = (weighted @ self._table) / np.where(totals > 0, totals, 1.0)[:, None]
        spread = self._level_matrix @ means
        spread -= self._table
        spread *= np.sqrt(weights)[:, None]
        return _LevelMoments(totals, means, spread.T @ spread)

    def _solved(self, run: _LevelMoments, alpha: Floats) -> tuple[Floats, Floats]:
        """The columns' coefficients and the levels' effects, for one α or one for each target."""
        size = self._size
        alphas = np.maximum(alpha, SMALLEST_ALPHA * self._typical) * np.ones(len(self._means))
        theta, effects = np.empty((size, len(alphas))), np.empty((len(run.totals), len(alphas)))
        for one in np.unique(alphas):
            taken, targets = run.totals / (run.totals + one * self._level_penalty), alphas == one
            between = run.means * np.sqrt(one * self._level_penalty * taken)[:, None]
            system = run.within + between.T @ between
            matrix = add_to_diagonal(system[:size, :size].copy(), one * self._penalty)
            theta[:, targets] = np.linalg.solve(matrix, system[:size, size:][:, targets])
            effects[:, targets] = taken[:, None] * (
                run.means[:, size:][:, targets] - run.means[:, :size] @ theta[:, targets]
            )
        return theta, effects
