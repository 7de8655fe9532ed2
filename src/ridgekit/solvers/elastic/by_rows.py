"""Any smooth loss, on wide or sparse data too: proximal Newton steps on a working set of coefficients.

The runs step together, so that one pass over the rows serves them all. θ is (runs, coordinates × classes).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.data.sources.source import Block, MemorySource, Source, with_targets
from ridgekit.errors import ConvergenceError
from ridgekit.linalg.backend import (
    Array,
    Floats,
    Indices,
    add_to_diagonal,
    is_sparse,
    to_numpy,
)
from ridgekit.linalg.memory import TRIVIAL_BYTES, block_rows
from ridgekit.losses.links import Link
from ridgekit.losses.loss import Loss
from ridgekit.solvers.elastic import coordinate_descent
from ridgekit.solvers.elastic.active_set import ElasticTerms, minimum
from ridgekit.solvers.elastic.elastic_solver import Fitter, Runs
from ridgekit.solvers.elastic.row_sums import Point, added, hessians_at, point_at, run_weights
from ridgekit.solvers.primal.primal_solver import partitions_of
from ridgekit.solvers.smooth.coordinates import Coordinates
from ridgekit.solvers.solver import Problem, Solution

# What is left to gain, as a share of the loss without features. A split's fit serves only its error.
SPLIT_TOLERANCE, TOLERANCE, FINAL_TOLERANCE = 1e-9, 1e-12, 1e-17
MOST_STEPS, MOST_CUTS = 300, 30
# A Hessian is kept while each step leaves less than this share of what the last one had to gain.
SLOW = 0.03
DAMPING = 1e-10
# A working set takes in coefficients whose slope is this share of their penalty's, as they may soon enter.
NEARLY, FEWEST_ADDED = 0.85, 50
# Up to this size, on tall data, one Hessian of all coefficients serves much of the path.
SMALL, ROWS_PER_COEFFICIENT = 300, 5
# Past this size, coordinate descent is faster than a factor, if the columns are sparse or outnumber the rows.
LARGEST_FACTORED = 800


class RowFitter(Fitter):
    def __init__(
        self, problem: Problem, loss: Loss, coordinates: Coordinates, signs: Floats, constants: Floats
    ) -> None:
        """The problem's source is in the `coordinates`. There is one of the `constants` for each score."""
        self._problem, self._loss, self._coordinates, self._width = problem, loss, coordinates, len(constants)
        self._partitions, self._constants = partitions_of(problem), constants
        self._factors = np.repeat(coordinates.penalty, self._width)
        self._squares = np.repeat(coordinates.squares, self._width)
        self._signs = np.repeat(np.append(signs, [0.0] * problem.intercept), self._width)
        self._count = sum(len(partition.train) for partition in self._partitions) + 1
        self._hessians: dict[int, tuple[Indices, Floats]] = {}
        self._latest: tuple[Runs, Point] | None = None
        self._null_loss = 0.0
        X = problem.source.resident.block.X
        self._sparse = is_sparse(X)
        # Slicing a sparse matrix costs more than a pass over it.
        self._rows = problem.source.count if self._sparse else 4 * block_rows(X.shape[1], least=256)
        self.is_wide = ROWS_PER_COEFFICIENT * X.shape[1] > problem.source.count or X.shape[1] > SMALL
        sample = problem.source.resident.sample(5000, 0)
        self._typical = (
            float(loss.typical_curvatures(sample.y, sample.with_offset(constants), sample.weights).mean())
            or 1.0
        )
        # A likelihood is a difference of terms as large as its curvature.
        self._rounding = 1e-14 * self._typical * coordinates.squares.max() * (loss.link is Link.LOG)

    @classmethod
    def for_targets(cls, problem: Problem, loss: Loss, signs: Floats, constants: Floats) -> list[Fitter]:
        coordinates = Coordinates.standardized(problem)
        design: Source = problem.source.changed(partial(_on_host, coordinates))
        if loss.couples_targets:
            return [cls(replace(problem, source=design), loss, coordinates, signs, constants)]
        return [
            cls(
                replace(problem, source=design.changed(partial(with_targets, one))),
                loss.of_targets(one),
                coordinates,
                signs,
                constants[one],
            )
            for one in (slice(target, target + 1) for target in range(problem.targets))
        ]

    @property
    def curvature(self) -> float:
        penalised = (self._factors > 0) & (self._squares > 0)
        sizes = self._squares[penalised] / self._factors[penalised] if penalised.any() else 1.0
        return float(np.median(sizes)) * self._typical / 2

    def fit(self, alpha: float, ratio: float, start: Runs | None, final: bool = False) -> Runs:
        terms = ElasticTerms(
            2 * alpha * (1 - ratio) * self._factors, 2 * alpha * ratio * self._factors, self._signs
        )
        theta = (
            np.zeros((self._count, len(self._factors))) if start is None else start.whole(len(self._factors))
        )
        if start is None and self._problem.intercept:
            theta[:, -self._width :] = self._constants
        point = self._latest[1] if self._latest and self._latest[0] is start else self._at(theta)
        self._null_loss = self._null_loss or abs(point.value[-1]) + self._rounding / FINAL_TOLERANCE**0.5
        enough = np.full(self._count, SPLIT_TOLERANCE * self._null_loss)
        enough[-1] = (FINAL_TOLERANCE if final else TOLERANCE) * self._null_loss
        gains = np.full(self._count, np.inf)
        for _ in range(MOST_STEPS):
            previous, going = gains, np.flatnonzero(gains > enough).tolist()
            steps, gains = self._steps(going, theta, point.gradient, terms, final)
            if not (moving := gains > enough).any():
                break
            theta, point, cut = self._searched(theta, steps * moving[:, None], gains * moving, point, terms)
            if not self._loss.is_squared:
                slow = moving & (cut | (gains > SLOW * previous))
                self._hessians = {run: kept for run, kept in self._hessians.items() if not slow[run]}
        else:
            raise self._stuck()
        slopes = terms.usable(-point.gradient[-1]) * (self._squares > 0)
        steepest = float((slopes / np.where(self._factors > 0, 2 * self._factors, np.inf)).max())
        # The classes of a row share its loss, so that their mean has to be that loss.
        self._latest = Runs.of(theta, self._width * point.losses, point.weights, steepest), point
        return self._latest[0]

    def solution(self, runs: Runs, run: int) -> Solution:
        theta = runs.whole(len(self._factors))[run].reshape(-1, self._width)
        if self._width > 1 and not self._signs.any():
            # What is added to every class changes nothing, and no penalty holds it at 0.
            free = self._coordinates.penalty == 0
            theta[free] -= theta[free].mean(axis=1, keepdims=True)
        return self._coordinates.solution(theta)

    def norms(self, runs: Runs, ratio: float) -> Floats:
        theta = runs.theta[-1]
        parts = self._factors[runs.used] * ((1 - ratio) * theta**2 + 2 * ratio * np.abs(theta))
        return np.asarray(np.bincount(runs.used % self._width, parts, self._width), dtype=np.float64)

    def _at(self, theta: Floats) -> Point:
        summarise = partial(point_at, self._loss, self._partitions, theta)
        return self._problem.source.reduce(summarise, Point.__add__, self._rows)

    def _steps(
        self, runs: list[int], theta: Floats, gradient: Floats, terms: ElasticTerms, final: bool
    ) -> tuple[Floats, Floats]:
        """To the minimum of each run's quadratic model, and about twice what that gains."""
        steps, gains = np.zeros_like(theta), np.zeros(len(theta))
        sets = {}
        for run in runs:
            if (cells := self._new_set(run, theta[run], gradient[run], terms)) is None:
                continue
            self._hessians.pop(run, None)
            if self._suits_descent(cells):
                block, exact = self._problem.source.resident.block, final and run == len(theta) - 1
                weights, start = run_weights(self._partitions, block)[0][:, run], theta[run, cells]
                found = coordinate_descent.step(self._loss, block, weights, cells, start, terms[cells], exact)
                steps[run, cells], gains[run] = found
            else:
                sets[run] = cells
        self._renew(sets, theta)
        for run in self._hessians.keys() & runs:
            cells, hessian = self._hessians[run]
            steps[run, cells], gains[run] = _step(
                hessian, gradient[run, cells], terms[cells], theta[run, cells]
            )
        return steps, gains

    def _new_set(self, run: int, theta: Floats, gradient: Floats, terms: ElasticTerms) -> Indices | None:
        """None if the run's Hessian has every coefficient that is or should be in use."""
        live, kept = self._squares > 0, (theta != 0) | (terms.l1 == 0)
        urge = np.where(kept, np.inf, terms.usable(-gradient) / np.where(kept, 1, terms.l1))
        urge[~live] = 0
        if run in self._hessians and (urge[self._hessians[run][0]] > 1).sum() == (urge > 1).sum():
            return None
        if not self.is_wide and len(theta) <= 2 * SMALL:
            return np.flatnonzero(live)
        cells, most = np.flatnonzero(urge > NEARLY), 3 * int(kept.sum()) // 2 + FEWEST_ADDED
        return np.sort(cells[np.argsort(-urge[cells], kind="stable")[:most]])

    def _suits_descent(self, cells: Indices) -> bool:
        """Its library takes one penalty for all columns, and no bounds."""
        source = self._problem.source
        large = len(cells) > LARGEST_FACTORED and (self._sparse or len(cells) > source.count)
        if not large or not isinstance(source, MemorySource) or self._width > 1 or self._signs.any():
            return False
        factors = self._factors[: len(self._factors) - self._problem.intercept]
        return bool(factors.min() == factors.max() > 0)

    def _renew(self, sets: dict[int, Indices], theta: Floats) -> None:
        if not sets:
            return
        if (need := 8 * (self._count + 3) * (most := max(map(len, sets.values()))) ** 2) > TRIVIAL_BYTES:
            self._problem.budget.require(
                need, f"A fit with {most:,} coefficients in use", "raise α, or use fewer"
            )
        summarise = partial(hessians_at, self._loss, self._partitions, sets, theta)
        hessians = self._problem.source.reduce(summarise, added, self._rows)
        for (run, cells), hessian in zip(sets.items(), hessians):
            damping = DAMPING * self._typical * self._squares[cells]
            self._hessians[run] = cells, add_to_diagonal(hessian, damping)

    def _searched(
        self, theta: Floats, steps: Floats, gains: Floats, point: Point, terms: ElasticTerms
    ) -> tuple[Floats, Point, Array]:
        """Each run's step, cut until it lowers the objective; and whether it was cut."""
        before, shares = point.value + terms.value(theta), np.ones(len(theta))
        for _ in range(MOST_CUTS):
            point = self._at(moved := theta + shares[:, None] * steps)
            lowered = (
                point.value + terms.value(moved)
                <= before + 1e-12 * np.abs(before) + self._rounding - 1e-4 * shares * gains
            )
            if lowered.all():
                return moved, point, shares < 1
            shares[~lowered] *= 0.3
        raise self._stuck()

    def _stuck(self) -> ConvergenceError:
        self._hessians.clear()
        return ConvergenceError(f"the {self._loss.name} loss did not converge with this penalty; raise α")


def _step(hessian: Floats, gradient: Floats, terms: ElasticTerms, start: Floats) -> tuple[Floats, float]:
    step = minimum(hessian, hessian @ start - gradient, terms, start) - start
    # This difference is lost in rounding first, but it alone sees a step along collinear columns.
    gain = terms.value(start) * (1 - 1e-13) - terms.value(start + step) - gradient @ step
    return step, max(float(gain), float(step @ (hessian @ step + terms.ridge * step)))


def _on_host(coordinates: Coordinates, block: Block) -> Block:
    block = coordinates(block)
    return replace(
        block,
        X=to_numpy(block.X),
        y=to_numpy(block.y),
        weight=to_numpy(block.weights),
        offset=None if block.offset is None else to_numpy(block.offset),
    )
