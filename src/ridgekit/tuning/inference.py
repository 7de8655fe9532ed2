"""Standard errors of logistic and log-link fits, and the exposure of their categories' levels.

At its minimum such a fit is a ridge fit weighted by each row's information, and has that fit's covariance.
"""

import operator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.feature_maps import LinearMap, Penalty
from ridgekit.data.encoding import Encoding
from ridgekit.data.scales import Scales
from ridgekit.data.sources.source import Block
from ridgekit.errors import TooLargeError
from ridgekit.linalg.backend import Array, Floats, double, like, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.losses.links import Link
from ridgekit.losses.loss import Loss, UserLoss
from ridgekit.model.coefficients import deviations, formula_member
from ridgekit.model.model import Model
from ridgekit.model.predictor import Member
from ridgekit.model.rates import base_level, level_columns
from ridgekit.solvers.dual.wide import Wide
from ridgekit.solvers.primal.primal_solver import Primal
from ridgekit.solvers.primal.summary_fit import summary_bytes
from ridgekit.solvers.solver import Covariance, Inference, Problem
from ridgekit.solvers.spectral import LARGEST_COVARIANCE
from ridgekit.tuning.candidates.linear import linear_problem, penalty_factors
from ridgekit.tuning.routes.feature_routes import is_wide
from ridgekit.tuning.training import Training
from ridgekit.validation.splits import LeaveOut

# The exposure of a level with fewer rows would give those rows' own away.
FEWEST_ROWS = 5


def with_inference(training: Training, model: Model) -> Model:
    loss, member = training.loss, formula_member(model)
    if member is None or not (loss.link is Link.LOG or (loss.gives_logits and not loss.couples_targets)):
        return model
    linear = isinstance(member.features, LinearMap)
    exposures = _exposures(training) if linear and model.encoding.categories else None
    inference = Inference(exposures=exposures)
    if problem := _problem(training, member):
        with suppress(TooLargeError):
            inference = _with_errors(inference, training, problem, member)
    member = replace(member, solution=replace(member.solution, inference=inference))
    return replace(model, predictor=replace(model.predictor, members=(member,)))


def _problem(training: Training, member: Member) -> Problem | None:
    """The ridge problem with the fit's own penalty. None if that is no plain quadratic, or is too large."""
    settings, features = training.settings, member.features
    if settings.is_iterative or settings.is_banded:
        return None
    if not isinstance(features, LinearMap):
        if not settings.standardize and member.alpha.any():
            return None
        problem = training.problem(
            features, Penalty(penalty_factors(training, features.size, by_column=False))
        )
    else:
        problem = linear_problem(training)
    wide = is_wide(training, features.size)
    kept = features.size * (training.rows if wide else features.size) <= LARGEST_COVARIANCE
    if not (kept or (wide and not problem.penalty.factors.all())):
        return None
    if not training.budget.allows(8 * 4 * training.rows**2 if wide else summary_bytes(problem, ())):
        return None
    if problem.penalty.standardized is not None and member.alpha.any():
        variance = Scales.of(problem.source, operator.attrgetter("X"), features.size).variance
        problem = replace(problem, penalty=problem.penalty.fixed_at(variance))
    return replace(problem, validation=LeaveOut(), targets=1, some_rows=None)


def _with_errors(inference: Inference, training: Training, problem: Problem, member: Member) -> Inference:
    loss, count, errors, contrasts, dispersions = training.loss, training.dataset.target.count, [], [], []
    for target, alpha in enumerate(2 * member.alpha[:, None] * np.ones((count, 1))):
        source = problem.source.changed(partial(_weighted_rows, loss, member, target))
        weighted = replace(problem, source=source)
        solver = (Wide if is_wide(training, problem.features.size) else Primal)(weighted)
        solution, dispersion = solver.solve(alpha), 1.0
        if loss.has_dispersion:
            left = training.rows - solver.path(alpha).df[0] - problem.intercept
            dispersion = _dispersion(training, member, target) * (
                training.rows / left if left > 1e-9 else np.nan
            )
        if solution.covariance and (found := deviations(member, solution.covariance)):
            errors.append(np.vstack([found.slopes, found.intercept]))
        elif solution.inference and solution.inference.errors is not None:
            errors.append(solution.inference.errors)
        else:
            return inference
        if solution.covariance and inference.exposures is not None:
            contrasts.append(_contrasts(solution.covariance, training.dataset.encoding, inference.exposures))
        dispersions.append(dispersion)
    scale = np.sqrt(dispersions)
    return replace(
        inference,
        errors=np.hstack(errors) * scale,
        contrasts=np.hstack(contrasts) * scale if contrasts else None,
        dispersion=np.array(dispersions),
    )


def _derivatives(loss: Loss, member: Member, target: int, block: Block) -> tuple[Array, Array]:
    y, scores = double(block.y[:, [target]]), block.with_offset(member.scores(block.X)[:, [target]])
    return loss.gradient(y, scores)[:, 0], loss.information(y, scores)[:, 0].clip(min=1e-100)


def _weighted_rows(loss: Loss, member: Member, target: int, block: Block) -> Block:
    """The targets do not bear on the covariance."""
    weight = block.weights * _derivatives(loss, member, target, block)[1]
    return replace(block, y=block.y[:, [target]], weight=weight, offset=None)


def _dispersion(training: Training, member: Member, target: int) -> float:
    """The gradient's variance over the information, which for a true log-likelihood is 1."""
    summarise = partial(_dispersion_sums, training.loss, member, target)
    squares, expected = training.dataset.source.reduce(
        summarise, operator.add, block_rows(member.features.size)
    )
    return float(squares / expected)


def _dispersion_sums(loss: Loss, member: Member, target: int, block: Block) -> Floats:
    gradient, information = _derivatives(loss, member, target, block)
    # Pearson's estimate divides row by row. A user's curvature may depend on y, and that would bias it.
    unit = 1.0 if isinstance(loss, UserLoss) else information
    return np.array([float(block.weights @ (gradient**2 / unit)), float((information / unit).sum())])


def _contrasts(covariance: Covariance, encoding: Encoding, exposures: Floats) -> Floats:
    """The deviation of each level's coefficient less its base level's."""
    variance = np.full((len(exposures), 1), np.nan)
    for columns in level_columns(encoding):
        base = base_level(exposures, columns)
        variance[columns] = (covariance.vectors[columns] - covariance.vectors[base]) ** 2 @ covariance.gains
        if covariance.prior is not None:
            variance[columns] += covariance.prior[columns] + covariance.prior[base]
        variance[base] = 0
    return np.asarray(np.sqrt(variance.clip(0)))


def _exposures(training: Training) -> Floats:
    """For each encoded column that is a level: its rows' weights, times their exposure under a log link."""
    encoding = training.dataset.encoding
    first = int(level_columns(encoding)[0][0])
    summarise = partial(_level_sums, training.loss.link, first)
    rows, sums = training.dataset.source.reduce(summarise, operator.add, 4 * block_rows(encoding.dense_size))
    return np.concatenate([np.full(first, np.nan), np.where(rows >= FEWEST_ROWS, sums, np.nan)])


def _level_sums(link: Link, first: int, block: Block) -> Floats:
    weights = to_numpy(block.weights[:, None] * link.stretch(block.offset))
    return np.asarray(to_numpy(block.X.T @ like(np.hstack([weights**0, weights]), block.y))[first:].T)
