"""How the scores f = φ(x)·θ + b become values on the target's scale."""

from enum import Enum

from ridgekit.linalg.backend import Array, namespace


class Link(Enum):
    """The value is the link's name in a model file. Class scores keep the identity, and are calibrated."""

    IDENTITY = "identity"
    LOG = "log"

    def mean(self, scores: Array) -> Array:
        """The inverse link."""
        return namespace(scores).exp(scores.clip(max=700)) if self is Link.LOG else scores

    @property
    def lowest(self) -> float:
        """No mean lies below this."""
        return 0.0 if self is Link.LOG else -float("inf")
