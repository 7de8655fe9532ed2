"""Newton's method.

A Hessian costs many gradients, so each is reused, mended by L-BFGS updates, while it serves.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgekit.errors import ConvergenceError
from ridgekit.linalg.backend import Floats
from ridgekit.losses.loss import UserLoss
from ridgekit.solvers.smooth.hessian import Curvature, Form, InverseHessian
from ridgekit.solvers.smooth.objective import Objective, UserPenalty

# What is left to gain, as a share of the objective.
TOLERANCE = 2e-14
MOST_HESSIANS = 200
# An exact Hessian is renewed soon; one that is only a guide relies on the updates.
STEPS_PER_EXACT_HESSIAN, STEPS_PER_GUIDE = 6, 40
MOST_HALVINGS = 80
# Applying an update costs four passes over θ, so a large one keeps only the latest.
UPDATE_NUMBERS, FEWEST_UPDATES = 100_000, 5


Function = Callable[[Floats], tuple[float, Floats]]
"""Gives the value and the gradient."""
Step = Callable[[Floats], Floats]
"""Applies a Hessian's inverse."""
_Update = tuple[Floats, Floats, float]


class StuckError(ArithmeticError):
    """No step lowers the function, or too many did."""

    def __init__(self, reached: Floats) -> None:
        self.reached = reached


@dataclass
class Newton:
    form: Form
    exact: bool  # whether that form is the whole Hessian
    typical: Floats  # the Hessian's diagonal at the start, shaped like θ
    latest: Curvature | None = None

    def renewed(self, objective: Objective, theta: Floats) -> InverseHessian:
        self.latest = Curvature.at(objective, theta, self.form, self.typical)
        return self.latest.inverse(objective, theta)

    def minimum(self, objective: Objective, theta: Floats, tolerance: float, floor: float) -> Floats:
        """`floor` is an objective too small to tell from 0."""

        def step(inverse: InverseHessian) -> Step:
            return lambda gradient: inverse(gradient / objective.shares)

        first = step(self.latest.inverse(objective, theta)) if self.latest else None
        try:
            return minimum(
                objective,
                theta,
                lambda at: step(self.renewed(objective, at)),
                self.exact,
                tolerance * floor,
                first,
                tolerance,
            )
        except StuckError:
            own = isinstance(objective.loss, UserLoss) or isinstance(objective.regulariser, UserPenalty)
            remedy = "; raise α" + own * ", and check that each gradient is its value's derivative"
            raise ConvergenceError(
                f"the {objective.loss.name} loss did not converge at α = {objective.alpha.min():.3g}{remedy}"
            ) from None


def minimum(
    function: Function,
    theta: Floats,
    inverse_at: Callable[[Floats], Step],
    exact: bool,
    negligible: float,
    first: Step | None = None,
    tolerance: float = TOLERANCE,
) -> Floats:
    """`negligible` is a gain that is not worth a step, and `first` an inverse that is at hand already."""
    value, gradient = function(theta)
    inverse = first or inverse_at(theta)
    for _ in range(MOST_HESSIANS):
        updates: deque[_Update] = deque(maxlen=max(UPDATE_NUMBERS // theta.size, FEWEST_UPDATES))
        scale = 1.0
        for _ in range(STEPS_PER_EXACT_HESSIAN if exact else STEPS_PER_GUIDE):
            direction = -_updated_inverse(inverse, updates, gradient, scale)
            slope = float(np.vdot(gradient, direction))
            if -slope <= max(tolerance * abs(value), negligible):
                return theta + direction
            rounding = 1e-9 * max(abs(value), negligible / tolerance)
            step, value, new_gradient = _line_search(function, theta, direction, value, slope, rounding)
            move, change = step * direction, new_gradient - gradient
            if (curvature := float(np.vdot(move, change))) > 0:
                updates.append((move, change, curvature))
                # A guide has the Hessian's shape at best, so its size is set by the latest step.
                scale = 1.0 if exact else curvature / float(np.vdot(change, inverse(change)))
            theta, gradient = theta + move, new_gradient
            if step < 0.3 and exact:
                break
        inverse = inverse_at(theta)
    raise StuckError(theta)


def _updated_inverse(inverse: Step, updates: deque[_Update], gradient: Floats, scale: float) -> Floats:
    shares = []
    for move, change, curvature in reversed(updates):
        shares.append(np.vdot(move, gradient) / curvature)
        gradient = gradient - shares[-1] * change
    result = inverse(scale * gradient)
    for (move, change, curvature), share in zip(updates, reversed(shares)):
        result += (share - np.vdot(change, result) / curvature) * move
    return result


def _line_search(
    function: Function, theta: Floats, direction: Floats, value: float, slope: float, rounding: float
) -> tuple[float, float, Floats]:
    step = 1.0
    for _ in range(MOST_HALVINGS):
        reached, gradient = function(theta + step * direction)
        # Near the minimum the values differ by rounding alone, while the slope still tells.
        flat = abs(reached - value) <= rounding and abs(np.vdot(gradient, direction)) < -0.9 * slope
        if reached <= value + 1e-4 * step * slope or flat:
            return step, reached, gradient
        parabola = -slope * step / (2 * (reached - value - slope * step)) if np.isfinite(reached) else 0.0
        step *= min(max(parabola, 0.1), 0.5)
    raise StuckError(theta)
