"""Conformal intervals: quantiles of the held-out residuals, each measured in the local spread."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ridgekit.bases.maps import leading_columns
from ridgekit.bases.ramps import Ramps
from ridgekit.linalg.backend import Array, Floats, raise_to
from ridgekit.linalg.memory import slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.model.leverage import sparseness
from ridgekit.model.predictor import Fence, Predictor

BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Noise:
    """The log of one target's noise level, as a sum of ramps of its prediction and of some columns."""

    ramps: Ramps  # column 0 is the prediction
    coef: Floats
    intercept: float

    def __call__(self, X: Array, predicted: Floats) -> Floats:
        columns = leading_columns(X, int(self.ramps.columns.max(initial=0)))
        inputs = np.empty((len(predicted), 1 + columns.shape[1]), order="F")
        inputs[:, 0], inputs[:, 1:] = predicted, columns
        level: Floats = np.exp(self.ramps(inputs) @ self.coef + self.intercept)
        return level


@dataclass(frozen=True)
class Intervals:
    noise: tuple[Noise, ...]  # one for each target, or none for a constant level
    scores: Floats  # (rows, targets), sorted: residuals over their spread
    shares: Floats  # (rows, 1 or targets): the chance that a new score lies below each
    least_sparseness: Floats | None  # no new row is credited with less; None where it is not used
    floor: float = -np.inf  # the least that the target can be

    def around(
        self, predictor: Predictor, X: Array, predicted: Floats, level: float
    ) -> tuple[Floats, Floats]:
        upper = (1 + level) / 2
        below = _reach(-self.scores[::-1], 1 - self.shares[::-1], upper)
        above, low, high = _reach(self.scores, self.shares, upper), predicted.copy(), predicted.copy()

        def widen(rows: slice) -> None:
            some = X if len(parts) == 1 else X[rows]
            spread = self._spread(predictor, some, predicted[rows])
            down, up = spread * below, spread * above
            if predictor.fence is not None:
                beyond = _doubt_beyond(predictor.fence, some) * NormalDist().inv_cdf(upper)
                down, up = np.hypot(down, beyond), np.hypot(up, beyond)
            low[rows] -= down
            high[rows] += up

        parts = slices(len(predicted), BLOCK_ROWS)
        parallel_map(widen, parts, len(parts) > 2)
        return raise_to(low, self.floor), high

    def _spread(self, predictor: Predictor, X: Array, predicted: Floats) -> Floats:
        spread = np.ones_like(predicted)
        if self.least_sparseness is not None:
            spread *= np.maximum(spread_of(predictor, X), self.least_sparseness)
        for target, noise in enumerate(self.noise):
            spread[:, target] *= noise(X, predicted[:, target])
        return spread


def spread_of(predictor: Predictor, X: Array, trained_with: Floats | None = None) -> Floats:
    inside = X if predictor.fence is None else predictor.fence.split(X)[0]
    return sparseness(predictor.leader, inside, trained_with)


def _doubt_beyond(fence: Fence, X: Array) -> Floats:
    ranges = np.where(fence.high > fence.low, fence.high - fence.low, np.inf)
    doubt: Floats = 2 * np.linalg.norm(fence.split(X)[1] / ranges, axis=1, keepdims=True) * fence.doubt
    return doubt


def _reach(scores: Floats, shares: Floats, level: float) -> Floats:
    """Each column's quantile, not below 0. Past the last score, a normal tail is assumed."""
    shares, normal = np.broadcast_to(shares, scores.shape), NormalDist().inv_cdf
    inside = np.array([np.interp(level, share, score) for share, score in zip(shares.T, scores.T)])
    last = shares[-1].min()
    if level <= last:
        return inside.clip(min=0)
    widest: Floats = np.abs(scores[[0, -1]]).max(axis=0) * normal(level) / max(normal(last), 0.4)
    return widest
