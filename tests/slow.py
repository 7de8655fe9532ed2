"""The obvious, slow ways to get what the fast paths compute."""

import mpmath
import numpy as np


def table(rows, columns, targets=None, seed=0, noise=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    y = X @ random.normal(size=(columns, targets or 1)) + noise * random.normal(size=(rows, targets or 1))
    return X, y if targets else y[:, 0]


def variances(X, weight):
    variance = np.average((X - np.average(X, axis=0, weights=weight)) ** 2, axis=0, weights=weight)
    return np.where(np.ptp(X, axis=0) > 0, variance, 1.0)


def ridge(X, y, alpha, weight=None, factors=None, intercept=True):
    """Least squares on the rows with the penalty appended. Gives the coefficients and the intercept."""
    weight = np.ones(len(X)) if weight is None else weight
    factors = np.ones(X.shape[1]) if factors is None else factors
    x_mean, y_mean = (np.average(part, axis=0, weights=weight) * intercept for part in (X, y))
    roots = np.sqrt(weight)
    design = np.vstack([(X - x_mean) * roots[:, None], np.diag(np.sqrt(alpha * factors))])
    right = np.concatenate([((y - y_mean).T * roots).T, np.zeros((X.shape[1], *y.shape[1:]))])
    norms = np.linalg.norm(design, axis=0).clip(1e-300) if alpha else np.ones(X.shape[1])
    coef = (np.linalg.lstsq(design / norms, right, rcond=1e-13)[0].T / norms).T
    return coef, y_mean - x_mean @ coef


def exact_ridge(X, y, alpha, factors=None):
    """The fitted function, with an intercept, in 120 digits."""
    with mpmath.workdps(120):
        design = mpmath.matrix([[1, *row] for row in X.tolist()])
        factors = np.ones(X.shape[1]) if factors is None else factors
        penalty = mpmath.diag([0, *(mpmath.mpf(alpha) * factor for factor in factors.tolist())])
        theta = mpmath.lu_solve(design.T * design + penalty, design.T * mpmath.matrix(y.tolist()))

    def predict(rows):
        with mpmath.workdps(120):
            return np.array([float((mpmath.matrix([[1, *row]]) * theta)[0]) for row in rows.tolist()])

    return predict


def kernel_matrix(A, B, shape, width):
    r = np.linalg.norm((A[:, None] - B[None]) / width, axis=2)
    return {
        "gaussian": np.exp(-(r**2) / 2),
        "matern52": (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
        "matern32": (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
        "laplace": np.exp(-r),
    }[shape]


def kernel_ridge(K, y, alpha, weight, intercept=True):
    """The dual coefficients and the intercept, from the bordered system."""
    border = np.full((len(K), 1), float(intercept))
    system = np.block([[K + np.diag(alpha / weight), border], [border.T, np.array([[1.0 - intercept]])]])
    solution = np.linalg.solve(system, np.concatenate([y, np.zeros((1, *y.shape[1:]))]))
    return solution[:-1], solution[-1]


def left_out_pairs(units):
    return [(np.flatnonzero(units != unit), np.flatnonzero(units == unit)) for unit in np.unique(units)]


def held_out(predict, y, pairs, weight=None):
    """Each target's weighted mean squared error over all tests. `predict(train, test)` refits."""
    weight = np.ones(len(y)) if weight is None else weight
    squares = sum(weight[test] @ (predict(train, test) - y[test]) ** 2 for train, test in pairs)
    return np.atleast_1d(squares / sum(weight[test].sum() for _, test in pairs))


def held_out_ridge(X, y, alpha, pairs, weight=None, scaling=None, intercept=True, factors=1.0):
    """`scaling` is None, "all" for the deviations of all rows, or "fold" for those of the training rows."""
    weight = np.ones(len(X)) if weight is None else weight

    def predict(train, test):
        rows = train if scaling == "fold" else slice(None)
        scales = variances(X[rows], weight[rows]) if scaling else np.ones(X.shape[1])
        coef, constant = ridge(X[train], y[train], alpha, weight[train], scales * factors, intercept)
        return X[test] @ coef + constant

    return held_out(predict, y, pairs, weight)
