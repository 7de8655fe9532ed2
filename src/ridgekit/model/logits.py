"""From class scores to probabilities."""

from dataclasses import dataclass

from ridgekit.linalg.backend import Array, Floats, like


@dataclass(frozen=True)
class Calibration:
    """logits = scores·matrix + offset. Two classes share one logit, that of the second."""

    matrix: Floats  # square, or one number for a multiple of the identity
    offset: Floats

    def logits(self, scores: Array) -> Array:
        matrix = like(self.matrix, scores)
        logits = scores @ matrix if matrix.ndim == 2 else scores * matrix
        logits += like(self.offset, scores)
        return logits
