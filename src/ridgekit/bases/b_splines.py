"""A straight line plus a cubic spline for each feature. Beyond the training range only the line goes on."""

from dataclasses import dataclass

import numpy as np

from ridgekit.bases.feature_maps import Affine
from ridgekit.linalg.backend import Array, Floats, join, like, namespace

DEGREE = 3


@dataclass(frozen=True)
class Curve:
    column: int
    knots: Floats  # the ends are repeated, as B-splines want
    mixing: Floats  # from B-splines to features whose plain ridge penalty favours smooth curves

    @classmethod
    def through(cls, column: int, values: Floats, pieces: int) -> "Curve":
        """`values` are distinct and sorted.

        Knots follow their quantiles, and so the data, but also reach the tails.
        """
        position = 0.8 * np.linspace(0, 1, len(values)) + 0.2 * (values - values[0]) / np.ptp(values)
        knots = np.interp(np.linspace(0, 1, min(pieces, len(values) - 1) + 1), position, values)
        steps = np.linspace(0, 1, len(knots) + DEGREE - 1)
        distance = np.abs(steps[:, None] - steps)
        # The prior on the B-splines' coefficients: mostly smooth, with a little room for sudden steps.
        prior = (1 + 4 * distance) * np.exp(-4 * distance) + 0.05 * np.exp(-2 * distance)
        return cls(column, np.pad(knots, DEGREE, mode="edge"), np.linalg.cholesky(prior))

    def __call__(self, inputs: Array) -> Array:
        xp, knots = namespace(inputs), like(self.knots, inputs)
        x = inputs[:, self.column].clip(float(self.knots[0]), float(self.knots[-1]))
        piece = xp.searchsorted(knots, x, side="right").clip(DEGREE, len(self.mixing)) - 1
        below = [x - knots[piece - step] for step in range(DEGREE)]
        above = [knots[piece + 1 + step] - x for step in range(DEGREE)]
        # De Boor's recurrence, for the four B-splines that are not zero on each row's piece.
        splines = [1.0]
        for degree in range(DEGREE):
            shares = [value / (above[k] + below[degree - k]) for k, value in enumerate(splines)]
            rising = [0.0, *(below[degree - k] * share for k, share in enumerate(shares))]
            splines = [*(above[k] * share + rising[k] for k, share in enumerate(shares)), rising[-1]]
        design = xp.zeros((len(x), len(self.mixing)), dtype=x.dtype, device=x.device)
        rows = xp.arange(len(x), device=x.device)
        for k, values in enumerate(splines):
            design[rows, piece - DEGREE + k] = values
        return design @ like(self.mixing, inputs)


@dataclass(frozen=True)
class Cycle:
    """A curve that joins up with itself, from the harmonics of a date's year, week or day."""

    column: int  # of the cycle's sine; its cosine is the next
    mixing: Floats  # from the sine and cosine of each harmonic in turn, to features

    @classmethod
    def of(cls, column: int, harmonics: int) -> "Cycle":
        """Dividing by the frequency's square gives the penalty of a cubic spline."""
        return cls(column, np.diag(np.repeat(np.arange(1.0, harmonics + 1), 2) ** -2))

    @property
    def pieces(self) -> int:
        return len(self.mixing)

    def positions(self, inputs: Floats) -> Floats:
        return np.asarray(np.arctan2(inputs[:, self.column], inputs[:, self.column + 1]) / (2 * np.pi) % 1)

    def __call__(self, inputs: Array) -> Array:
        xp, waves = namespace(inputs), [inputs[:, self.column], inputs[:, self.column + 1]]
        sine, cosine = waves
        while len(waves) < len(self.mixing):
            waves += [waves[-2] * cosine + waves[-1] * sine, waves[-1] * cosine - waves[-2] * sine]
        return xp.stack(waves).T @ like(self.mixing, inputs)


@dataclass(frozen=True)
class SplineMap:
    inputs: Affine
    curves: tuple[Curve, ...]

    @classmethod
    def of(cls, inputs: Affine, sample: Floats, most_features: int) -> "SplineMap":
        distinct = {column: np.unique(values) for column, values in enumerate(inputs(sample).T)}
        curved = {column: values for column, values in distinct.items() if len(values) > 2}
        pieces = int(np.clip(most_features // max(len(curved), 1) - DEGREE, 2, 24))
        return cls(inputs, tuple(Curve.through(column, values, pieces) for column, values in curved.items()))

    @property
    def size(self) -> int:
        return self.inputs.size + sum(len(curve.mixing) for curve in self.curves)

    def __call__(self, X: Array) -> Array:
        inputs = self.inputs(X)
        return join([inputs, *(curve(inputs) for curve in self.curves)], axis=1)
