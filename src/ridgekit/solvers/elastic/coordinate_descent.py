"""A Newton step on thousands of columns, by scikit-learn's coordinate descent."""

import warnings
from dataclasses import replace

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Floats, Indices, is_sparse
from ridgekit.losses.loss import Loss
from ridgekit.solvers.elastic.active_set import ElasticTerms

# Of the duality gap. A fit that runs out of sweeps goes on from there in the next step.
TOLERANCE, FINAL_TOLERANCE, SWEEPS = 1e-4, 1e-10, 200
# A row without curvature would have an endless working residual.
LEAST_CURVATURE = 1e-3


def step(
    loss: Loss,
    block: Block,
    weights: Floats,
    columns: Indices,
    theta: Floats,
    terms: ElasticTerms,
    final: bool,
) -> tuple[Floats, float]:
    """The step and twice its gain. All `columns` have one penalty, except an intercept at the end."""
    from sklearn.linear_model import ElasticNet

    ridge, l1, rows = terms.ridge[0], terms.l1[0], np.flatnonzero(weights)
    size = int(np.count_nonzero(terms.ridge + terms.l1)) or len(theta)
    block = replace(block, X=block.X[:, columns])[rows]
    fitted = block.X @ theta
    scores = block.with_offset(fitted[:, None])
    curvature = loss.curvature(block.y, scores)[:, 0]
    curvature = curvature.clip(min=LEAST_CURVATURE * (curvature.mean() or 1.0))
    weights = weights[rows] * curvature
    net = ElasticNet(
        (ridge + l1) / weights.sum(),
        l1_ratio=l1 / (ridge + l1 or 1.0),
        fit_intercept=size < len(theta),
        max_iter=SWEEPS,
        tol=FINAL_TOLERANCE if final else TOLERANCE,
        warm_start=True,
    )
    net.coef_ = theta[:size].copy()
    if is_sparse(X := block.X[:, :size]):
        X = X.tocsc()
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        net.fit(X, fitted - loss.gradient(block.y, scores)[:, 0] / curvature, weights)
    move = np.append(net.coef_, net.intercept_)[: len(theta)] - theta
    return move, float(weights @ (block.X @ move) ** 2 + terms.ridge @ move**2)
