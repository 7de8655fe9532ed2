"""Holding out each of many groups on tall data: the residuals r of a group become (I − H)⁻¹r.

H is the group's block of the hat matrix. Groups of one size are solved together.
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ridgekit.linalg.backend import (
    Array,
    Floats,
    Indices,
    Mask,
    add_to_diagonal,
    join,
    like,
    namespace,
    to_numpy,
)
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.primal.fold_fits import FoldFits
from ridgekit.solvers.primal.leave_one_out import FitResiduals
from ridgekit.solvers.primal.summary_fit import PrimalFit, summarise
from ridgekit.solvers.solver import Problem
from ridgekit.solvers.spectral import equal_columns
from ridgekit.validation.splits import Folds, LeaveOut, Listed, Partition

SMALL_UNIT = 10


class LeaveGroupOut:
    def __init__(self, problem: Problem, validation: LeaveOut, fit: PrimalFit) -> None:
        self._problem, self._fit = problem, fit
        self._block = problem.source.resident.block
        rows = block_rows(problem.features.size + problem.targets, least=512)
        self._batches = [
            units[part]
            for units in validation.by_size
            for part in slices(len(units), max(rows // units.shape[1], 1))
        ]

    def held_out(self, alphas: Floats) -> Floats:
        residuals = FitResiduals(self._problem.features, self._fit, alphas, per_target=False)

        def squares(units: Indices) -> tuple[Floats, Indices]:
            left_out, high_leverage = self._left_out(residuals, units)
            return (left_out**2).sum(axis=2), units[high_leverage]

        sums, high_leverage = zip(*parallel_map(squares, self._batches))
        total: Floats = np.sum(sums, axis=0)
        if refits := self._refitted(high_leverage):
            total += refits.held_out(alphas) * refits.weight
        return total / self._fit.summary.weight

    def predictions(self, alpha: Floats) -> Floats:
        residuals = FitResiduals(self._problem.features, self._fit, alpha, per_target=len(alpha) > 1)
        predicted, roots = to_numpy(self._block.y).astype(np.float64), np.sqrt(to_numpy(self._block.weights))
        high_leverage = []
        for units, (left_out, alone) in zip(
            self._batches, parallel_map(partial(self._left_out, residuals), self._batches)
        ):
            predicted[units.ravel()] -= (left_out[0] / roots[units.ravel()]).T
            high_leverage.append(units[alone])
        if refits := self._refitted(tuple(high_leverage)):
            refitted = refits.predictions(alpha)
            return np.where(np.isnan(refitted), predicted[self._problem.reported_rows], refitted)
        return np.asarray(predicted[None, self._problem.reported_rows])

    def _left_out(self, residuals: FitResiduals, units: Indices) -> tuple[Floats, Mask]:
        """Weighted held-out residuals as (alphas, targets, rows), zero for the units that need a refit."""
        block = self._block[units.ravel()]
        rotated, targets = residuals.rotated(block)
        xp, plain = namespace(rotated), join([part for _, part in residuals.in_parts(rotated, targets)])
        # The intercept is one more vector, which α does not shrink.
        vectors = xp.empty((len(block), len(rotated) + 1), dtype=rotated.dtype, device=rotated.device)
        vectors[:, :-1], vectors[:, -1] = rotated.T, xp.sqrt(block.weights * residuals.intercept_variance)
        vectors = vectors.reshape(*units.shape, -1)
        gains = np.vstack([residuals.solutions.gains, np.ones(residuals.solutions.gains.shape[1])])
        high_leverage = _HatBlocks(vectors).nears_one(like(gains, vectors), residuals.least_slack)
        vectors[like(high_leverage, vectors)] = 0
        # As (alphas, units, rows of a unit, targets that share the α).
        columns = xp.moveaxis(plain.reshape(gains.shape[1], -1, *units.shape), 1, -1)
        left_out = to_numpy(_HatBlocks(vectors).corrected(gains, columns))
        return np.moveaxis(left_out * ~high_leverage[:, None, None], -1, 1).reshape(
            plain.shape
        ), high_leverage

    def _refitted(self, high_leverage: tuple[Indices, ...]) -> FoldFits | None:
        """Groups that alone determine a direction are held out as folds."""
        if not (units := [unit for batch in high_leverage for unit in batch]):
            return None
        labels = np.full(len(self._block), len(units))
        for number, rows in enumerate(units):
            labels[rows] = number
        partitions = (Partition.k_fold(Listed(labels), len(units) + 1, tested=len(units)),)
        problem = replace(self._problem, validation=Folds(partitions, "groups of high leverage"))
        cells = summarise(problem, type(self._fit.summary), partitions)
        return FoldFits(problem, cells, problem.penalty.fixed_at(self._fit.variance))


def _solved_together(lower: list[Array], right: list[Array]) -> list[Array]:
    """Many small positive definite systems by elimination, as LAPACK spends its time between them.

    `lower[i][j]` holds entry (i, j) of every system, for j ≤ i, and is overwritten.
    """
    for last in reversed(range(1, len(lower))):
        ratios = lower[last][:last] / lower[last][last]
        for row, ratio in enumerate(ratios):
            lower[row] -= ratio * lower[last][: row + 1]
            right[row] = right[row] - ratio * right[last]
    solved: list[Array] = []
    for row, rest in zip(lower, right):
        solved.append((rest - sum(entry * known for entry, known in zip(row, solved))) / row[-1])
    return solved


class _HatBlocks:
    """H = U·diag(gains)·Uᵀ for a stack of U, worked on U's shorter side."""

    def __init__(self, vectors: Array) -> None:
        self._vectors, self._size = vectors, vectors.shape[1]
        self._long = self._size > vectors.shape[2]

    def nears_one(self, gains: Array, margin: float) -> Mask:
        traces = (self._vectors**2).sum(1) @ gains
        high_leverage: Mask = to_numpy(traces).max(axis=1) > 0.9
        if high_leverage.any():
            suspects = _HatBlocks(self._vectors[like(high_leverage, gains)])
            slack = suspects._slack(gains[:, int(traces.sum(0).argmax())])
            high_leverage[high_leverage] = to_numpy(namespace(gains).linalg.eigvalsh(slack)[:, 0]) < margin
        return high_leverage

    def corrected(self, gains: Floats, residuals: Array) -> Array:
        xp, vectors = namespace(residuals), self._vectors
        if self._size <= SMALL_UNIT:
            # Flattening makes a copy with the units last. A product for each row then serves all α.
            by_row = xp.permute_dims(vectors, (1, 2, 0)).reshape(-1).reshape(self._size, len(gains), -1)
            lower = [like(-gains.T, by_row) @ (row * by_row[: k + 1]) for k, row in enumerate(by_row)]
            for row in lower:
                row[-1] += 1
            solved = _solved_together(lower, list(xp.permute_dims(residuals, (2, 3, 0, 1))))
            return xp.permute_dims(xp.stack(solved), (2, 3, 0, 1))
        corrected = xp.empty_like(residuals)
        for equal in equal_columns(gains):
            chosen, shared = like(equal, vectors), like(gains[:, equal[0]], vectors)
            right = xp.moveaxis(residuals[chosen], 0, 2)
            solved = self._solved(shared, right.reshape(*vectors.shape[:2], -1))
            corrected[chosen] = xp.moveaxis(solved.reshape(right.shape), 2, 0)
        return corrected

    def _solved(self, gains: Array, residuals: Array) -> Array:
        solve = namespace(gains).linalg.solve
        if not self._long:
            return solve(self._slack(gains), residuals)
        roots = gains[:, None] ** 0.5
        return residuals + self._vectors @ (
            roots * solve(self._slack(gains), roots * (self._vectors.mT @ residuals))
        )

    def _slack(self, gains: Array) -> Array:
        if not self._long:
            return add_to_diagonal((self._vectors * -gains) @ self._vectors.mT, 1.0)
        return add_to_diagonal(self._gram * -((gains[:, None] * gains) ** 0.5), 1.0)

    @cached_property
    def _gram(self) -> Array:
        return self._vectors.mT @ self._vectors
