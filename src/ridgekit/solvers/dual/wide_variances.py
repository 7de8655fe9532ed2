"""The coefficients' posterior variances where the features are too many for a whole covariance."""

import numpy as np

from ridgekit.linalg.backend import (
    Floats,
    add_to_diagonal,
    cholesky,
    dense,
    product,
    row_squares,
    solve_upper,
    to_numpy,
)
from ridgekit.solvers.scaled_features import ScaledFeatures
from ridgekit.solvers.solver import Problem


def wide_variances(problem: Problem, alpha: float) -> tuple[Floats, float]:
    """Over the noise variance, with the intercept's last; and the degrees of freedom, the intercept counted.

    Once the unpenalised columns are projected out, the others are plain ridge. The unpenalised coefficients
    are least squares on what those leave, and inherit their doubt.
    """
    features, rows = ScaledFeatures(problem), problem.source.count
    problem.budget.require(24 * rows * problem.features.size, "The standard errors", "use fewer features")
    X, roots = dense(to_numpy(problem.features(features.block.X))), np.sqrt(to_numpy(features.block.weights))
    free = np.column_stack([X[:, features.free], np.ones((rows, int(problem.intercept)))]) * roots[:, None]
    scaled = X * (features.factor * ~features.free) * roots[:, None]
    norms = np.linalg.norm(free, axis=0)
    least_squares = np.linalg.pinv(free / norms, rtol=1e-10) / norms[:, None]
    leaning = least_squares @ scaled
    scaled -= free @ leaning
    root = cholesky(add_to_diagonal(product(scaled, scaled.T), alpha))
    # The scaled coefficients' covariance is (I − knownᵀ·known)/α.
    known = solve_upper(root, scaled, transposed=True)
    learnt = row_squares(known.T)
    variances = np.append(features.factor**2 * (1 - learnt) / alpha, 0.0)
    inherited = (row_squares(leaning) - row_squares(leaning @ known.T)) / alpha
    variances[np.append(features.free, problem.intercept)] = row_squares(least_squares) + inherited
    return variances.clip(0), float(learnt.sum() + np.vdot(least_squares.T, free))
