"""Which solver a basis gets. It is decided from sizes alone, before anything is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ridgekit.bases.feature_maps import LinearMap
from ridgekit.errors import TooLargeError
from ridgekit.linalg.backend import Floats, is_sparse, is_tensor, on_gpu
from ridgekit.linalg.memory import TRIVIAL_BYTES
from ridgekit.solvers.dual.wide import Wide
from ridgekit.solvers.primal.primal_solver import Primal, Summaries, partitions_of
from ridgekit.solvers.primal.summary_fit import summary_bytes
from ridgekit.solvers.solver import Problem, Solver
from ridgekit.solvers.sparse.krylov import Krylov
from ridgekit.solvers.sparse.level_elimination import LevelElimination
from ridgekit.solvers.target_batches import TargetBatches
from ridgekit.tuning.routes.elastic_route import elastic_solver, goes_by_moments
from ridgekit.tuning.routes.smooth_route import has_cheap_leave_one_out, iterative_solver
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import MANY_TARGETS, Training
from ridgekit.tuning.validation_choice import Ability
from ridgekit.validation.copies import has_more_distinct_rows

# Past this order, a sparse matrix is solved faster by Krylov steps than by decomposing its Gram matrix.
LARGEST_SPARSE_GRAM = 2500
MOST_BESIDE_LEVELS = 400
# Both sparse routes hold each row's fold weights, and its predictions at several α, for each target.
SPARSE_NUMBERS_PER_ROW = 20
# OpenBLAS has been seen to crash on symmetric matrices from about 46,000 rows.
LARGEST_GRAM = 40_000
EIGH_MATRICES, CHOLESKY_MATRICES = 3.3, 1.3
TARGET_BATCH_NUMBERS = 250_000_000


@dataclass(frozen=True)
class Route:
    name: str
    ability: Ability


@dataclass(frozen=True)
class FeatureRoute(Route):
    """For a basis whose features are made explicitly."""

    solver: Callable[[Training, Problem, Summaries | None], Solver]


def linear_route(training: Training, all_penalised: bool) -> FeatureRoute:
    size = len(training.dataset.encoding.owners)
    if not (training.has_closed_form and _is_large_and_sparse(training)):
        return feature_route(training, size)
    if all_penalised and (levels := _eliminable_levels(training, size)):
        route = FeatureRoute(f"eliminating {levels:,} levels", Ability.FOLDS, partial(_sparse, levels))
    else:
        route = FeatureRoute("sparse, by Lanczos steps", Ability.FOLDS, partial(_sparse, 0))
    return _in_batches(training, size, route)


def feature_route(training: Training, size: int, may_be_dual: bool = True) -> FeatureRoute:
    if not is_word(training.settings.solver, "auto"):
        return FeatureRoute("gradient descent", Ability.FOLDS, _iterative)
    if training.settings.is_elastic:
        return elastic_route(training, size, np.zeros(size))
    if not training.has_closed_form:
        by_rows = has_cheap_leave_one_out(training, size) or is_word(training.settings.cv, "loo")
        return FeatureRoute("Newton's method", Ability.ROWS if by_rows else Ability.FOLDS, _iterative)
    if may_be_dual and is_wide(training, size):
        return _in_batches(training, size, FeatureRoute("dual, from the Gram matrix", Ability.GROUPS, _dual))
    return _in_batches(training, size, FeatureRoute("primal, from the moments", Ability.GROUPS, _primal))


def elastic_route(training: Training, size: int, signs: Floats) -> FeatureRoute:
    """Each of the `signs` is 1 or −1 to hold a coefficient to that side of 0, or 0 to leave it free."""
    name = (
        "active sets, from the moments" if goes_by_moments(training, size) else "active sets, by Newton steps"
    )
    return FeatureRoute(name, Ability.FOLDS, partial(elastic_solver, signs))


def is_wide(training: Training, size: int) -> bool:
    return training.dataset.in_memory and size + training.settings.fit_intercept >= training.rows


def gram_matrices(training: Training, by_cholesky: bool) -> float:
    """How many n × n matrices an exact fit holds at its peak. torch does not factor in place."""
    return (CHOLESKY_MATRICES if by_cholesky else EIGH_MATRICES) * (2 if is_tensor(training.block.X) else 1)


def require_gram(
    training: Training, by_cholesky: bool, what: str, alternative: str, itemsize: int = 8
) -> None:
    rows = training.rows
    need = itemsize * rows**2 * gram_matrices(training, by_cholesky)
    training.budget.require(need, f"{what} on {rows:,} rows", alternative)
    if rows > LARGEST_GRAM and not on_gpu(training.block.X):
        raise TooLargeError(f"{what} takes at most {LARGEST_GRAM:,} rows, not {rows:,}; {alternative}")


def _is_large_and_sparse(training: Training) -> bool:
    if not training.dataset.in_memory or not is_sparse(X := training.block.X):
        return False
    order = min(X.shape)
    return bool(order > LARGEST_SPARSE_GRAM or not training.budget.allows(8 * EIGH_MATRICES * order**2))


def _eliminable_levels(training: Training, size: int) -> int:
    """The size of the last category, if few enough columns are left beside it. Otherwise 0."""
    categories = training.dataset.encoding.categories
    levels = (
        categories[-1].size
        if categories and categories[-1].sparse and not training.dataset.encoding.texts
        else 0
    )
    others = size - levels + _target_batch(training, size)
    need = 48 * training.rows * others
    cheap = others <= MOST_BESIDE_LEVELS and (need < TRIVIAL_BYTES or training.budget.allows(need))
    return levels if cheap and levels < size else 0


def _target_batch(training: Training, size: int) -> int:
    """How many targets are fitted at once. Summaries, residuals and coefficients have a column for each."""
    target = training.dataset.target
    if target.count < MANY_TARGETS or target.classes is not None:
        return target.count
    per_target, room = (
        8 * min(size, training.rows) + 2 * min(training.rows, 5000),
        training.budget.bytes // 32,
    )
    room = room if on_gpu(training.block.X) else min(room, TARGET_BATCH_NUMBERS)
    return min(max(room // per_target, 100), target.count)


def _in_batches(training: Training, size: int, route: FeatureRoute) -> FeatureRoute:
    if (batch := _target_batch(training, size)) == training.dataset.target.count:
        return route

    def solver(training: Training, problem: Problem, summaries: Summaries | None) -> Solver:
        return TargetBatches(problem, lambda some: route.solver(training, some, None), batch)

    return replace(route, name=f"{route.name}, {batch:,} targets at a time", solver=solver)


def _iterative(training: Training, problem: Problem, _: Summaries | None) -> Solver:
    return iterative_solver(training, problem)


def _sparse(levels: int, training: Training, problem: Problem, _: Summaries | None) -> Solver:
    if (need := 8 * SPARSE_NUMBERS_PER_ROW * training.rows * (problem.targets + 1)) > TRIVIAL_BYTES:
        training.budget.require(need, f"A sparse fit of {training.rows:,} rows", "use fewer rows")
    return LevelElimination(problem, levels) if levels else Krylov(problem, rough=not training.is_linear)


def _dual(training: Training, problem: Problem, _: Summaries | None) -> Solver:
    size, alternative = problem.features.size, "use fewer rows or a simpler basis"
    require_gram(training, False, f"A fit of {size:,} features", alternative)
    if not isinstance(problem.features, LinearMap):
        training.budget.require(16 * training.rows * size, f"A table of {size:,} features", alternative)
    return Wide(problem)


def _primal(training: Training, problem: Problem, summaries: Summaries | None) -> Solver:
    size, partitions = problem.features.size, partitions_of(problem)
    training.budget.require(
        summary_bytes(problem, partitions), f"A fit of {size:,} features", "use fewer features or folds"
    )
    # Repeating rows, as integer weights do, must not turn wide data into tall.
    if partitions and problem.penalty.standardized is not None and training.dataset.in_memory:
        problem = replace(
            problem, rescale_folds=has_more_distinct_rows(training.block.X, size + problem.intercept)
        )
    return Primal(problem, summaries)
