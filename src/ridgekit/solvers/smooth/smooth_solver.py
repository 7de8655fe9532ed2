"""Any smooth loss or penalty: one minimisation for each α, started from the nearest one so far.

Leave-one-out is approximated by a Newton step from the solution. Folds are refitted.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.errors import ConvergenceError
from ridgekit.linalg.backend import Array, Floats, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.losses.loss import Loss
from ridgekit.solvers.alpha_cache import AlphaCache
from ridgekit.solvers.smooth import newton
from ridgekit.solvers.smooth.coordinates import Coordinates
from ridgekit.solvers.smooth.gradient_descent import GradientDescent
from ridgekit.solvers.smooth.hessian import Form, InverseHessian
from ridgekit.solvers.smooth.newton import Newton
from ridgekit.solvers.smooth.objective import Objective, Regulariser, scores_of
from ridgekit.solvers.solver import AlphaRange, Path, Problem, Solution, Solver
from ridgekit.solvers.split_predictions import held_out_layers, splits_of
from ridgekit.validation.splits import Folds, Partition

# A gain in held-out loss below this share is not worth another minimisation.
TOLERANCE = 1e-4
# Without an exact Hessian each digit costs many steps, so only the final fit gets more than these.
ROUGH_TOLERANCE, QUICK_TOLERANCE = 1e-8, 1e-6

LeftOut = Callable[[Block], tuple[Array, Array]]


@dataclass
class _Minimum:
    theta: Floats
    history: Floats | None = None
    converged: bool = True
    inverse: InverseHessian | None = None
    splits: list[Floats] = field(default_factory=list)


class SmoothSolver(Solver):
    def __init__(
        self,
        problem: Problem,
        loss: Loss,
        coordinates: Coordinates,
        regulariser: Regulariser,
        method: GradientDescent | Form,
        constants: Floats,
        shares: Floats | float = 1.0,
        relative: bool = False,
        searched_splits: int | None = None,
    ) -> None:
        """`constants` are the best scores without features, where Newton's method starts.

        `shares` bring the targets' losses to one size, so that each is minimised to the same digits. With
        `relative`, an α is multiplied by `alpha_units`, which follow each target's curvature. With
        `searched_splits`, α is judged by only so many splits, and to fewer digits. All of them predict.
        """
        self._problem, self._coordinates, self._searched_splits = problem, coordinates, searched_splits
        design = problem.source.changed(coordinates)
        self._objective = Objective(design, loss, regulariser, np.zeros(1), shares=shares)
        if method == "diagonal":
            self._objective = self._objective.with_sparse_rows_cut()
        self._start = np.zeros((len(coordinates.penalty), problem.targets))
        self._start[-1] += constants * (problem.intercept and not isinstance(method, GradientDescent))
        losses, self._weight = self._objective.losses(self._start)
        self._null_loss = abs(float((shares * losses).sum()))
        curvatures = self._typical_curvatures(constants)
        self._curvature = float(np.exp(np.log(curvatures).mean()))
        self.alpha_units = curvatures / self._curvature if relative else np.ones(1)
        exact = method == "joint" or (method == "blocks" and not loss.couples_targets)
        typical = 2 * np.outer(coordinates.squares, curvatures)
        self._method = method if isinstance(method, GradientDescent) else Newton(method, exact, typical)
        self._fits = AlphaCache[_Minimum]()
        self._constants, self._any_solved = constants, False
        self._rough = isinstance(self._method, Newton) and not exact and isinstance(problem.validation, Folds)

    def range(self) -> AlphaRange:
        squares, penalty = self._coordinates.squares, self._coordinates.penalty
        present = (squares > 0) & (penalty > 0)
        spectrum = self._curvature * (squares[present] / penalty[present] if present.any() else np.ones(1))
        # Where each direction is as uncertain as a few rows make it: near the best α of many tables.
        start = float(np.sum(spectrum) / self._problem.source.count / min(len(spectrum), 10))
        unit, least, given = float(spectrum.sum()), float(spectrum.min()), self._problem.penalty
        # Separable classes gain without end as α falls. A precise quantity needs a far weaker one than they.
        lowest = min(1e-3 * least, 1e-4 * start) * (1.0 if self._objective.loss.for_classes else 1e-4)
        if given.alike:
            # Features that share a scale have a tail of directions that mean nothing.
            lowest = max(lowest, 1e-7 * start)
        # Each scale among the features may give the error a dip of its own, so all of them are visited.
        graded = not given.alike and (given.standardized is None or np.ptp(given.factors) > 0)
        first, last = (min(start, least / 10), max(30 * start, unit)) if graded else (start, 30 * start)
        # A search on a few quick folds cannot tell a finer gain.
        tolerance = 10 * TOLERANCE if self._searched_splits else TOLERANCE
        return AlphaRange(unit, lowest, first, last, 1e4 * unit, None, 1, tolerance, reach=1, settled=least)

    def held_out(self, alphas: Floats) -> Floats:
        """An α at which Newton's method fails is ruled out, as long as another one serves."""
        errors = np.full((len(alphas), self._problem.targets), np.inf)
        # Strong penalties converge fastest, and give the others their start.
        for number in np.argsort(-alphas):
            try:
                errors[number], self._any_solved = self._held_out(alphas[[number]]), True
            except ConvergenceError:
                if not self._any_solved or isinstance(self._method, GradientDescent):
                    raise
                self._fits.forget(alphas[[number]])
        return np.asarray(errors * self._columns_per_loss)

    def predictions(self, alpha: Floats) -> Floats:
        source, validation = self._objective.source.resident, self._problem.validation
        if not isinstance(validation, Folds):
            parts = source.map(self._left_out(alpha), self._rows)
            return np.stack([np.concatenate([to_numpy(scores) for scores, _ in parts])])
        thetas, block = self._split_fits(alpha), source.block
        return held_out_layers(
            validation, block, lambda split, rows: to_numpy(scores_of(block, thetas[split]))[rows]
        )

    def path(self, alphas: Floats) -> Path:
        fits, objective = self._known(alphas), self._objective
        errors, norms = np.full((2, len(alphas), self._problem.targets), np.nan)
        df = np.full(len(alphas), np.nan)
        for number, fit in fits.items():
            errors[number] = objective.losses(fit.theta)[0]
            norms[number] = objective.regulariser.value(fit.theta)
            df[number] = fit.inverse.df - self._problem.intercept if fit.inverse else np.nan
        return Path(alphas, errors * self._columns_per_loss / self._weight, norms, df)

    def coefficients(self, alphas: Floats) -> Floats:
        coef = np.full((len(alphas), self._problem.features.size, self._problem.targets), np.nan)
        for number, fit in self._known(alphas).items():
            coef[number] = self._coordinates.solution(fit.theta).coef
        return coef

    def solve(self, alpha: Floats) -> Solution:
        fit, loss = self._fit(alpha), self._objective.loss
        if self._rough:
            fit = self._minimised(self._at(alpha), fit.theta, final=True)
        theta = fit.theta.copy()
        if loss.couples_targets:
            # What is added to every class changes nothing, and no penalty holds it at 0 in a free direction.
            free = self._coordinates.penalty == 0
            theta[free] -= theta[free].mean(axis=1, keepdims=True)
        return replace(self._coordinates.solution(theta), history=fit.history, converged=fit.converged)

    @property
    def _rows(self) -> int:
        return block_rows(self._start.size, least=512)

    @property
    def _columns_per_loss(self) -> int:
        """The classes of one row share its loss, so that their mean has to be that loss."""
        return self._problem.targets if self._objective.loss.couples_targets else 1

    def _at(self, alpha: Floats) -> Objective:
        return replace(self._objective, alpha=alpha * self.alpha_units)

    def _known(self, alphas: Floats) -> dict[int, _Minimum]:
        return {
            number: fit for number, alpha in enumerate(alphas[:, None]) if (fit := self._fits.known(alpha))
        }

    def _left_out(self, alpha: Floats) -> LeftOut:
        return partial(
            self._inverse(alpha).left_out, self._objective.loss, self._fit(alpha).theta, self._constants
        )

    def _held_out(self, alpha: Floats) -> Floats:
        objective, validation = self._objective, self._problem.validation
        if not isinstance(validation, Folds):
            terms = partial(_left_out_loss, self._left_out(alpha), objective.loss)
            losses, unjudged = objective.summed(terms, 4 * self._start.size)
            if unjudged.max() > self._weight / 2:
                raise ConvergenceError(
                    f"at α = {alpha.min():.3g} the fit passes through the rows; raise α, or use folds"
                )
            return losses / self._weight
        tested = [
            replace(objective, counts=partial(_tested, *split)).losses(theta)
            for split, theta in zip(self._splits(), self._split_fits(alpha, self._searched_splits))
        ]
        return np.asarray(sum(losses for losses, _ in tested) / sum(weight for _, weight in tested))

    def _fit(self, alpha: Floats) -> _Minimum:
        return self._fits.get(alpha, self._warm_started)

    def _warm_started(self, alpha: Floats) -> _Minimum:
        start = next((fit.theta for fit in self._fits.nearest(alpha)), self._start)
        return self._minimised(self._at(alpha), start)

    def _inverse(self, alpha: Floats) -> InverseHessian:
        fit = self._fit(alpha)
        assert isinstance(self._method, Newton)
        fit.inverse = fit.inverse or self._method.renewed(self._at(alpha), fit.theta)
        return fit.inverse

    def _split_fits(self, alpha: Floats, count: int | None = None) -> list[Floats]:
        """Those of the first `count` splits."""
        fit = self._fit(alpha)
        for number, split in list(enumerate(self._splits()))[len(fit.splits) : count]:
            start = fit.theta
            if self._rough or 2 * self._problem.features.size > self._problem.source.count:
                # A fit that stops early, or in a flat valley, remembers test rows that its start has seen.
                blind = (one.splits[number] for one in self._fits.nearest(alpha) if number < len(one.splits))
                start = next(blind, self._start)
            objective = self._at(alpha).counting(partial(_trained, *split))
            fit.splits.append(self._minimised(objective, start).theta)
        return fit.splits[:count]

    def _splits(self) -> list[tuple[Partition, int]]:
        assert isinstance(self._problem.validation, Folds)
        return splits_of(self._problem.validation)

    def _minimised(self, objective: Objective, start: Floats, final: bool = False) -> _Minimum:
        if isinstance(self._method, GradientDescent):
            return _Minimum(*self._method.descend(objective, self._start))
        rough = QUICK_TOLERANCE if self._searched_splits else ROUGH_TOLERANCE
        tolerance = rough if self._rough and not final else newton.TOLERANCE
        theta = self._method.minimum(objective, start, tolerance, floor=1e-8 * self._null_loss)
        unbounded = self._objective.loss.for_classes and not objective.alpha.any()
        if unbounded and objective.counts is None and objective(theta)[0] < 1e-10 * self._null_loss:
            raise ConvergenceError(
                "the classes are separable, so at α = 0 no coefficients are best; use α > 0"
            )
        return _Minimum(theta)

    def _typical_curvatures(self, constants: Floats) -> Floats:
        """Half the loss's mean curvature, for each target: 1 for the squared loss."""
        block, loss = self._problem.source.resident.sample(5000, 0), self._objective.loss
        y, weights = to_numpy(block.y).astype(np.float64), to_numpy(block.weights)
        curvatures = loss.typical_curvatures(y, block.with_offset(constants), weights)
        if self._objective.loss.for_classes:
            curvatures = np.full(len(curvatures), curvatures.mean())
        return np.where(curvatures > 0, curvatures / 2, 1.0)


def _trained(partition: Partition, split: int, block: Block) -> Floats:
    counts: Floats = partition.train[split][partition.cells(block)]
    return counts


def _tested(partition: Partition, split: int, block: Block) -> Floats:
    return np.asarray(partition.tested_by == split, dtype=np.float64)[partition.cells(block)]


def _left_out_loss(left_out: LeftOut, loss: Loss, block: Block, weights: Array) -> list[Array]:
    scores, unjudged = left_out(block)
    return [weights[:, 0] @ loss.value(block.y, scores), weights[:, 0] @ unjudged]
