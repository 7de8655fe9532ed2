"""The likelihood of classes under a temperature, a bent line or a matrix of slopes, each with its prior."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ridgekit.linalg.backend import Floats, Indices, Mask, add_to_diagonal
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


@dataclass(frozen=True)
class Scored:
    """Arrays have a row for each class, which keeps every pass over them contiguous."""

    scores: Floats
    classes: Indices
    weight: Floats

    def __getitem__(self, rows: Mask) -> "Scored":
        return Scored(self.scores.compress(rows, axis=1), self.classes[rows], self.weight[rows])

    def loss(self, logits: Floats) -> tuple[Floats, Floats]:
        """Each row's negative log-likelihood, and the gradient of their sum in the logits."""
        (lowered, pull, sums), actual = exponentials(logits.T), (np.arange(len(self.classes)), self.classes)
        pull *= self.weight[:, None] / sums
        pull[actual] -= self.weight
        return self.weight * (np.log(sums[:, 0]) - lowered[actual]), pull.T[-len(logits) :]


class Tempered:
    """logits = temperature·scores + offsets, as a function of the log temperature and the offsets."""

    def __init__(
        self,
        rows: Scored,
        offset_deviation: float = OFFSET_DEVIATION,
        temperature: tuple[float, float] = (TEMPERATURE_MEAN, TEMPERATURE_DEVIATION),
    ) -> None:
        self._rows, size = rows, len(rows.scores)
        self.prior_mean = np.append(temperature[0], np.zeros(size))
        self._precision = np.append(temperature[1], np.full(size, offset_deviation)) ** -2.0

    def logits(self, parameters: Floats) -> Floats:
        logits: Floats = np.exp(parameters[0]) * self._rows.scores
        logits += parameters[1:, None]
        return logits

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        if parameters[0] > HOTTEST:
            return np.inf, 0 * parameters
        (losses, pull), distance = self._rows.loss(self.logits(parameters)), parameters - self.prior_mean
        gradient = np.append(np.exp(parameters[0]) * np.vdot(pull, self._rows.scores), pull.sum(axis=1))
        return losses.sum() + self._precision @ distance**2 / 2, gradient + self._precision * distance

    def inverse_hessian(self, parameters: Floats) -> Step:
        """Gauss and Newton's: the covariance, under the model, of what each parameter multiplies."""
        rows, chances = self._rows, _chances(self.logits(parameters))
        scaled = np.exp(parameters[0]) * rows.scores
        weighted = chances * scaled
        means = np.vstack([weighted.sum(axis=0), chances]) * np.sqrt(rows.weight)
        hessian = np.diag(np.append((weighted * scaled).sum(axis=0) @ rows.weight, chances @ rows.weight))
        hessian[0, 1:] = hessian[1:, 0] = weighted @ rows.weight
        damped = self._precision + DAMPING * hessian.diagonal()
        return np.linalg.inv(add_to_diagonal(hessian - means @ means.T, damped)).dot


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
