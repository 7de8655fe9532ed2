"""The standard errors that no solver gives by the way, and the exposure of each level of a category.

At its minimum, a logistic or log-link fit has the covariance of ridge with each row weighted by its
information.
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
from ridgekit.data.terms import FEWEST_ROWS
from ridgekit.errors import TooLargeError
from ridgekit.linalg.backend import Array, Floats, Indices, double, like, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.losses.links import Link
from ridgekit.losses.loss import Loss, UserLoss
from ridgekit.model.coefficients import deviations, formula_member
from ridgekit.model.model import Model
from ridgekit.model.predictor import Member
from ridgekit.model.rates import base_level, level_columns
from ridgekit.solvers.dual.wide import Wide
from ridgekit.solvers.dual.wide_variances import wide_variances
from ridgekit.solvers.primal.primal_solver import Primal
from ridgekit.solvers.solver import Covariance, Inference, Problem
from ridgekit.solvers.spectral import LARGEST_COVARIANCE, noise_variance
from ridgekit.tuning.candidates.linear import linear_problem, penalty_factors
from ridgekit.tuning.routes.feature_routes import is_wide
from ridgekit.tuning.training import Training
from ridgekit.validation.splits import LeaveOut


def with_inference(training: Training, model: Model) -> Model:
    loss, member = training.loss, formula_member(model)
    if member is None:
        return model
    inference = None
    if loss.link is Link.LOG or (loss.gives_logits and not loss.couples_targets):
        has_levels = isinstance(member.features, LinearMap) and model.encoding.categories
        inference = Inference(exposures=_exposures(training) if has_levels else None)
        with suppress(TooLargeError):
            inference = _of_likelihood(inference, training, member)
    elif member.solution.covariance is None and (noise := member.solution.noise) is not None:
        with suppress(TooLargeError):
            inference = _of_squares(training, member, noise)
    if inference is None:
        return model
    member = replace(member, solution=replace(member.solution, inference=inference))
    return replace(model, predictor=replace(model.predictor, members=(member,)))


def _problem(training: Training, member: Member) -> Problem | None:
    """The ridge problem with the fit's own penalty, if that is a plain quadratic."""
    settings, features = training.settings, member.features
    if settings.is_iterative or settings.is_banded or settings.monotone:
        return None
    if isinstance(features, LinearMap):
        return linear_problem(training)
    if not settings.standardize and member.alpha.any():
        return None
    return training.problem(features, Penalty(penalty_factors(training, features.size, by_column=False)))


def _is_wide_with_free(training: Training, problem: Problem, member: Member) -> bool:
    """Unpenalised columns are there for their estimates, so their errors are worth a second Gram matrix."""
    linear, free = isinstance(member.features, LinearMap), not problem.penalty.factors.all()
    return linear and free and is_wide(training, problem.features.size) and bool(member.alpha.all())


def _of_squares(training: Training, member: Member, noise: Floats) -> Inference | None:
    if (problem := _problem(training, member)) is None or not _is_wide_with_free(training, problem, member):
        return None
    alphas, places = np.unique(member.alpha, return_inverse=True)
    variances = np.column_stack([wide_variances(problem, alpha)[0] for alpha in alphas])
    return Inference(np.sqrt(variances[:, places] * noise))


def _of_likelihood(inference: Inference, training: Training, member: Member) -> Inference:
    if (problem := _problem(training, member)) is None:
        return inference
    size, wide = problem.features.size, is_wide(training, problem.features.size)
    order = training.rows if wide and problem.penalty.factors.all() else size
    whole = size * order <= LARGEST_COVARIANCE
    if not (whole or _is_wide_with_free(training, problem, member)):
        return inference
    training.budget.require(whole * 64 * size * order, "The standard errors", "use fewer features")
    if problem.penalty.standardized is not None and member.alpha.any():
        variance = Scales.of(problem.source, operator.attrgetter("X"), size).variance
        problem = replace(problem, penalty=problem.penalty.fixed_at(variance))
    problem = replace(problem, validation=LeaveOut(), targets=1, some_rows=None)
    errors, contrasts, dispersions = [], [], []
    # The loss's Hessian meets the penalty's, which is 2α.
    for target, alpha in enumerate(2 * member.alpha[:, None] * np.ones((training.dataset.target.count, 1))):
        rows = problem.source.changed(partial(_weighted_rows, training.loss, member, target))
        if whole:
            solver = (Wide if wide else Primal)(replace(problem, source=rows))
            covariance, used = solver.solve(alpha).covariance, solver.path(alpha).df[0] + problem.intercept
            if covariance is None or (found := deviations(member, covariance)) is None:
                return inference
            errors.append(np.append(found.slopes, found.intercept))
            if inference.exposures is not None:
                contrasts.append(_contrasts(covariance, training.dataset.encoding, inference.exposures))
        else:
            variances, used = wide_variances(replace(problem, source=rows), alpha[0])
            errors.append(np.sqrt(variances))
        dispersions.append(_dispersion(training, member, target, used))
    scale = np.sqrt(dispersions)
    return Inference(
        np.column_stack(errors) * scale,
        np.array(dispersions),
        inference.exposures,
        np.hstack(contrasts) * scale if contrasts else None,
    )


def _derivatives(loss: Loss, member: Member, target: int, block: Block) -> tuple[Array, Array]:
    y, scores = double(block.y[:, [target]]), block.with_offset(member.scores(block.X)[:, [target]])
    return loss.gradient(y, scores)[:, 0], loss.information(y, scores)[:, 0].clip(min=1e-100)


def _weighted_rows(loss: Loss, member: Member, target: int, block: Block) -> Block:
    """The targets do not bear on the covariance."""
    weight = block.weights * _derivatives(loss, member, target, block)[1]
    return replace(block, y=block.y[:, [target]], weight=weight, offset=None)


def _dispersion(training: Training, member: Member, target: int, used: float) -> float:
    """The gradient's variance over the information. `used` is the fit's degrees of freedom."""
    if not training.loss.has_dispersion:
        return 1.0
    summarise, rows = (
        partial(_dispersion_sums, training.loss, member, target),
        block_rows(member.features.size),
    )
    squares, expected = training.dataset.source.reduce(summarise, operator.add, rows)
    return float(noise_variance(training.rows * squares / expected, training.rows, np.array(used)))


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
    levels, exposures = np.concatenate(level_columns(encoding)), np.full(len(encoding.owners), np.nan)
    summarise = partial(_level_sums, training.loss.link, levels)
    rows, sums = training.dataset.source.reduce(summarise, operator.add, 4 * block_rows(encoding.dense_size))
    exposures[levels] = np.where(rows >= FEWEST_ROWS, sums, np.nan)
    return exposures


def _level_sums(link: Link, levels: Indices, block: Block) -> Floats:
    weights = to_numpy(block.weights[:, None] * link.stretch(block.offset))
    return np.asarray(to_numpy(block.X.T @ like(np.hstack([weights**0, weights]), block.y))[levels].T)
