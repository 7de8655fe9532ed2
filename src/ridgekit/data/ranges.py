"""The least and the greatest value of each column that has units."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ridgekit.linalg.backend import Array, Floats, Indices, Mask, dense, is_sparse, like, namespace, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map

# NumPy reduces short rows slowly, so several are laid side by side until they are this long.
LONG_ROW, FEW_NUMBERS = 1024, 10_000
PADDING, STEPS_PER_SPREAD = 1e-3, 200


@dataclass(frozen=True)
class Ranges:
    columns: Indices  # among the encoded ones, in order
    low: Floats
    high: Floats

    @classmethod
    def of(cls, X: Array, columns: Indices) -> "Ranges":
        """A column with a NaN has NaN for both ends."""
        if is_sparse(X):
            whole = len(columns) == X.shape[1]
            return cls(columns, *(_sparse_ends(X) if whole else _ends(dense(X[:, columns]))))
        X = X[:, : columns.max(initial=-1) + 1]
        # Both ends are found while a block is in the cache.
        parts = slices(len(X), 4 * block_rows(X.shape[1], least=32, like=X))
        ends = parallel_map(lambda rows: _ends(X[rows]), parts, len(parts) > 8)
        low, high = (reduce(pick, side) for pick, side in zip((np.minimum, np.maximum), zip(*ends)))
        return cls(columns, low[columns], high[columns])

    def merge(self, other: "Ranges") -> "Ranges":
        return Ranges(self.columns, np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def __getitem__(self, some: Indices | Mask) -> "Ranges":
        return Ranges(self.columns[some], self.low[some], self.high[some])

    def padded(self) -> "Ranges":
        """A little wider, so that a training row lies within them in any precision."""
        padding = PADDING * (self.high - self.low)
        return Ranges(self.columns, self.low - padding, self.high + padding)

    @property
    def widths(self) -> Floats:
        """Infinite for a constant column, from which nothing counts as far."""
        return np.where(self.high > self.low, self.high - self.low, np.inf)

    def values(self, X: Array) -> Array:
        leading = not len(self.columns) or len(self.columns) == self.columns[-1] + 1
        return dense(X[:, : len(self.columns)] if leading else X[:, like(self.columns, X)])

    def hold(self, X: Array) -> bool:
        """Whether every row lies within them, and none has a NaN."""
        if type(X) is np.ndarray and X.size < FEW_NUMBERS:
            values = self.values(X)
            return bool(np.count_nonzero((self.low <= values) & (values <= self.high)) == values.size)
        if not X.shape[0]:
            return True
        seen = Ranges.of(X, self.columns)
        return bool(((self.low <= seen.low) & (seen.high <= self.high)).all())

    def count_outside(self, X: Array) -> Indices:
        """For each column, the rows that lie outside its range."""
        if not is_sparse(X):
            values = to_numpy(self.values(X))
            return np.asarray(((values < self.low) | (values > self.high)).sum(axis=0))
        X = X[:, self.columns]
        outside = (X.data < self.low[X.indices]) | (X.data > self.high[X.indices])
        zeros = (X.shape[0] - filled_rows(X)) * ((self.low > 0) | (self.high < 0))
        return np.asarray(np.bincount(X.indices[outside], minlength=X.shape[1]) + zeros)

    def outside(self, X: Array) -> Mask:
        values = self.values(X)
        return np.asarray(((values < self.low) | (values > self.high)).any(axis=1))

    def overshoot(self, X: Array) -> Array:
        """How far each row lies below each range, as negative numbers, and then how far above."""
        values = self.values(X)
        sides = (values - like(self.low, values)).clip(max=0), (values - like(self.high, values)).clip(min=0)
        return namespace(values).concat(sides, axis=1)


def _ends(X: Array) -> tuple[Floats, Floats]:
    xp, (rows, width) = namespace(X), X.shape
    abreast = LONG_ROW // max(width, 1)
    if xp is np and width and X.strides[1] == X.itemsize and 1 < abreast < rows // 2:
        whole = rows - rows % abreast
        long = X[:whole].reshape(-1, abreast * width)
        X = np.concatenate(
            [long.min(axis=0).reshape(-1, width), long.max(axis=0).reshape(-1, width), X[whole:]]
        )
    return to_numpy(xp.min(X, axis=0)).astype(np.float64), to_numpy(xp.max(X, axis=0)).astype(np.float64)


def _sparse_ends(X: Array) -> tuple[Floats, Floats]:
    low = np.where(filled_rows(X) < X.shape[0], 0.0, np.inf)
    high, values = -low, X.data.astype(np.float64, copy=False)
    np.minimum.at(low, X.indices, values)
    np.maximum.at(high, X.indices, values)
    return low, high


def filled_rows(X: Array) -> Indices:
    """How many cells each column of a CSR matrix stores."""
    return np.bincount(X.indices, minlength=X.shape[1])


def rounded(values: Floats) -> Floats:
    """Each column on a grid through its mean, so that no value is a row's own, whatever the units."""
    lowest, low, high, highest = np.quantile(values, [0, 0.25, 0.75, 1], axis=0)
    step = np.where(high > low, high - low, highest - lowest) / STEPS_PER_SPREAD
    mean = values.mean(axis=0, dtype=np.float64)
    return np.asarray(mean + np.round((values - mean) / np.where(step > 0, step, np.inf)) * step)
