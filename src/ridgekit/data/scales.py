"""Weighted means and standard deviations of columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgekit.data.sources.source import Block, Source
from ridgekit.linalg.backend import Array, Floats, Mask, double, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.linalg.moments import Moments, Summary
from ridgekit.linalg.rounding import rounded_to_single, variance


@dataclass(frozen=True)
class Scales:
    weight: float
    mean: Floats
    variance: Floats  # exactly 0 for a constant column

    @classmethod
    def of(cls, source: Source, columns: Callable[[Block], Array], width: int) -> "Scales":
        def summarise(block: Block) -> tuple[Moments, Mask]:
            # Moments keep only the diagonal for targets, so the columns go in as targets of no features.
            found = Moments.of(double(block.y[:, :0]), values := columns(block), block.weight)
            return found, rounded_to_single(values, found.yy, found.weight, found.y_mean)

        rows = block_rows(width, least=32)
        moments, single = source.reduce(summarise, lambda a, b: (a[0].merge(b[0]), a[1] & b[1]), rows)
        return cls.of_targets(moments, single)

    @classmethod
    def of_targets(cls, summary: Summary, single: Mask | bool = False) -> "Scales":
        mean = to_numpy(summary.y_mean)
        return cls(summary.weight, mean, variance(to_numpy(summary.y_squares), summary.weight, mean, single))

    @property
    def deviation(self) -> Floats:
        """What standardising divides by."""
        return np.sqrt(np.where(self.variance > 0, self.variance, 1.0))
