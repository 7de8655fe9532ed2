"""The linear and spline bases, which have nothing to tune but α."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ridgekit.bases.maps import LinearMap, Penalty
from ridgekit.bases.specs import Basis, Linear, Spline, choices
from ridgekit.bases.spline import SplineMap
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats
from ridgekit.solvers.primal import shared_summaries
from ridgekit.solvers.solver import Problem
from ridgekit.tuning.banded import banded_entry
from ridgekit.tuning.resuming import kept_rows
from ridgekit.tuning.routes import feature_solver
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import non_negative
from ridgekit.tuning.trial import Contest, Entry

MOST_SPLINE_FEATURES, MOST_IN_A_BLEND = 2000, 400


def linear_problem(setup: Setup) -> Problem:
    measured = setup.dataset.encoding.measured
    penalty = Penalty(penalty_factors(setup, len(measured)), measured if setup.spec.standardize else None)
    return setup.problem(LinearMap(len(measured)), penalty)


def linear_entries(contest: Contest, basis: Linear) -> list[Entry]:
    setup, problem = contest.setup, linear_problem(contest.setup)
    if setup.spec.is_banded:
        return [banded_entry(contest, problem)]
    summaries = shared_summaries(problem)
    entry = contest.run(basis, problem.features, feature_solver(setup, problem, summaries)).finished()
    solution = entry.member.solution
    if solution.summary is None or not setup.is_linear:
        return [entry]
    solution = replace(solution, kept=kept_rows(setup, problem, summaries, solution.summary))
    return [replace(entry, member=replace(entry.member, solution=solution))]


def spline_entries(contest: Contest, basis: Spline) -> list[Entry]:
    setup = contest.setup
    most = MOST_IN_A_BLEND if setup.spec.automatic else MOST_SPLINE_FEATURES
    features = SplineMap.of(setup.standardizer, setup.sample, most)
    if setup.spec.automatic and (
        not features.curves or min(features.size, setup.rows) > MOST_SPLINE_FEATURES
    ):
        return []
    factors = penalty_factors(setup, len(setup.dataset.encoding.owners))[: setup.columns]
    # A factor of 0 frees a column's straight line. Its curve cannot be fitted without a penalty.
    per_curve = [np.full(len(curve.mixing), factors[curve.column] or 1.0) for curve in features.curves]
    return [
        entry_of(
            contest,
            basis,
            setup.problem(
                features, Penalty(np.concatenate([factors, *per_curve]), alike=setup.spec.standardize)
            ),
        )
    ]


def entry_of(contest: Contest, basis: Basis, problem: Problem) -> Entry:
    return contest.run(basis, problem.features, feature_solver(contest.setup, problem)).finished()


def penalty_factors(setup: Setup, size: int, by_column: bool = True) -> Floats:
    """A factor for each of `size` features. `by_column` says that those are the encoded columns."""
    given = setup.spec.penalty
    if given is None or setup.spec.has_own_penalty or setup.spec.is_banded:
        return np.ones(size)
    if hasattr(given, "to_dict"):
        given = given.to_dict()
    if isinstance(given, Mapping) and by_column:
        return setup.per_column("penalty", given, default=1.0)
    factors = non_negative(
        "penalty", choices(given), "a factor for each feature, Banded or an object with a gradient"
    )
    if by_column and len(factors) == setup.dataset.encoding.input_count:
        return setup.per_column("penalty", dict(enumerate(factors)), default=1.0)
    if len(factors) != size:
        raise RidgekitError(f"penalty has {len(factors):,} factors, but the basis has {size:,} features")
    return factors
