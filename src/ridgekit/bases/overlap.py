"""How categories with many levels, and text, enter a kernel: by what two rows' sparse columns share."""

from dataclasses import dataclass

from ridgekit.bases.kernel_shapes import Shape
from ridgekit.linalg.backend import Array, Floats, add_to_diagonal, scipy_module
from ridgekit.linalg.sparse_products import RowProducts


@dataclass(frozen=True)
class Overlap:
    """With s and t the last columns of two rows, the kernel is shape(r² + apart − s·(near∘t)) + s·(trend∘t).

    So a shared level brings two rows closer, which lets it interact with the numbers, and has an effect too.
    """

    apart: float
    near: Floats
    trend: Floats

    def columns(self, X: Array) -> Array:
        return scipy_module("sparse").csr_array(X[:, X.shape[1] - len(self.near) :])

    def own(self, X: Array) -> Floats:
        """What each row adds to the kernel's diagonal."""
        own: Floats = self.columns(X).power(2) @ self.trend
        return own

    def toward(self, centres: Array, shape: Shape, dtype: type) -> "CentreOverlap":
        columns = self.columns(centres)
        near, trend = (
            RowProducts(columns.multiply(weights).tocsr().astype(dtype))
            for weights in (-shape.factor * self.near, self.trend)
        )
        return CentreOverlap(shape, shape.factor * self.apart, near, trend)


@dataclass(frozen=True)
class CentreOverlap:
    """The overlap with fixed centres, laid out for products."""

    shape: Shape
    apart: float
    near: RowProducts
    trend: RowProducts

    def values(self, argument: Array, columns: Array, first: int | None = None) -> Array:
        """The kernel, given the shape's argument from the dense columns, which is overwritten.

        `first` says that the rows are the centres from that one on, and that earlier centres are left out.
        """
        columns = columns.astype(argument.dtype)
        argument += self.near(columns, first)
        argument += self.apart
        if first is not None:
            add_to_diagonal(argument[:, : len(argument)], -argument.diagonal())
        values = self.shape.value(argument)
        values += self.trend(columns, first)
        return values
