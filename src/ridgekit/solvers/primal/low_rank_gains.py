"""Many targets at many α. The gains vary smoothly with α, so a few of their patterns span all the rest.

The large products are then made once for each pattern, not once for each α.
"""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Array, Floats, double, join, like, namespace, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.moments import Moments
from ridgekit.linalg.spectrum import Filter

FEWEST_TARGETS = 32
# The patterns give every gain to within this share of its largest value, in float64 and in float32.
TOLERANCE, SINGLE_TOLERANCE = 1e-10, 2e-7


def is_single(block: Block) -> bool:
    """Whether the input is float32, and so asks for no more digits than that has."""
    return bool(block.X.dtype.itemsize == block.y.dtype.itemsize == 4)


@dataclass(frozen=True)
class LowRankGains:
    """gains ≈ shapes·mixing, from a truncated singular value decomposition."""

    shapes: Floats  # (vectors, patterns)
    mixing: Floats  # (patterns, alphas)
    loadings: Array

    @classmethod
    def of(cls, solutions: Filter, in_single: bool = False) -> "LowRankGains":
        gains = solutions.gains * (solutions.gram > 0)[:, None]
        largest = gains.max(axis=1, keepdims=True).clip(1e-300)
        left, values, mixing = np.linalg.svd(gains / largest, full_matrices=False)
        reach = np.abs(left).max(axis=0, initial=0) * values * np.abs(mixing).max(axis=1, initial=0)
        kept = reach > (SINGLE_TOLERANCE if in_single else TOLERANCE)
        loadings = solutions.loadings
        loadings = like(loadings, loadings, namespace(loadings).float32) if in_single else loadings
        return cls(largest * left[:, kept] * values[kept], mixing[kept], loadings)

    def left_out_squares(self, rotated: Array, targets: Array, slack: Array) -> Floats:
        """Σ over the rows of (residual / slack)², as (alphas, targets). The rows are columns here."""
        xp, dtype = namespace(rotated), self.loadings.dtype
        rotated, targets, weights = (like(part, rotated, dtype) for part in (rotated, targets, slack**-2))
        shapes = like(self.shapes.T[:, None], rotated, dtype)
        combining = like(np.vstack([-self.mixing, np.ones(len(slack))]).T, rotated, dtype)
        squares = []
        for some in slices(len(targets), block_rows(slack.shape[1] * 8, least=32, like=rotated)):
            shrunk = shapes * self.loadings[:, some].T
            terms = xp.empty((len(shapes) + 1, *targets[some].shape), dtype=dtype, device=rotated.device)
            xp.matmul(shrunk.reshape(-1, len(rotated)), rotated, out=terms[:-1].reshape(-1, slack.shape[1]))
            terms[-1] = targets[some]
            residuals = (combining @ terms.reshape(len(terms), -1)).reshape(len(slack), *terms.shape[1:])
            residuals *= residuals
            squares.append((residuals @ weights[..., None])[..., 0])
        return np.asarray(to_numpy(join(squares, axis=1)), dtype=np.float64)

    def squared_error(self, test: Moments) -> Floats:
        """As (alphas, targets), for moments on the filter's vectors and about the fit's means."""
        loadings, dtype = self.loadings, self.loadings.dtype
        shapes = like(self.shapes, loadings, dtype)
        mixing = like(self.mixing, loadings)
        xx = like(test.xx, loadings, dtype)
        total = test.yy - 2 * mixing.T @ (like(self.shapes.T, loadings) @ (loadings * test.xy))
        for pattern, shape in enumerate(shapes.T):
            pulled = (xx * shape) @ loadings
            pulled *= loadings
            total += (mixing.T @ double(shapes.T @ pulled)) * mixing[pattern, :, None]
        errors: Floats = to_numpy(total)
        return errors
