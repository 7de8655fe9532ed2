"""Whether residuals run in series down the table, or down each of the series that a panel interleaves."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ridgekit.data.encoding import Encoding
from ridgekit.linalg.backend import Array, Floats, Indices, dense, double, like, to_numpy

FEWEST_ROWS, FIRST_ROWS, MOST_COLUMNS, MOST_CATEGORIES = 30, 30, 100, 8
SERIAL_CORRELATION, CLEARLY = 0.25, 4.5  # the latter in standard errors
NEARLY_ALL = 0.95
PIECES, FEWEST_IN_PIECE = 25, 10


def serial_correlation(residuals: Floats, y: Floats, X: Array, encoding: Encoding) -> float | None:
    """Where it is clear, and the way the table was sorted does not explain it. Residuals may be NaN."""
    rows = np.flatnonzero(~np.isnan(residuals))
    if len(rows) < FEWEST_ROWS:
        return None
    residuals, sorted_columns = residuals[rows], _sorted_columns(X, encoding)

    def found(values: Floats) -> float | None:
        values = _without_outliers(values)
        every = (_correlation(values[order]) for order in _orders(X, encoding, sorted_columns, rows))
        least = max(SERIAL_CORRELATION, CLEARLY / np.sqrt(len(values)))
        return next((correlation for correlation in every if correlation >= least), None)

    # An exact fit has no series to speak of.
    if (correlation := found(residuals)) is None or residuals.std() < 1e-3 * y.std():
        return None
    steps = np.diff(y)
    if max((steps >= 0).mean(), (steps <= 0).mean()) > NEARLY_ALL and len(np.unique(y)) > FEWEST_ROWS:
        return None
    # Sorting by the target, or by a column that the model misfits, gives the residuals a smooth trend.
    by_target = abs(np.corrcoef(y.argsort(kind="stable").argsort(), np.arange(len(y)))[0, 1]) > NEARLY_ALL
    by_number = any(
        place < len(encoding.fill) and not _is_regular(one) for place, one in sorted_columns.items()
    )
    return found(_without_trend(residuals)) if by_target or by_number else correlation


def _sorted_columns(X: Array, encoding: Encoding) -> dict[int, Floats]:
    """The steps of those that rise or fall throughout, by their encoded places."""
    places = np.flatnonzero(encoding.measured)[-MOST_COLUMNS:]
    for rows in (X[:FIRST_ROWS], X):
        steps = np.diff(to_numpy(dense(rows[:, like(places, rows)])), axis=0)
        in_order = (steps.min(axis=0, initial=0) == 0) | (steps.max(axis=0, initial=0) == 0)
        if not len(places := places[in_order]):
            return {}
    return {place: one for place, one in zip(places.tolist(), steps.T[in_order]) if one.any()}


def _is_regular(steps: Floats) -> bool:
    """As a count of days or years is."""
    sizes = np.abs(steps[steps != 0])
    return bool(len(sizes) >= FEWEST_IN_PIECE and np.median(sizes) < 1.01 * sizes.min())


def _orders(
    X: Array, encoding: Encoding, sorted_columns: dict[int, Floats], rows: Indices
) -> Iterator[Indices | slice]:
    """Of the `rows`: as they stand, level by level of a category, and by their place within each time."""
    yield slice(None)
    for start, stop in pairwise(encoding.level_starts[: MOST_CATEGORIES + 1]):
        levels = double(X[:, start:stop])
        yield to_numpy(levels @ like(np.arange(1.0, stop - start + 1), levels))[rows].argsort(kind="stable")
    for steps in sorted_columns.values():
        if FEWEST_IN_PIECE <= np.count_nonzero(steps) <= len(steps) / 2:
            places = np.arange(len(steps) + 1)
            yield (places - np.maximum.accumulate(places * np.r_[True, steps != 0]))[rows].argsort(
                kind="stable"
            )


def _without_outliers(values: Floats) -> Floats:
    values = values - values.mean()
    limit = 2 * np.abs(values).mean()
    values = values.clip(-limit, limit)
    return np.asarray(values - values.mean())


def _correlation(values: Floats) -> float:
    return float(values[1:] @ values[:-1]) / max(float(values @ values), 1e-300)


def _without_trend(values: Floats) -> Floats:
    pieces = np.array_split(values, min(PIECES, len(values) // FEWEST_IN_PIECE))
    lines = (np.polyval(np.polyfit(np.arange(len(one)), one, 1), np.arange(len(one))) for one in pieces)
    return np.asarray(values - np.concatenate(list(lines)))
