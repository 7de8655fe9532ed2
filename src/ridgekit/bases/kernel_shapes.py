"""The kernel shapes, as functions of the distance r between two embedded rows.

Each takes q = `factor`·r², which one matrix product gives, and works in place, as the blocks are cache-sized.
"""

from typing import Protocol

from ridgekit.linalg.backend import Array, join, namespace, raise_to, row_squares


class Shape(Protocol):
    factor: float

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


class Matern52:
    """(1 + s + s²/3)·exp(−s), with s = √5·r"""

    factor = 5.0

    def value(self, q: Array) -> Array:
        s, decay = _root_and_decay(q)
        # The polynomial is ((s + 3/2)² + 3/4) / 3, which needs no second array.
        s += 1.5
        s *= s
        s += 0.75
        decay *= 1 / 3
        s *= decay
        return s

    def value_and_slope(self, q: Array) -> tuple[Array, Array]:
        s, decay = _root_and_decay(q)
        slope = (1 + s) * decay
        return slope + s * s * decay * (1 / 3), slope * (5 / 3)


class Matern32:
    """(1 + s)·exp(−s), with s = √3·r"""

    factor = 3.0

    def value(self, q: Array) -> Array:
        s, decay = _root_and_decay(q)
        s += 1.0
        s *= decay
        return s

    def value_and_slope(self, q: Array) -> tuple[Array, Array]:
        s, decay = _root_and_decay(q)
        return (1 + s) * decay, 3 * decay


class Laplace:
    """exp(−r)"""

    factor = 1.0

    def value(self, q: Array) -> Array:
        xp = namespace(q)
        xp.sqrt(raise_to(q, 0.0), out=q)
        q *= -1.0
        return xp.exp(q, out=q)

    def value_and_slope(self, q: Array) -> tuple[Array, Array]:
        r, decay = _root_and_decay(q)
        # The slope is unbounded at r = 0, where the rows' difference, which multiplies it, vanishes.
        return decay, decay / raise_to(r, 1e-2)


def _root_and_decay(q: Array) -> tuple[Array, Array]:
    xp = namespace(q)
    root = xp.sqrt(raise_to(q, 0.0), out=q)
    decay = -root
    return root, xp.exp(decay, out=decay)


SHAPES: dict[str, Shape] = {
    "gaussian": Gaussian(),
    "matern52": Matern52(),
    "matern32": Matern32(),
    "laplace": Laplace(),
}
