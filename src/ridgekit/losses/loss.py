"""The contract of a loss, and the checks around a user's own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ridgekit.errors import RidgekitError, unknown
from ridgekit.linalg.backend import Array, Floats, Indices, like, namespace, to_numpy
from ridgekit.losses.links import Link

PARTS = ("value", "gradient", "curvature")


class Loss(ABC):
    """A value, a gradient and a curvature. Everything else has a default.

    Those three take targets y and scores f of one shape, and work cell by cell. Classes are ±1 in y.
    """

    is_squared: ClassVar[bool] = False  # the one loss whose fit has a closed form
    for_classes: ClassVar[bool] = False  # it keeps falling as separable classes move apart
    gives_logits: ClassVar[bool] = False  # the scores are log odds, which need no calibration
    couples_targets: ClassVar[bool] = False  # a row's scores share one loss, and so one α
    alpha_has_target_units: ClassVar[bool] = False  # one α cannot suit targets in different units

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def link(self) -> Link:
        return Link.IDENTITY

    @property
    def offset_power(self) -> float | None:
        """The k with loss(y, f + o) = exp(k·o)·loss(y unshifted by o, f), if there is one."""
        return None

    @abstractmethod
    def value(self, y: Array, f: Array) -> Array: ...

    @abstractmethod
    def gradient(self, y: Array, f: Array) -> Array: ...

    @abstractmethod
    def curvature(self, y: Array, f: Array) -> Array: ...

    def value_and_gradient(self, y: Array, f: Array) -> tuple[Array, Array]:
        return self.value(y, f), self.gradient(y, f)

    def information(self, y: Array, f: Array) -> Array:
        """The expected curvature, which gives standard errors."""
        return self.curvature(y, f)

    @property
    def has_dispersion(self) -> bool:
        """Whether the loss is a negative log-likelihood only up to a factor, which has to be estimated."""
        return not self.gives_logits

    def check_domain(self, extremes: Callable[[], tuple[Floats, Floats]]) -> None:
        """Refuses targets for which the loss has no minimum.

        `extremes` gives each target's lowest and highest value, at the cost of a pass over the rows.
        """
        return

    def best_constants(self, y: Floats, weights: Floats) -> Floats:
        """Each target's best score without features."""
        return self.bisected_constants(y, weights, np.zeros(1))

    def bisected_constants(self, y: Floats, weights: Floats, offset: Floats) -> Floats:
        """Where the summed gradient changes sign."""
        low, high = self._constant_bounds(y)
        if self.link is Link.LOG:
            low, high = np.maximum(low, -100), np.minimum(high, 100)
        low, high = low - offset.max(), high - offset.min()
        for _ in range(30):
            middle = (low + high) / 2
            rising = weights @ self.gradient(y, middle + offset + 0 * y) > 0
            low, high = np.where(rising, low, middle), np.where(rising, middle, high)
        return np.asarray((low + high) / 2)

    def _constant_bounds(self, y: Floats) -> tuple[Floats, Floats]:
        """Wide enough for scores on the target's scale, and for logarithms and log odds."""
        return np.minimum(y.min(axis=0), -40.0), np.maximum(y.max(axis=0), 40.0)

    def typical_curvatures(self, y: Floats, constants: Floats, weights: Floats) -> Floats:
        """Each target's mean curvature around its constant, which sets the scale of α."""
        return np.asarray(weights @ self.curvature(y, constants + 0 * y) / weights.sum())

    @property
    def lacks_scale(self) -> bool:
        """Whether `with_scale` must be called before the loss can be evaluated."""
        return False

    def with_scale(self, deviation: Floats, rows: int, columns: int) -> "Loss":
        """The loss for noise of this deviation, one for each target."""
        return self

    def of_targets(self, targets: slice | Indices) -> "Loss":
        """The loss for only these columns of y."""
        return self


@dataclass(frozen=True)
class UserLoss(Loss):
    """A user's loss. It is handed NumPy vectors, whatever the fit runs on."""

    loss: Any

    @property
    def name(self) -> str:
        return type(self.loss).__name__

    @property
    def link(self) -> Link:
        named, links = getattr(self.loss, "link", "identity"), {link.value: link for link in Link}
        if isinstance(named, Link):
            return named
        if not isinstance(named, str) or named not in links:
            raise unknown("link", named, links)
        return links[named]

    def value(self, y: Array, f: Array) -> Array:
        return self._called("value", y, f)

    def gradient(self, y: Array, f: Array) -> Array:
        return self._called("gradient", y, f)

    def curvature(self, y: Array, f: Array) -> Array:
        return self._called("curvature", y, f)

    def _called(self, part: str, y: Array, f: Array) -> Array:
        y, f = namespace(f).broadcast_arrays(y, f)
        targets, scores = to_numpy(y).ravel(), to_numpy(f).ravel()
        result = np.asarray(getattr(self.loss, part)(targets, scores), dtype=np.float64)
        if result.shape != scores.shape and (result.ndim or part != "curvature"):
            raise RidgekitError(
                f"{self.name}.{part} must return one number for each row, not shape {result.shape}"
            )
        if (wrong := np.isnan(result) & np.isfinite(scores)).any():
            row = wrong.argmax()
            raise RidgekitError(
                f"{self.name}.{part} returned NaN at y = {targets[row]:g}, f = {scores[row]:g}"
            )
        return like(np.broadcast_to(result, scores.shape).reshape(f.shape).copy(), f)
