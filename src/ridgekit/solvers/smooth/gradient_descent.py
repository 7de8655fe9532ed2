"""Plain gradient descent, for those who want to watch it work."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from ridgekit.errors import ConvergenceError, RidgekitError
from ridgekit.linalg.backend import Floats
from ridgekit.solvers.smooth.objective import Objective

POWER_STEPS = 20
# The gradient's length at the end, over that at the start, below which the descent has arrived.
ARRIVED = 1e-5


@dataclass(frozen=True)
class GradientDescent:
    """θ ← θ − step·∇(Σ w·loss + α‖θ‖²), from θ = 0.

    `step_size` is a number, a function of the step's count from 0, or "auto" for a safe one found from the
    data. `accelerate` adds Nesterov's momentum, restarted whenever it points uphill.
    """

    steps: int = 1000
    step_size: float | Callable[[int], float] | str | None = "auto"
    accelerate: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.steps, Integral) or self.steps < 1:
            raise RidgekitError(f"steps must be a whole number from 1, not {self.steps!r}")
        size = self.step_size
        if not (size in ("auto", None) or callable(size) or (isinstance(size, Real) and 0 < size < np.inf)):
            raise RidgekitError(
                f"step_size must be 'auto', a positive number or a function of the step, not {size!r}"
            )

    def descend(self, objective: Objective, zeros: Floats) -> tuple[Floats, Floats, bool]:
        """The last θ, the objective at the start and after each step, and whether it is the minimum."""
        theta, previous, momentum_steps = zeros, zeros, 0
        value, gradient = objective(theta)
        history, first_length, automatic = [value], np.linalg.norm(gradient), self.step_size in ("auto", None)
        safe = 1 / _largest_curvature(objective, theta, gradient) if automatic else np.nan
        while len(history) <= self.steps:
            size = safe if automatic else self._size(len(history) - 1)
            ahead = theta + momentum_steps / (momentum_steps + 3) * (theta - previous)
            slope = objective(ahead)[1] if momentum_steps else gradient
            moved = ahead - size * slope
            reached, moved_gradient = objective(moved)
            if automatic and not reached <= value + 1e-12 * abs(value):
                # The curvature has grown since the start, or the momentum overshot.
                safe, momentum_steps = safe / (1 if momentum_steps else 2), 0
                self._check(safe > 0, "a vanishing step", len(history))
                continue
            self._check(reached <= history[0] + 1e6 * abs(history[0]), f"step size {size:g}", len(history))
            momentum_steps = (momentum_steps + 1) * bool(
                self.accelerate and np.vdot(slope, moved - theta) < 0
            )
            previous, theta, value, gradient = theta, moved, reached, moved_gradient
            history.append(value)
        rising = (
            value > min(history) + 1e-3 * abs(min(history)) and value >= history[-2] and not self.accelerate
        )
        self._check(value <= history[0] and not rising, f"step size {size:g}", self.steps)
        return theta, np.array(history), bool(np.linalg.norm(gradient) <= ARRIVED * first_length)

    def _size(self, step: int) -> float:
        return float(self.step_size(step) if callable(self.step_size) else self.step_size)  # type: ignore[arg-type]

    @staticmethod
    def _check(fine: bool, cause: str, step: int) -> None:
        if not fine:
            raise ConvergenceError(
                f"gradient descent diverged by step {step} with {cause}; lower step_size, "
                f"or leave it as 'auto'"
            )


def _largest_curvature(objective: Objective, theta: Floats, gradient: Floats) -> float:
    """By the power method on differences of the gradient."""
    direction, curvature = np.random.default_rng(0).standard_normal(theta.shape), 1.0
    reach = 1e-4
    for _ in range(POWER_STEPS):
        direction = (objective(theta + reach * direction / np.linalg.norm(direction))[1] - gradient) / reach
        if not (curvature := float(np.linalg.norm(direction))):
            return 1.0
        reach = 1e-4 * float(np.linalg.norm(gradient)) / curvature or reach
    return 1.05 * curvature
