"""The contract of a loss, and the checks around a user's own."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, like, namespace, to_numpy

PARTS = ("value", "gradient", "curvature")


class Loss(Protocol):
    """Each method takes targets y and scores f of one shape, and works cell by cell. Classes are ±1 in y."""

    @property
    def name(self) -> str: ...

    def value(self, y: Array, f: Array) -> Array: ...

    def gradient(self, y: Array, f: Array) -> Array: ...

    def curvature(self, y: Array, f: Array) -> Array: ...


@dataclass(frozen=True)
class Own:
    """A user's loss. It is handed NumPy vectors, whatever the fit runs on."""

    loss: Any

    @property
    def name(self) -> str:
        return type(self.loss).__name__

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
