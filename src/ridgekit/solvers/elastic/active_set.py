"""The exact minimum of ½·θᵀ(H + diag(ridge))θ − pull·θ + Σ l1ⱼ·|θⱼ|, by an active-set method.

While no coefficient changes sign this is a quadratic, which one Cholesky factor solves. Unlike coordinate
descent, it takes no longer on correlated columns.
"""

from dataclasses import dataclass

import numpy as np

from ridgekit.errors import ConvergenceError
from ridgekit.linalg.backend import (
    Floats,
    Indices,
    NotPositiveDefiniteError,
    add_to_diagonal,
    cholesky,
    solve_upper,
)

# Of a slope, beside the steepest one at 0.
TOLERANCE = 1e-11
# Shares of the diagonal. They make collinear columns solvable, and shorten a step without moving the minimum.
DAMPINGS = (1e-11, 1e-8, 1e-5)
MOST_FACTORS = 500


@dataclass(frozen=True)
class ElasticTerms:
    """The penalty on each coefficient: ½·ridge·θ² + l1·|θ|, with signs·θ ≥ 0."""

    ridge: Floats
    l1: Floats
    signs: Floats

    def __getitem__(self, places: Indices) -> "ElasticTerms":
        return ElasticTerms(self.ridge[places], self.l1[places], self.signs[places])

    def value(self, theta: Floats) -> Floats:
        """Along the last axis."""
        return np.asarray(theta**2 @ self.ridge / 2 + np.abs(theta) @ self.l1)

    def usable(self, descent: Floats) -> Floats:
        """How steeply the loss falls as each coefficient leaves 0 in a direction that it may take."""
        return np.asarray(np.abs(descent) * (descent * self.signs >= 0))


def minimum(hessian: Floats, pull: Floats, terms: ElasticTerms, start: Floats) -> Floats:
    theta, roots = start.copy(), np.sqrt((hessian.diagonal() + terms.ridge).clip(1e-300))
    slack = TOLERANCE * roots * np.abs(pull / roots).max(initial=0)
    cornered = (terms.l1 > 0) | (terms.signs != 0)
    for _ in range(MOST_FACTORS):
        descent, moving = pull - hessian @ theta - terms.ridge * theta, theta != 0
        sides = np.sign(np.where(moving, theta, descent))
        slopes = descent - terms.l1 * sides
        unsettled = np.where(moving, np.abs(slopes), terms.usable(descent) - terms.l1) > slack
        if not unsettled.any():
            return theta
        active = np.flatnonzero(moving | unsettled)
        root = _factor(hessian, terms.ridge, active)
        theta[active] = _walked(root, slopes[active], theta[active], (sides * cornered)[active])
    raise ConvergenceError("the elastic net did not converge, as its columns are nearly collinear; raise α")


def _factor(hessian: Floats, ridge: Floats, active: Indices) -> Floats:
    for damping in DAMPINGS:
        matrix = hessian.take(active, axis=0).take(active, axis=1)
        try:
            return np.asarray(cholesky(add_to_diagonal(matrix, ridge[active] + damping * matrix.diagonal())))
        except NotPositiveDefiniteError:
            continue
    raise ConvergenceError("the elastic net's columns cannot be told from rounding; rescale them")


def _walked(root: Floats, slopes: Floats, theta: Floats, sides: Floats) -> Floats:
    """Toward the quadratic's minimum. A coefficient that would leave its side is held at 0 from there on."""

    def solved(right: Floats) -> Floats:
        return np.asarray(solve_upper(root, solve_upper(root, right, transposed=True)))

    step, held = solved(slopes), list[int]()
    # Holding coefficients takes removedᵀ·removed off the inverse.
    removed = np.empty((len(theta), len(theta)))
    while len(crossing := np.flatnonzero(sides * (theta + step) < 0)):
        shares = -theta[crossing] / step[crossing]
        first, share, count = int(crossing[shares.argmin()]), shares.min(), len(held)
        theta, step = theta + share * step, (1 - share) * step
        theta[(sides * theta < 0) | (unit := np.arange(len(theta)) == first)] = 0
        column = solved(unit * 1.0) - removed[:count, first] @ removed[:count]
        if column[first] <= 0:
            return np.asarray(theta)
        held.append(first)
        removed[count] = column / np.sqrt(column[first])
        step -= column * (step[first] / column[first])
        step[held] = 0
    return np.asarray(theta + step)
