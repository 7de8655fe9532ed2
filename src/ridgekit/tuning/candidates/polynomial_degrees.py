"""The polynomial's degree. The moments of the highest one serve all the lower ones."""

from bisect import bisect
from dataclasses import replace

import numpy as np

from ridgekit.bases.feature_maps import Affine, Penalty
from ridgekit.bases.monomials import PolynomialMap, term_counts
from ridgekit.bases.specs import Polynomial, choices
from ridgekit.errors import ConvergenceError, TooLargeError
from ridgekit.linalg.memory import TRIVIAL_BYTES
from ridgekit.solvers.primal.primal_solver import partitions_of, shared_summaries
from ridgekit.solvers.primal.summary_fit import summary_bytes
from ridgekit.solvers.solver import Problem
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.linear import penalty_factors
from ridgekit.tuning.routes.feature_routes import FeatureRoute, feature_route, is_wide
from ridgekit.tuning.search import (
    Search,
)
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training

HIGHEST_SEARCHED, MOST_SEARCHED_TERMS = 14, 1500
MOST_TERMS = 500_000
PATIENCE = 3
# Without a closed form, each α and fold costs several Hessians, and hundreds where the classes all but
# separate. So each of these sizes that a degree passes takes one from the patience.
COSTLY_TERMS = (300, 600)
# A higher degree has to lower the error by this share, or else noise would choose it.
MARGIN = 2e-3
# Raw monomials of a column that lies this many deviations from 0 are too alike to tell apart.
FAR = 1.0


def polynomial(training: Training, basis: Polynomial) -> Candidate:
    if any(is_word(degree, "auto") for degree in choices(basis.degree)):
        return _candidate(training, _searched_sizes(training), PATIENCE)
    return _candidate(training, _given_sizes(training, sorted(set(choices(basis.degree)))), None)


def low_polynomial(training: Training, highest_degree: int, most_terms: int) -> Candidate:
    """From degree 2 up, for as long as each degree is better than the last."""
    counts = _counts(training, highest_degree)
    sizes = {
        degree: size for degree, size in counts.items() if counts.get(degree - 1, size) < size <= most_terms
    }
    return _candidate(training, sizes, patience=1)


def _candidate(training: Training, sizes: dict[int, int], patience: int | None) -> Candidate:
    """`sizes` has each degree's terms. `patience` degrees without a gain end a search; None tries all."""
    converted = bool(sizes) and _needs_conversion(training, max(sizes.values()))
    routes = [feature_route(training, size, may_be_dual=not converted) for size in sizes.values()]
    return Candidate(
        "polynomial", routes, lambda training, _: _fit(training, sizes, routes, converted, patience)
    )


def _fit(
    training: Training,
    sizes: dict[int, int],
    routes: list[FeatureRoute],
    converted: bool,
    patience: int | None,
) -> CandidateFit:
    owners = training.columns.owners
    centred = Affine(
        training.columns.scales.mean * training.columns.measured,
        1 / np.where(training.columns.measured, training.columns.scales.deviation, 1),
    )
    inputs = centred if converted else training.columns.standardizer
    everything = PolynomialMap.of(
        _with_exact_zeros(training, inputs), training.columns.measured, owners, max(sizes)
    )
    factors = penalty_factors(training, everything.size, by_column=False)
    # The penalty stays on the raw monomials' coefficients, though the fit is made in well-behaved ones.
    root = (
        np.sqrt(factors)[:, None] * everything.in_own_units(np.eye(everything.size))[0] if converted else None
    )
    problems = {
        size: training.problem(everything.leading(size), Penalty(factors[:size])) for size in sizes.values()
    }
    tall = max((size for size, problem in problems.items() if _can_summarise(training, problem)), default=0)
    summaries = shared_summaries(problems[tall]) if tall else None
    search, misses = Search(training, MARGIN) if patience else Search(training), 0
    for (degree, size), route in zip(sizes.items(), routes):
        costliness = 0 if training.has_closed_form else bisect(COSTLY_TERMS, min(size, training.rows))
        if patience and misses >= max(patience - costliness, 1):
            break
        penalty = Penalty(factors[:size], root=None if root is None else root[:size, :size])
        problem = replace(problems[size], penalty=penalty)
        try:
            solver = route.solver(training, problem, summaries if size <= tall else None)
            misses = 0 if search.offer(Polynomial(degree), problem.features, solver) else misses + 1
        except (ConvergenceError, TooLargeError):
            if not (patience and search.best):
                raise
            # A higher degree would fare no better, and a lower one serves.
            break
    return search.result()


def _can_summarise(training: Training, problem: Problem) -> bool:
    need = summary_bytes(problem, partitions_of(problem))
    return not is_wide(training, problem.features.size) and (
        need < TRIVIAL_BYTES or training.budget.allows(need)
    )


def _with_exact_zeros(training: Training, inputs: Affine) -> Affine:
    """A value at its column's mean, as a filled gap is, becomes 0, so that no product is mere rounding."""
    nearest = training.columns.sample[
        np.abs(training.columns.sample - inputs.shift).argmin(axis=0), np.arange(inputs.size)
    ]
    rounding = 1e-10 * training.columns.scales.deviation + 1e-14 * np.abs(inputs.shift)
    at_mean = (np.abs(nearest - inputs.shift) < rounding) & (inputs.shift != 0)
    return Affine(np.where(at_mean, nearest, inputs.shift), inputs.factor)


def _counts(training: Training, degree: int) -> dict[int, int]:
    owners = training.columns.owners
    return dict(enumerate(term_counts(training.columns.measured, owners, degree), start=1))


def _searched_sizes(training: Training) -> dict[int, int]:
    counts, most = _counts(training, HIGHEST_SEARCHED), MOST_SEARCHED_TERMS
    # With few rows the dual form is cheap, however many terms there are.
    most = max(
        most, 20_000_000 // training.rows if training.rows <= most and training.dataset.in_memory else 0
    )
    return {
        degree: size
        for degree, size in counts.items()
        if degree == 1 or counts[degree - 1] < size <= min(most, 20_000)
    }


def _given_sizes(training: Training, degrees: list[int]) -> dict[int, int]:
    counts = _counts(training, degrees[-1])
    terms, what = counts[degrees[-1]], f"degree {degrees[-1]} in {training.columns.count:,} columns"
    if terms > MOST_TERMS:
        raise TooLargeError(
            f"{what} has {terms:,} terms, and the limit is {MOST_TERMS:,}; lower it or use a kernel"
        )
    need = 16 * terms * (training.rows if is_wide(training, terms) else 3 * terms)
    training.budget.require(
        need, f"The polynomial of {what}, with {terms:,} terms,", "lower the degree or use a kernel"
    )
    return {int(degree): counts[degree] for degree in degrees}


def _needs_conversion(training: Training, size: int) -> bool:
    if (
        training.settings.standardize
        or not training.settings.fit_intercept
        or (is_wide(training, size) and size > 500)
    ):
        return False
    return bool(
        (np.abs(training.columns.scales.mean) > FAR * np.sqrt(training.columns.scales.variance))[
            training.columns.measured
        ].any()
    )
