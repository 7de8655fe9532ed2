"""Weighted means and standard deviations of columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgekit.data.source import Block, Source
from ridgekit.linalg.backend import Array, Floats, double, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.linalg.moments import Moments, variance


@dataclass(frozen=True)
class Scales:
    weight: float
    mean: Floats
    variance: Floats  # exactly 0 for a constant column

    @classmethod
    def of(cls, source: Source, columns: Callable[[Block], Array], width: int) -> "Scales":
        def summarise(block: Block) -> Moments:
            # Moments keep only the diagonal for targets, so the columns go in as targets of no features.
            return Moments.of(double(block.y[:, :0]), columns(block), block.weight)

        rows = block_rows(width, least=32)
        # A few blocks are over before a thread pool has started.
        rows = source.count if source.count <= 4 * rows else rows
        moments = source.reduce(summarise, Moments.merge, rows)
        mean = to_numpy(moments.y_mean)
        return cls(moments.weight, mean, variance(to_numpy(moments.yy), moments.weight, mean))

    @property
    def deviation(self) -> Floats:
        """What standardising divides by."""
        return np.sqrt(np.where(self.variance > 0, self.variance, 1.0))
