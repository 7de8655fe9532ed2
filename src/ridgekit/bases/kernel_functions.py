"""Kernels k(x, z) between encoded rows, and products with their matrices."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ridgekit.bases.feature_maps import Affine
from ridgekit.bases.fused import Fused, fused_matrix
from ridgekit.bases.kernel_shapes import Shape, left_factor, right_factor
from ridgekit.bases.overlap import CentreOverlap, Overlap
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
    single,
)
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map

# Fewer kernel values than this are over before a thread pool has started.
POOLED_VALUES = 1_000_000

Convert = Callable[[Array], Array]
"""Sets the number type in which kernel values are worked out: `double` or `single`."""


class KernelFunction(ABC):
    @abstractmethod
    def values(self, X: Array, Z: Floats) -> Array:
        """k(xᵢ, zⱼ) for every pair."""

    @abstractmethod
    def diagonal(self, X: Floats) -> Floats:
        """k(xᵢ, xᵢ) for every row."""

    @abstractmethod
    def upper_strips(self, X: Array, convert: Convert) -> Callable[[slice], Array]:
        """A function that gives some rows of the Gram matrix, from the first one's diagonal entry onwards."""

    def gram(self, X: Array, convert: Convert = double) -> Array:
        """The symmetric matrix k(xᵢ, xⱼ). It is filled by strips, so that no second one is ever held."""
        strip, count = self.upper_strips(X, convert), X.shape[0]
        empty = strip(slice(0, 0))
        matrix = namespace(empty).empty((count, count), dtype=empty.dtype, device=empty.device)

        def fill(rows: slice) -> None:
            values = strip(rows)
            matrix[rows, rows.start :], matrix[rows.stop :, rows] = values, values[:, len(values) :].T

        parallel_map(fill, slices(count, block_rows(count, least=128, like=matrix)), count**2 > POOLED_VALUES)
        return matrix


@dataclass(frozen=True)
class Radial(KernelFunction):
    """k(x, z) = shape(‖embedding(x) − embedding(z)‖), unless an `overlap` of sparse columns adds to it."""

    embedding: Callable[[Array], Array]
    shape: Shape
    overlap: Overlap | None = None

    def values(self, X: Array, Z: Floats) -> Array:
        return KernelMatrix(self, Z).values(X)

    def diagonal(self, X: Floats) -> Floats:
        return np.ones(X.shape[0]) if self.overlap is None else 1 + self.overlap.own(X)

    def upper_strips(self, X: Array, convert: Convert) -> Callable[[slice], Array]:
        points = convert(self.embedding(X))
        left, right = left_factor(points), right_factor(points, self.shape)
        overlap = self.overlap and self.overlap.toward(X, self.shape, left.dtype)

        def strip(rows: slice) -> Array:
            argument = left[rows] @ right[:, rows.start :]
            if overlap:
                overlap.added_to(argument, overlap.centres[rows])
            # A row's distance to itself is exactly 0, which matters under a square root.
            add_to_diagonal(argument[:, : len(argument)], -argument.diagonal())
            values = self.shape.value(argument)
            return overlap.trend.add_to(values, overlap.centres[rows]) if overlap else values

        return strip


@dataclass(frozen=True)
class DotProduct(KernelFunction):
    """k(x, z) = features(x)·features(z)"""

    features: Affine

    def values(self, X: Array, Z: Floats) -> Array:
        features = self.features(X)
        return features @ like(self.features(Z), features).T

    def diagonal(self, X: Floats) -> Floats:
        return np.asarray(row_squares(self.features(X)))

    def upper_strips(self, X: Array, convert: Convert) -> Callable[[slice], Array]:
        features = convert(self.features(X))
        return lambda rows: features[rows] @ features[rows.start :].T


@dataclass(frozen=True)
class Sum(KernelFunction):
    """k(x, z) = first(x, z) + second(x, z)"""

    first: KernelFunction
    second: KernelFunction

    def values(self, X: Array, Z: Floats) -> Array:
        return self.first.values(X, Z) + self.second.values(X, Z)

    def diagonal(self, X: Floats) -> Floats:
        return self.first.diagonal(X) + self.second.diagonal(X)

    def upper_strips(self, X: Array, convert: Convert) -> Callable[[slice], Array]:
        first, second = self.first.upper_strips(X, convert), self.second.upper_strips(X, convert)

        def strip(rows: slice) -> Array:
            values = first(rows)
            values += second(rows)
            return values

        return strip


@dataclass(frozen=True)
class KernelMatrix:
    """K = k(X, centres), for whichever rows X come. Its products never hold more of K than fits the cache."""

    kernel: Radial
    centres: Floats
    convert: Convert = double

    @property
    def size(self) -> int:
        return int(self.centres.shape[0])

    def values(self, X: Array) -> Array:
        return self._strip_of(X)[1](slice(None))

    def times(self, X: Array, coef: Floats, rounded: bool = False) -> Array:
        """K·coef. If `rounded`, the shape is worked out in float32, from distances that keep their digits."""
        left, arguments = self._arguments_of(X)
        weights, shape = self.convert(like(coef, left)), self.kernel.shape
        if fused := self._fused(left, weights):
            return fused.times(weights)

        def of_strip(rows: slice) -> Array:
            values = arguments(rows)
            values[...] = shape.value(single(values) if rounded else values)
            return values @ weights

        pooled = len(left) * self.size > POOLED_VALUES and not is_tensor(left)
        product = join(parallel_map(of_strip, self._strips(left), pooled))
        overlap = self.kernel.overlap
        return product if overlap is None else product + overlap.columns(X) @ self._overlap.effects(coef)

    def normal_product(self, X: Array, coef: Floats, offset: Array, weights: Array) -> tuple[Array, Array]:
        """Kᵀ·(weights ∘ r) and r = K·coef + offset, in float64. Each strip of K is made once for both."""
        left, strip = self._strip_of(X)
        coef = self.convert(like(coef, left))
        if fused := self._fused(left, coef):
            residuals = offset + fused.times(coef)
            return fused.transposed_times(weights * residuals), residuals
        product, residuals = double(0 * coef.T), namespace(offset).asarray(offset, copy=True)
        for rows in self._strips(left):
            values = strip(rows)
            residuals[rows] += values @ coef
            product += self.convert(weights[rows] * residuals[rows]).T @ values
        return product.T, residuals

    def map_neighbourhoods(
        self, function: Callable[[Floats, Floats], Floats], X: Floats, count: int, skip_own: bool
    ) -> Floats:
        """`function` of the Gram matrices of each row's nearest centres, and of the row's values at those.

        With `skip_own`, a centre at the row's own place is passed over. Only the dense columns count.
        """
        shape, count = self.kernel.shape, min(count + 1, self.size)
        left, right = left_factor(self.kernel.embedding(X)), right_factor(self._points)

        def of_strip(rows: slice) -> Floats:
            squares = left[rows] @ right
            nearest = np.argpartition(squares, count - 1, axis=1)[:, :count]
            nearest = np.take_along_axis(nearest, np.take_along_axis(squares, nearest, 1).argsort(axis=1), 1)
            own = skip_own & (np.take_along_axis(squares, nearest[:, :1], 1) < 1e-9)
            nearest = np.where(own, nearest[:, 1:], nearest[:, :-1])
            points = self._points[nearest]
            among = shape.value(left_factor(points) @ right_factor(points, shape))
            return function(among, shape.value(shape.factor * np.take_along_axis(squares, nearest, 1)))

        strips = self._strips(left)
        return np.concatenate(parallel_map(of_strip, strips, len(strips) > 8))

    def __reduce__(self) -> tuple[Any, ...]:
        # What is cached is large, and quick to make again.
        return KernelMatrix, (self.kernel, self.centres, self.convert)

    @cached_property
    def _points(self) -> Array:
        return self.kernel.embedding(self.centres)

    @cached_property
    def _right(self) -> Array:
        return self.convert(right_factor(self._points, self.kernel.shape))

    @cached_property
    def _overlap(self) -> CentreOverlap:
        assert self.kernel.overlap is not None
        return self.kernel.overlap.toward(self.centres, self.kernel.shape, self._right.dtype)

    def _arguments_of(self, X: Array) -> tuple[Array, Callable[[slice], Array]]:
        """The rows' factor, and a function that gives the shape's argument for some rows."""
        left = self.convert(left_factor(self.kernel.embedding(X)))
        right = like(self._right, left)
        if self.kernel.overlap is None:
            return left, lambda rows: left[rows] @ right
        columns, overlap = self.kernel.overlap.columns(X).astype(left.dtype), self._overlap
        return left, lambda rows: overlap.added_to(left[rows] @ right, columns[rows])

    def _strip_of(self, X: Array) -> tuple[Array, Callable[[slice], Array]]:
        """The rows' factor, and a function that gives some rows of K."""
        (left, arguments), shape = self._arguments_of(X), self.kernel.shape
        if self.kernel.overlap is None:
            return left, lambda rows: shape.value(arguments(rows))
        columns, trend = self.kernel.overlap.columns(X).astype(left.dtype), self._overlap.trend
        return left, lambda rows: trend.add_to(shape.value(arguments(rows)), columns[rows])

    def _fused(self, left: Array, coef: Array) -> Fused | None:
        return None if self.kernel.overlap else fused_matrix(self.kernel.shape, left, self._right, coef)

    def _strips(self, left: Array) -> list[slice]:
        """Few enough rows for their values to stay in the cache, but enough to pay for reading centres."""
        width, least = self.size * left.dtype.itemsize // 16, min(16 + left.shape[1], 256)
        # A sparse product costs much to start.
        least = max(least, 128) if self.kernel.overlap else least
        return slices(max(len(left), 1), block_rows(width, least=least, like=left))
