"""From a member's scores to the mean on the target's own scale."""

from dataclasses import dataclass
from typing import Protocol

from ridgekit.linalg.backend import Array, namespace


class Link(Protocol):
    def mean(self, scores: Array) -> Array: ...


@dataclass(frozen=True)
class LogLink:
    def mean(self, scores: Array) -> Array:
        return namespace(scores).exp(scores.clip(max=700))
