"""Losses for quantities. Those with a `scale` take it from the data when it is left as None."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Indices, double, like, namespace
from ridgekit.losses.loss import Loss


@dataclass(frozen=True)
class Squared(Loss):
    """(y − f)²"""

    name = "squared"
    is_squared = True
    offset_power = 0.0

    def value(self, y: Array, f: Array) -> Array:
        return (y - f) ** 2

    def gradient(self, y: Array, f: Array) -> Array:
        return 2 * (f - y)

    def curvature(self, y: Array, f: Array) -> Array:
        return 0 * f + 2

    def best_constants(self, y: Floats, weights: Floats) -> Floats:
        # Measured from the first row, a constant target's mean is exact.
        return np.asarray(y[0] + weights @ (y - y[0].astype(np.float64)) / weights.sum())


class RobustLoss(Loss):
    """A loss of the residual that bends only within about `scale` of 0, and is straight beyond."""

    scale: Any  # None, a number, or one number for each target
    offset_power = 0.0

    def __post_init__(self) -> None:
        scale = self.scale
        if scale is not None and not (isinstance(scale, Real | np.ndarray) and np.all(np.asarray(scale) > 0)):
            raise RidgekitError(f"a loss's scale must be a positive number or None, not {scale!r}")

    @property
    def lacks_scale(self) -> bool:
        return self.scale is None

    def with_scale(self, deviation: Floats, rows: int, columns: int) -> Loss:
        return self._scaled(deviation)

    def of_targets(self, targets: slice | Indices) -> Loss:
        return self._scaled(self.scale[targets]) if np.size(self.scale) > 1 else self

    def typical_curvatures(self, y: Floats, constants: Floats, weights: Floats) -> Floats:
        """The gradient's secant, because no row may lie where the loss bends around the constant."""
        slopes = np.abs(self.gradient(y, constants + 0 * y))
        return np.asarray(weights @ slopes / (weights @ (np.abs(y - constants) + self.scale)))

    def _constant_bounds(self, y: Floats) -> tuple[Floats, Floats]:
        return y.min(axis=0), y.max(axis=0)

    def _scaled(self: Any, scale: Floats) -> Loss:
        scaled: Loss = replace(self, scale=scale)
        return scaled


@dataclass(frozen=True)
class Huber(RobustLoss):
    """r² up to |r| = δ and 2δ|r| − δ² beyond, where δ is 1.345 times `scale`, the noise's deviation."""

    scale: Any = None
    name = "huber"

    def value(self, y: Array, f: Array) -> Array:
        inner = self._clipped(f - y)
        return inner * (2 * (f - y) - inner)

    def gradient(self, y: Array, f: Array) -> Array:
        return 2 * self._clipped(f - y)

    def curvature(self, y: Array, f: Array) -> Array:
        return 2 * double(self._clipped(f - y) == f - y)

    def _clipped(self, residuals: Array) -> Array:
        threshold = like(1.345 * np.asarray(self.scale), residuals)
        return residuals.clip(-threshold, threshold)


@dataclass(frozen=True)
class Quantile(RobustLoss):
    """The pinball loss of the quantile q, with its corner rounded: q·r + s·log(1 + exp(−r/s)) for r = y − f.

    The rounding s is `scale`: by default a small share of the noise's deviation, which shrinks with more
    rows.
    """

    q: float
    scale: Any = None
    alpha_has_target_units = True

    def __post_init__(self) -> None:
        if not isinstance(self.q, Real) or not 0 < self.q < 1:
            raise RidgekitError(f"a quantile must lie between 0 and 1, such as 0.9, not {self.q!r}")
        super().__post_init__()

    @property
    def name(self) -> str:
        return f"quantile {self.q:g}"

    def value(self, y: Array, f: Array) -> Array:
        scale = like(self.scale, f)
        return self.q * (y - f) + scale * softplus((f - y) / scale)

    def gradient(self, y: Array, f: Array) -> Array:
        return sigmoid((f - y) / like(self.scale, f)) - self.q

    def curvature(self, y: Array, f: Array) -> Array:
        scale = like(self.scale, f)
        rarer = sigmoid(-abs(f - y) / scale)
        return rarer * (1 - rarer) / scale

    def with_scale(self, deviation: Floats, rows: int, columns: int) -> Loss:
        """The rounding shrinks as the bandwidth of smoothed quantile regression does."""
        return self._scaled(min((columns + np.log(rows)) / rows, 0.3) ** 0.4 / 3 * deviation)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + namespace(x).exp(-x.clip(min=-700)))


def softplus(x: Array) -> Array:
    xp = namespace(x)
    return x.clip(min=0) + xp.log1p(xp.exp(-abs(x)))
