"""Ramps that each climb from 0 to 1 between two quantiles of a column: together, a soft thermometer code."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ridgekit.linalg.backend import Array, Floats, Indices, clip_to_unit, double, like


@dataclass(frozen=True)
class Ramps:
    columns: Indices
    starts: Floats
    lengths: Floats

    @classmethod
    def of(cls, sample: Floats, columns: Iterable[int], pieces: int) -> "Ramps":
        """A column with at most twice `pieces` values gets a ramp between each two of them."""
        knots = {column: _knots(sample[:, column], pieces) for column in columns}
        return cls(
            np.array([column for column, values in knots.items() for _ in values[1:]], dtype=np.intp),
            np.concatenate([[], *(values[:-1] for values in knots.values())]),
            np.concatenate([[], *(np.diff(values) for values in knots.values())]),
        )

    def __call__(self, X: Array) -> Array:
        climbed = double(X[:, like(self.columns, X)])
        climbed -= like(self.starts, X)
        climbed /= like(self.lengths, X)
        return clip_to_unit(climbed)


def _knots(column: Floats, pieces: int) -> Floats:
    values, counts = np.unique(column, return_counts=True)
    if len(values) <= 2 * pieces:
        return values
    # Ties count by their square root, so that one common value does not use up the knots.
    mass = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
    places = np.interp(np.linspace(mass[0], mass[-1], pieces + 1), mass, np.arange(len(values)))
    knots: Floats = values[np.unique(places.round().astype(np.intp))]
    return knots
