"""More features than rows: solve in the dual, then turn the rows' coefficients into the features'."""

from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, dense, is_sparse, join, like, to_numpy
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.dual.dual_solver import Dual, Gram
from ridgekit.solvers.dual.gram_inverse import ExplicitColumns
from ridgekit.solvers.primal.primal_solver import Primal
from ridgekit.solvers.scaled_features import ScaledFeatures
from ridgekit.solvers.solver import Covariance, Problem, Solution
from ridgekit.solvers.spectral import LARGEST_COVARIANCE
from ridgekit.validation.splits import LeaveOut

# A column whose squares exceed those that fill up the rank by this much would drown them in XXᵀ.
DROWNING = 1e6
CHEAP_COVARIANCE = 300**2


class Wide(Dual):
    def __init__(self, problem: Problem) -> None:
        self._features = features = ScaledFeatures(problem)
        self._problem = problem
        rows, intercept = len(features.block), problem.intercept
        free = np.flatnonzero(features.free)
        if len(free) + intercept >= rows - 1 and len(free):
            raise RidgekitError(
                f"{len(free):,} unpenalised features are too many for {rows:,} rows; penalise more"
            )
        squares = features.squares * ~features.free
        ordinary = np.sort(squares[squares > 0])[::-1][: rows - len(free) - intercept].min(initial=np.inf)
        self._apart = np.concatenate([free, np.flatnonzero(squares > DROWNING * ordinary)])
        self._factor = features.factor.copy()
        self._factor[self._apart] = 0
        columns = to_numpy(dense(features.matrix[:, like(self._apart, features.block.y)]))
        shift = 0 if is_sparse(features.matrix) else features.shift[self._apart]
        columns = np.hstack(
            [np.ones((rows, int(intercept))), (columns - shift) * features.factor[self._apart]]
        )
        gram = Gram(
            partial(features.gram, self._factor), ExplicitColumns(columns, len(free) + intercept), intercept
        )
        super().__init__(gram, features.block, problem.validation)

    def predictions(self, alpha: Floats) -> Floats:
        return super().predictions(alpha)[:, self._problem.reported_rows]

    def coefficients(self, alphas: Floats) -> Floats:
        # A single target can take every α at once, as if it were several.
        rounds = alphas[None] if self._block.y.shape[1] == 1 else alphas[:, None]
        per_row = np.hstack([np.vstack(self._coefficients(alpha)) for alpha in rounds])
        per_row = np.delete(per_row, len(self._block), axis=0) if self._gram.intercept else per_row
        return self._feature_coef(per_row).reshape(len(self._factor), len(alphas), -1).swapaxes(0, 1)

    def solve(self, alpha: Floats) -> Solution:
        solution = super().solve(alpha)
        coef = self._feature_coef(solution.coef)
        intercept = solution.intercept - self._features.shift @ coef
        return replace(solution, coef=coef, intercept=intercept, covariance=self._covariance(alpha))

    def _feature_coef(self, dual_coef: Floats) -> Floats:
        rows = len(self._block)
        coef = self._onto_features(dual_coef[:rows])
        coef[self._apart] = dual_coef[rows:] * self._features.factor[self._apart, None]
        return coef

    def _onto_features(self, per_row: Array) -> Floats:
        features, per_row = self._features, like(per_row, self._features.block.y)
        parts = parallel_map(lambda columns: to_numpy(features.strip(columns).T @ per_row), features.strips)
        per_feature: Floats = join(parts) * self._factor[:, None] ** 2
        return per_feature

    def _covariance(self, alpha: Floats) -> Covariance | None:
        features, size = self._features, len(self._factor)
        if len(self._apart) and size**2 <= (LARGEST_COVARIANCE if features.free.any() else CHEAP_COVARIANCE):
            # Columns beside the kernel have no place in the dual's formula.
            return Primal(replace(self._problem, validation=LeaveOut())).solve(alpha).covariance
        if (
            len(self._apart)
            or not alpha.all()
            or size * (len(features.block) + len(alpha)) > LARGEST_COVARIANCE
        ):
            return None
        vectors, gains = self.inverse(alpha)
        intercept = self._gram.intercept / features.scales.weight
        return Covariance(
            self._onto_features(vectors),
            -gains / alpha,
            features.centre,
            intercept,
            self._factor[:, None] ** 2 / alpha,
        )
