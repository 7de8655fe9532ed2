"""Squared loss with more rows than features: one pass of moments, then one small decomposition."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgekit.data.validation import Folds, Partition
from ridgekit.linalg.backend import Floats, Indices, NotPositiveDefiniteError, to_numpy
from ridgekit.linalg.moments import Factor, Moments, Summary
from ridgekit.solvers.primal_fit import Cells, PrimalFit, pooled, summarise
from ridgekit.solvers.primal_folds import PrimalFolds
from ridgekit.solvers.primal_rows import PrimalRows
from ridgekit.solvers.primal_units import PrimalUnits
from ridgekit.solvers.solver import Covariance, Path, Problem, Range, Solution
from ridgekit.solvers.spectral import LARGEST_COVARIANCE, noise_variance, spectral_range

# Moments give way to a QR factor past this growth of rounding. Least squares is held to more digits.
CONDITION_LIMIT, LEAST_SQUARES_LIMIT = 1e9, 1e4
# An error this small beside the target's variance has lost too many digits as a difference of moments.
CANCELLED = 1e-8
# Near interpolation, the training error is such a difference, and falls as the square of the freedom left.
LEAST_FREEDOM = CANCELLED**0.5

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


@dataclass(frozen=True)
class _State:
    whole: PrimalFit
    held_out: PrimalFolds | PrimalRows | PrimalUnits


class Primal:
    def __init__(self, problem: Problem, summaries: Summaries | None = None) -> None:
        self._problem, self._summaries = problem, summaries or shared_summaries(problem)
        self._state = self._built(Moments if problem.penalty.root is None else Factor)
        self._accurate_from = np.inf

    def range(self) -> Range:
        try:
            return self._found_range()
        except NotPositiveDefiniteError:
            self._state = self._built(Factor)
            return self._found_range()

    def held_out(self, alphas: Floats) -> Floats:
        state = self._accurate_at(alphas)
        if isinstance(state.held_out, PrimalRows):
            return state.held_out.held_out(alphas, self._likeliest(alphas, state.held_out.room))
        errors = state.held_out.held_out(alphas)
        if isinstance(state.held_out, PrimalFolds) and self._cancelled(errors * state.whole.summary.weight):
            return self.held_out(alphas)
        return errors

    def predictions(self, alpha: Floats) -> Floats:
        return self._accurate_at(alpha).held_out.predictions(alpha)

    def path(self, alphas: Floats) -> Path:
        self._accurate_at(alphas)
        return self._path(alphas)

    def solve(self, alpha: Floats) -> Solution:
        fit = self._accurate_at(alpha).whole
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
        solutions = self._accurate_at(alphas).whole.spectrum.at(alphas)
        coef: Floats = to_numpy(solutions.vectors @ solutions.shrunk())
        return coef

    def _likeliest(self, alphas: Floats, count: int) -> Indices:
        if count >= len(alphas) or not count:
            return np.arange(min(count, len(alphas)))
        return np.sort(np.argsort(self._path(alphas).gcv().mean(axis=1))[:count])

    def _built(self, kind: type[Summary]) -> _State:
        problem, partitions, size = self._problem, partitions_of(self._problem), self._problem.features.size
        cells = {
            key: part if len(part.x_mean) == size else part.leading(size)
            for key, part in self._summaries(kind).items()
        }
        summary = pooled(cells, 0, np.ones(len(partitions[0].tested_by) if partitions else 1))
        assert summary is not None
        whole = PrimalFit(summary, problem.penalty, problem.intercept)
        if isinstance(problem.validation, Folds):
            penalty = problem.penalty if problem.rescale_folds else problem.penalty.fixed_at(whole.variance)
            return _State(whole, PrimalFolds(problem, partitions, cells, penalty))
        if problem.validation.units is None:
            return _State(whole, PrimalRows(problem, whole))
        return _State(whole, PrimalUnits(problem, problem.validation, whole))

    def _accurate_at(self, alphas: Floats) -> _State:
        # A stronger penalty is never worse conditioned.
        if isinstance(self._state.whole.summary, Moments) and (weakest := alphas.min()) < self._accurate_from:
            self._state = self._state if self._moments_suffice(alphas) else self._built(Factor)
            self._accurate_from = weakest
        return self._state

    def _moments_suffice(self, alphas: Floats) -> bool:
        limits = np.where(alphas > 0, CONDITION_LIMIT, LEAST_SQUARES_LIMIT)
        fits = [self._state.whole, *self._state.held_out.fits]
        try:
            return all((fit.spectrum.at(alphas).condition <= limits).all() for fit in fits)
        except NotPositiveDefiniteError:
            return False

    def _cancelled(self, squared_errors: Floats) -> bool:
        """Whether errors from moments are mostly rounding. If so, moves on to a factor."""
        summary = self._state.whole.summary
        if (
            isinstance(summary, Factor)
            or not (squared_errors < CANCELLED * to_numpy(summary.y_squares)).any()
        ):
            return False
        self._state = self._built(Factor)
        return True

    def _found_range(self) -> Range:
        whole = self._state.whole
        floor = 2 * whole.spectrum.span()[1] / CONDITION_LIMIT if self._problem.penalty.alike else 0.0
        return spectral_range(whole.spectrum, whole.trace, self._path, self._problem.validation, floor)

    def _path(self, alphas: Floats) -> Path:
        fit = self._state.whole
        summary, solutions = fit.summary, fit.spectrum.at(alphas)
        gains = solutions.gains
        explained = solutions.weighted_energy(gains * (2 - solutions.gram[:, None] * gains))
        train_error = np.maximum(to_numpy(summary.y_squares) - explained, 0) / summary.weight
        norm = solutions.weighted_energy(solutions.penalty[:, None] * gains**2)

        def complexity() -> tuple[Floats, int]:
            penalised = fit.diagonal[fit.live & (fit.diagonal > 0)]
            prior = np.log(penalised).sum() + len(penalised) * np.log(np.maximum(alphas, 1e-300))
            return solutions.log_det - prior, fit.intercept + int(fit.live.sum()) - len(penalised)

        rows, weight = summary.count, summary.weight
        return Path(
            alphas, train_error, norm, solutions.df, rows, weight, fit.intercept, complexity, LEAST_FREEDOM
        )
