"""Learning how far off a prediction may be outside the training range, or with a cell unknown."""

from itertools import pairwise

import numpy as np

from ridgekit.bases.feature_maps import LinearMap, leading_columns
from ridgekit.data.dataset import FEWEST_FILLED
from ridgekit.data.encoding import DAY, Encoding
from ridgekit.data.ranges import Ranges, filled_rows, rounded
from ridgekit.diagnostics.edges import MOST_COLUMNS, Edges
from ridgekit.diagnostics.held_out_sample import HeldOutSample
from ridgekit.linalg.backend import Floats, Indices, add_to_diagonal, dense, is_sparse
from ridgekit.losses.links import Link
from ridgekit.model.added_variance import Background, Extrapolation
from ridgekit.model.predictor import Predictor

# A bend is measured on the way to the edge, and past it may be sharper, for up to so many widths.
BEND_GROWTH, BENDS_FOR = 1.5, 1.5
BEND_EVIDENCE = 3.0  # standard errors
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
    variance = 4 * ((kept.predicted - straight) ** 2).mean(axis=0) + slope_errors
    variance, edges = np.tile(variance, (2, 1)), Edges.of(values, ranges.columns)
    if len(places := edges.places(ranges.columns)):
        # A straight model's errors hold its misfit too, so the noise may be well below them.
        bends, errors = edges.slopes((kept.y - straight)[edges.rows], noise / 2)
        bends *= np.abs(bends) > BEND_EVIDENCE * errors
        variance[places] += (BEND_GROWTH * bends * np.tile(widths, 2)[places, None]) ** 2
    line = None if is_sparse(kept.X) or line is None else line[ranges.columns]
    found = Extrapolation(ranges, np.sqrt(variance), np.zeros(targets), BENDS_FOR, line)
    # Each row's own overshoot, of the range of the other rows.
    others = Ranges(
        np.arange(values.shape[1]), *np.sort(values, axis=0)[[min(1, len(values) - 1), -2 % len(values)]]
    )
    ordinary = np.quantile(found.of_overshoot(others.overshoot(values)), 0.75, axis=0)
    return Extrapolation(ranges, found.rates, ordinary, BENDS_FOR, line)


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
