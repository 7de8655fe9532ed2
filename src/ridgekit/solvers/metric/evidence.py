"""A kernel's widths and α at the maximum of the marginal likelihood, in float64: for few rows."""

import numpy as np

from ridgekit.bases.kernel_shapes import Shape, left_factor, right_factor
from ridgekit.linalg import backend
from ridgekit.linalg.backend import Floats, Indices, add_to_diagonal, scipy_module

# The prior deviations of the log width that all columns share, and of each column's own.
LEVEL_DEVIATION, COLUMN_DEVIATION = 2.0, 1.5
LOG_ALPHAS, FIRST_LOG_ALPHA = (np.log(1e-11), np.log(1e3)), np.log(0.03)
MOST_STEPS, TOLERANCE = 60, 1e-5


def likeliest_scales(
    X: Floats, y: Floats, weights: Floats, groups: Indices, shape: Shape, intercept: bool
) -> tuple[Floats, float]:
    """A factor for each standardised column, shared within its group, and α for weights of mean 1."""
    count, first = int(groups.max()) + 1, -0.5 * np.log(2 * X.shape[1])
    precisions = np.array([0, LEVEL_DEVIATION**-2, *[COLUMN_DEVIATION**-2] * count])

    def factors(p: Floats) -> Floats:
        return np.asarray(np.exp(first + p[1] + p[2:][groups]))

    def objective(p: Floats) -> tuple[float, Floats]:
        value, d_alpha, d_columns = minus_log_evidence(
            X * factors(p), y, np.exp(p[0]) / weights, shape, intercept
        )
        gradient = np.array([d_alpha, d_columns.sum(), *np.bincount(groups, d_columns)])
        return (value + precisions @ p**2 / 2) / len(y), (gradient + precisions * p) / len(y)

    found = scipy_module("optimize").minimize(
        objective,
        np.append(FIRST_LOG_ALPHA, np.zeros(count + 1)),
        jac=True,
        method="L-BFGS-B",
        bounds=[LOG_ALPHAS, *[(-8, 8)] * (count + 1)],
        options={"maxfun": MOST_STEPS, "ftol": TOLERANCE},
    )
    return factors(found.x), float(np.exp(found.x[0]))


def minus_log_evidence(
    Z: Floats, y: Floats, noise: Floats, shape: Shape, intercept: bool
) -> tuple[float, float, Floats]:
    """Minus the log likelihood at each target's best scale, and its slopes in log α and each log factor."""
    argument = left_factor(Z) @ right_factor(Z, shape)
    kernel, slope = shape.value_and_slope(add_to_diagonal(argument, -argument.diagonal()))
    # Distances are rounded in proportion to the rows' lengths, and the matrix must stay definite.
    jitter = 1e-14 * len(Z) * (1 + (Z**2).sum(axis=1).max())
    root = backend.invert_upper(backend.cholesky(add_to_diagonal(kernel, noise + jitter)))
    inverse, log_det = root @ root.T, -2 * np.log(root.diagonal()).sum()
    if intercept:
        sums = inverse.sum(axis=1)
        inverse -= np.outer(sums, sums / sums.sum())
        log_det += np.log(sums.sum())
    coef, free, targets = inverse @ y, len(y) - intercept, y.shape[1]
    misfit = (coef * y).sum(axis=0).clip(1e-300)
    d_kernel = (targets * inverse - (coef * (free / misfit)) @ coef.T) / 2
    slope *= d_kernel
    d_columns = 2 * (Z * (slope @ Z - slope.sum(axis=1, keepdims=True) * Z)).sum(axis=0)
    return (free * np.log(misfit).sum() + targets * log_det) / 2, d_kernel.diagonal() @ noise, d_columns
