"""How uncertain a fitted value is, as a multiple of the noise variance."""

import numpy as np

from ridgekit.bases.kernel import KernelMap, left_factor, right_factor, strips
from ridgekit.bases.shapes import SHAPES
from ridgekit.linalg.backend import Array, Floats, add_to_diagonal, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.model.predictor import Member

NEIGHBOURS = 12
LEAST_SLACK = 1e-5


def leverage(member: Member, X: Array) -> Floats | None:
    """The fitted values' posterior variance over the noise variance, if the member kept its covariance."""
    covariance, features = member.solution.covariance, member.features
    if covariance is None:
        return None
    parts = slices(max(X.shape[0], 1), block_rows(features.size, like=X))
    return np.concatenate([to_numpy(covariance.leverage(features(X[part]))) for part in parts])


def sparseness(member: Member, X: Array, weight: float, trained_with: Floats | None = None) -> Floats:
    """How many times the noise's deviation a new error is, for want of nearby rows, as (rows, 1 or targets).

    `weight` is that of a typical row.
    `trained_with` gives the weights of rows that the member was fitted to. They are judged as if held out,
    which gives NaN where the fit passes through them too closely to tell.
    """
    if member.kernel is not None and member.solution.covariance is None:
        # The nearest centres alone overstate the variance, hence the fourth root.
        local = _local_variance(
            member.kernel, X, max(float(member.alpha.mean()) / weight, 1e-6), trained_with is not None
        )
        return (1 + local[:, None]) ** 0.25
    variance = leverage(member, X)
    if variance is None:
        return np.ones((X.shape[0], 1))
    if trained_with is not None:
        slack = 1 - trained_with[:, None] * variance
        variance = variance / np.where(slack > LEAST_SLACK, slack, np.nan)
    return np.sqrt(1 + weight * variance)


def _local_variance(kernel: KernelMap, X: Array, alpha: float, skip_own: bool) -> Floats:
    shape, centres = SHAPES[kernel.shape], kernel.points
    left, right = left_factor(kernel.embedding(X)), right_factor(centres, SHAPES["laplace"])
    count = min(NEIGHBOURS + 1, len(centres))

    def variance(rows: slice) -> Floats:
        squares = left[rows] @ right
        nearest = np.argpartition(squares, count - 1, axis=1)[:, :count]
        nearest = np.take_along_axis(nearest, np.take_along_axis(squares, nearest, 1).argsort(axis=1), 1)
        own = skip_own & (np.take_along_axis(squares, nearest[:, :1], 1) < 1e-9)
        nearest = np.where(own, nearest[:, 1:], nearest[:, :-1])
        points = centres[nearest]
        among = add_to_diagonal(shape.value(left_factor(points) @ right_factor(points, shape)), alpha)
        toward = shape.value(shape.factor * np.take_along_axis(squares, nearest, 1))
        explained: Floats = (toward * np.linalg.solve(among, toward[..., None])[..., 0]).sum(axis=1)
        return np.maximum(1 - explained, 0) / alpha

    parts = strips(max(len(left), 1), len(centres), left)
    return np.concatenate(parallel_map(variance, parts, len(parts) > 8))
