"""A straight line plus a cubic spline for each feature. Beyond the training range only the line goes on."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise

import numpy as np

from ridgekit.bases.feature_maps import Affine
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, double, join, like, namespace

DEGREE = 3


@dataclass(frozen=True)
class Curve:
    column: int
    knots: Floats  # the ends are repeated, as B-splines want
    mixing: Floats  # from B-splines to features whose plain ridge penalty favours smooth curves

    @classmethod
    def through(cls, column: int, values: Floats, pieces: int, rising: bool = False) -> "Curve":
        """`values` are distinct and sorted. With `rising`, no feature ever falls.

        Knots are evenly spaced, and move towards the values' quantiles where those clearly are not.
        """
        rank, even = np.linspace(0, 1, len(values)), (values - values[0]) / np.ptp(values)
        pieces, unevenness = min(pieces, len(values) - 1), np.abs(even - rank).max()
        share = np.clip(unevenness + 0.3, 0.5, 0.9) * np.clip(8 * unevenness - 12 / len(values) ** 0.5, 0, 1)
        share = 1.0 if pieces == len(values) - 1 else share
        knots = np.interp(np.linspace(0, 1, pieces + 1), share * rank + (1 - share) * even, values)
        # On even knots the slope is the column's own straight line, which must not be shared.
        slope_is_line = np.allclose(np.diff(knots), np.ptp(knots) / pieces, atol=0)
        mixing = _rises(pieces) if rising else _bending_modes(pieces)[:, int(slope_is_line) :]
        return cls(column, np.pad(knots, DEGREE, mode="edge"), mixing)

    @property
    def pieces(self) -> int:
        return len(self.mixing) - DEGREE

    def positions(self, inputs: Floats) -> Floats:
        """From 0 to 1, with the knots evenly spaced."""
        return np.interp(
            inputs[:, self.column], self.knots[DEGREE:-DEGREE], np.linspace(0, 1, self.pieces + 1)
        )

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
    curves: tuple[Curve | Cycle, ...]

    @property
    def size(self) -> int:
        return self.inputs.size + sum(len(curve.mixing.T) for curve in self.curves)

    @cached_property
    def columns(self) -> Indices:
        """For each feature, the encoded column that it is a function of."""
        curved = (np.full(len(curve.mixing.T), curve.column) for curve in self.curves)
        return np.concatenate([np.arange(self.inputs.size), *curved])

    def by_curve(self, values: Array) -> list[tuple[Curve | Cycle, Array]]:
        """Each curve with its part of `values`, which has a row for each feature."""
        starts = accumulate((len(curve.mixing.T) for curve in self.curves), initial=self.inputs.size)
        return [(curve, values[start:stop]) for curve, (start, stop) in zip(self.curves, pairwise(starts))]

    def only(self, kept: Mask) -> "SplineMap":
        """Without the features that are not `kept`. All straight lines stay."""
        curves = (replace(one, mixing=one.mixing[:, own]) for one, own in self.by_curve(kept) if own.any())
        return SplineMap(self.inputs, tuple(curves))

    def __call__(self, X: Array) -> Array:
        inputs = self.inputs(X)
        return join([inputs, *(curve(inputs) for curve in self.curves)], axis=1)

    def times(self, X: Array, coef: Floats) -> Array:
        """`self(X) @ coef`, without making the features."""
        inputs = double(self.inputs(X))
        scores = inputs @ like(coef[: self.inputs.size], inputs)
        for curve, own in self.by_curve(coef):
            scores += replace(curve, mixing=curve.mixing @ own)(inputs)
        return scores


def _greville(pieces: int) -> Floats:
    """Where each B-spline has its centre, on evenly spaced knots from 0 to 1."""
    knots = np.pad(np.linspace(0, 1, pieces + 1), DEGREE - 1, mode="edge")
    return np.convolve(knots, np.full(DEGREE, 1 / DEGREE), "valid")


@cache
def _bending_modes(pieces: int) -> Floats:
    """A slope, then ever quicker waves, scaled so that ‖θ‖² is about the summed squared curvature."""
    centres = _greville(pieces)
    slopes = np.diff(np.eye(len(centres)), axis=0) / np.diff(centres)[:, None]
    waves = np.linalg.svd(np.diff(slopes, axis=0) / (centres[2:] - centres[:-2])[:, None])[2][-3::-1]
    modes = np.column_stack([(centres - 0.5) / centres.std(), waves.T * len(centres) ** 0.5])
    return np.asarray(modes / np.maximum(np.arange(len(modes.T)) + 0.5, 1) ** 2)


@cache
def _rises(pieces: int) -> Floats:
    """Smooth steps from wide and high to narrow and low, so that ‖θ‖² is small for a smooth rise."""
    steps, count = [np.tri(pieces + DEGREE, k=-1)[:, :-1] / pieces**1.5], pieces
    while count > 1:
        count = -(-count // 3)
        knots = np.pad(np.linspace(0, 1, count + 1), DEGREE, mode="edge")
        coarse = Curve(0, knots, np.tri(count + DEGREE, k=-1)[:, :-1] / count**1.5)
        steps.insert(0, coarse(_greville(pieces)[:, None]))
    return np.hstack(steps)
