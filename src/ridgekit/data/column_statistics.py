"""Learning an encoding from the training rows, in one pass whose parts merge."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ridgekit.data.arrays import is_finite, refuse_infinite
from ridgekit.data.column_kinds import ColumnKinds
from ridgekit.data.encoding import CYCLES, Date, Encoding
from ridgekit.data.frames import Frame
from ridgekit.data.levels import LevelCounts, categories_and_texts
from ridgekit.data.rare_levels import ALL_RARE
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, double, is_sparse, like, namespace, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map

HARMONICS = {"year": 2, "week": 3, "day": 3}
EARLIEST_DATES = 1000
MOST_TERMS = 9000


@dataclass(frozen=True)
class ColumnMeans:
    """For each numeric column: the weighted sum of its values, their weight, and whether any is missing."""

    sums: Floats
    weights: Floats
    gaps: Array

    @classmethod
    def of(cls, X: Array, weight: Floats | None, names: tuple[str, ...] | None) -> "ColumnMeans":
        weights = like(np.ones(X.shape[0]) if weight is None else weight, X)
        # Sums in float32 would lose a column's spread to its offset.
        if is_sparse(X) or X.itemsize == 8:
            found = cls._complete(X, weights)
            if is_finite(found.sums):
                return found
        if is_sparse(X):
            refuse_infinite(X, names)
            return found
        parts = slices(max(len(X), 1), 2 * block_rows(X.shape[1], least=32, like=X))
        blocks = parallel_map(lambda rows: cls._of_block(X[rows], weights[rows]), parts, len(parts) > 8)
        if not all(is_finite(block.sums) for block in blocks):
            refuse_infinite(X, names)
        return reduce(cls.merge, blocks)

    @classmethod
    def _complete(cls, X: Array, weights: Array) -> "ColumnMeans":
        with np.errstate(invalid="ignore", over="ignore"):
            sums = to_numpy(weights @ X)
        return cls(sums, np.full(len(sums), float(weights.sum())), np.zeros(len(sums), dtype=bool))

    @classmethod
    def _of_block(cls, X: Array, weights: Array) -> "ColumnMeans":
        if is_finite(X):
            return cls._complete(double(X), weights)
        missing = namespace(X).isnan(X)
        sums = cls._complete(double(namespace(X).where(missing, 0.0, X)), weights).sums
        return cls(sums, to_numpy(weights @ double(~missing)), to_numpy(missing.any(0)))

    def merge(self, other: "ColumnMeans") -> "ColumnMeans":
        return ColumnMeans(self.sums + other.sums, self.weights + other.weights, self.gaps | other.gaps)

    @property
    def means(self) -> Floats:
        return self.sums / np.where(self.weights > 0, self.weights, 1.0)


@dataclass(frozen=True)
class ColumnStatistics:
    numbers: ColumnMeans
    dates: ColumnMeans
    date_bounds: Floats  # (dates, 3): the first, minus the last, and the smallest step
    earliest: tuple[Floats, ...]  # of each date column, to show the steps from one part to another
    levels: tuple[LevelCounts, ...]

    @classmethod
    def of(
        cls, layout: ColumnKinds, frame: Frame | None, numbers: Array, weight: Floats | None
    ) -> "ColumnStatistics":
        presence = ColumnMeans.of(numbers, weight, layout.numbers)
        levels = tuple(
            LevelCounts.of(frame.labels(name), name in layout.free_texts)
            for name in layout.categories
            if frame is not None
        )
        seconds = [frame.seconds(name) for name in layout.dates if frame is not None]
        dates = ColumnMeans.of(np.reshape(seconds, (len(seconds), numbers.shape[0])).T, weight, layout.dates)
        distinct = [np.unique(column[~np.isnan(column)]) for column in seconds]
        earliest = tuple(column[:EARLIEST_DATES].copy() for column in distinct)
        return cls(presence, dates, np.array([_bounds(column) for column in distinct]), earliest, levels)

    def merge(self, other: "ColumnStatistics") -> "ColumnStatistics":
        levels = tuple(ours.merge(theirs) for ours, theirs in zip(self.levels, other.levels))
        earliest = tuple(np.union1d(*pair)[:EARLIEST_DATES] for pair in zip(self.earliest, other.earliest))
        found = [self.date_bounds, other.date_bounds, [_bounds(column) for column in earliest]]
        numbers, dates = self.numbers.merge(other.numbers), self.dates.merge(other.dates)
        return ColumnStatistics(numbers, dates, np.array(found).min(axis=0), earliest, levels)

    def encoding(
        self,
        layout: ColumnKinds,
        most_terms: int = MOST_TERMS,
        private: bool = False,
        idle: Collection[str] = (),
    ) -> Encoding:
        """`most_terms` is for all text columns together. `private` pools the levels of a few rows.

        The `idle` columns lose their rare levels.
        """
        left_out, names, kept = dict(layout.left_out), layout.numbers, self.numbers.weights > 0
        if names is None:
            return Encoding(None, None, self.numbers.means, np.flatnonzero(self.numbers.gaps))
        dates = self._dates(layout)
        levels = dict(zip(layout.categories, self.levels))
        categories, texts = categories_and_texts(levels, most_terms, private, idle)
        numbers = tuple(name for name, present in zip(names, kept) if present)
        used = {*numbers, *(date.name for date in dates), *(category.name for category in categories)}
        left_out |= {
            name: ALL_RARE if name in levels and levels[name].rows else "no values"
            for name in layout.inputs or ()
            if name not in used and name not in left_out
        }
        if not used:
            reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:5])
            raise RidgekitError("there is no column to predict from" + (f" ({reasons})" if reasons else ""))
        fill, flagged = self.numbers.means[kept], np.flatnonzero(self.numbers.gaps[kept])
        return Encoding(
            layout.inputs, numbers, fill, flagged, dates, categories, left_out, layout.text_names, texts
        )

    def _dates(self, layout: ColumnKinds) -> tuple[Date, ...]:
        columns = zip(layout.dates, self.dates.means, self.dates.gaps, self.date_bounds)
        return tuple(
            Date(name, float(mean), bool(gaps), _waves(-minus_last - first, step))
            for name, mean, gaps, (first, minus_last, step) in columns
            if np.isfinite(first)
        )


def _bounds(seconds: Floats) -> list[float]:
    return [values.min(initial=np.inf) for values in (seconds, -seconds, np.diff(seconds))]


def _waves(span: float, step: float) -> tuple[tuple[str, int], ...]:
    """The waves that the dates cover about once and sample more than twice a period."""
    return tuple(
        (cycle, harmonic)
        for cycle, period in CYCLES.items()
        for harmonic in range(1, HARMONICS[cycle] + 1)
        if span >= 0.9 * period and 2 * step * harmonic < period
    )
