"""How categories with many levels, and text, enter a kernel: by what two rows' sparse columns share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgekit.bases.kernel_shapes import Shape
from ridgekit.linalg.backend import Array, Floats, is_sparse, scipy_module
from ridgekit.linalg.sparse_products import FEW_ROWS, RowProducts


@dataclass(frozen=True)
class Overlap:
    """With s and t the last columns of two rows, the kernel is shape(r² + apart − s·(near∘t)) + s·(trend∘t).

    So a shared level brings two rows closer, which lets it interact with the numbers, and has an effect too.
    """

    apart: float
    near: Floats
    trend: Floats

    def columns(self, X: Array) -> Array:
        """Sparse, unless X is a few dense rows."""
        columns = X[:, X.shape[1] - len(self.near) :]
        is_written_out = not is_sparse(X) and len(X) <= FEW_ROWS
        return columns if is_written_out else scipy_module("sparse").csr_array(columns)

    def own(self, X: Array) -> Floats:
        """What each row adds to the kernel's diagonal."""
        own: Floats = self.columns(X) ** 2 @ self.trend
        return own

    def toward(self, centres: Array, shape: Shape, dtype: type) -> "CentreOverlap":
        return CentreOverlap(self, shape.factor, self.columns(centres).astype(dtype))


@dataclass(frozen=True)
class CentreOverlap:
    """The overlap with fixed centres, laid out for products. A block of values is at the last centres."""

    overlap: Overlap
    factor: float  # of the shape
    centres: Array  # their sparse columns

    def added_to(self, argument: Floats, columns: Array) -> Floats:
        """Completes the shape's argument from the dense columns, in place."""
        argument += self.factor * self.overlap.apart
        return self._near.add_to(argument, columns)

    def effects(self, coef: Floats) -> Floats:
        """Of each sparse column. The trend is linear, so it needs no value for each centre."""
        return np.asarray(self.overlap.trend[:, None] * (self.centres.T @ coef))

    @cached_property
    def trend(self) -> RowProducts:
        return self._weighted(self.overlap.trend)

    @cached_property
    def _near(self) -> RowProducts:
        return self._weighted(-self.factor * self.overlap.near)

    def _weighted(self, weights: Floats) -> RowProducts:
        return RowProducts(self.centres.multiply(weights).tocsr().astype(self.centres.dtype))
