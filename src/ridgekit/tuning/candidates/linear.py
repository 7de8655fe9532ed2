"""The linear basis, which has nothing to tune but α."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ridgekit.bases.feature_maps import LinearMap, Penalty
from ridgekit.bases.specs import Linear, choices
from ridgekit.data.sources.source import MemorySource
from ridgekit.diagnostics.held_out_scores import per_row
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, like, to_numpy
from ridgekit.model.predictor import Predictor
from ridgekit.solvers.primal.primal_solver import shared_summaries
from ridgekit.solvers.solver import Problem
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.banded import banded_fit
from ridgekit.tuning.columns import per_column
from ridgekit.tuning.monotone import directions
from ridgekit.tuning.resuming import kept_rows
from ridgekit.tuning.routes.feature_routes import FeatureRoute, elastic_route, linear_route
from ridgekit.tuning.search import fitted
from ridgekit.tuning.settings import non_negative
from ridgekit.tuning.training import Training


def linear(training: Training) -> Candidate:
    route = _route(training)
    return Candidate("linear", [route], lambda training, _: _fit(training, route))


def on_residuals(training: Training, predictor: Predictor, held_out: Floats) -> CandidateFit:
    """A linear fit to what another model's held-out scores miss."""
    block, scores = training.block, per_row(held_out).copy()
    if len(untested := np.flatnonzero(np.isnan(scores[:, 0]))):
        scores[untested] = to_numpy(predictor.scores(block[untested].X))
    source = MemorySource(replace(block, y=block.y - like(scores, block.y)))
    rest = training.on(
        replace(training.dataset, source=source), settings=replace(training.settings, scorer=None)
    )
    return _fit(rest, _route(rest))


def linear_problem(training: Training) -> Problem:
    measured = training.dataset.encoding.measured
    penalty = Penalty(
        penalty_factors(training, len(measured)), measured if training.settings.standardize else None
    )
    # Thousands of levels and terms always depend on each other, and a tiny α is never their best.
    coarse = training.has_many_levels and training.settings.standardize
    return replace(training.problem(LinearMap(len(measured)), penalty), coarse=coarse)


def _route(training: Training) -> FeatureRoute:
    if (signs := directions(training)).any():
        return elastic_route(training, len(signs), signs)
    return linear_route(
        training, bool(penalty_factors(training, len(training.dataset.encoding.owners)).all())
    )


def _fit(training: Training, route: FeatureRoute) -> CandidateFit:
    problem = linear_problem(training)
    if training.settings.is_banded:
        return banded_fit(training, problem, route)
    summaries = shared_summaries(problem)
    fit = fitted(training, Linear(), problem.features, route.solver(training, problem, summaries))
    if (solution := fit.member.solution).summary is None or not training.is_linear:
        return fit
    # `partial_fit` may go on from here.
    solution = replace(solution, kept=kept_rows(training, problem, summaries, solution.summary))
    return replace(fit, member=replace(fit.member, solution=solution))


def penalty_factors(training: Training, size: int, by_column: bool = True) -> Floats:
    """A factor for each of `size` features. `by_column` says that those are the encoded columns."""
    if (given := training.settings.penalty_factors) is None:
        return np.ones(size)
    if hasattr(given, "to_dict"):
        given = given.to_dict()
    if isinstance(given, Mapping) and by_column:
        return per_column(training.dataset.encoding, "penalty", given, default=1.0)
    factors = non_negative(
        "penalty", choices(given), "a factor for each feature, Banded or an object with a gradient"
    )
    if by_column and len(factors) == training.dataset.encoding.input_count:
        return per_column(training.dataset.encoding, "penalty", dict(enumerate(factors)), default=1.0)
    if len(factors) != size:
        raise RidgekitError(f"penalty has {len(factors):,} factors, but the basis has {size:,} features")
    return factors
