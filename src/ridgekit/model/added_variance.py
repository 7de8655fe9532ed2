"""Errors that held-out rows cannot show, because none of them was like the new row.

Each adds a variance to that row's interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ridgekit.data.encoding import Encoding
from ridgekit.data.ranges import Ranges
from ridgekit.linalg.backend import Array, Floats, Indices, is_sparse, scipy_module
from ridgekit.model.novelty import NewRows, gap_row
from ridgekit.model.predictor import Predictor

# Even the first date after the training period has drifted by this share of the horizon.
LEAST_DRIFT = 0.1


@dataclass(frozen=True)
class Extrapolation:
    """Outside the training range."""

    ranges: Ranges
    # (powers, 2·columns, targets): the deviation for each power of the widths below, or above, a range
    rates: Floats
    ordinary: Floats  # the variance that held-out rows met too: in a wide table each is extreme somewhere
    bends_for: float = 0.0  # widths over which a curve may keep bending, so that the higher powers grow
    line: Floats | None = None  # (columns, targets): slopes that the curves should not stray from

    def variance(self, predictor: Predictor, X: Array, predicted: Floats) -> Floats:
        variance = self.of_overshoot(overshoot := self.ranges.overshoot(X))
        if self.line is not None:
            beyond, inside = np.add(*np.split(overshoot, 2, axis=1)), X.astype(np.float64)
            inside[:, self.ranges.columns] -= beyond
            variance += (predicted - predictor.predict(inside) - beyond @ self.line) ** 2
        return np.maximum(variance - self.ordinary, 0)

    def of_overshoot(self, overshoot: Floats) -> Floats:
        widths = np.abs(overshoot) / np.tile(self.ranges.widths, 2)
        bent, terms = widths.clip(max=self.bends_for), list(enumerate(np.array(self.rates, ndmin=3)))
        # The square of each edge's sum over the powers.
        return np.asarray(
            sum((widths**2 * bent ** (j + k)) @ (one * other) for j, one in terms for k, other in terms)
        )


@dataclass(frozen=True)
class Background:
    """Made-up rows that are spread and correlated like the training rows. They stand in for unknown cells."""

    cells: Floats  # (rows, columns used): numbers, seconds, or places among a category's levels, −1 for none

    def variance(self, predictor: Predictor, encoding: Encoding, rows: NewRows, predicted: Floats) -> Floats:
        some, variance = np.flatnonzero(np.any(list(rows.unknown.values()), axis=0)), np.zeros_like(predicted)
        for moved in _filled(encoding, rows, some, self.cells):
            variance[some] += (predictor.predict(moved) - predicted[some]) ** 2
        return variance / len(self.cells)

    def completed(self, encoding: Encoding, rows: NewRows) -> Array:
        """The encoded rows, with a usual value in each unknown cell."""
        fullest = (self.cells == -1).sum(axis=1).argmin()
        return next(_filled(encoding, rows, slice(None), self.cells[[fullest]]))


def _filled(encoding: Encoding, rows: NewRows, some: Indices | slice, fillers: Floats) -> Iterator[Array]:
    """Some rows, with their unknown cells taken from each of the `fillers` in turn."""
    X, gaps = rows.X[some], gap_row(encoding)
    convert = scipy_module("sparse").csr_array if is_sparse(X) else np.asarray
    unknown = convert(np.column_stack([mask[some] for mask in rows.unknown.values()]).astype(np.float64))
    for cells in fillers:
        changes = _encoded(encoding, cells) - gaps
        yield X + unknown @ convert(
            np.stack([changes * (encoding.owners == place) for place in rows.unknown])
        )


def _encoded(encoding: Encoding, cells: Floats) -> Floats:
    numbers, others = np.split(cells, [len(encoding.fill)])
    dates = [date.encode(np.array([seconds]))[0] for date, seconds in zip(encoding.dates, others)]
    levels = [np.arange(one.size) == place for one, place in zip(encoding.categories, others[len(dates) :])]
    terms = [np.zeros(text.size) for text in encoding.texts]
    return np.concatenate([numbers, np.zeros(len(encoding.flagged)), *dates, *levels, *terms])


@dataclass(frozen=True)
class Drift:
    """After the training period. It grows as a random walk up to the tested horizon, then as a trend."""

    period: Ranges  # of the one column that holds the time
    horizon: float
    rate: Floats  # for each target: what the horizon adds, as a multiple of the interval's ordinary reach

    def multiple(self, X: Array) -> Floats:
        ahead = self.period.overshoot(X)[:, 1:] / self.horizon
        growth = np.maximum(np.sqrt(ahead.clip(LEAST_DRIFT)), ahead) * (ahead > 0)
        return np.asarray(growth * self.rate)
