"""What new rows hold that training never had: gaps, levels and far-out values."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ridgekit.data.arrays import is_finite
from ridgekit.data.encoding import Encoding
from ridgekit.data.ranges import Ranges
from ridgekit.errors import NAMES_SHOWN
from ridgekit.linalg.backend import Array, Floats, Mask, dense_if_small, is_sparse, like, namespace, to_numpy

GAP = "a gap unseen in training"
LEVEL = "a level or gap that was rare or unseen in training"
FAR = "a value far outside the training range"
CHANGED = "another value than its only one in training"
LARGEST, SAME = float(np.finfo(np.float64).max), 1e-6

Novelties = Counter[tuple[str, str]]
"""The count of rows for each column's name and what is new in it."""


@dataclass(frozen=True)
class NewRows:
    X: Array  # encoded
    unknown: dict[int, Mask] = field(default_factory=dict)  # by place in `used`: rows with a new gap or level
    novelties: Novelties = field(default_factory=Counter)
    weight: Floats | None = None
    offset: Floats | None = None  # (rows, 1)


class Inspector:
    """Encodes new rows, and finds what is new in them."""

    def __init__(self, encoding: Encoding, ranges: Ranges | None) -> None:
        self._encoding, self._measured = encoding, np.flatnonzero(encoding.measured)
        # In this copy of the encoding, a gap in a column that had none stays NaN.
        fill = np.full(len(encoding.fill), np.nan)
        fill[encoding.flagged] = encoding.fill[encoding.flagged]
        dates = tuple(date if date.flagged else replace(date, fill=np.nan) for date in encoding.dates)
        self._keeping_gaps = replace(encoding, fill=fill, dates=dates)
        # Far is more than the range's own width past its end.
        ends = np.full(len(self._measured), LARGEST)
        self._near, self._constant = Ranges(self._measured, -ends, ends), ends == 0
        if ranges is not None:
            # A constant may come back in another precision.
            self._constant = ranges.low == ranges.high
            margin = np.where(self._constant, SAME * np.abs(ranges.low), ranges.widths)
            self._near = Ranges(self._measured, ranges.low - margin, ranges.high + margin)
        self._encodes_nothing = len(encoding.owners) == len(encoding.fill) == encoding.input_count

    def encoded(self, table: Any, formats: Mapping[str, Any] | None) -> NewRows:
        # Rows within the ranges are finite too, which saves the encoder's pass over them.
        as_encoded = type(table) is np.ndarray and self._encodes_nothing and table.dtype.char in "df"
        if as_encoded and table.shape[1:] == self._measured.shape and self._near.hold(table):
            return NewRows(table)
        return self.inspected(self._keeping_gaps.encode(table, formats))

    def inspected(self, X: Array) -> NewRows:
        """New gaps are filled in place: the encoder has copied any rows that have one."""
        rows, quick = NewRows(X), dense_if_small(X)
        if not self._near.hold(quick):
            self._note_numbers(rows)
        if self._encoding.categories:
            self._note_levels(replace(rows, X=quick))
        return rows

    def _note_numbers(self, rows: NewRows) -> None:
        encoding, near = self._encoding, self._near
        far, places = near.count_outside(rows.X), encoding.owners[self._measured].tolist()
        for column in np.flatnonzero(far).tolist():
            what = CHANGED if self._constant[column] else FAR
            rows.novelties[encoding.used[places[column]], what] = int(far[column])
        if is_finite(rows.X):
            return
        gaps = np.isnan(to_numpy(near.values(rows.X)))
        for column in np.flatnonzero(gaps.any(axis=0)).tolist():
            self._note_unknown(rows, places[column], gaps[:, column], GAP)
        if rows.unknown:
            _fill(rows.X, gap_row(encoding))

    def _note_levels(self, rows: NewRows) -> None:
        encoding = self._encoding
        starts = encoding.level_starts
        if rows.X[:, starts[0] : starts[-1]].sum() == rows.X.shape[0] * len(encoding.categories):
            return
        for place, (start, stop) in enumerate(pairwise(starts), len(self._measured)):
            if (unknown := to_numpy(rows.X[:, start:stop].sum(axis=1)) == 0).any():
                self._note_unknown(rows, place, unknown, LEVEL)

    def _note_unknown(self, rows: NewRows, place: int, unknown: Mask, what: str) -> None:
        rows.unknown[place] = unknown
        rows.novelties[self._encoding.used[place], what] = int(unknown.sum())


def novelty_notice(novelties: Novelties) -> str:
    found = [
        f"column {name!r} has {what} in {count:,} row{'s' * (count > 1)}"
        for (name, what), count in novelties.most_common(NAMES_SHOWN)
    ]
    rest = [f"and {len(novelties) - len(found):,} more"] * (len(novelties) > len(found))
    return f"Some predictions are less certain: {'; '.join([*found, *rest])}."


def gap_row(encoding: Encoding) -> Floats:
    """The encoded row in which every cell is a new gap or level."""
    row = np.zeros(len(encoding.owners))
    row[: len(encoding.fill)] = encoding.fill
    for place, date in enumerate(encoding.dates, len(encoding.fill)):
        row[encoding.owners == place] = date.encode(np.array([np.nan]))[0]
    return row


def _fill(X: Array, row: Floats) -> None:
    if is_sparse(X):
        X.data = np.where(np.isnan(X.data), row[X.indices], X.data)
    else:
        X[...] = namespace(X).where(namespace(X).isnan(X), like(row, X, X.dtype), X)
