"""Conformal intervals: quantiles of the held-out residuals, each measured in the local spread."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ridgekit.bases.maps import leading_columns
from ridgekit.bases.ramps import Ramps
from ridgekit.linalg.backend import Array, Floats
from ridgekit.model.leverage import sparseness
from ridgekit.model.predictor import Predictor


@dataclass(frozen=True)
class Noise:
    """The log of one target's noise level, as a sum of ramps of its prediction and of some columns."""

    ramps: Ramps  # column 0 is the prediction
    coef: Floats
    intercept: float

    def __call__(self, X: Array, predicted: Floats) -> Floats:
        columns = leading_columns(X, int(self.ramps.columns.max(initial=0)))
        level: Floats = np.exp(self.ramps(np.column_stack([predicted, columns])) @ self.coef + self.intercept)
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
        spread = np.ones_like(predicted)
        if self.least_sparseness is not None:
            spread *= np.maximum(spread_of(predictor, X), self.least_sparseness)
        for target, noise in enumerate(self.noise):
            spread[:, target] *= noise(X, predicted[:, target])
        tail, beyond = (
            (1 - level) / 2,
            _doubt_beyond_fence(predictor, X) * NormalDist().inv_cdf((1 + level) / 2),
        )
        below = np.hypot(spread * _reach(-self.scores[::-1], 1 - self.shares[::-1], 1 - tail), beyond)
        above = np.hypot(spread * _reach(self.scores, self.shares, 1 - tail), beyond)
        return np.maximum(predicted - below, self.floor), predicted + above


def spread_of(predictor: Predictor, X: Array, trained_with: Floats | None = None) -> Floats:
    inside = X if predictor.fence is None else predictor.fence.split(X)[0]
    return sparseness(predictor.leader, inside, trained_with)


def _doubt_beyond_fence(predictor: Predictor, X: Array) -> Floats | float:
    if (fence := predictor.fence) is None:
        return 0.0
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
