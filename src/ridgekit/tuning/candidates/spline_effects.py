"""Each column's curve along a grid, with its posterior deviation and its degrees of freedom."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ridgekit.bases.b_splines import Curve, SplineMap
from ridgekit.data.encoding import CYCLES, DAY
from ridgekit.linalg.backend import Floats, Indices, Mask, NotPositiveDefiniteError
from ridgekit.model.effects import ColumnEffect
from ridgekit.solvers.smoothness import Posterior
from ridgekit.tuning.candidate import CandidateFit
from ridgekit.tuning.candidates.group_variance import GroupedPulls
from ridgekit.tuning.candidates.spline_layout import cycle_columns
from ridgekit.tuning.candidates.working_problem import WorkingProblem
from ridgekit.tuning.training import Training

POINTS_PER_FEATURE, FEWEST_POINTS = 4, 101
INSIDE = 1e-4
# Each cycle's unit in seconds, and a moment at which it begins: New Year 2001, which was a Monday.
UNITS, BEGINNING = {"year": DAY, "week": DAY, "day": DAY / 24}, 11_323 * DAY

_Part = tuple[int, str | None, Indices, Floats, Floats]
"""The place of a column, its cycle, some encoded columns, a grid, and those columns' values along it."""


def with_effects(fit: CandidateFit, working: WorkingProblem, variances: Floats, kept: Mask) -> CandidateFit:
    """The fit has the features of the working problem that are `kept`. Its α divides the `variances`."""
    problems, alphas = working.whole, fit.member.alpha / working.alpha_units
    if len(alphas) > len(problems):
        problems = [problems[0].of_target(target) for target in range(len(alphas))]
    try:
        posteriors = [
            Posterior(problem, problem.resolved(variances, alpha))
            for problem, alpha in zip(problems, np.broadcast_to(alphas, len(problems)))
        ]
    except NotPositiveDefiniteError:
        return fit
    coef = np.zeros((len(kept), len(fit.errors)))
    coef[kept] = fit.member.solution.coef
    effects = _column_effects(working, coef, posteriors, GroupedPulls.of(working, fit.held_out))
    return replace(fit, member=replace(fit.member, effects=effects))


def _column_effects(
    working: WorkingProblem, coef: Floats, posteriors: list[Posterior], grouped: GroupedPulls | None
) -> tuple[ColumnEffect, ...]:
    """The `posteriors` cover the targets between them."""
    training, features, centre = working.training, working.features, working.centre
    effects, columns = [], features.columns
    for place, cycle, encoded, grid, values in _parts(training, features):
        rows, own = np.zeros((len(grid), features.inputs.size)), np.isin(columns, encoded)
        rows[:, encoded] = values
        alone = features.only(own)
        design = alone(rows)[:, np.isin(alone.columns, encoded)] - centre[own]
        deviation = np.hstack([_deviation(one, own, design, grouped, k) for k, one in enumerate(posteriors)])
        # A feature that is removed, or that a constraint holds at 0, does not count.
        df = (np.column_stack([one.df[own] for one in posteriors]) * (coef[own] != 0)).sum(axis=0)
        effects.append(ColumnEffect(place, cycle, grid, design @ coef[own], deviation, df))
    return tuple(effects)


def _deviation(
    posterior: Posterior, own: Mask, design: Floats, grouped: GroupedPulls | None, first_target: int
) -> Floats:
    scaled = design * posterior.scale[own]
    spread = ((scaled @ posterior.covariance[np.ix_(own, own)]) * scaled).sum(axis=1)
    variance = np.outer(spread.clip(0), posterior.noise)
    if grouped:
        responses = posterior.scale[:, None] * (posterior.covariance[:, own] @ scaled.T)
        variance += grouped.variance(responses, slice(first_target, first_target + len(posterior.noise)))
    return np.asarray(np.sqrt(variance))


def _parts(training: Training, features: SplineMap) -> Iterator[_Part]:
    encoding, columns = training.dataset.encoding, training.columns
    points = np.maximum(POINTS_PER_FEATURE * np.bincount(features.columns), FEWEST_POINTS)
    knots = {one.column: np.unique(one.knots) for one in features.curves if isinstance(one, Curve)}
    for place in np.unique(columns.owners).tolist():
        encoded = np.flatnonzero(columns.owners == place)
        if not columns.measured[encoded[0]]:
            yield place, None, encoded, np.arange(len(encoded), dtype=np.float64), np.eye(len(encoded))
            continue
        grid = _grid(training, encoded[0], knots.get(encoded[0]), points[encoded[0]])
        yield place, None, encoded[:1], grid, grid[:, None]
        for start, (trend, cycle) in cycle_columns(encoding).items():
            if trend == encoded[0]:
                date = encoding.dates[place - len(encoding.fill)]
                waves = start + np.arange(2 * sum(name == cycle for name, _ in date.waves))
                seconds = np.linspace(0, CYCLES[cycle], points[start])
                yield (
                    place,
                    cycle,
                    waves,
                    seconds / UNITS[cycle],
                    date.encode(BEGINNING + seconds)[:, waves - trend],
                )


def _grid(training: Training, column: int, knots: Floats | None, points: int) -> Floats:
    """Closer together where the `knots` are."""
    inputs, values = training.columns.standardizer, training.columns.sample[:, column]
    marks = (
        [values.min(), values.max()]
        if knots is None
        else knots / inputs.factor[column] + inputs.shift[column]
    )
    # The ends lie a little inside, so that the file holds no row's own value.
    places = np.linspace(INSIDE, 1 - INSIDE, points)
    return np.unique(np.interp(places, np.linspace(0, 1, len(marks)), marks))
