"""The objective's curvature: for each target, the moments of a weighted ridge problem."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import (
    Array,
    Floats,
    add_to_diagonal,
    dense,
    double,
    is_sparse,
    like,
    namespace,
    row_squares,
    to_numpy,
)
from ridgekit.losses.loss import Loss
from ridgekit.solvers.smooth.objective import Objective, Quadratic, scores_of

Form = Literal["diagonal", "blocks", "joint"]
"""How much of the Hessian is kept: its diagonal, a matrix for each target, or one matrix across the classes.
"""

# Keeps flat directions, such as a class score that is added to all, from making the matrix singular.
DAMPING = 1e-10
LEAST_SLACK = 1e-7


@dataclass(frozen=True)
class Curvature:
    """The Hessian of the loss alone, which serves any α."""

    form: Form
    matrices: Floats  # for a diagonal: that, and the Hessian's last row
    ridge: Floats  # the damping, shaped like θ

    @classmethod
    def at(cls, objective: Objective, theta: Floats, form: Form, typical: Floats) -> "Curvature":
        (matrices,) = objective.summed(partial(_curvature, objective.loss, theta, form), len(theta))
        return cls(form, matrices, DAMPING * np.where(typical > 0, typical, 1.0))

    def inverse(self, objective: Objective, theta: Floats) -> "InverseHessian":
        size, targets = theta.shape
        alpha = objective.alpha * np.ones(targets)
        centred = objective.loss.couples_targets and isinstance(objective.regulariser, Quadratic)
        centred = centred and self.form != "joint" and not np.ptp(alpha)
        if self.form == "diagonal":
            # Sparse columns cannot be centred, but eliminating the intercept has the same effect.
            diagonal, last = self.matrices
            held = alpha * objective.regulariser.diagonal[:, None] + self.ridge
            means = last / (diagonal[-1] + held[-1])
            means[-1] = 0
            total = (diagonal - means * last).clip(0) + held
            return InverseHessian(self.form, total**-0.5, np.nan, centred, means)
        penalty = add_to_diagonal(alpha[:, None, None] * objective.regulariser.hessian(theta), self.ridge.T)
        if self.form == "joint":
            penalty = np.einsum("kij,kl->kilj", penalty, np.eye(targets)).reshape(1, size * targets, -1)
        # Scaling the diagonal to 1 lets the inverse of the factor keep its small rows.
        total = self.matrices + penalty
        scale = total.diagonal(0, 1, 2)[:, None] ** -0.5
        roots = np.linalg.inv(np.linalg.cholesky(add_to_diagonal(total * scale * scale.mT, 1e-13))) * scale
        return InverseHessian(
            self.form, roots, float(((roots @ self.matrices) * roots).sum()) / targets, centred
        )


@dataclass(frozen=True)
class InverseHessian:
    """H⁻¹ = rootsᵀ·roots."""

    form: Form
    roots: Floats
    df: float  # for one target, the intercept counted
    centred: bool  # whether steps sum to 0 over the classes
    means: Floats | float = 0.0  # for a diagonal: what the last coordinate explains of each other one

    def __call__(self, gradient: Floats) -> Floats:
        return centred_step(self._times, gradient, axis=1) if self.centred else self._times(gradient)

    def _times(self, gradient: Floats) -> Floats:
        if self.form == "diagonal":
            step: Floats = self.roots**2 * (gradient - self.means * gradient[-1])
            step[-1] -= (self.means * step).sum(axis=0)
            return step
        stacked = gradient.T.reshape(len(self.roots), -1, 1)
        return np.asarray((self.roots.mT @ (self.roots @ stacked)).reshape(gradient.T.shape).T)

    def left_out(self, loss: Loss, theta: Floats, constants: Floats, block: Block) -> tuple[Array, Array]:
        """Each row's scores after one Newton step away from it: approximate leave-one-out.

        A row that alone determines its score cannot be judged so. It gets the `constants`, and is marked with
        a 1.
        """
        xp, scores, X = namespace(block.y), scores_of(block, theta), dense(block.X)
        weights, roots = block.weights[:, None], like(self.roots, block.y)
        pull, curvature = weights * loss.gradient(block.y, scores), loss.curvature(block.y, scores)
        if self.form == "blocks":
            variance = xp.stack([row_squares(X @ root.T) for root in roots]).T
            slack = 1 - weights * curvature * variance
            moved = scores + variance * pull / slack.clip(min=LEAST_SLACK)
            plain = block.with_offset(like(constants, moved))
            return xp.where(slack > LEAST_SLACK, moved, plain), double(slack <= LEAST_SLACK)
        size, classes = theta.shape
        whitened = xp.moveaxis(X @ roots[0].T.reshape(classes, size, -1), 0, 1)
        # Only differences between the classes' scores count, and the rest is the damping's inverse.
        whitened -= xp.mean(whitened, axis=1, keepdims=True)
        variance = whitened @ whitened.mT
        hessian = weights[..., None] * add_to_diagonal(-curvature[:, :, None] * curvature[:, None], curvature)
        step = xp.linalg.solve(add_to_diagonal(-hessian @ variance, 1.0), pull[..., None])
        return scores + (variance @ step)[..., 0], 0 * scores


def centred_step(inverse: Callable[[Floats], Floats], gradient: Floats, axis: int) -> Floats:
    """What a step adds to every class changes no probability, though a Hessian by class cannot tell."""
    step = inverse(gradient - gradient.mean(axis=axis, keepdims=True))
    return np.asarray(step - step.mean(axis=axis, keepdims=True))


def _curvature(loss: Loss, theta: Floats, form: Form, block: Block, weights: Array) -> list[Array]:
    xp, curvature = namespace(block.y), loss.curvature(block.y, scores_of(block, theta)).clip(min=0)
    if loss.couples_targets and form != "joint":
        curvature = curvature * (1 - curvature)
    if form == "diagonal":
        X, curvature = block.X, weights * curvature
        squares = X.power(2) if is_sparse(X) else X * X
        return [xp.stack([squares.T @ curvature, X.T @ (dense(X[:, -1:]) * curvature)])]
    X = dense(block.X)
    blocks = xp.stack([_gram(X * roots[:, None]) for roots in xp.sqrt(weights * curvature).T])
    if form == "blocks":
        return [blocks]
    size, classes = theta.shape
    shared = _gram(((xp.sqrt(weights) * curvature)[:, :, None] * X[:, None]).reshape(len(X), -1))
    separate = np.einsum("kij,kl->kilj", to_numpy(blocks), np.eye(classes)).reshape(size * classes, -1)
    return [(separate - to_numpy(shared))[None]]


def _gram(rows: Array) -> Array:
    return rows.T @ rows
