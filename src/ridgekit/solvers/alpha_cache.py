"""The search asks a solver several things about one α, and they often rest on the same work."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from ridgekit.linalg.backend import Floats

Result = TypeVar("Result")


class AlphaCache(Generic[Result]):
    """Results by the array of α that they are for. Large ones are kept `latest_only`."""

    def __init__(self, latest_only: bool = False) -> None:
        self._latest_only = latest_only
        self._results: dict[bytes, Result] = {}

    def get(self, alpha: Floats, compute: Callable[[Floats], Result]) -> Result:
        if (key := alpha.tobytes()) not in self._results:
            if self._latest_only:
                self._results.clear()
            self._results[key] = compute(alpha)
        return self._results[key]

    def known(self, alpha: Floats) -> Result | None:
        return self._results.get(alpha.tobytes())

    def forget(self, alpha: Floats) -> None:
        self._results.pop(alpha.tobytes(), None)

    def nearest(self, alpha: Floats) -> list[Result]:
        """All results, those whose α is closest on a log scale first."""

        def distance(key: bytes) -> float:
            return float(np.abs(np.log(np.frombuffer(key) + 1e-300) - np.log(alpha + 1e-300)).mean())

        return [self._results[key] for key in sorted(self._results, key=distance)]
