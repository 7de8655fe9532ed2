"""The gradient of one block's held-out loss, through its exact hold-out formula."""

from dataclasses import dataclass

import numpy as np

from ridgekit.bases.kernel_shapes import Shape, left_factor, right_factor
from ridgekit.linalg import backend
from ridgekit.linalg.backend import Array, add_to_diagonal, join, namespace
from ridgekit.linalg.sparse_products import own_products
from ridgekit.solvers.metric.parameters import Metric, Parameters

# The least α, relative to the kernel's diagonal, that float32 can factor.
JITTER = 1e-5


@dataclass(frozen=True)
class LearningBlock:
    """In float32. Weights have mean 1, and are a column."""

    ramps: Array
    columns: Array
    y: Array
    weight: Array
    units: Array | None  # rows of one unit are held out together
    spans: tuple[Array, ...] = ()  # the sparse columns of each category with many levels, or part of a text

    def __getitem__(self, rows: Array) -> "LearningBlock":
        units = None if self.units is None else self.units[rows]
        spans = tuple(span[rows] for span in self.spans)
        return LearningBlock(
            self.ramps[rows], self.columns[rows], self.y[rows], self.weight[rows], units, spans
        )


def _loss_slope(residuals: Array, weight: Array, robust: bool) -> Array:
    """Of half the log of the squared error.

    Pseudo-Huber keeps a few wild targets from steering the widths.
    """
    slope, squares = residuals * weight, (residuals**2).sum(1)[:, None]
    if robust:
        slope = slope / (1 + squares / (2 * squares.mean() + 1e-30)) ** 0.5
    return slope / ((slope * residuals).sum() + 1e-30)


def block_gradient(
    metric: Metric, shape: Shape, rows: LearningBlock, intercept: bool, robust: bool
) -> Parameters:
    """Raises NotPositiveDefiniteError if α is too small for float32."""
    xp, ramps = namespace(rows.y), rows.ramps - rows.ramps.mean(0)
    Z, T = metric.embedded(ramps), metric.trended(rows.columns - rows.columns.mean(0) * intercept)
    argument = left_factor(Z) @ right_factor(Z, shape)
    alike = [own_products(span) for span in rows.spans]
    for near, similarity in zip(metric.span_near.tolist(), alike):
        argument += shape.factor * near * (1 - similarity)
    kernel, slope = shape.value_and_slope(add_to_diagonal(argument, -argument.diagonal()))
    kernel += T @ T.T
    for trend, similarity in zip(metric.span_trend.tolist(), alike):
        kernel += trend * similarity
    noise = metric.alpha / rows.weight[:, 0]
    inverse = backend.invert_positive(add_to_diagonal(kernel, noise + JITTER * kernel.diagonal().mean()))
    if intercept:
        sums = inverse.sum(1)
        inverse -= sums[:, None] * (sums / sums.sum())
    coefficients = inverse @ rows.y
    if rows.units is None:
        diagonal = inverse.diagonal()[:, None]
        residuals = coefficients / diagonal
        pull = _loss_slope(residuals, rows.weight, robust) / diagonal
        d_kernel = (inverse * (pull * residuals).sum(1)) @ inverse
    else:
        together = rows.units[:, None] == rows.units
        blocks = backend.invert_positive(inverse * together)
        residuals = blocks @ coefficients
        pull = blocks @ _loss_slope(residuals, rows.weight, robust)
        d_kernel = inverse @ (_symmetric_product(pull, residuals) * together) @ inverse
    d_kernel -= _symmetric_product(inverse @ pull, coefficients)
    # With M = ∂loss/∂K ∘ ∂K/∂r², every distance's part in ∂loss/∂Z is read off one product.
    slope *= d_kernel
    add_to_diagonal(slope, -slope.diagonal())
    dZ = 2 * (slope @ Z - xp.sum(slope, axis=1, keepdims=True) * Z)
    d_alpha = backend.to_numpy(d_kernel.diagonal() @ noise)
    # The jitter grows with the trend. Were that left out, nothing would hold the trend back on noiseless
    # data.
    add_to_diagonal(d_kernel, JITTER * d_kernel.diagonal().mean())
    dT = 2 * d_kernel @ T
    return metric.pulled_back(ramps, Z, T, dZ, dT) | {
        "alpha": d_alpha,
        "near_span": metric.span_near * [np.vdot(slope, similarity - 1) for similarity in alike],
        "trend_span": 2 * metric.span_trend * [np.vdot(d_kernel, similarity) for similarity in alike],
    }


def _symmetric_product(one: Array, other: Array) -> Array:
    return join([one, other], axis=1) @ (0.5 * join([other, one], axis=1)).T
