"""What new rows hold that training never had: gaps, levels and far-out values."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from ridgekit.data.encoding import Encoding
from ridgekit.data.ranges import Ranges
from ridgekit.errors import NAMES_SHOWN
from ridgekit.linalg.backend import Array, Floats, Mask, is_sparse, like, namespace, to_numpy

GAP = "a gap unseen in training"
LEVEL = "a level or gap unseen in training"
FAR = "a value far outside the training range"

Novelties = Counter[tuple[str, str]]
"""The count of rows for each column's name and what is new in it."""


@dataclass(frozen=True)
class NewRows:
    X: Array  # encoded
    unknown: dict[int, Mask] = field(default_factory=dict)  # by place in `used`: rows with a new gap or level
    novelties: Novelties = field(default_factory=Counter)
    weight: Floats | None = None


def keeping_new_gaps(encoding: Encoding) -> Encoding:
    """The same encoding, except that a gap in a column that had none stays NaN for `inspected` to find."""
    fill = np.full(len(encoding.fill), np.nan)
    fill[encoding.flagged] = encoding.fill[encoding.flagged]
    dates = tuple(date if date.flagged else replace(date, fill=np.nan) for date in encoding.dates)
    return replace(encoding, fill=fill, dates=dates)


def inspected(X: Array, encoding: Encoding, ranges: Ranges | None) -> NewRows:
    """`X` was encoded by `keeping_new_gaps`. Its new gaps are filled in place."""
    rows = NewRows(X)
    if not X.shape[0] or (is_sparse(X) and not encoding.categories):
        return rows
    seen = Ranges.of(X, np.flatnonzero(encoding.measured) if ranges is None else ranges.columns)
    if (gappy := np.isnan(seen.low)).any():
        gaps = np.isnan(to_numpy(seen.values(X))[:, gappy])
        for place, unknown in zip(encoding.owners[seen.columns[gappy]].tolist(), gaps.T):
            _note_unknown(rows, encoding, place, unknown, GAP)
        _fill(X, encoding)
        seen = Ranges.of(X, seen.columns)
    if ranges is not None:
        _note_far(rows, encoding, ranges, seen)
    if encoding.categories:
        _note_levels(rows, encoding)
    return rows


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


def _fill(X: Array, encoding: Encoding) -> None:
    row = gap_row(encoding)
    if is_sparse(X):
        X.data = np.where(np.isnan(X.data), row[X.indices], X.data)
    else:
        X[...] = namespace(X).where(namespace(X).isnan(X), like(row, X, X.dtype), X)


def _note_unknown(rows: NewRows, encoding: Encoding, place: int, unknown: Mask, what: str) -> None:
    rows.unknown[place] = unknown
    rows.novelties[encoding.used[place], what] = int(unknown.sum())


def _note_far(rows: NewRows, encoding: Encoding, ranges: Ranges, seen: Ranges) -> None:
    """Far is more than the range's own width past its end."""
    widths = ranges.widths
    low, high = ranges.low - widths, ranges.high + widths
    if not (far := (seen.low < low) | (seen.high > high)).any():
        return
    limits = Ranges(ranges.columns[far], low[far], high[far])
    counts = (to_numpy(limits.overshoot(rows.X)) != 0).sum(axis=0).reshape(2, -1).sum(axis=0)
    for place, count in zip(encoding.owners[limits.columns].tolist(), counts.tolist()):
        rows.novelties[encoding.used[place], FAR] = count


def _note_levels(rows: NewRows, encoding: Encoding) -> None:
    start = len(encoding.owners) - sum(category.size for category in encoding.categories)
    if rows.X[:, start:].sum() == rows.X.shape[0] * len(encoding.categories):
        return
    for place, category in enumerate(encoding.categories, len(encoding.fill) + len(encoding.dates)):
        if (unknown := to_numpy(rows.X[:, start : start + category.size].sum(axis=1)) == 0).any():
            _note_unknown(rows, encoding, place, unknown, LEVEL)
        start += category.size
