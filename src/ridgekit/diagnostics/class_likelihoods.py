"""The likelihood of classes under a temperature, a bent line or a matrix of slopes, each with its prior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from ridgekit.linalg.backend import (
    Array,
    Floats,
    Mask,
    add_to_diagonal,
    cholesky,
    double,
    join,
    like,
    namespace,
    product,
    solve_upper,
    to_numpy,
)
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.losses.classification import exponentials, probabilities
from ridgekit.solvers.smooth.hessian import DAMPING, centred_step
from ridgekit.solvers.smooth.newton import Step, StuckError, minimum

# The prior on the log temperature, for scores of unit spread. It keeps separable classes finite.
TEMPERATURE_MEAN, TEMPERATURE_DEVIATION = 0.7, 1.5
OFFSET_DEVIATION = 20.0
# The prior on the log of the ratio between the slopes of neighbouring pieces of a bent line.
TURN_DEVIATION = 1.5
# Past this log temperature, the likelihood is rounding.
HOTTEST = 12.0
MANY_CLASSES, SINGLE_DAMPING = 128, 1e-3

Result = TypeVar("Result")


@dataclass(frozen=True)
class Scored:
    """Arrays have a row for each class, which keeps every pass over them contiguous."""

    scores: Array
    classes: Array
    weight: Array

    def __getitem__(self, rows: Mask) -> "Scored":
        return Scored(self.scores.compress(rows, axis=1), self.classes[rows], self.weight[rows])

    @property
    def of_each_class(self) -> Array:
        """The scores, with 0 for the first of two classes."""
        return self.scores if len(self.scores) > 1 else join([0 * self.scores, self.scores])

    def loss(self, logits: Array) -> tuple[Array, Array]:
        """Each row's negative log-likelihood, and the gradient of their sum in the logits."""
        xp, (lowered, pull, sums) = namespace(logits), exponentials(logits.T)
        actual = xp.arange(len(self.classes), device=logits.device), self.classes
        pull *= self.weight[:, None] / sums
        pull[actual] -= self.weight
        return self.weight * (xp.log(sums[:, 0]) - lowered[actual]), pull.T[-len(logits) :]

    def in_parts(self, near: Array) -> list["Scored"]:
        """In float32, a cacheful at a time, on the device of `near`."""

        def moved(values: Floats) -> Array:
            return like(values.astype(np.float32, order="C"), near)

        return [
            Scored(moved(self.scores[:, rows]), like(self.classes[rows], near), moved(self.weight[rows]))
            for rows in slices(len(self.classes), block_rows(len(self.scores), least=64, like=near))
        ]


class Tempered:
    """logits = temperature·scores + offsets, as a function of the log temperature and the offsets.

    With many classes, it works in float32, on the device of the array `near`.
    """

    def __init__(
        self,
        rows: Scored,
        offset_deviation: float = OFFSET_DEVIATION,
        temperature: tuple[float, float] = (TEMPERATURE_MEAN, TEMPERATURE_DEVIATION),
        near: Array = None,
    ) -> None:
        size = len(rows.scores)
        self.in_single = size >= MANY_CLASSES
        self._parts = rows.in_parts(near) if self.in_single else [rows]
        self.prior_mean = np.append(temperature[0], np.zeros(size))
        self._precision = np.append(temperature[1], np.full(size, offset_deviation)) ** -2.0
        self.cost_per_temperature = 0.0

    def losses(self, parameters: Floats) -> Floats:
        return np.asarray(
            to_numpy(double(join(self._each(lambda rows, logits: rows.loss(logits)[0], parameters))))
        )

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        if parameters[0] > HOTTEST:
            return np.inf, 0 * parameters
        loss, slope, slopes = map(_summed, zip(*self._each(_loss_and_slopes, parameters)))
        temperature, distance = np.exp(parameters[0]), parameters - self.prior_mean
        gradient = np.append(temperature * (slope + self.cost_per_temperature), slopes)
        value = loss + temperature * self.cost_per_temperature + self._precision @ distance**2 / 2
        return value, gradient + self._precision * distance

    def inverse_hessian(self, parameters: Floats) -> Step:
        """Gauss and Newton's: the covariance, under the model, of what each parameter multiplies."""
        roots, crossed, variances, spreads = zip(*self._each(_covariances, parameters))
        temperature, roots = np.exp(parameters[0]), join(roots, axis=1)
        hessian = to_numpy(product(roots, roots.T))
        hessian *= -1
        hessian[0, 1:] = hessian[1:, 0] = temperature * _summed(crossed)
        diagonal = np.append(temperature**2 * _summed(spreads), _summed(variances))
        np.fill_diagonal(
            hessian, diagonal * (1 + (SINGLE_DAMPING if self.in_single else DAMPING)) + self._precision
        )
        if not self.in_single:
            return partial(np.dot, np.linalg.inv(hessian))
        root = cholesky(hessian)
        return lambda gradient: double(solve_upper(root, solve_upper(root, gradient, transposed=True)))

    def _each(self, function: Callable[[Scored, Array], Result], parameters: Floats) -> list[Result]:
        """Of each part's rows and logits."""
        return parallel_map(lambda rows: function(rows, _logits(rows, parameters)), self._parts)


def _summed(parts: Sequence[Array]) -> Floats:
    return np.asarray(to_numpy(sum(map(double, parts))))


def _logits(rows: Scored, parameters: Floats) -> Array:
    logits = float(np.exp(parameters[0])) * rows.scores
    logits += like(parameters[1:, None], logits, logits.dtype)
    return logits


def _loss_and_slopes(rows: Scored, logits: Array) -> tuple[Array, Array, Array]:
    """The loss, and its slopes in the temperature and in each offset."""
    losses, pull = rows.loss(logits)
    return double(losses).sum(), (pull * rows.scores).sum(), pull.sum(1)


def _covariances(rows: Scored, logits: Array) -> tuple[Array, Array, Array, Array]:
    """The weighted chances; each class's covariance with the score and its variance; the score's variance."""
    chances, scores = probabilities(logits.T).T, rows.of_each_class
    einsum = namespace(chances).einsum
    gaps = scores - einsum("cr,cr->r", chances, scores)
    crossed, chances, weight = chances * gaps, chances[-len(logits) :], rows.weight
    # The temperature gets a row of zeros. Products of tinier chances would be subnormal, which is slow.
    roots = join([0 * chances[:1], chances.clip(min=1e-15) * weight**0.5])
    variances = (chances * (1 - chances)) @ weight
    return roots, crossed[-len(logits) :] @ weight, variances, einsum("cr,cr->r", crossed, gaps) @ weight


class Bent:
    """The logit of two classes as a rising broken line of the score.

    It is a function of each piece's log slope, and last of the logit at the first knot.
    """

    def __init__(self, rows: Scored, knots: Floats) -> None:
        self._rows, starts = rows, np.append(knots[0], knots)[:, None]
        self._pieces = rows.scores.clip(np.append(-np.inf, knots)[:, None], np.append(knots, np.inf)[:, None])
        self._pieces -= starts
        turns = np.diff(np.eye(len(knots) + 1, len(knots) + 2), axis=0) / TURN_DEVIATION
        self._precision = turns.T @ turns

    def logits(self, parameters: Floats) -> Floats:
        logits: Floats = np.exp(parameters[None, :-1]) @ self._pieces + parameters[-1]
        return logits

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        if parameters[:-1].max() > HOTTEST:
            return np.inf, 0 * parameters
        (losses, pull), held = self._rows.loss(self.logits(parameters)), self._precision @ parameters
        gradient = np.append(np.exp(parameters[:-1]) * (self._pieces @ pull[0]), pull.sum())
        return losses.sum() + held @ parameters / 2, gradient + held

    def inverse_hessian(self, parameters: Floats) -> Step:
        chances = _chances(self.logits(parameters))
        rooted = np.vstack([np.exp(parameters[:-1, None]) * self._pieces, np.ones_like(chances)])
        rooted *= np.sqrt(chances * (1 - chances) * self._rows.weight)
        return np.linalg.inv(add_to_diagonal(rooted @ rooted.T + self._precision, OFFSET_DEVIATION**-2)).dot


class Mixed:
    """logits = slopes·(1, directions·scores), as a function of how far the slopes lie from the `usual`."""

    def __init__(self, rows: Scored, usual: Floats, directions: Floats, deviation: float) -> None:
        self._rows, self._usual = rows, usual
        self._inputs = np.vstack([np.ones(len(rows.weight)), directions @ rows.scores])
        self._precision = np.append(OFFSET_DEVIATION, np.full(len(directions), deviation)) ** -2.0

    def logits(self, slopes: Floats) -> Floats:
        logits: Floats = (self._usual + slopes) @ self._inputs
        return logits

    def __call__(self, slopes: Floats) -> tuple[float, Floats]:
        (losses, pull), held = self._rows.loss(self.logits(slopes)), self._precision * slopes
        return losses.sum() + np.vdot(held, slopes) / 2, pull @ self._inputs.T + held

    def inverse_hessian(self, slopes: Floats) -> Step:
        """Of each class by itself."""
        chances = _chances(self.logits(slopes))
        rooted = (self._inputs * roots for roots in np.sqrt(chances * (1 - chances) * self._rows.weight))
        blocks = np.array([one @ one.T for one in rooted])
        inverses = np.linalg.inv(
            add_to_diagonal(blocks, self._precision + DAMPING * blocks.diagonal(0, 1, 2))
        )
        return partial(centred_step, lambda gradient: (inverses @ gradient[..., None])[..., 0], axis=0)


def likeliest(function: Tempered | Bent | Mixed, start: Floats, negligible: float) -> Floats:
    """`negligible` is a gain in nats that is not worth a step."""
    try:
        # A wild trial step may overflow. The line search then rejects it.
        with np.errstate(over="ignore", invalid="ignore"):
            return minimum(
                function, start, function.inverse_hessian, not isinstance(function, Mixed), negligible
            )
    except StuckError as stuck:
        return stuck.reached  # as low as rounding lets it go, where the classes are separable


def _chances(logits: Floats) -> Floats:
    return np.asarray(probabilities(logits.T).T[-len(logits) :])
