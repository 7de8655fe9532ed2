"""A learnt space in which a kernel measures distances."""

from dataclasses import dataclass

from ridgekit.bases.feature_maps import leading_columns
from ridgekit.bases.ramps import Ramps
from ridgekit.linalg.backend import Array, Floats, join, like


@dataclass(frozen=True)
class Embedding:
    """Two views of the columns' ramps, side by side.

    Summed with a slope each, a column's ramps warp it, and `mixing` also turns the warped columns into any
    metric. Kept apart, with a height each, they make distance grow like a count of thresholds crossed.
    """

    columns: int
    ramps: Ramps
    centre: Floats
    mixing: Floats  # (ramps, directions)
    heights: Floats

    def __call__(self, X: Array) -> Array:
        ramps = self.ramps(leading_columns(X, self.columns))
        ramps -= like(self.centre, ramps)
        return join([ramps @ like(self.mixing, ramps), ramps * like(self.heights, ramps)], axis=1)
