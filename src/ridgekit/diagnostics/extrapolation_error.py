"""Learning how far off a prediction may be outside the training range, or with a cell unknown."""

from itertools import pairwise

import numpy as np

from ridgekit.bases.feature_maps import LinearMap, leading_columns
from ridgekit.data.dataset import FEWEST_FILLED
from ridgekit.data.encoding import DAY, Encoding
from ridgekit.data.ranges import Ranges, filled_rows, rounded
from ridgekit.diagnostics.edges import MOST_COLUMNS, Edges
from ridgekit.diagnostics.held_out_sample import HeldOutSample
from ridgekit.linalg.backend import Floats, Indices, Mask, add_to_diagonal, dense, is_sparse
from ridgekit.losses.links import Link
from ridgekit.model.added_variance import Background, Extrapolation
from ridgekit.model.predictor import Predictor

# A bend is measured on the way to the edge, and past it may be sharper, for up to so many widths.
BEND_GROWTH, BENDS_FOR = 1.5, 2.0
BEND_EVIDENCE, CUBIC_EVIDENCE = 3.0, 4.0  # standard errors
BINS, OUTER_SHARE = 16, 0.2
BACKGROUND_ROWS = 24


def fitted_extrapolation(
    predictor: Predictor, kept: HeldOutSample, columns: int, ranges: Ranges, sparse_matrix: bool
) -> Extrapolation | None:
    """A slope is in doubt by its own error, by how curved the model is, and by a bend at that edge."""
    if sparse_matrix:
        # Only columns with enough values have edges to judge.
        filled = filled_rows(kept.X)
        fullest = np.argsort(-filled, kind="stable")[:MOST_COLUMNS]
        ranges = ranges[np.sort(fullest[filled[fullest] >= FEWEST_FILLED])]
        if not len(ranges.columns):
            return None
    values, targets = ranges.values(kept.X).astype(np.float64), kept.y.shape[1]
    noise, widths = (
        np.sqrt(((kept.y - kept.predicted) ** 2).mean(axis=0)),
        np.nan_to_num(ranges.widths, posinf=0),
    )
    curved = not (sparse_matrix and columns > MOST_COLUMNS) and (
        predictor.fence or predictor.link is not Link.IDENTITY or not is_line(predictor)
    )
    line, straight = (
        _line(leading_columns(kept.X, columns), kept.predicted) if curved else (None, kept.predicted)
    )
    independent = kept.worth * len(values)
    spans = widths / np.maximum(values.std(axis=0), 0.02 * widths).clip(1e-300)
    slope_errors = np.outer(spans**2 / independent, noise**2)
    curving = 2 * np.sqrt(np.tile(_curvature_by_column(values, kept.predicted - straight), (2, 1)))
    rates = np.stack([np.hypot(curving, np.sqrt(np.tile(slope_errors, (2, 1)))), 2 * curving, 0 * curving])
    edges = Edges.of(values, ranges.columns)
    if len(places := edges.places(ranges.columns)):
        judged, spans = places[: len(places) // 2], np.tile(widths, 2)[places, None]
        misses = kept.y - straight
        # A straight model's errors hold its misfit too, so the noise may be well below them.
        bends, errors = edges.slopes(misses[edges.rows], noise / 2)
        smooth, cubes = _cubics(values[:, judged], ranges[judged], misses, kept.worth)
        bends = np.maximum(np.abs(bends) * spans * (np.abs(bends) > BEND_EVIDENCE * errors), np.abs(smooth))
        known = predictor.leader.solution.coef if line is None and is_line(predictor) else line
        slopes = np.zeros((len(judged), targets)) if known is None else known[edges.inner.columns]
        # A curve that levels off can miss by no more than a slope. Any other may go on bending, as does a
        # parabola whose top lies at the edge.
        level = _levels_off(values[:, judged], misses, slopes) & (cubes != 0)
        if line is not None:
            # How far a curved model departs from the line is added for each row, so one slope is left.
            slope = np.abs(np.tile(slopes, (2, 1))) * spans / BEND_GROWTH
            bends = np.where(level, np.minimum(bends, slope), bends)
        rates[:, places] = np.hypot(rates[:, places], BEND_GROWTH * np.stack([bends, 2 * bends, cubes]))
        rates[1:, places] *= ~level
    line = None if is_sparse(kept.X) or line is None else line[ranges.columns]
    found = Extrapolation(ranges, rates, np.zeros(targets), BENDS_FOR, line)
    # Each row's own overshoot, of the range of the other rows.
    others = Ranges(
        np.arange(values.shape[1]), *np.sort(values, axis=0)[[min(1, len(values) - 1), -2 % len(values)]]
    )
    ordinary = np.quantile(found.of_overshoot(others.overshoot(values)), 0.75, axis=0)
    return Extrapolation(ranges, rates, ordinary, BENDS_FOR, line)


def _curvature_by_column(values: Floats, curved: Floats) -> Floats:
    """The mean square of the `curved` part of the predictions, without what other columns explain alone."""
    whole = (curved**2).mean(axis=0)
    if not whole.any() or len(values) < 4 * BINS or values.shape[1] > MOST_COLUMNS:
        return np.tile(whole, (values.shape[1], 1))
    own = np.zeros((values.shape[1], len(whole)))
    for place, order in enumerate(np.argsort(values, axis=0).T):
        own[place] = np.mean([one.mean(axis=0) ** 2 for one in np.array_split(curved[order], BINS)], axis=0)
    own = (own - whole * BINS / len(values)).clip(0)
    return np.asarray(own + (whole - own.sum(axis=0)).clip(0))


def _levels_off(values: Floats, misses: Floats, slopes: Floats) -> Mask:
    """For each edge, whether its rows are clearly flatter than the line with these `slopes`."""
    orders, count = np.argsort(values, axis=0).T, max(int(OUTER_SHARE * len(values)), 3)
    level = []
    for rows in (orders[:, :count], orders[:, -count:]):
        for column, some, slope in zip(values.T, rows, slopes):
            x, y = column[some] - column[some].mean(), misses[some] - misses[some].mean(axis=0)
            bend = x @ y / (squares := max(x @ x, 1e-100))
            error = np.sqrt(((y - np.outer(x, bend)) ** 2).sum(axis=0) / (count - 2) / squares)
            level.append(np.abs(slope + bend) + 2 * error < np.abs(slope))
    return np.array(level)


def _cubics(values: Floats, ranges: Ranges, misses: Floats, worth: float) -> tuple[Floats, Floats]:
    """For each edge, per width: the slope of a cubic in its column, and its third coefficient, if clear."""
    powers = ((values - (ranges.low + ranges.high) / 2) / ranges.widths).T[:, None] ** np.arange(4)[:, None]
    inverse = np.linalg.inv(add_to_diagonal(powers @ powers.swapaxes(1, 2), 1e-9))
    coef = inverse @ (moments := powers @ misses)
    noise = ((misses**2).sum(axis=0) - (coef * moments).sum(axis=1)).clip(0) / max(
        worth * len(values) - 4, 1e-9
    )

    def if_clear(*weights: float) -> Floats:
        found, variance = weights @ coef, (weights @ inverse @ weights)[:, None] * noise
        return np.asarray(found * (found**2 > CUBIC_EVIDENCE**2 * variance))

    return np.vstack([if_clear(0, 1, -1, 0.75), if_clear(0, 1, 1, 0.75)]), np.tile(
        if_clear(0, 0, 0, 1), (2, 1)
    )


def is_line(predictor: Predictor) -> bool:
    return all(isinstance(member.features, LinearMap) for member in predictor.members)


def _line(X: Floats, predicted: Floats) -> tuple[Floats, Floats]:
    """The slopes and values of the linear function that is nearest to the predictions."""
    deviation = X.std(axis=0, dtype=np.float64)
    factor = 1 / np.where(deviation > 0, deviation, np.inf)
    scaled, mean = (X - X.mean(axis=0, dtype=np.float64)) * factor, predicted.mean(axis=0)
    if X.shape[1] <= len(X):
        slopes = np.linalg.solve(
            add_to_diagonal(scaled.T @ scaled, 1e-4 * len(X)), scaled.T @ (predicted - mean)
        )
    else:
        slopes = scaled.T @ np.linalg.solve(
            add_to_diagonal(scaled @ scaled.T, 1e-4 * len(X)), predicted - mean
        )
    return slopes * factor[:, None], mean + scaled @ slopes


def fitted_background(encoding: Encoding, kept: HeldOutSample) -> Background:
    """Each column's quantiles, ordered so as to keep the columns' correlations."""
    numbers, measured = len(encoding.fill), np.flatnonzero(encoding.measured)
    levels = [_levels(kept, np.arange(*ends)) for ends in pairwise(encoding.level_starts)]
    cells = np.column_stack([dense(kept.X[:, measured]).astype(np.float64), *levels])
    shares = (np.arange(BACKGROUND_ROWS) + 0.5) / BACKGROUND_ROWS
    quantiles = np.quantile(cells, shares, axis=0, method="nearest")
    quantiles[:, : len(measured)] = rounded(quantiles[:, : len(measured)])
    quantiles[:, numbers : len(measured)] *= DAY
    return Background(np.take_along_axis(quantiles, _correlated(cells).argsort(axis=0).argsort(axis=0), 0))


def _correlated(cells: Floats) -> Floats:
    """A few rows with the cells' correlations: exactly, while there are fewer columns than such rows."""
    deviation, random = cells.std(axis=0), np.random.default_rng(0)
    scaled = (cells - cells.mean(axis=0)) / np.where(deviation > 0, deviation, np.inf)
    _, sizes, components = np.linalg.svd(scaled, full_matrices=False)
    components *= (sizes * np.sign(components @ random.standard_normal(cells.shape[1])))[:, None]
    normal = random.standard_normal((BACKGROUND_ROWS, BACKGROUND_ROWS - 1))
    directions = np.linalg.qr(normal - normal.mean(axis=0))[0]
    return np.asarray(directions[:, np.arange(len(sizes)) % directions.shape[1]] @ components)


def _levels(kept: HeldOutSample, columns: Indices) -> Indices:
    """−1 where a level left with its row, whose held-out error is then already that of a new level."""
    levels = (kept.X[:, columns] @ np.arange(1, len(columns) + 1)).astype(np.intp)
    units = np.arange(len(levels)) if kept.units is None else kept.units
    spread = np.bincount(np.unique(np.column_stack([levels, units]), axis=0)[:, 0])
    return np.where((spread[levels] > 1) | (kept.units is None and not kept.complete), levels - 1, -1)
