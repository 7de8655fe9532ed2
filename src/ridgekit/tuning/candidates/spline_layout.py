"""Which columns of an additive model get a curve, and how many knots each has."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ridgekit.bases.b_splines import DEGREE, Curve, Cycle, SplineMap
from ridgekit.bases.feature_maps import Affine
from ridgekit.data.encoding import CYCLES, DAY, Encoding
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.tuning.monotone import directions
from ridgekit.tuning.training import Training

FEWEST_PIECES, FIRST_PIECES, MOST_PIECES, ROWS_PER_PIECE = 2, (12, 24), 256, 3
# A cubic spline follows a wave closely with this many pieces to each period.
PIECES_PER_WAVE = 4
# With few turns of a cycle, its fine detail cannot be told from what happened once.
FEWEST_TURNS, TURNS_TO_GROW = 2, 5
BINS, CLEARLY_STRONGER = 1024, 1.5


@dataclass(frozen=True)
class _Flexible:
    make: Callable[[int], Curve | Cycle]
    pieces: int
    most: int


@dataclass(frozen=True)
class SplineLayout:
    encoding: Encoding
    inputs: Affine
    flexible: tuple[_Flexible, ...]
    most_features: int

    @classmethod
    def of(cls, training: Training, knots: int | str, most_features: int) -> "SplineLayout":
        encoding, columns = training.dataset.encoding, training.columns
        sample = columns.standardizer(columns.sample)
        distinct = {
            column: np.unique(sample[:, column]) for column in np.flatnonzero(columns.measured).tolist()
        }
        curved = {column: values for column, values in distinct.items() if len(values) > 2}
        # Half of the features are kept for the curves that turn out to need them.
        affordable = max(most_features // (2 * len(curved) or 1) - DEGREE, FEWEST_PIECES)
        first = min(int(np.clip(0.6 * training.rows**0.5, *FIRST_PIECES)), affordable)
        most = min(MOST_PIECES, training.rows // ROWS_PER_PIECE)
        if not isinstance(knots, str):
            first = most = knots - 1
        flexible, signs, cycles = [], directions(training), cycle_columns(encoding)
        turns = {
            column: np.ptp(columns.sample[:, trend]) * DAY / CYCLES[name]
            for column, (trend, name) in cycles.items()
        }
        for column, values in curved.items():
            # A date's trend must be too stiff to follow its cycles, which alone go on after the last date.
            stiff = (max(int(turns[one]), 1) for one, (trend, _) in cycles.items() if trend == column)
            pieces = min(first, len(values) - 1, *stiff)
            # Nor is its detail of use then. A constraint leaves waves behind, however many knots there are.
            grows = column < len(encoding.fill) and not signs[column]
            make: Callable[[int], Curve | Cycle] = partial(
                Curve.through, column, values, rising=bool(signs[column])
            )
            flexible.append(_Flexible(make, pieces, min(most, len(values) - 1) if grows else pieces))
        for column, (trend, name) in cycles.items():
            if turns[column] >= FEWEST_TURNS:
                phases = len(np.unique(sample[:, column : column + 2].round(6), axis=0))
                make = partial(_cycle, column, name == "week" and (trend, "day") in cycles.values())
                limit = most if turns[column] >= TURNS_TO_GROW else first
                flexible.append(_Flexible(make, min(first, phases), min(limit, phases)))
        return cls(encoding, columns.standardizer, tuple(flexible), most_features)

    @cached_property
    def features(self) -> SplineMap:
        return SplineMap(self.inputs, tuple(one.make(one.pieces) for one in self.flexible))

    @cached_property
    def starts(self) -> Indices:
        """Where each term begins: a line, a curve, a category or a cycle's first waves."""
        encoding, count = self.encoding, self.inputs.size
        owners, waves = encoding.owners[:count], cycle_columns(encoding)
        first = (np.diff(owners, prepend=-1) != 0) | (
            np.arange(count) < len(encoding.fill) + len(encoding.flagged)
        )
        first[list(waves)] = True
        curves = [places[0] for _, places in self.features.by_curve(np.arange(self.features.size))]
        return np.array([*np.flatnonzero(first), *curves], dtype=np.intp)

    def finer(self, X: Floats, pulls: Floats) -> "SplineLayout":
        """With more knots wherever the rows' `pulls` on a fit show waves that a curve is too stiff for."""
        inputs, flexible, room = self.inputs(X), [], self.most_features - self.features.size
        for one, curve in zip(self.flexible, self.features.curves):
            if (most := min(one.most, one.pieces + room)) >= 1.5 * one.pieces:
                pieces = min(_pieces_needed(curve.positions(inputs), pulls, one.pieces), most)
                room, one = room - (pieces - one.pieces), replace(one, pieces=pieces)
            flexible.append(one)
        return self if tuple(flexible) == self.flexible else replace(self, flexible=tuple(flexible))


def cycle_columns(encoding: Encoding) -> dict[int, tuple[int, str]]:
    """The encoded column at which each cycle begins, with its date's trend and its name."""
    trends = np.flatnonzero(encoding.measured)[len(encoding.fill) :].tolist()
    return {
        trend + 1 + 2 * place: (trend, cycle)
        for trend, date in zip(trends, encoding.dates)
        for place, (cycle, harmonic) in enumerate(date.waves)
        if harmonic == 1
    }


def _cycle(column: int, beside_days: bool, pieces: int) -> Cycle:
    """Every seventh harmonic of the week is one of the day, and is left to the day's own cycle."""
    cycle = Cycle.of(column, max(pieces // 2, 1))
    harmonics = np.arange(cycle.pieces) // 2 + 1
    return replace(cycle, mixing=cycle.mixing[:, harmonics % 7 > 0]) if beside_days else cycle


def _pieces_needed(positions: Floats, pulls: Floats, pieces: int) -> int:
    """From the pulls' periodogram, an octave at a time. Noise alone gives each frequency a power near 1."""
    bins = (positions * BINS).astype(np.intp).clip(0, BINS - 1)
    sums = np.array([np.bincount(bins, pull, BINS) for pull in pulls.T])
    power = np.abs(np.fft.rfft(sums)) ** 2 / (pulls**2).sum(axis=0).clip(1e-300)[:, None]
    # Tied values make frequencies repeat each other.
    energy = np.bincount(bins, (pulls**2 / (pulls**2).sum(axis=0).clip(1e-300)).sum(axis=1))
    independent = energy.sum() ** 2 / (2 * energy @ energy or 1.0)
    needed, strongest, lowest = pieces, 0.0, max(pieces // PIECES_PER_WAVE, 1)
    while 2 * lowest <= MOST_PIECES // 2:
        mean, count = (
            power[:, lowest + 1 : 2 * lowest + 1].mean(axis=1).max(),
            max(min(lowest, independent), 1),
        )
        if mean > max(1 + 4 / count**0.5 + 5 / count, CLEARLY_STRONGER * strongest):
            needed, strongest = 2 * lowest * PIECES_PER_WAVE, mean
        lowest *= 2
    return needed
