"""A loss as weighted least squares around a fit, summarised by cell. For the squared loss it is exact."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ridgekit.bases.b_splines import SplineMap
from ridgekit.bases.feature_maps import Penalty
from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Array, Floats, Mask, double, like, to_numpy
from ridgekit.linalg.moments import Moments, Summary
from ridgekit.losses.absorbing import best_constants
from ridgekit.losses.links import Link
from ridgekit.losses.loss import Loss
from ridgekit.solvers.binned import Binned
from ridgekit.solvers.primal.primal_solver import Summaries, partitions_of, shared_summaries
from ridgekit.solvers.primal.summary_fit import Cells, pooled, summarise
from ridgekit.solvers.smoothness import WorkingQuadratic
from ridgekit.solvers.solver import Problem, Solution
from ridgekit.tuning.training import Training
from ridgekit.validation.splits import Partition

SAMPLE_ROWS = 5000
# A row's weight has to be positive, though a loss may be straight there.
LEAST_CURVATURE = 1e-6


@dataclass(frozen=True)
class Expansion:
    """Where a loss is expanded: at a fit, or without `features` at the best constants."""

    loss: Loss
    typical: Floats  # each target's curvature at its constant
    solution: Solution
    features: SplineMap | None = None
    df: float = 0.0
    steady: Floats | None = None  # a curvature that stands in for every row's own

    @classmethod
    def at_constants(cls, training: Training) -> "Expansion":
        loss, block = training.loss, sample_of(training)
        y, weights = double(to_numpy(block.y)), to_numpy(block.weights)
        constants = best_constants(loss, block)
        typical = loss.typical_curvatures(y, constants, weights)
        return cls(loss, np.where(typical > 0, typical, 1.0), Solution(np.empty(0), constants))

    @property
    def units(self) -> Floats:
        """What the loss's curvature is divided by to give a row's weight beside the penalty."""
        relative = self.typical / np.exp(np.log(self.typical).mean())
        return np.asarray(2 * relative**self.loss.alpha_has_target_units)

    def steadied(self, block: Block) -> "Expansion":
        """A robust loss bends only near its fit, where a flexible fit piles rows up.

        So all rows get the gradient's mean slope over a typical residual.
        """
        if self.loss.for_classes or self.loss.link is not Link.IDENTITY:
            return self
        y, weights = double(to_numpy(block.y)), to_numpy(block.weights)
        scores = to_numpy(block.with_offset(self._scores(block)))
        spread = np.abs(y - scores - np.median(y - scores, axis=0))
        step = np.maximum(np.median(spread, axis=0), np.quantile(spread, 0.9, axis=0) / 10).clip(1e-100)
        rise = weights @ (self.loss.gradient(y, scores + step) - self.loss.gradient(y, scores - step))
        return replace(self, steady=np.where(rise > 0, rise / (2 * step * weights.sum()), self.typical))

    def derivatives(self, block: Block) -> tuple[Array, Array, Array]:
        """The scores, and the loss's gradient and expected curvature there."""
        y, scores, steady = (
            double(block.y),
            self._scores(block),
            self.typical if self.steady is None else self.steady,
        )
        whole, curvature = block.with_offset(scores), 0 * y + like(steady, y)
        if self.features is not None and self.steady is None:
            curvature = self.loss.information(y, whole).clip(min=0) + LEAST_CURVATURE * curvature
        return scores, self.loss.gradient(y, whole), curvature

    def _scores(self, block: Block) -> Array:
        constants = 0 * double(block.y) + like(self.solution.intercept, block.y)
        return (
            constants
            if self.features is None
            else constants + self.features.times(block.X, self.solution.coef)
        )

    def working_rows(self, target: int, block: Block) -> Block:
        scores, gradient, curvature = (part[:, target] for part in self.derivatives(block))
        weight = block.weights * curvature / float(self.units[target])
        return replace(block, y=(scores - gradient / curvature)[:, None], weight=weight, offset=None)

    def noise(self, block: Block, rows: int) -> Floats:
        """The gradient's variance over the curvature, which for log odds is known."""
        _, gradient, curvature = map(to_numpy, self.derivatives(block))
        weights, left = to_numpy(block.weights), max(1 - self.df / rows, 0.1)
        variance = curvature if self.loss.gives_logits else gradient**2 / left
        return np.asarray(weights**2 @ variance / (weights @ curvature) / self.units).clip(1e-300)


@dataclass(frozen=True)
class WorkingProblem:
    training: Training
    features: SplineMap
    cells: tuple[Cells, ...]  # one set for the squared loss, and otherwise one for each target
    noise: Floats | None = None
    alpha_units: Floats | float = 1.0  # the part of each target's α that is in its rows' weights
    binned: Binned | None = None  # if the cells come from bins

    @classmethod
    def of_bins(cls, training: Training, features: SplineMap, binned: Binned) -> "WorkingProblem":
        return cls(training, features, ({(0, 0): binned.moments(features)},), binned=binned)

    @classmethod
    def of(
        cls, training: Training, features: SplineMap, at: Expansion, partitions: tuple[Partition, ...]
    ) -> "WorkingProblem":
        """The `partitions` begin with the validation's."""
        problem = training.problem(features, Penalty.plain(features.size))
        if training.loss.is_squared:
            return cls(training, features, (summarise(problem, Moments, partitions),))
        at = at.steadied(sample_of(training))
        sources = (problem.source.changed(partial(at.working_rows, one)) for one in range(problem.targets))
        cells = [summarise(replace(problem, source=one, targets=1), Moments, partitions) for one in sources]
        return cls(
            training, features, tuple(cells), at.noise(sample_of(training), training.rows), at.units / 2
        )

    @cached_property
    def whole(self) -> list[WorkingQuadratic]:
        return self.part(0, np.ones(1 + max(cell for _, cell in self.cells[0])))

    @property
    def centre(self) -> Floats:
        """The features' mean."""
        if self.training.loss.is_squared:
            parts = [part for (partition, _), part in self.cells[0].items() if not partition]
            return np.average([to_numpy(one.x_mean) for one in parts], 0, [one.weight for one in parts])
        sample = sample_of(self.training)
        return np.average(to_numpy(self.features(sample.X)), 0, to_numpy(sample.weights))

    def part(self, partition: int, counts: Floats) -> list[WorkingQuadratic]:
        """Of some of a partition's cells; empty if those hold no rows."""
        summaries = (pooled(cells, partition, counts) for cells in self.cells)
        return [
            WorkingQuadratic.of(
                one, self.training.settings.fit_intercept, None if self.noise is None else self.noise[[k]]
            )
            for k, one in enumerate(summaries)
            if one is not None
        ]

    def summaries(self, problem: Problem, kept: Mask) -> Summaries:
        """For a solver of the squared loss on the features that are `kept`, without another pass."""
        by_pass, count = shared_summaries(problem), len(partitions_of(problem))

        def summaries(kind: type[Summary]) -> Cells:
            if kind is not Moments or not self.training.loss.is_squared:
                return by_pass(kind)
            cells = {key: _only(part, kept) for key, part in self.cells[0].items()}
            if count:
                return {key: part for key, part in cells.items() if key[0] < count}
            first, *others = cells.values()
            return {(0, 0): first.merge(*others)}

        return summaries


def sample_of(training: Training) -> Block:
    return training.dataset.source.resident.sample(SAMPLE_ROWS, training.seed)


def _only(moments: Summary, kept: Mask) -> Summary:
    assert isinstance(moments, Moments)
    places = like(np.flatnonzero(kept), moments.xx)
    xx, xy, mean = moments.xx[places][:, places], moments.xy[places], moments.x_mean[places]
    return replace(moments, xx=xx, xy=xy, x_mean=mean, x_single=moments.x_single[kept])
