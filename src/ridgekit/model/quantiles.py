"""How far intervals reach, in units of the local spread."""

from dataclasses import dataclass, replace

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats

# The levels that a model keeps. They summarise the residuals, of which no single one is stored.
LEVELS = np.concatenate(
    [
        [0, 0.25, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998],
        1 - 0.1 ** np.arange(3, 10),
    ]
)


@dataclass(frozen=True)
class Quantiles:
    """Where the errors of high and low predictions differ in shape, each band of predictions has its own."""

    levels: Floats
    reach: Floats  # (levels, 2, bands, targets): below the prediction, and above it
    centres: Floats  # (bands, targets): the prediction in the middle of each band

    def around(self, predicted: Floats, level: float) -> Floats:
        """The reach below and above, as (2, rows or 1, targets)."""
        reach = self._at(level)
        if len(self.centres) == 1:
            return reach
        by_target = [
            [
                np.interp(values, centres, bands)
                for values, centres, bands in zip(predicted.T, self.centres.T, side.T)
            ]
            for side in reach
        ]
        return np.swapaxes(by_target, 1, 2)

    def thinned(self) -> "Quantiles":
        return replace(self, levels=LEVELS, reach=np.stack([self._at(level) for level in LEVELS]))

    def _at(self, level: float) -> Floats:
        if level > self.levels[-1]:
            raise RidgekitError(f"no table supports an interval at level {level!r}; ask for a lower one")
        # Tails are nearly straight in the logarithm of the chance of a miss.
        place = np.interp(-np.log1p(-level), -np.log1p(-self.levels), np.arange(len(self.levels)))
        before = min(int(place), len(self.levels) - 2)
        reach: Floats = (before + 1 - place) * self.reach[before] + (place - before) * self.reach[before + 1]
        return reach
