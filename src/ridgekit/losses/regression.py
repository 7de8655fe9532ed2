"""Losses for quantities. Those with a `scale` take it from the data when it is left as None."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, double, like, namespace


@dataclass(frozen=True)
class Squared:
    """(y − f)²"""

    name: ClassVar[str] = "squared"

    def value(self, y: Array, f: Array) -> Array:
        return (y - f) ** 2

    def gradient(self, y: Array, f: Array) -> Array:
        return 2 * (f - y)

    def curvature(self, y: Array, f: Array) -> Array:
        return 0 * f + 2


@dataclass(frozen=True)
class Huber:
    """r² up to |r| = δ and 2δ|r| − δ² beyond, where δ is 1.345 times `scale`, the noise's deviation."""

    scale: Any = None
    name: ClassVar[str] = "huber"

    def __post_init__(self) -> None:
        _check_scale(self.scale)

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
class Quantile:
    """The pinball loss of the quantile q, with its corner rounded: q·r + s·log(1 + exp(−r/s)) for r = y − f.

    The rounding s is `scale`: by default a small share of the noise's deviation, which shrinks with more
    rows.
    """

    q: float
    scale: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.q, Real) or not 0 < self.q < 1:
            raise RidgekitError(f"a quantile must lie between 0 and 1, such as 0.9, not {self.q!r}")
        _check_scale(self.scale)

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


@dataclass(frozen=True)
class Poisson:
    """The negative log-likelihood of a count with mean exp(f), less a perfect fit's: half the deviance."""

    name: ClassVar[str] = "poisson"

    def value(self, y: Array, f: Array) -> Array:
        return self.curvature(y, f) - y * (f + 1 - namespace(y).log(double(y).clip(min=1e-300)))

    def gradient(self, y: Array, f: Array) -> Array:
        return self.curvature(y, f) - y

    def curvature(self, y: Array, f: Array) -> Array:
        return namespace(f).exp(f.clip(max=300))


def _check_scale(scale: Any) -> None:
    if scale is not None and not (isinstance(scale, Real | np.ndarray) and np.all(np.asarray(scale) > 0)):
        raise RidgekitError(f"a loss's scale must be a positive number or None, not {scale!r}")


def sigmoid(x: Array) -> Array:
    return 1 / (1 + namespace(x).exp(-x.clip(min=-700)))


def softplus(x: Array) -> Array:
    xp = namespace(x)
    return x.clip(min=0) + xp.log1p(xp.exp(-abs(x)))
