"""Squared loss with more rows than features: one pass of moments, then one small decomposition."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ridgekit.linalg.backend import Floats, NotPositiveDefiniteError, to_numpy
from ridgekit.linalg.moments import Factor, Moments, Summary
from ridgekit.solvers.primal.fold_fits import FoldFits
from ridgekit.solvers.primal.leave_group_out import LeaveGroupOut
from ridgekit.solvers.primal.leave_one_out import LeaveOneOut
from ridgekit.solvers.primal.summary_fit import CANCELLED, Cells, PrimalFit, pooled, summarise
from ridgekit.solvers.solver import AlphaRange, Covariance, Path, Problem, Solution, Solver
from ridgekit.solvers.spectral import LARGEST_COVARIANCE, noise_variance, spectral_range
from ridgekit.validation.splits import Folds, LeaveOut, Partition

# Moments give way to a QR factor past this growth of rounding. Least squares is held to more digits.
CONDITION_LIMIT, LEAST_SQUARES_LIMIT = 1e9, 1e4

Summaries = Callable[[type[Summary]], Cells]


def partitions_of(problem: Problem) -> tuple[Partition, ...]:
    return problem.validation.partitions if isinstance(problem.validation, Folds) else ()


def shared_summaries(problem: Problem) -> Summaries:
    """Summaries that also serve any problem whose features are a leading part of this one's."""
    made: dict[type[Summary], Cells] = {}

    def summaries(kind: type[Summary]) -> Cells:
        if kind not in made:
            made[kind] = summarise(problem, kind, partitions_of(problem))
        return made[kind]

    return summaries


class Primal(Solver):
    """Starts from moments, and moves on to a QR factor once those have lost too many digits."""

    def __init__(self, problem: Problem, summaries: Summaries | None = None) -> None:
        self._problem, self._summaries = problem, summaries or shared_summaries(problem)
        self._accurate_from = np.inf
        self._build(Moments if problem.penalty.root is None else Factor)

    def range(self) -> AlphaRange:
        try:
            return self._found_range()
        except NotPositiveDefiniteError:
            self._build(Factor)
            return self._found_range()

    def held_out(self, alphas: Floats) -> Floats:
        self._make_accurate(alphas)
        errors = self._holdout.held_out(alphas)
        if isinstance(self._holdout, FoldFits) and self._cancelled(errors * self._whole.summary.weight):
            return self.held_out(alphas)
        return errors

    def predictions(self, alpha: Floats) -> Floats:
        self._make_accurate(alpha)
        return self._holdout.predictions(alpha)

    def path(self, alphas: Floats) -> Path:
        self._make_accurate(alphas)
        return self._whole.path(alphas)

    def solve(self, alpha: Floats) -> Solution:
        self._make_accurate(alpha)
        fit = self._whole
        summary, solutions, coef = fit.summary, fit.spectrum.at(alpha), fit.coef(alpha)
        squared_error = to_numpy(summary.squared_error(coef, summary))
        if self._cancelled(squared_error):
            return self.solve(alpha)
        intercept = to_numpy(summary.y_mean - summary.x_mean @ coef)
        noise = noise_variance(squared_error, summary.count, solutions.df + fit.intercept)
        if len(solutions.gram) * (len(coef) + len(alpha)) > LARGEST_COVARIANCE:
            return Solution(to_numpy(coef), intercept, noise=noise)
        # Least squares says nothing of directions that the data lack.
        gains = solutions.gains * ((solutions.gram > 0)[:, None] | (alpha > 0))
        covariance = Covariance(
            to_numpy(solutions.vectors), gains, to_numpy(summary.x_mean), fit.intercept_variance
        )
        return Solution(to_numpy(coef), intercept, covariance, noise, summary=fit.centred)

    def coefficients(self, alphas: Floats) -> Floats:
        self._make_accurate(alphas)
        solutions = self._whole.spectrum.at(alphas)
        coef: Floats = to_numpy(solutions.vectors @ solutions.shrunk())
        return coef

    def _build(self, kind: type[Summary]) -> None:
        problem, partitions, size = self._problem, partitions_of(self._problem), self._problem.features.size
        cells = {key: part.leading(size) for key, part in self._summaries(kind).items()}
        summary = pooled(cells, 0, np.ones(len(partitions[0].tested_by) if partitions else 1))
        assert summary is not None
        self._whole = whole = PrimalFit(summary, problem.penalty, problem.intercept)
        self._holdout: FoldFits | LeaveOneOut | LeaveGroupOut
        if isinstance(problem.validation, Folds):
            penalty = problem.penalty if problem.rescale_folds else problem.penalty.fixed_at(whole.variance)
            self._holdout = FoldFits(problem, cells, penalty)
        elif problem.validation.units is None:
            self._holdout = LeaveOneOut(problem, whole)
        else:
            self._holdout = LeaveGroupOut(problem, problem.validation, whole)

    def _make_accurate(self, alphas: Floats) -> None:
        # A stronger penalty is never worse conditioned.
        if isinstance(self._whole.summary, Moments) and alphas.min() < self._accurate_from:
            if not self._moments_suffice(alphas):
                self._build(Factor)
            self._accurate_from = alphas.min()

    def _moments_suffice(self, alphas: Floats) -> bool:
        limits = np.where(alphas > 0, CONDITION_LIMIT, LEAST_SQUARES_LIMIT)
        fits = [self._whole, *(self._holdout.fits if isinstance(self._holdout, FoldFits) else ())]
        try:
            return all((fit.spectrum.at(alphas).condition <= limits).all() for fit in fits)
        except NotPositiveDefiniteError:
            return False

    def _cancelled(self, squared_errors: Floats) -> bool:
        """Whether errors from moments are mostly rounding. If so, moves on to a factor."""
        summary = self._whole.summary
        if (
            isinstance(summary, Factor)
            or not (squared_errors < CANCELLED * to_numpy(summary.y_squares)).any()
        ):
            return False
        self._build(Factor)
        return True

    def _found_range(self) -> AlphaRange:
        whole = self._whole
        by_moments = 2 * whole.spectrum.span()[1] / CONDITION_LIMIT
        floor = by_moments * (100 if self._problem.coarse else self._problem.penalty.alike)
        found = spectral_range(whole.spectrum, whole.trace, whole.path, self._problem.validation, floor)
        if found.first >= 10 * by_moments:
            return found
        # Folds give no guesses of their own, but GCV shows just as well whether a tiny α is promising.
        guesses = found.guesses
        if isinstance(self._problem.validation, Folds):
            guesses = spectral_range(whole.spectrum, whole.trace, whole.path, LeaveOut(), floor).guesses
        if guesses is None or guesses.min() < 100 * by_moments:
            return found
        # A factor takes many times as long, so do not start at an α that needs one and promises nothing.
        return replace(found, first=max(found.first, 10 * by_moments))
