"""The route for the lasso, the elastic net, and coefficients of a given sign."""

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, is_sparse
from ridgekit.linalg.memory import TRIVIAL_BYTES
from ridgekit.losses.absorbing import best_constants
from ridgekit.solvers.elastic.by_moments import MomentFitter
from ridgekit.solvers.elastic.by_rows import RowFitter
from ridgekit.solvers.elastic.elastic_solver import ElasticSolver
from ridgekit.solvers.primal.primal_solver import Summaries, partitions_of, shared_summaries
from ridgekit.solvers.primal.summary_fit import summary_bytes
from ridgekit.solvers.solver import Problem, Solver
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training

# Past this size, the products of the columns in use cost less than those of all columns.
LARGEST_MOMENTS = 2000


def goes_by_moments(training: Training, size: int) -> bool:
    tall = size < training.rows and size <= LARGEST_MOMENTS
    return training.loss.is_squared and (tall or not training.dataset.in_memory)


def elastic_solver(
    signs: Floats, training: Training, problem: Problem, summaries: Summaries | None
) -> Solver:
    settings, size = training.settings, problem.features.size
    if problem.penalty.root is not None:
        raise RidgekitError("raw powers of columns far from 0 need the ridge penalty; set standardize=True")
    what = f"A fit of {size:,} features"
    if goes_by_moments(training, size):
        training.budget.require(
            summary_bytes(problem, partitions_of(problem)), what, "use fewer features or folds"
        )
        fitters = MomentFitter.for_targets(problem, summaries or shared_summaries(problem), signs)
    else:
        copied = training.dataset.in_memory and not is_sparse(problem.features(training.block[:1].X))
        if (need := copied * 16 * training.rows * size) > TRIVIAL_BYTES:
            training.budget.require(need, what, "use fewer")
        constants = best_constants(
            training.loss, training.dataset.source.resident.sample(20_000, training.seed)
        )
        fitters = RowFitter.for_targets(problem, training.loss, signs, np.asarray(constants))
    # The lasso's α has the target's units, so one value cannot suit targets in different ones.
    relative = (
        problem.targets > 1
        and training.dataset.target.classes is None
        and is_word(settings.alpha, "auto", "1se")
    )
    ratios = settings.penalty.ratios if settings.is_elastic else [0.0]
    return ElasticSolver(problem, fitters, [float(ratio) for ratio in ratios], relative)
