"""The path along α. Each α is fitted to every split and to all rows, starting from the nearest so far.

Those fits are the runs. The last run is the one on all rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.errors import ConvergenceError
from ridgekit.linalg.backend import Floats, Indices, double, like, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.solvers.solver import AlphaRange, Path, Problem, Solution, Solver
from ridgekit.solvers.split_predictions import held_out_layers
from ridgekit.validation.splits import Folds

PER_DECADE, RIDGE_PER_DECADE = 16, 2
# A gain in held-out loss below this share is not worth more fits.
TOLERANCE = 1e-4
# With more columns than rows, a far start lets in many columns that then have to leave again.
LONGEST_STRIDE, MOST_STRIDES = 2.0, 20
# An α at which only the unpenalised coefficients are left.
ENDLESS = 1e150


@dataclass(frozen=True)
class Runs:
    """The runs at one α. Only the coefficients that some run uses are kept."""

    used: Indices
    theta: Floats  # (runs, used)
    losses: Floats  # (runs, targets): summed over each split's test rows, and at last over all rows
    weights: Floats  # of those rows
    steepest: float  # the lasso's α at which a further coefficient would leave 0

    @classmethod
    def of(cls, theta: Floats, losses: Floats, weights: Floats, steepest: float) -> "Runs":
        used = np.flatnonzero(theta.any(axis=0))
        return cls(used, theta[:, used], losses, weights, steepest)

    def whole(self, size: int) -> Floats:
        theta = np.zeros((len(self.theta), size))
        theta[:, self.used] = self.theta
        return theta


class Fitter(ABC):
    """Fits one target, or the classes of a softmax."""

    is_wide = False

    @property
    @abstractmethod
    def curvature(self) -> float:
        """The ridge α that halves a typical coefficient. It is known after the first fit."""

    @abstractmethod
    def fit(self, alpha: float, ratio: float, start: Runs | None, final: bool = False) -> Runs:
        """A `final` fit is taken to full precision."""

    @abstractmethod
    def solution(self, runs: Runs, run: int) -> Solution: ...

    @abstractmethod
    def norms(self, runs: Runs, ratio: float) -> Floats:
        """Each target's penalty without its α, in the last run."""


class ElasticSolver(Solver):
    longest_path = 4_000_000

    def __init__(self, problem: Problem, fitters: list[Fitter], ratios: list[float], relative: bool) -> None:
        """With `relative`, each target's α is in proportion to the one that leaves it no coefficient."""
        self._problem, self._fitters, self._relative = problem, fitters, relative
        self._ratio, *self._other_ratios = ratios
        ratio = self._ratio
        self._known = [{ENDLESS: fitter.fit(ENDLESS, 1.0, None)} for fitter in fitters]
        self._tops = np.array([known[ENDLESS].steepest for known in self._known])
        self._units = np.ones(len(fitters))
        if relative and ratio and self._tops.any():
            self._units = np.where(self._tops > 0, self._tops / self._tops.max(), 1.0)
            self.alpha_units = self._units
        self.l1_ratio = ratio

    def variants(self) -> Iterator[Solver]:
        yield self
        for ratio in self._other_ratios:
            yield ElasticSolver(self._problem, self._fitters, [ratio], self._relative)

    def range(self) -> AlphaRange:
        ratio, wide = self._ratio, self._fitters[0].is_wide
        top, curvature = float(self._tops.max()) or 1.0, max(one.curvature for one in self._fitters)
        if not ratio:
            lowest, first, last, highest = (curvature * share for share in (1e-12, 1e-4, 10, 1e6))
            return AlphaRange(
                curvature, lowest, first, last, highest, None, RIDGE_PER_DECADE, TOLERANCE, 1, first
            )
        # The two parts have different units, and the fit changes until both are weak.
        weak = top if ratio == 1 else min(top, curvature)
        highest = top / ratio
        last = highest if ratio == 1 else min(highest, 1e3 * curvature)
        lowest, first, settled = 1e-9 * weak, 1e-3 * weak, 1e-3 * weak
        if wide:
            # The weak end costs the most there, so it is reached only as the error calls for it.
            lowest, first, settled = 1e-4 * weak, last / 4, last / 100
        return AlphaRange(highest, lowest, first, last, highest, None, PER_DECADE, TOLERANCE, 3, settled)

    def held_out(self, alphas: Floats) -> Floats:
        """An α that cannot be fitted is ruled out with all weaker ones, as long as another serves."""
        errors = np.full((len(alphas), self._problem.targets), np.inf)
        for number in np.argsort(-alphas):
            try:
                by_split, weights = self.split_errors(alphas[number])
            except ConvergenceError:
                if len(self._known[-1]) == 1:
                    raise
                break
            errors[number] = weights @ by_split / weights.sum()
        return errors

    def split_errors(self, alpha: float) -> tuple[Floats, Floats]:
        runs = self._runs(np.array([alpha]))
        losses, weights = np.hstack([one.losses[:-1] for one in runs]), runs[0].weights[:-1]
        return losses[weights > 0] / weights[weights > 0, None], weights[weights > 0]

    def predictions(self, alpha: Floats) -> Floats:
        problem, runs = self._problem, self._runs(alpha)
        solutions = [self._solution(runs, split) for split in range(len(runs[0].theta) - 1)]
        coef, intercept = (
            np.hstack([one.coef for one in solutions]),
            np.hstack([one.intercept for one in solutions]),
        )
        folds = problem.validation
        assert isinstance(folds, Folds)

        def layers(block: Block) -> Floats:
            scores = block.with_offset(
                to_numpy(double(problem.features(block.X)) @ like(coef, block.y)) + intercept
            )
            by_split = scores.reshape(len(block), len(solutions), -1)
            return held_out_layers(folds, block, lambda split, rows: by_split[rows, split])

        return np.concatenate(problem.reported.map(layers, 4 * block_rows(coef.shape[1] + len(coef))), axis=1)

    def path(self, alphas: Floats) -> Path:
        errors, norms = np.full((2, len(alphas), self._problem.targets), np.nan)
        df = np.full(len(alphas), np.nan)
        for number, runs in self._fitted(alphas).items():
            errors[number] = np.hstack([one.losses[-1] / one.weights[-1] for one in runs])
            norms[number] = np.hstack(
                [fitter.norms(one, self._ratio) for fitter, one in zip(self._fitters, runs)]
            )
            if self._ratio:
                df[number] = np.count_nonzero(self._solution(runs, -1).coef) / self._problem.targets
        return Path(alphas, errors, norms, df)

    def coefficients(self, alphas: Floats) -> Floats:
        coef = np.full((len(alphas), self._problem.features.size, self._problem.targets), np.nan)
        for number, runs in self._fitted(alphas).items():
            coef[number] = self._solution(runs, -1).coef
        return coef

    def solve(self, alpha: Floats) -> Solution:
        starts = zip(self._fitters, alpha * self._units, self._runs(alpha))
        return self._solution([fitter.fit(own, self._ratio, runs, True) for fitter, own, runs in starts], -1)

    def _solution(self, runs: list[Runs], run: int) -> Solution:
        parts = [fitter.solution(one, run) for fitter, one in zip(self._fitters, runs)]
        return Solution(np.hstack([one.coef for one in parts]), np.hstack([one.intercept for one in parts]))

    def _fitted(self, alphas: Floats) -> dict[int, list[Runs]]:
        found = enumerate(alphas[:, None])
        return {k: self._runs(alpha) for k, alpha in found if alpha[0] * self._units[-1] in self._known[-1]}

    def _runs(self, alpha: Floats) -> list[Runs]:
        return [self._at(place, own) for place, own in enumerate((alpha * self._units).tolist())]

    def _at(self, place: int, alpha: float) -> Runs:
        fitter, known = self._fitters[place], self._known[place]
        if alpha not in known:
            stronger = min((other for other in known if other > alpha), default=ENDLESS)
            runs = known[stronger]
            if fitter.is_wide and self._ratio:
                stronger = min(stronger, self._tops[place] / self._ratio)
                for _ in range(MOST_STRIDES):
                    if (stronger := stronger / LONGEST_STRIDE) <= alpha:
                        break
                    runs = fitter.fit(stronger, self._ratio, runs)
            known[alpha] = fitter.fit(alpha, self._ratio, runs)
        return known[alpha]
