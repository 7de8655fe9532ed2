"""How the scores f = φ(x)·θ + b become values on the target's scale."""

from enum import Enum

from ridgekit.linalg.backend import Array, like, namespace


class Link(Enum):
    """The value is the link's name in a model file. Class scores keep the identity, and are calibrated."""

    IDENTITY = "identity"
    LOG = "log"

    def mean(self, scores: Array) -> Array:
        """The inverse link."""
        return namespace(scores).exp(scores.clip(max=700)) if self is Link.LOG else scores

    def shifted(self, means: Array, offset: Array | None) -> Array:
        """The means once `offset` is added to their scores."""
        if offset is None:
            return means
        moved = self.mean(like(offset, means))
        return means * moved if self is Link.LOG else means + moved

    def unshifted(self, means: Array, offset: Array | None) -> Array:
        return means if offset is None else self.shifted(means, -offset)

    def stretch(self, offset: Array | None) -> Array | float:
        """The factor by which `shifted` widens differences between means."""
        return self.mean(offset) if self is Link.LOG and offset is not None else 1.0

    @property
    def lowest(self) -> float:
        """No mean lies below this."""
        return 0.0 if self is Link.LOG else -float("inf")
