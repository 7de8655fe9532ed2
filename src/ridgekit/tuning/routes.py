"""Which solver a problem gets."""

from dataclasses import replace
from functools import partial

from ridgekit.bases.maps import LinearMap
from ridgekit.data.copies import has_more_distinct_rows
from ridgekit.data.dataset import Dataset
from ridgekit.data.validation import Folds
from ridgekit.errors import TooLargeError
from ridgekit.linalg.backend import is_sparse, is_tensor, on_gpu
from ridgekit.linalg.memory import TRIVIAL_BYTES, Budget
from ridgekit.solvers.batches import TargetBatches
from ridgekit.solvers.krylov import Krylov
from ridgekit.solvers.levels import Levels
from ridgekit.solvers.primal import Primal, Summaries, partitions_of
from ridgekit.solvers.primal_fit import summary_bytes
from ridgekit.solvers.solver import Problem, Solver
from ridgekit.solvers.wide import Wide
from ridgekit.tuning.iterative import iterative_solver
from ridgekit.tuning.setup import MANY_TARGETS, Setup
from ridgekit.tuning.spec import is_word

# Past this order, a sparse matrix is solved faster by Krylov steps than by decomposing its Gram matrix.
LARGEST_SPARSE_GRAM = 2500
MOST_BESIDE_LEVELS = 400
# Both sparse routes hold each row's fold weights, and its predictions at several α, for each target.
SPARSE_NUMBERS_PER_ROW = 20
# OpenBLAS has been seen to crash on symmetric matrices from about 46,000 rows.
LARGEST_GRAM = 40_000
EIGH_MATRICES, CHOLESKY_MATRICES = 3.3, 1.3
TARGET_BATCH_NUMBERS = 250_000_000


def needs_krylov(dataset: Dataset, budget: Budget) -> bool:
    if not dataset.in_memory or not is_sparse(X := dataset.source.resident.block.X):
        return False
    order = min(X.shape)
    return bool(order > LARGEST_SPARSE_GRAM or not budget.allows(8 * EIGH_MATRICES * order**2))


def is_wide(setup: Setup, size: int) -> bool:
    return setup.dataset.in_memory and size + setup.spec.fit_intercept >= setup.rows


def only_alpha(setup: Setup) -> float | None:
    """The one α, if nothing needs a whole spectrum."""
    alphas = setup.spec.listed_alphas()
    return (
        float(alphas[0])
        if alphas is not None and len(alphas) == 1 and not is_word(setup.spec.cv, "evidence")
        else None
    )


def gram_matrices(setup: Setup, by_cholesky: bool) -> float:
    """How many n × n matrices an exact fit holds at its peak. torch does not factor in place."""
    return (CHOLESKY_MATRICES if by_cholesky else EIGH_MATRICES) * (2 if is_tensor(setup.block.X) else 1)


def require_gram(setup: Setup, by_cholesky: bool, what: str, alternative: str, itemsize: int = 8) -> None:
    need = itemsize * setup.rows**2 * gram_matrices(setup, by_cholesky)
    setup.budget.require(need, f"{what} on {setup.rows:,} rows", alternative)
    if setup.rows > LARGEST_GRAM and not on_gpu(setup.block.X):
        raise TooLargeError(f"{what} takes at most {LARGEST_GRAM:,} rows, not {setup.rows:,}; {alternative}")


def feature_solver(setup: Setup, problem: Problem, summaries: Summaries | None = None) -> Solver:
    if not setup.has_closed_form:
        return iterative_solver(setup, problem)
    batch = target_batch(setup, problem.features.size)
    if batch < problem.targets:
        return TargetBatches(problem, partial(_squared_loss_solver, setup), batch)
    return _squared_loss_solver(setup, problem, summaries)


def target_batch(setup: Setup, size: int) -> int:
    """How many targets are fitted at once.

    Summaries, residuals and coefficients each have a column for each.
    """
    targets = setup.dataset.target.count
    if targets < MANY_TARGETS or setup.dataset.target.classes is not None:
        return targets
    per_target = 8 * min(size, setup.rows) + 2 * min(setup.rows, 5000)
    room = setup.budget.bytes // 32
    return max((room if on_gpu(setup.block.X) else min(room, TARGET_BATCH_NUMBERS)) // per_target, 100)


def _eliminable_levels(setup: Setup, problem: Problem) -> int:
    """The size of the last category, if few enough columns are left beside it. Otherwise 0."""
    categories = setup.dataset.encoding.categories
    levels = categories[-1].size if categories and categories[-1].sparse else 0
    others = problem.features.size - levels + problem.targets
    need = 48 * setup.rows * others
    cheap = others <= MOST_BESIDE_LEVELS and (need < TRIVIAL_BYTES or setup.budget.allows(need))
    return levels if cheap and levels < problem.features.size and problem.penalty.factors.all() else 0


def _squared_loss_solver(setup: Setup, problem: Problem, summaries: Summaries | None = None) -> Solver:
    size, linear = problem.features.size, isinstance(problem.features, LinearMap)
    if linear and isinstance(problem.validation, Folds) and needs_krylov(setup.dataset, setup.budget):
        if (need := 8 * SPARSE_NUMBERS_PER_ROW * setup.rows * (problem.targets + 1)) > TRIVIAL_BYTES:
            setup.budget.require(need, f"A sparse fit of {setup.rows:,} rows", "use fewer rows")
        levels = _eliminable_levels(setup, problem)
        return Levels(problem, levels) if levels else Krylov(problem)
    if is_wide(setup, size) and problem.penalty.root is None:
        alternative = "use fewer rows or a simpler basis"
        require_gram(setup, False, f"A fit of {size:,} features", alternative)
        setup.budget.require(
            0 if linear else 16 * setup.rows * size, f"A table of {size:,} features", alternative
        )
        return Wide(problem)
    need = summary_bytes(problem, partitions_of(problem))
    setup.budget.require(need, f"A fit of {size:,} features", "use fewer features or folds")
    # Repeating rows, as integer weights do, must not turn wide data into tall.
    if partitions_of(problem) and problem.penalty.standardized is not None and setup.dataset.in_memory:
        problem = replace(
            problem, rescale_folds=has_more_distinct_rows(setup.block.X, size + problem.intercept)
        )
    return Primal(problem, summaries)
