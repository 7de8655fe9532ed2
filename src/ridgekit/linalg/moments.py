"""Summaries of rows from which a ridge fit follows, and which merge across blocks.

`Moments` are fast. A `Factor` holds the same information without squaring the condition number. Both are
centred: raw cross-products minus a mean term lose every digit to a large offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ridgekit.linalg.backend import (
    EPSILON,
    Array,
    Floats,
    Mask,
    dense,
    double,
    is_sparse,
    is_tensor,
    join,
    like,
    namespace,
    product,
    row_squares,
    scipy_module,
    to_numpy,
)
from ridgekit.linalg.rounding import rounded_to_single, variance


@dataclass(frozen=True)
class Summary:
    """Weighted means of features x and targets y. Subclasses add their spread about those means."""

    count: int
    weight: float
    x_mean: Array
    y_mean: Array
    x_single: Mask  # the features that float32's rounding may be all there is to

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None) -> Self:
        raise NotImplementedError

    @property
    def x_squares(self) -> Array:
        raise NotImplementedError

    @property
    def y_squares(self) -> Array:
        raise NotImplementedError

    def leading(self, columns: int) -> Self:
        """The summary of the first features alone."""
        return replace(self, x_mean=self.x_mean[:columns], x_single=self.x_single[:columns])

    def of_targets(self, targets: Array) -> Self:
        raise NotImplementedError

    def repeated(self, times: float) -> Self:
        raise NotImplementedError

    def _pooled(self, others: Sequence[Self], x_rows: Array, y_rows: Array) -> Self:
        """With the spread of `others` and of some centred rows added."""
        raise NotImplementedError

    def _spread_error(self, coef: Array) -> Array:
        raise NotImplementedError

    def merge(self, *others: Self) -> Self:
        if not others:
            return self
        xp, parts = namespace(self.y_mean), [self, *others]
        weights = np.array([part.weight for part in parts])
        shares = like(weights / weights.sum(), self.y_mean)
        roots = like(np.sqrt(weights)[:, None], self.y_mean)
        # Working from the first mean keeps a constant column exactly constant.
        x_gaps = xp.stack([part.x_mean for part in parts]) - self.x_mean
        y_gaps = xp.stack([part.y_mean for part in parts]) - self.y_mean
        x_move, y_move = shares @ x_gaps, shares @ y_gaps
        return replace(
            self._pooled(others, roots * (x_gaps - x_move), roots * (y_gaps - y_move)),
            count=sum(part.count for part in parts),
            weight=float(weights.sum()),
            x_mean=self.x_mean + x_move,
            y_mean=self.y_mean + y_move,
            x_single=np.logical_and.reduce([part.x_single for part in parts]),
        )

    def about_origin(self) -> Self:
        """The spread about zero, which a model without an intercept fits."""
        root = self.weight**0.5
        pooled = self._pooled([], root * self.x_mean[None], root * self.y_mean[None])
        return replace(pooled, x_mean=0 * self.x_mean, y_mean=0 * self.y_mean)

    def squared_error(self, coef: Array, origin: "Summary") -> Array:
        """Σw(y − ŷ)² for ŷ through the means of `origin`. `coef` is (..., features, targets)."""
        bias = self.y_mean - origin.y_mean - (self.x_mean - origin.x_mean) @ coef
        return self._spread_error(coef) + self.weight * bias**2

    def x_variance(self) -> Floats:
        return variance(to_numpy(self.x_squares), self.weight, to_numpy(self.x_mean), self.x_single)


@dataclass(frozen=True)
class Moments(Summary):
    """Centred cross-products. Of the targets' own, only the diagonal is kept."""

    xx: Array
    xy: Array
    yy: Array

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None, classes: int = 0) -> Self:
        """With a count of `classes`, y is a column of their numbers, and stands for their ±1 codes."""
        x_rows, x_shift = shifted(X, weight)
        roots, total = _root_weights(x_shift, y.shape[0], weight)
        x_rows = x_rows if weight is None else scale_rows(x_rows, roots)
        if classes:
            # A code is −1, plus 2 in the row's own class, so Xᵀy is a sum by class.
            y_shift, y_sum = -1.0, sums_by_class(roots[:, None], y[:, 0], 2 * roots, classes)[:, 0]
            xy, y_squares = sums_by_class(x_rows, y[:, 0], 2 * roots, classes).T, 2 * y_sum
        else:
            y_rows, y_shift = shifted(y, weight)
            y_rows = y_rows if weight is None else scale_rows(y_rows, roots)
            y_sum, xy, y_squares = roots @ y_rows, product(x_rows.T, y_rows), row_squares(y_rows.T)
        x_sum, xx = roots @ x_rows, dense(product(x_rows.T, x_rows))
        x_move, y_move = x_sum / total, y_sum / total
        xx -= x_sum[:, None] * x_move
        xy -= x_sum[:, None] * y_move
        yy = y_squares - y_sum * y_move
        x_mean = x_shift + x_move
        single = rounded_to_single(X, xx.diagonal(), total, x_mean)
        return cls(y.shape[0], total, x_mean, y_shift + y_move, single, xx, xy, yy)

    @property
    def x_squares(self) -> Array:
        return self.xx.diagonal()

    @property
    def y_squares(self) -> Array:
        return self.yy

    def leading(self, columns: int) -> Self:
        return replace(super().leading(columns), xx=self.xx[:columns, :columns], xy=self.xy[:columns])

    def of_targets(self, targets: Array) -> Self:
        return replace(self, y_mean=self.y_mean[targets], xy=self.xy[:, targets], yy=self.yy[targets])

    def transformed(self, matrix: Array) -> Self:
        """The moments of X·`matrix`."""
        return replace(
            self, x_mean=self.x_mean @ matrix, xx=matrix.T @ self.xx @ matrix, xy=matrix.T @ self.xy
        )

    def repeated(self, times: float) -> Self:
        return replace(
            self, weight=times * self.weight, xx=times * self.xx, xy=times * self.xy, yy=times * self.yy
        )

    def _pooled(self, others: Sequence[Self], x_rows: Array, y_rows: Array) -> Self:
        xx, xy, yy = x_rows.T @ x_rows, x_rows.T @ y_rows, row_squares(y_rows.T)
        for part in [self, *others]:
            xx += part.xx
            xy += part.xy
            yy += part.yy
        return replace(self, xx=xx, xy=xy, yy=yy)

    def _spread_error(self, coef: Array) -> Array:
        pull = product(self.xx, coef)
        pull -= 2 * self.xy
        return self.yy + namespace(coef).einsum("...jt,...jt->...t", coef, pull)


@dataclass(frozen=True)
class Factor(Summary):
    """With centred X = QR: `root` is R, `projected` is Qᵀy and `rest` is the part of ‖y‖² outside Q."""

    root: Array
    projected: Array
    rest: Array

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None) -> Self:
        x_rows, x_shift = shifted(dense(X), weight)
        y_rows, y_shift = shifted(y, weight)
        roots, total = _root_weights(y_shift, y.shape[0], weight)
        x_move, y_move = roots**2 @ x_rows / total, roots**2 @ y_rows / total
        spread = _triangulate(scale_rows(x_rows - x_move, roots), scale_rows(y_rows - y_move, roots))
        x_mean = x_shift + x_move
        single = rounded_to_single(X, row_squares(spread[0].T), total, x_mean)
        return cls(y.shape[0], total, x_mean, y_shift + y_move, single, *spread)

    @classmethod
    def of_summary(cls, summary: Summary) -> "Factor":
        """On the host. Digits that moments have lost do not come back."""
        parts = {field.name: to_numpy(getattr(summary, field.name)) for field in fields(summary)}
        if isinstance(summary, Factor):
            return cls(**parts)
        xx, xy, yy = (parts.pop(name) for name in ("xx", "xy", "yy"))
        norms = np.sqrt(np.where(xx.diagonal() > 0, xx.diagonal(), 1.0))
        values, vectors = np.linalg.eigh(xx / norms / norms[:, None])
        kept = values > len(values) * EPSILON
        roots, rows = np.sqrt(values[kept])[:, None], vectors.T[kept]
        projected = rows @ (xy / norms[:, None]) / roots
        root, rest = roots * rows * norms * (xx.diagonal() > 0), (yy - row_squares(projected.T)).clip(0)
        return cls(**parts, root=root, projected=projected, rest=rest)

    def without(self, part: "Factor") -> "Factor":
        """The summary of the other rows, on the host. Whitening by the whole first keeps its digits."""
        weight = max(self.weight - part.weight, EPSILON * self.weight)
        x_gap, y_gap = self.x_mean - part.x_mean, self.y_mean - part.y_mean
        between = (part.weight * self.weight / weight) ** 0.5
        rows, targets = np.vstack([part.root, between * x_gap]), np.vstack([part.projected, between * y_gap])
        norms = np.sqrt(np.where(self.x_variance() > 0, self.x_squares, np.inf))
        white = np.linalg.lstsq((self.root / norms).T, (rows / norms).T, rcond=1e-12)[0]
        shares, vectors = np.linalg.eigh(np.eye(len(white)) - white @ white.T)
        roots, turn = np.sqrt(shares[shares > 1e-12])[:, None], vectors.T[shares > 1e-12]
        projected = turn @ (self.projected - white @ targets) / roots
        rest = self.y_squares - part.rest - row_squares(targets.T) - row_squares(projected.T)
        return replace(
            self,
            count=self.count - part.count,
            weight=weight,
            x_mean=self.x_mean + x_gap * (part.weight / weight),
            y_mean=self.y_mean + y_gap * (part.weight / weight),
            root=roots * (turn @ self.root),
            projected=projected,
            rest=rest.clip(0),
        )

    @property
    def x_squares(self) -> Array:
        return row_squares(self.root.T)

    @property
    def y_squares(self) -> Array:
        return self.rest + row_squares(self.projected.T)

    def leading(self, columns: int) -> Self:
        return replace(super().leading(columns), root=self.root[:, :columns])

    def of_targets(self, targets: Array) -> Self:
        return replace(
            self, y_mean=self.y_mean[targets], projected=self.projected[:, targets], rest=self.rest[targets]
        )

    def repeated(self, times: float) -> Self:
        root, projected = times**0.5 * self.root, times**0.5 * self.projected
        return replace(
            self, weight=times * self.weight, root=root, projected=projected, rest=times * self.rest
        )

    def _pooled(self, others: Sequence[Self], x_rows: Array, y_rows: Array) -> Self:
        parts = [self, *others]
        root, projected, rest = _triangulate(
            join([*(part.root for part in parts), x_rows]),
            join([*(part.projected for part in parts), y_rows]),
        )
        return replace(self, root=root, projected=projected, rest=rest + sum(part.rest for part in parts))

    def _spread_error(self, coef: Array) -> Array:
        return self.rest + ((self.projected - self.root @ coef) ** 2).sum(-2)


def shifted(X: Array, weight: Array | None = None) -> tuple[Array, Array]:
    """A float64 copy of X moved near its mean, and the shift: its heaviest row, which costs no pass."""
    row = 0 if weight is None else int(weight.argmax())
    if not is_sparse(X):
        shift = double(X[row])
        return X - shift, shift
    # A column with a zero in it cannot lie far from zero compared with its spread.
    full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    shift = np.where(full, double(X[[row]].toarray()[0]), 0.0)
    moved = X.astype(np.float64)
    moved.data -= shift[moved.indices]
    return moved, shift


def centred_product(X: Array, centre: Array, matrix: Array) -> Array:
    """(X − centre)·matrix. A dense X is centred first, which keeps digits; that would fill a sparse one."""
    return X @ matrix - centre @ matrix if is_sparse(X) else (X - centre) @ matrix


def scale_rows(X: Array, factors: Array) -> Array:
    """X with each row multiplied by its factor, in place."""
    if is_sparse(X):
        X.data *= np.repeat(factors, np.diff(X.indptr))
    else:
        X *= factors[:, None]
    return X


def sums_by_class(rows: Array, classes: Array, factors: Array, count: int) -> Array:
    """For each class, the sum of its rows, each times its factor."""
    if is_tensor(rows):
        return rows.new_zeros((count, rows.shape[1])).index_add_(0, classes, rows * factors[:, None])
    members = (factors, classes, np.arange(len(classes) + 1))
    return scipy_module("sparse").csc_array(members, (count, len(classes))) @ rows


def _root_weights(reference: Array, rows: int, weight: Array | None) -> tuple[Array, float]:
    xp = namespace(reference)
    if weight is None:
        return xp.ones(rows, dtype=reference.dtype, device=reference.device), float(rows)
    return xp.sqrt(weight), float(weight.sum())


def _triangulate(X: Array, y: Array) -> tuple[Array, Array, Array]:
    q, root = namespace(X).linalg.qr(X)
    projected = q.T @ y
    return root, projected, row_squares((y - q @ projected).T)
