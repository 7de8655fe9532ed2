"""Kernel values between embedded rows. Appending the squared norms makes one product give every distance."""

from dataclasses import dataclass
from functools import cached_property

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.maps import Affine
from ridgekit.bases.shapes import SHAPES, Shape
from ridgekit.linalg.backend import Array, Floats, add_to_diagonal, join, like, namespace, row_squares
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


def strips(rows: int, columns: int, reference: Array) -> list[slice]:
    return slices(rows, block_rows(columns // 2, least=16, like=reference))


def gram(points: Array, shape: Shape, trend: Array | None = None) -> Array:
    """The kernel matrix of some rows, plus the products of their `trend` columns, in the points' number type."""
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

    parallel_map(fill, slices(count, block_rows(count, least=64, like=points)), count**2 > POOLED_VALUES)
    return matrix


@dataclass(frozen=True)
class KernelMap:
    """The kernel's values at the centres as features, followed by those of a linear trend."""

    embedding: Embedding | Affine
    shape: str
    centres: Floats  # embedded
    trend: Affine | None = None
    trend_rows: Floats | None = None  # the trend's features at the centres, where those are the training rows

    @property
    def size(self) -> int:
        return len(self.centres) + (self.trend.size if self.trend else 0)

    @cached_property
    def _right(self) -> Floats:
        right: Floats = right_factor(self.centres.astype(float), SHAPES[self.shape])
        return right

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
            strips(len(left), 2 * count, left),
            len(left) * count > POOLED_VALUES,
        )
        return join(parts) + self.trend(X) @ weights[count:] if self.trend else join(parts)
