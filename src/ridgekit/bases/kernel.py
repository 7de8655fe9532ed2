"""Kernel values between embedded rows. Appending the squared norms makes one product give every distance."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.maps import Affine
from ridgekit.bases.shapes import SHAPES, Shape
from ridgekit.linalg.backend import (
    Array,
    Floats,
    add_to_diagonal,
    double,
    is_tensor,
    join,
    like,
    namespace,
    row_squares,
)
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map

# Fewer kernel values than this are over before a thread pool has started.
POOLED_VALUES = 1_000_000


def left_factor(points: Array) -> Array:
    squares = row_squares(points)[..., None]
    return join([points, squares, namespace(points).ones_like(squares)], axis=-1)


def right_factor(points: Array, shape: Shape) -> Array:
    """`left_factor(a) @ right_factor(b, shape)` is the argument that the shape takes."""
    squares = row_squares(points)[..., None, :]
    return shape.factor * join([-2 * points.mT, namespace(points).ones_like(squares), squares], axis=-2)


def strips(rows: int, columns: int, points: Array) -> list[slice]:
    """Few enough rows for their values to stay in the cache, and enough to pay for reading the centres."""
    return slices(
        rows,
        block_rows(columns * points.dtype.itemsize // 16, least=min(16 + points.shape[1], 256), like=points),
    )


def gram(points: Array, shape: Shape, trend: Array | None = None) -> Array:
    """The kernel matrix of some rows plus the products of their `trend`, in the points' number type."""
    xp, count = namespace(points), len(points)
    left, right = left_factor(points), right_factor(points, shape)
    matrix = xp.empty((count, count), dtype=points.dtype, device=points.device)

    def fill(rows: slice) -> None:
        argument = left[rows] @ right[:, rows.start :]
        # A row's distance to itself is exactly 0, which matters under a square root.
        add_to_diagonal(argument[:, : len(argument)], -argument.diagonal())
        values = shape.value(argument)
        if trend is not None:
            values += trend[rows] @ trend[rows.start :].T
        matrix[rows, rows.start :], matrix[rows.stop :, rows] = values, values[:, len(values) :].T

    parallel_map(fill, slices(count, block_rows(count, least=128, like=points)), count**2 > POOLED_VALUES)
    return matrix


@dataclass(frozen=True)
class KernelMap:
    """The kernel's values at the centres as features, followed by those of a linear trend."""

    embedding: Embedding | Affine
    shape: str
    centres: Floats  # encoded rows
    trend: Affine | None = None

    @property
    def size(self) -> int:
        return len(self.centres) + (self.trend.size if self.trend else 0)

    @cached_property
    def points(self) -> Floats:
        points: Floats = self.embedding(self.centres)
        return points

    @cached_property
    def _right(self) -> Floats:
        right: Floats = right_factor(self.points, SHAPES[self.shape])
        return right

    def __getstate__(self) -> dict[str, object]:
        # What is cached is large and quick to make again.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def gram(self, X: Array, convert: Callable[[Array], Array] = double) -> Array:
        """The kernel matrix of some rows, trend included, in the number type of `convert`."""
        return gram(
            convert(self.embedding(X)), SHAPES[self.shape], convert(self.trend(X)) if self.trend else None
        )

    def __call__(self, X: Array) -> Array:
        left = left_factor(self.embedding(X))
        values = SHAPES[self.shape].value(left @ like(self._right, left))
        return join([values, self.trend(X)], axis=1) if self.trend else values

    def times(self, X: Array, coef: Floats) -> Array:
        """`self(X) @ coef`, without ever holding more features than fit the cache."""
        left, count = left_factor(self.embedding(X)), len(self.centres)
        shape, right, weights = SHAPES[self.shape], like(self._right, left), like(coef, left)
        parts = parallel_map(
            lambda rows: shape.value(left[rows] @ right) @ weights[:count],
            strips(max(len(left), 1), count, left),
            len(left) * count > POOLED_VALUES and not is_tensor(left),
        )
        return join(parts) + self.trend(X) @ weights[count:] if self.trend else join(parts)


@dataclass(frozen=True)
class KernelStack:
    """The features of several kernels side by side, for a model that averages their fits."""

    kernels: tuple[KernelMap, ...]

    @property
    def size(self) -> int:
        return sum(kernel.size for kernel in self.kernels)

    def __call__(self, X: Array) -> Array:
        return join([kernel(X) for kernel in self.kernels], axis=1)

    def times(self, X: Array, coef: Floats) -> Array:
        parts = np.split(coef, len(self.kernels))
        return sum(kernel.times(X, part) for kernel, part in zip(self.kernels, parts))
