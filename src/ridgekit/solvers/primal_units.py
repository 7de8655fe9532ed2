"""Holding out each of many groups on tall data: the residuals r of a group become (I − H)⁻¹r.

H is the group's block of the hat matrix. Groups of one size are solved together.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.data.validation import LeaveOut, Listed, Partition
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
from ridgekit.solvers.primal_fit import PrimalFit, summarise
from ridgekit.solvers.primal_folds import PrimalFolds
from ridgekit.solvers.primal_rows import Residuals
from ridgekit.solvers.solver import Problem
from ridgekit.solvers.spectral import equal_columns


class PrimalUnits:
    def __init__(self, problem: Problem, validation: LeaveOut, fit: PrimalFit) -> None:
        self._problem, self._fit = problem, fit
        self._block = problem.source.resident.block
        rows = block_rows(problem.features.size + problem.targets, least=1024)
        self._batches = [
            units[part]
            for units in validation.by_size
            for part in slices(len(units), max(rows // units.shape[1], 1))
        ]

    @property
    def fits(self) -> list[PrimalFit]:
        return []

    def held_out(self, alphas: Floats) -> Floats:
        residuals = Residuals.of(self._problem.features, self._fit, alphas, per_target=False)

        def squares(units: Indices) -> tuple[Floats, Indices]:
            left_out, lonely = self._left_out(residuals, units)
            return (left_out**2).sum(axis=2), units[lonely]

        sums, lonely = zip(*parallel_map(squares, self._batches))
        total: Floats = np.sum(sums, axis=0)
        if refits := self._refitted(lonely):
            total += refits.held_out(alphas) * refits.weight
        return total / self._fit.summary.weight

    def predictions(self, alpha: Floats) -> Floats:
        residuals = Residuals.of(self._problem.features, self._fit, alpha, per_target=len(alpha) > 1)
        predicted, roots = to_numpy(self._block.y).astype(np.float64), np.sqrt(to_numpy(self._block.weights))
        lonely = []
        for units, (left_out, alone) in zip(
            self._batches, parallel_map(partial(self._left_out, residuals), self._batches)
        ):
            predicted[units.ravel()] -= (left_out[0] / roots[units.ravel()]).T
            lonely.append(units[alone])
        if refits := self._refitted(tuple(lonely)):
            refitted = refits.predictions(alpha)
            return np.where(np.isnan(refitted), predicted, refitted)
        layers: Floats = predicted[None]
        return layers

    def _left_out(self, residuals: Residuals, units: Indices) -> tuple[Floats, Mask]:
        """Weighted held-out residuals as (alphas, targets, rows), zero for the units that need a refit."""
        block = self._block[units.ravel()]
        rotated, targets = residuals.rotated(block)
        xp, plain = namespace(rotated), join([part for _, part in residuals.in_parts(rotated, targets)])
        # The intercept is one more vector, which α does not shrink.
        vectors = join([rotated, xp.sqrt(block.weights * residuals.intercept_variance)[None]]).T
        vectors = vectors.reshape(*units.shape, -1)
        gains = np.vstack([residuals.solutions.gains, np.ones(residuals.solutions.gains.shape[1])]).T
        hat = _Hat(vectors)
        lonely = hat.nears_one(like(np.sqrt(gains), vectors), residuals.lonely)
        if lonely.any():
            hat = _Hat(vectors * like(~lonely, vectors)[:, None, None])
        for equal in equal_columns(gains.T):
            roots, chosen = like(np.sqrt(gains[equal[0]]), vectors), like(equal, vectors)
            place = (slice(None), chosen) if residuals.per_target else (chosen,)
            columns = plain[place].reshape(-1, len(block)).T.reshape(*units.shape, -1)
            plain[place] = hat.corrected(roots, columns).reshape(len(block), -1).T.reshape(plain[place].shape)
        return to_numpy(plain) * np.repeat(~lonely, units.shape[1]), lonely

    def _refitted(self, lonely: tuple[Indices, ...]) -> PrimalFolds | None:
        """Groups that alone determine a direction are held out as folds."""
        if not (units := [unit for batch in lonely for unit in batch]):
            return None
        labels = np.full(len(self._block), len(units))
        for number, rows in enumerate(units):
            labels[rows] = number
        partitions = (Partition.k_fold(Listed(labels), len(units) + 1, tested=len(units)),)
        problem = replace(self._problem, penalty=self._problem.penalty.fixed_at(self._fit.variance))
        return PrimalFolds(
            problem, partitions, summarise(problem, type(self._fit.summary), partitions), problem.penalty
        )


class _Hat:
    """H = U·diag(roots²)·Uᵀ for a stack of U, worked on U's shorter side."""

    def __init__(self, vectors: Array) -> None:
        self._vectors = vectors
        self._gram = vectors.mT @ vectors if vectors.shape[1] > vectors.shape[2] else None

    def nears_one(self, all_roots: Array, margin: float) -> Mask:
        xp = namespace(all_roots)
        traces = (self._vectors**2).sum(1) @ (all_roots**2).T
        lonely: Mask = to_numpy(traces).max(axis=1) > 0.9
        if lonely.any():
            weakest = all_roots[int(traces.sum(0).argmax())]
            lonely &= to_numpy(xp.linalg.eigvalsh(self._slack(weakest))[:, 0]) < margin
        return lonely

    def corrected(self, roots: Array, residuals: Array) -> Array:
        solve = namespace(roots).linalg.solve
        if self._gram is None:
            return solve(self._slack(roots), residuals)
        pull = solve(self._slack(roots), roots[:, None] * (self._vectors.mT @ residuals))
        return residuals + self._vectors @ (roots[:, None] * pull)

    def _slack(self, roots: Array) -> Array:
        if self._gram is None:
            return add_to_diagonal((self._vectors * -(roots**2)) @ self._vectors.mT, 1.0)
        return add_to_diagonal(self._gram * (-roots[:, None] * roots), 1.0)
