"""The way back for scores that were fitted to the logarithm of a skewed target."""

from dataclasses import dataclass

from ridgekit.linalg.backend import Array, Floats, like, namespace


@dataclass(frozen=True)
class LogScale:
    """factor·(exp(score) − shift), for each target."""

    shift: Floats  # was added to the target, if that has zeros
    factor: Floats  # exp(score) is a median, and the mean of a skewed target lies above that
    highest: Floats  # no score counts for more, as a slope that goes on would grow exponentially

    def restored(self, scores: Array) -> Array:
        xp = namespace(scores)
        grown = xp.exp(xp.minimum(scores, like(self.highest, scores)))
        return (grown - like(self.shift, scores)) * like(self.factor, scores)
