"""The route for losses, penalties and solvers without a closed form."""

import math

import numpy as np

from ridgekit.data.targets import class_numbers
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, is_sparse, to_numpy
from ridgekit.losses.absorbing import best_constants
from ridgekit.solvers.smooth.coordinates import Coordinates
from ridgekit.solvers.smooth.gradient_descent import GradientDescent
from ridgekit.solvers.smooth.hessian import Form
from ridgekit.solvers.smooth.objective import Quadratic, Regulariser, UserPenalty
from ridgekit.solvers.smooth.smooth_solver import SmoothSolver
from ridgekit.solvers.solver import Problem, Solver
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training
from ridgekit.tuning.validation_choice import DEFAULT_FOLDS
from ridgekit.validation.splits import Folds, LeaveOut

# Past these orders a Hessian costs more than the steps that it saves.
LARGEST_HESSIAN, LARGEST_JOINT_HESSIAN = 2500, 400
# So many held-out rows outside the commonest class are enough to choose α.
TELLING_ROWS = 5000


def has_cheap_leave_one_out(training: Training, size: int) -> bool:
    order, targets = min(size, training.rows) + 1, training.dataset.target.count
    return (
        order * targets <= LARGEST_JOINT_HESSIAN
        if training.loss.couples_targets
        else order <= LARGEST_HESSIAN
    )


def iterative_solver(training: Training, problem: Problem) -> Solver:
    settings, size = training.settings, problem.features.size
    own, descent = settings.has_own_penalty, isinstance(settings.solver, GradientDescent)
    if (own or descent) and problem.penalty.root is not None:
        raise RidgekitError(
            "raw powers of columns far from 0 need the default solver and penalty; set standardize=True"
        )
    sparse = is_sparse(problem.features(training.block[:1].X))
    exact = isinstance(problem.validation, LeaveOut)
    diagonal = not exact and (size if own or sparse else min(size, training.rows)) > LARGEST_HESSIAN
    free = int((problem.penalty.factors == 0).sum())
    order = (
        size
        if own or sparse or (free and problem.penalty.root is not None)
        else min(size, training.rows + free)
    )
    joint = training.loss.couples_targets and (exact or has_cheap_leave_one_out(training, order))
    matrices = 0 if diagonal or descent else 8 * order**2 * problem.targets ** (2 if joint else 1)
    design = 0 if (sparse and diagonal) or not training.dataset.in_memory else 2 * training.rows * size
    training.budget.require(
        8 * (matrices + design), f"The {training.loss.name} loss on {size:,} features", "use fewer, or folds"
    )
    if own or descent or diagonal:
        coordinates = Coordinates.standardized(problem)
    else:
        coordinates = Coordinates.of_row_space(problem) if order < size else Coordinates.of_spectrum(problem)
    regulariser: Regulariser = (
        UserPenalty(settings.penalty, size, problem.intercept) if own else Quadratic(coordinates.penalty)
    )
    form: Form = "diagonal" if diagonal else "joint" if joint else "blocks"
    sample = training.dataset.source.resident.sample(20_000, training.seed)
    constants = best_constants(training.loss, sample)
    several = problem.targets > 1 and training.dataset.target.classes is None
    shares = _shares(training.null_errors) if several and not descent else 1.0
    # For these losses α has the target's units, so one value cannot suit targets in different ones.
    relative = several and training.loss.alpha_has_target_units and is_word(settings.alpha, "auto", "1se")
    method = settings.solver if descent else form
    searched = _searched_splits(training) if diagonal and not descent else None
    return SmoothSolver(
        problem, training.loss, coordinates, regulariser, method, constants, shares, relative, searched
    )


def _searched_splits(training: Training) -> int | None:
    """How many folds hold enough rows to choose a classifier's α, if not all are needed."""
    settings, validation = training.settings, training.validation
    left_open = is_word(settings.alpha, "auto") and is_word(settings.cv, "auto") and settings.scorer is None
    # Groups and stretches of time may differ by more than their many rows suggest.
    alike = isinstance(validation, Folds) and validation.shuffled and not training.dataset.grouped
    if not (left_open and alike and training.is_linear) or training.dataset.target.classes is None:
        return None
    weights, classes = to_numpy(training.block.weights), class_numbers(training.block.y)
    rarer = weights[classes != np.bincount(classes).argmax()]
    needed = (
        math.ceil(DEFAULT_FOLDS * TELLING_ROWS * (rarer @ rarer) / rarer.sum() ** 2)
        if len(rarer)
        else DEFAULT_FOLDS
    )
    return needed if needed < DEFAULT_FOLDS else None


def _shares(null_errors: Floats) -> Floats:
    return 1 / np.where(null_errors > 0, null_errors, null_errors.max() or 1.0)
