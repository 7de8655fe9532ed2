"""The features of a fitted kernel: its values at the centres."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.feature_maps import Affine
from ridgekit.bases.kernel_functions import Convert, DotProduct, KernelFunction, KernelMatrix, Radial, Sum
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.bases.overlap import Overlap
from ridgekit.linalg.backend import Array, Floats, double, join, like


@dataclass(frozen=True)
class KernelMap:
    """The kernel is a radial one, plus the dot product of a linear trend.

    The features are the radial part's values at the centres, and then the trend's own, which are fewer.
    """

    embedding: Embedding | Affine
    shape: str
    centres: Array  # encoded rows: their dense columns, or with an `overlap` all columns, as a sparse matrix
    trend: Affine | None = None
    overlap: Overlap | None = None
    made_up: bool = False  # whether the centres keep clear of every training row
    rounded: bool = False  # whether its shape is worked out in float32

    @property
    def centre_count(self) -> int:
        return int(self.centres.shape[0])

    @property
    def size(self) -> int:
        return self.centre_count + (self.trend.size if self.trend else 0)

    @property
    def radial(self) -> Radial:
        return Radial(self.embedding, SHAPES[self.shape], self.overlap)

    @property
    def function(self) -> KernelFunction:
        return Sum(self.radial, DotProduct(self.trend)) if self.trend else self.radial

    @cached_property
    def matrix(self) -> KernelMatrix:
        return KernelMatrix(self.radial, self.centres)

    def forget(self) -> None:
        """Drops what a fit has cached. That ran on other threads, and may round unlike a loaded model."""
        vars(self).pop("matrix", None)

    def gram(self, X: Array, convert: Convert = double) -> Array:
        return self.function.gram(X, convert)

    def __call__(self, X: Array) -> Array:
        values = self.matrix.values(X)
        return join([values, self.trend(X)], axis=1) if self.trend else values

    def with_trend(self, dual: Floats) -> Floats:
        """The coefficients of all features, from those of the whole kernel's values at the centres."""
        return dual if self.trend is None else np.vstack([dual, self.trend(self.centres).T @ dual])

    def times(self, X: Array, coef: Floats) -> Array:
        """`self(X) @ coef`, without ever holding more features than fit the cache."""
        count = self.centre_count
        product = self.matrix.times(X, coef[:count], self.rounded)
        return product + self.trend(X) @ like(coef[count:], product) if self.trend else product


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
        return sum(kernel.times(X, part) for kernel, part in self.with_parts_of(coef))

    def with_parts_of(self, coef: Floats) -> Iterator[tuple[KernelMap, Floats]]:
        return zip(self.kernels, np.split(coef, np.cumsum([kernel.size for kernel in self.kernels[:-1]])))
