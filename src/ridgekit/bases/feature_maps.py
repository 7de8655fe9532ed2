"""What every fitted basis offers, and the penalty on its coefficients."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ridgekit.linalg.backend import Array, Floats, Mask, dense, like


class FeatureMap(Protocol):
    @property
    def size(self) -> int:
        """How many features a row gets."""

    def __call__(self, X: Array) -> Array:
        """The features of a block of encoded rows."""


@dataclass(frozen=True)
class LinearMap:
    size: int

    def __call__(self, X: Array) -> Array:
        return X


@dataclass(frozen=True)
class Affine:
    """The leading columns, shifted and scaled. Those left over are categories with many levels."""

    shift: Floats
    factor: Floats

    @property
    def size(self) -> int:
        return len(self.shift)

    def __call__(self, X: Array) -> Array:
        X = leading_columns(X, self.size)
        moved = X - like(self.shift, X)
        moved *= like(self.factor, X)
        return moved


def leading_columns(X: Array, count: int) -> Array:
    return dense(X if X.shape[1] == count else X[:, :count])


@dataclass(frozen=True)
class Penalty:
    """Σ factorsⱼ θⱼ², with θⱼ per standard deviation where `standardized`; or ‖root·θ‖², if that is given.

    Standardising by the penalty, not in the data, costs no pass and leaves θ in the user's units.
    """

    factors: Floats
    standardized: Mask | None = None
    root: Floats | None = None
    alike: bool = False  # whether the features share a scale, so that the tiny ones mean nothing

    @classmethod
    def plain(cls, size: int) -> "Penalty":
        return cls(np.ones(size))

    def diagonal(self, variance: Floats) -> Floats:
        if self.standardized is None:
            return self.factors
        return self.factors * np.where(self.standardized & (variance > 0), variance, 1.0)

    def fixed_at(self, variance: Floats) -> "Penalty":
        """With the scaling of some rows kept for all others."""
        return replace(self, factors=self.diagonal(variance), standardized=None)
