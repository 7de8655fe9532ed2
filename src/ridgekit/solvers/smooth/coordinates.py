"""Coordinates for the iterative solvers: a design that ends in the intercept, and a diagonal penalty."""

from dataclasses import dataclass, replace

import numpy as np

from ridgekit.bases.feature_maps import FeatureMap
from ridgekit.data.scales import Scales
from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import (
    Floats,
    NotPositiveDefiniteError,
    double,
    is_sparse,
    join,
    like,
    scipy_module,
    to_numpy,
)
from ridgekit.linalg.moments import Factor, Moments, Summary, centred_product
from ridgekit.linalg.spectrum import Filter
from ridgekit.solvers.primal.primal_solver import CONDITION_LIMIT
from ridgekit.solvers.primal.summary_fit import PrimalFit, summarise
from ridgekit.solvers.scaled_features import ScaledFeatures
from ridgekit.solvers.solver import Problem, Solution


@dataclass(frozen=True)
class Coordinates:
    features: FeatureMap
    centre: Floats
    transform: Floats  # a matrix, or the diagonal of one
    intercept: bool
    penalty: Floats  # for each coordinate, like `squares`
    squares: Floats  # the diagonal of the design's weighted Gram matrix

    @classmethod
    def standardized(cls, problem: Problem) -> "Coordinates":
        """The features as the user's θ sees them."""
        size, sparse = problem.features.size, is_sparse(problem.features(problem.source.resident.block[:1].X))
        scales = Scales.of(problem.source, lambda block: problem.features(block.X), 1 if sparse else size)
        # Centring would fill a sparse matrix, and only a column without zeros needs it.
        centre = scales.mean * (problem.intercept and not sparse)
        transform = replace(problem.penalty, factors=np.ones(size)).diagonal(scales.variance) ** -0.5
        squares = scales.weight * (scales.variance + (scales.mean - centre) ** 2) * transform**2
        return cls._with_intercept(
            problem, centre, transform, problem.penalty.factors, squares, scales.weight
        )

    @classmethod
    def of_spectrum(cls, problem: Problem) -> "Coordinates":
        """The least-squares spectrum's vectors, in which no column's scale or likeness to another matters."""
        try:
            fit, solutions = _least_squares(problem, Moments if problem.penalty.root is None else Factor)
            accurate = solutions.condition[0] < CONDITION_LIMIT
        except NotPositiveDefiniteError:
            accurate = False
        if not accurate:
            fit, solutions = _least_squares(problem, Factor)
        kept, summary = solutions.gram > 0, fit.summary
        vectors, centre = to_numpy(solutions.vectors)[:, kept], to_numpy(summary.x_mean)
        return cls._with_intercept(
            problem, centre, vectors, solutions.penalty[kept], solutions.gram[kept], summary.weight
        )

    @classmethod
    def of_row_space(cls, problem: Problem) -> "Coordinates":
        """With more features than rows, the penalised ones get only the directions that the rows span."""
        features = ScaledFeatures(problem)
        roots = np.sqrt(to_numpy(features.block.weights))[:, None]
        factor, free = features.factor * ~features.free, np.flatnonzero(features.free)
        scaled = (to_numpy(features.whole(factor)) - (features.centre - features.shift) * factor) * roots
        _, values, directions = np.linalg.svd(scaled, full_matrices=False)
        kept, own = values > 1e-13 * values[0], np.arange(len(factor))[:, None] == free
        transform = np.hstack([factor[:, None] * directions[kept].T, own])
        penalty = np.append(np.ones(kept.sum()), np.zeros(len(free)))
        squares = np.append(values[kept] ** 2, features.squares[free])
        return cls._with_intercept(
            problem, features.centre, transform, penalty, squares, features.scales.weight
        )

    @classmethod
    def _with_intercept(
        cls,
        problem: Problem,
        centre: Floats,
        transform: Floats,
        penalty: Floats,
        squares: Floats,
        weight: float,
    ) -> "Coordinates":
        if problem.intercept:
            penalty, squares = np.append(penalty, 0.0), np.append(squares, weight)
        return cls(problem.features, centre, transform, problem.intercept, penalty, squares)

    def __call__(self, block: Block) -> Block:
        features, ones = self.features(block.X), np.ones((len(block), int(self.intercept)))
        transform = like(self.transform, block.y)
        if is_sparse(features) and transform.ndim == 1:
            # Both parts as CSR are joined without a change of format.
            sparse, scaled = scipy_module("sparse"), features.astype(np.float64).tocsr()
            scaled.data *= transform[scaled.indices]
            design = sparse.hstack([scaled, sparse.csr_array(ones)], format="csr")
        else:
            centre = like(self.centre, features)
            if transform.ndim == 2:
                moved = centred_product(features, centre, transform)
            else:
                moved = (features - centre) * transform
            design = join([moved, like(ones, moved)], axis=1)
        return replace(block, X=design, y=double(block.y))

    def solution(self, theta: Floats) -> Solution:
        slopes = theta[: len(theta) - self.intercept]
        coef = self.transform @ slopes if self.transform.ndim == 2 else self.transform[:, None] * slopes
        return Solution(coef, self.intercept * theta[-1] - self.centre @ coef)


def _least_squares(problem: Problem, kind: type[Summary]) -> tuple[PrimalFit, Filter]:
    fit = PrimalFit(summarise(problem, kind, ())[0, 0], problem.penalty, problem.intercept)
    return fit, fit.spectrum.at(np.array([fit.spectrum.span()[0]]))
