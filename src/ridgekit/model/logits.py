"""From class scores to probabilities, and to the class that is predicted."""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.targets import class_numbers
from ridgekit.linalg.backend import Array, Floats, Indices, like, to_numpy

EVEN = 0.5


@dataclass(frozen=True)
class Calibration:
    """logits = scores·matrix + offset. Two classes share one logit, that of the second, which may be bent."""

    matrix: Floats  # square, or one number for a multiple of the identity
    offset: Floats
    bends: Floats | None = None  # rows of (knot, turn): the logit z gains turn·max(z − knot, 0)
    threshold: float = EVEN  # the second of two classes is predicted above this probability
    positive: int = 1  # the one of two classes that precision and recall speak of

    def logits(self, scores: Array) -> Array:
        matrix = like(self.matrix, scores)
        logits = scores @ matrix if matrix.ndim == 2 else scores * matrix
        logits += like(self.offset, scores)
        if self.bends is not None:
            bends = like(self.bends, logits)
            logits += (logits - bends[:, 0]).clip(min=0) @ bends[:, 1:]
        return logits

    def decided(self, logits: Array) -> Indices:
        """The numbers of the classes that are predicted."""
        if self.threshold == EVEN:
            return class_numbers(logits)
        return class_numbers(to_numpy(logits).astype(np.float64) - logit(self.threshold))


def logit(probability: Array) -> Array:
    return np.log(probability / (1 - probability))
