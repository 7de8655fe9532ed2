"""Ramps that each climb from 0 to 1 between two quantiles of a column: together, a soft thermometer code."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ridgekit.linalg.backend import Array, Floats, Indices, like


@dataclass(frozen=True)
class Ramps:
    columns: Indices
    starts: Floats
    lengths: Floats

    @classmethod
    def of(cls, sample: Floats, columns: Iterable[int], pieces: int) -> "Ramps":
        knots = {column: _knots(sample[:, column], pieces) for column in columns}
        return cls(
            np.array([column for column, values in knots.items() for _ in values[1:]], dtype=np.intp),
            np.concatenate([[], *(values[:-1] for values in knots.values())]),
            np.concatenate([[], *(np.diff(values) for values in knots.values())]),
        )

    def __call__(self, X: Array) -> Array:
        climbed = X[:, like(self.columns, X)] - like(self.starts, X)
        climbed /= like(self.lengths, X)
        return climbed.clip(0, 1)


def _knots(values: Floats, pieces: int) -> Floats:
    ordered = np.sort(values)
    distinct = np.unique(ordered)
    if len(distinct) <= pieces + 1:
        return distinct
    return np.unique(ordered[np.linspace(0, len(ordered) - 1, pieces + 1).round().astype(np.intp)])
