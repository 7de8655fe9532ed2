"""The polynomial's degree. The moments of the highest one serve all the lower ones."""

from dataclasses import replace

import numpy as np

from ridgekit.bases.maps import Affine, Penalty
from ridgekit.bases.polynomial import PolynomialMap, term_counts
from ridgekit.bases.specs import Polynomial, choices
from ridgekit.errors import ConvergenceError, TooLargeError
from ridgekit.linalg.memory import TRIVIAL_BYTES
from ridgekit.solvers.primal import partitions_of, shared_summaries
from ridgekit.solvers.primal_fit import summary_bytes
from ridgekit.solvers.solver import Problem
from ridgekit.tuning.candidates.linear import penalty_factors
from ridgekit.tuning.routes import feature_solver, is_wide
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import is_word
from ridgekit.tuning.trial import Best, Contest, Entry

# (degree, terms) that a search goes up to, on its own and as one of the default's candidates.
SEARCH_LIMITS, BLEND_LIMITS = (14, 1500), (5, 260)
MOST_TERMS = 500_000
PATIENCE = 3
# A higher degree has to lower the error by this share, or else noise would choose it.
MARGIN = 2e-3
# Raw monomials of a column that lies this many deviations from 0 are too alike to tell apart.
FAR = 1.0


def polynomial_entries(contest: Contest, basis: Polynomial) -> list[Entry]:
    setup = contest.setup
    searching = any(is_word(degree, "auto") for degree in choices(basis.degree))
    sizes = _searched_sizes(setup) if searching else _given_sizes(setup, sorted(set(choices(basis.degree))))
    if not sizes:
        return []
    owners = setup.dataset.encoding.owners[: setup.columns]
    converted = _needs_conversion(setup, max(sizes.values()))
    centred = Affine(
        setup.scales.mean * setup.measured, 1 / np.where(setup.measured, setup.scales.deviation, 1)
    )
    inputs = centred if converted else setup.standardizer
    everything = PolynomialMap.of(_with_exact_zeros(setup, inputs), setup.measured, owners, max(sizes))
    factors = penalty_factors(setup, everything.size, by_column=False)
    # The penalty stays on the raw monomials' coefficients, though the fit is made in well-behaved ones.
    root = (
        np.sqrt(factors)[:, None] * everything.in_own_units(np.eye(everything.size))[0] if converted else None
    )
    problems = {
        size: setup.problem(everything.leading(size), Penalty(factors[:size])) for size in sizes.values()
    }
    tall = max((size for size, problem in problems.items() if _can_summarise(setup, problem)), default=0)
    summaries = shared_summaries(problems[tall]) if tall else None
    best, misses = Best(MARGIN if searching else 1e-9), 0
    for degree, size in sizes.items():
        penalty = Penalty(factors[:size], root=None if root is None else root[:size, :size])
        problem = replace(problems[size], penalty=penalty)
        try:
            solver = feature_solver(setup, problem, summaries if size <= tall else None)
            misses = (
                0 if best.offer(contest.run(Polynomial(degree), problem.features, solver)) else misses + 1
            )
        except (ConvergenceError, TooLargeError):
            if not (searching and best.entries):
                raise
            # A higher degree would fare no better, and a lower one serves.
            break
        if searching and misses >= (1 if setup.spec.automatic else PATIENCE):
            break
    return best.entries


def _can_summarise(setup: Setup, problem: Problem) -> bool:
    need = summary_bytes(problem, partitions_of(problem))
    return not is_wide(setup, problem.features.size) and (need < TRIVIAL_BYTES or setup.budget.allows(need))


def _with_exact_zeros(setup: Setup, inputs: Affine) -> Affine:
    """A value at its column's mean, as a filled gap is, becomes 0, so that no product is mere rounding."""
    nearest = setup.sample[np.abs(setup.sample - inputs.shift).argmin(axis=0), np.arange(inputs.size)]
    rounding = 1e-10 * setup.scales.deviation + 1e-14 * np.abs(inputs.shift)
    at_mean = (np.abs(nearest - inputs.shift) < rounding) & (inputs.shift != 0)
    return Affine(np.where(at_mean, nearest, inputs.shift), inputs.factor)


def _counts(setup: Setup, degree: int) -> dict[int, int]:
    owners = setup.dataset.encoding.owners[: setup.columns]
    return dict(enumerate(term_counts(setup.measured, owners, degree), start=1))


def _searched_sizes(setup: Setup) -> dict[int, int]:
    highest, most = BLEND_LIMITS if setup.spec.automatic else SEARCH_LIMITS
    counts = _counts(setup, highest)
    if setup.spec.automatic:
        # Degree 1 is the linear candidate.
        return {
            degree: size for degree, size in counts.items() if counts.get(degree - 1, size) < size <= most
        }
    # With few rows the dual form is cheap, however many terms there are.
    most = max(most, 20_000_000 // setup.rows if setup.rows <= most and setup.dataset.in_memory else 0)
    return {
        degree: size
        for degree, size in counts.items()
        if degree == 1 or counts[degree - 1] < size <= min(most, 20_000)
    }


def _given_sizes(setup: Setup, degrees: list[int]) -> dict[int, int]:
    counts = _counts(setup, degrees[-1])
    terms, what = counts[degrees[-1]], f"degree {degrees[-1]} in {setup.columns:,} columns"
    if terms > MOST_TERMS:
        raise TooLargeError(
            f"{what} has {terms:,} terms, and the limit is {MOST_TERMS:,}; lower it or use a kernel"
        )
    need = 16 * terms * (setup.rows if is_wide(setup, terms) else 3 * terms)
    setup.budget.require(
        need, f"The polynomial of {what}, with {terms:,} terms,", "lower the degree or use a kernel"
    )
    return {int(degree): counts[degree] for degree in degrees}


def _needs_conversion(setup: Setup, size: int) -> bool:
    if setup.spec.standardize or not setup.spec.fit_intercept or (is_wide(setup, size) and size > 500):
        return False
    return bool((np.abs(setup.scales.mean) > FAR * np.sqrt(setup.scales.variance))[setup.measured].any())
