"""How uncertain a fitted value is, as a multiple of the noise variance."""

from contextlib import suppress

import numpy as np

from ridgekit.bases.kernel_features import KernelMap
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, add_to_diagonal, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.model.predictor import Member
from ridgekit.model.process import Process

NEIGHBOURS = 12
LEAST_SLACK = 1e-5
# A fit that passes through its rows is judged as if it had this much noise, which leaves each some slack.
LEAST_ALPHA = 1e-4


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
    if variance is None and member.row_weights is not None:
        # A kernel of the user's own may fall off in any way, so nothing short of all its centres will do.
        with suppress(RidgekitError):
            variance = Process.of(member, LEAST_ALPHA).variance(to_numpy(X))
    if variance is None:
        return np.ones((X.shape[0], 1))
    if trained_with is not None:
        slack = 1 - trained_with[:, None] * variance
        variance = variance / np.where(slack > LEAST_SLACK, slack, np.nan)
    return np.sqrt(1 + weight * variance)


def _local_variance(kernel: KernelMap, X: Array, alpha: float, skip_own: bool) -> Floats:
    """The posterior variance of a Gaussian process that has seen only each row's nearest centres."""

    def variance(among: Floats, toward: Floats) -> Floats:
        weights = np.linalg.solve(add_to_diagonal(among, alpha), toward[..., None])[..., 0]
        explained: Floats = (toward * weights).sum(axis=1)
        return np.maximum(1 - explained, 0) / alpha

    return kernel.matrix.map_neighbourhoods(variance, X, NEIGHBOURS, skip_own)
