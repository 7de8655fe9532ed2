"""The kernel shapes, as functions of the distance r between two embedded rows.

Each takes q = `factor`·r², which one matrix product gives, and works in place, as the blocks are cache-sized.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

from ridgekit.linalg.backend import Array, join, namespace, raise_to, row_squares


class Shape(Hashable, Protocol):
    @property
    def factor(self) -> float: ...

    def value(self, q: Array) -> Array: ...

    def value_and_slope(self, q: Array) -> tuple[Array, Array]:
        """The kernel, and −2 times its derivative in r²."""


def left_factor(points: Array) -> Array:
    squares = row_squares(points)[..., None]
    return join([points, squares, namespace(points).ones_like(squares)], axis=-1)


def right_factor(points: Array, shape: Shape | None = None) -> Array:
    """`left_factor(a) @ right_factor(b, shape)` is q for every pair of points, or without a shape r²."""
    squares = row_squares(points)[..., None, :]
    factor = shape.factor if shape else 1.0
    return factor * join([-2 * points.mT, namespace(points).ones_like(squares), squares], axis=-2)


class Gaussian:
    """exp(−r²/2)"""

    factor = -0.5

    def value(self, q: Array) -> Array:
        return namespace(q).exp(q, out=q)

    def value_and_slope(self, q: Array) -> tuple[Array, Array]:
        value = self.value(q)
        return value, 1.0 * value


@dataclass(frozen=True)
class Matern:
    """p(s)·exp(−s)/p(0), with s = √q. Fused products and exports take the formula from these fields."""

    factor: float
    polynomial: tuple[float, ...]  # p's coefficients, highest power first: 1, and at most two more

    def value(self, q: Array) -> Array:
        xp = namespace(q)
        s = _root(q)
        if len(self.polynomial) == 1:
            s *= -1.0
            return xp.exp(s, out=s)
        return self._from_decay(s, self._decay(s))

    def value_and_slope(self, q: Array) -> tuple[Array, Array]:
        s = _root(q)
        decay = self._decay(s)
        if len(self.polynomial) == 1:
            # The slope is unbounded at r = 0, where the rows' difference, which multiplies it, vanishes.
            return decay, decay / raise_to(s, 1e-2)
        # factor·(p − p′)/s, where that quotient is 1 or s + 1.
        slope = self.factor * decay
        if len(self.polynomial) > 2:
            slope *= s + 1.0
        return self._from_decay(s, decay), slope

    def _decay(self, s: Array) -> Array:
        """exp(−s)/p(0)"""
        decay = -math.log(self.polynomial[-1]) - s
        return namespace(s).exp(decay, out=decay)

    def _from_decay(self, s: Array, decay: Array) -> Array:
        if len(self.polynomial) > 2:
            # Completing the square needs no second array.
            _, linear, constant = self.polynomial
            s += linear / 2
            s *= s
            s += constant - linear**2 / 4
        else:
            s += self.polynomial[1]
        s *= decay
        return s


def _root(q: Array) -> Array:
    """Rounding can leave q a little below 0. `abs` takes a fifth of the time of `maximum`."""
    xp = namespace(q)
    return xp.sqrt(xp.abs(q, out=q), out=q)


SHAPES: dict[str, Shape] = {
    "gaussian": Gaussian(),
    "matern52": Matern(5.0, (1.0, 3.0, 3.0)),
    "matern32": Matern(3.0, (1.0, 1.0)),
    "laplace": Matern(1.0, (1.0,)),
}
