"""Losses for classes, whose codes in y are ±1."""

from dataclasses import dataclass

import numpy as np

from ridgekit.linalg.backend import Array, Floats, double, namespace
from ridgekit.losses.loss import Loss
from ridgekit.losses.regression import sigmoid, softplus

# NumPy reduces rows shorter than this far faster if they lie in memory by column.
SHORT_ROW = 64


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + exp(−y·f))"""

    name = "logistic"
    for_classes = True
    gives_logits = True

    def value(self, y: Array, f: Array) -> Array:
        return softplus(-y * f)

    def gradient(self, y: Array, f: Array) -> Array:
        return -y * sigmoid(-y * f)

    def value_and_gradient(self, y: Array, f: Array) -> tuple[Array, Array]:
        """Both from one round of exponentials."""
        xp, margin = namespace(f), y * f
        odds = xp.exp(-abs(margin))
        return xp.log1p(odds) - margin.clip(max=0), y * xp.maximum(odds, double(margin < 0)) / (-1 - odds)

    def curvature(self, y: Array, f: Array) -> Array:
        rarer = sigmoid(-abs(f))
        return rarer * (1 - rarer)


@dataclass(frozen=True)
class Softmax(Loss):
    """The logistic loss for many classes. It couples a row's scores: the Hessian is diag(p) − ppᵀ."""

    name = "logistic"
    for_classes = True
    gives_logits = True
    couples_targets = True

    def value(self, y: Array, f: Array) -> Array:
        return self.value_and_gradient(y, f)[0]

    def gradient(self, y: Array, f: Array) -> Array:
        return self.value_and_gradient(y, f)[1]

    def value_and_gradient(self, y: Array, f: Array) -> tuple[Array, Array]:
        """Both from one round of exponentials, which are most of the cost."""
        (lowered, powers, sums), actual = exponentials(f), double(y > 0)
        losses = namespace(f).subtract(namespace(f).log(sums), lowered, out=lowered)
        losses *= actual
        powers /= sums
        powers -= actual
        return losses, powers

    def curvature(self, y: Array, f: Array) -> Array:
        """The p of the Hessian."""
        return probabilities(f)

    def best_constants(self, y: Floats, weights: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(weights @ (y > 0) / weights.sum(), 1e-300)))


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """max(0, 1 − y·f)²"""

    name = "squared_hinge"
    for_classes = True

    def value(self, y: Array, f: Array) -> Array:
        return (1 - y * f).clip(min=0) ** 2

    def gradient(self, y: Array, f: Array) -> Array:
        return -2 * y * (1 - y * f).clip(min=0)

    def curvature(self, y: Array, f: Array) -> Array:
        return 2 * double(y * f < 1)


def logistic_loss(scores: int) -> Loss:
    """Two classes share one score."""
    return Logistic() if scores == 1 else Softmax()


def log_probabilities(logits: Array) -> Array:
    lowered, _, sums = exponentials(logits)
    lowered -= namespace(sums).log(sums)
    return lowered


def probabilities(logits: Array) -> Array:
    _, powers, sums = exponentials(logits)
    powers /= sums
    return powers


def exponentials(logits: Array) -> tuple[Array, Array, Array]:
    """The logits less each row's largest, their exponentials, and the rows' sums of those.

    Two classes share one logit, that of the second.
    """
    xp = namespace(logits)
    if logits.shape[-1] == 1:
        logits = xp.moveaxis(xp.stack([0 * logits[..., 0], logits[..., 0]]), 0, -1)
    elif xp is np and logits.shape[-1] < SHORT_ROW:
        logits = np.asfortranarray(logits)
    lowered = logits - xp.max(logits, axis=-1, keepdims=True)
    powers = xp.exp(lowered)
    return lowered, powers, xp.sum(powers, axis=-1, keepdims=True)
