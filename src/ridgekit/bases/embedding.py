"""A learnt space in which a kernel measures distances."""

from dataclasses import dataclass, replace

import numpy as np

from ridgekit.bases.feature_maps import leading_columns
from ridgekit.bases.ramps import Ramps
from ridgekit.linalg.backend import Array, Floats, eigh, join, like, product

# The variance that may be dropped, as a share of all and of α; and the share of directions that may be left.
LOST_SPREAD, LOST_BESIDE_NOISE, WORTHWHILE = 1e-3, 0.05, 0.8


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
    heights: Floats  # for each ramp, or none

    @classmethod
    def mean_of(cls, embeddings: "list[Embedding]") -> "Embedding":
        """On the same ramps. Its squared distances are the mean of theirs."""
        mixing = np.hstack([one.mixing for one in embeddings]) / len(embeddings) ** 0.5
        heights = np.mean([one.heights**2 for one in embeddings], axis=0) ** 0.5
        return replace(embeddings[0], mixing=mixing, heights=heights)

    def __call__(self, X: Array) -> Array:
        ramps = self.ramps(leading_columns(X, self.columns))
        ramps -= like(self.centre, ramps)
        mixed = ramps @ like(self.mixing, ramps)
        return join([mixed, ramps * like(self.heights, ramps)], axis=1) if len(self.heights) else mixed

    def principal(self, sample: Floats, alpha: float) -> "Embedding":
        """In the directions along which the `sample` spreads enough to matter beside the noise α."""
        points = self(sample)
        values, vectors = eigh(product(points.T, points) / len(points))
        kept = vectors[:, np.cumsum(values) > min(LOST_SPREAD * values.sum(), LOST_BESIDE_NOISE * alpha)]
        if not 0 < kept.shape[1] < WORTHWHILE * len(kept):
            return self
        mixed, stepped = np.split(kept, [self.mixing.shape[1]])
        return replace(
            self, mixing=self.mixing @ mixed + self.heights[:, None] * stepped, heights=np.empty(0)
        )
