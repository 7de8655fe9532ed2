"""Losses for a mean exp(f), whose variance is a power of it: counts, costs, and costs that are often 0."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, double, namespace
from ridgekit.losses.links import Link
from ridgekit.losses.loss import Loss


@dataclass(frozen=True)
class Tweedie(Loss):
    """Half the deviance for the mean μ = exp(f) and a variance in proportion to μ^power.

    The power 1 is Poisson's and 2 is Gamma's. Between them lie sums of claims, which are often exactly 0.
    """

    power: float = 1.5
    link = Link.LOG
    alpha_has_target_units = True

    def __post_init__(self) -> None:
        if not isinstance(self.power, Real) or not 1 <= self.power <= 2:
            raise RidgekitError(f"a Tweedie power must lie from 1 to 2, such as 1.5, not {self.power!r}")

    @property
    def name(self) -> str:
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, f"tweedie {self.power:g}")

    @property
    def offset_power(self) -> float:
        return 2 - self.power

    def value(self, y: Array, f: Array) -> Array:
        return self.value_and_gradient(y, f)[0]

    def gradient(self, y: Array, f: Array) -> Array:
        expected, actual = self._terms(y, f)
        return expected - actual

    def value_and_gradient(self, y: Array, f: Array) -> tuple[Array, Array]:
        (expected, actual), power, y = self._terms(y, f), self.power, double(y)
        if power in (1, 2):
            log_ratio = f - namespace(y).log(y.clip(min=1e-300))
            value = expected - y * (log_ratio + 1) if power == 1 else actual + log_ratio - 1
        else:
            value = (expected - y ** (2 - power) / (power - 1)) / (2 - power) + actual / (power - 1)
        return value, expected - actual

    def curvature(self, y: Array, f: Array) -> Array:
        if self.power == 1:
            return self.information(y, f)
        expected, actual = self._terms(y, f)
        return (2 - self.power) * expected + (self.power - 1) * actual

    def information(self, y: Array, f: Array) -> Array:
        return _exp((2 - self.power) * f)

    @property
    def has_dispersion(self) -> bool:
        return self.power != 1

    def _terms(self, y: Array, f: Array) -> tuple[Array, Array]:
        """μ and y, each over μ^(power − 1)."""
        return self.information(y, f), y if self.power == 1 else y * _exp((1 - self.power) * f)

    def check_domain(self, extremes: Callable[[], tuple[Floats, Floats]]) -> None:
        (lowest, highest), name = extremes(), self.name.capitalize()
        values, value = ("counts", "count") if self.power == 1 else ("amounts", "value")
        if lowest.min() < 0:
            raise RidgekitError(
                f"the {name} loss needs {values}, but the target has the negative value {lowest.min():g}"
            )
        if not highest.all():
            raise RidgekitError(f"the {name} loss needs a {value} above 0, but the target is 0 in every row")
        if self.power == 2 and not lowest.all():
            raise RidgekitError("the Gamma loss needs every target above 0; with zeros, use Tweedie(1.5)")

    def best_constants(self, y: Floats, weights: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(weights @ y / weights.sum(), 1e-300)))


def _exp(x: Array) -> Array:
    return namespace(x).exp(x.clip(max=300))
