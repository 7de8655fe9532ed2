"""What each column adds to the scores of an additive model."""

from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats


@dataclass(frozen=True)
class ColumnEffect:
    """One column's part of the scores, centred on the training rows. A date has one for each cycle too."""

    place: int  # among the columns used
    cycle: str | None
    grid: Floats  # numbers, days since 1970, places of levels, or the time since a cycle began
    values: Floats  # (grid, targets)
    deviation: Floats  # the posterior's
    df: Floats  # (targets,)


@dataclass(frozen=True)
class Effect:
    """A curve with its pointwise band. With several targets or classes, the last axis is theirs."""

    grid: Array
    values: Floats
    low: Floats
    high: Floats
    df: float | Floats  # effective degrees of freedom: 1 for a straight line, and 0 for a removed column


def with_band(grid: Array, values: Floats, deviation: Floats, df: Floats, level: float) -> Effect:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise RidgekitError(f"the level of a band must lie between 0 and 1, such as 0.95, not {level!r}")
    reach = NormalDist().inv_cdf((1 + level) / 2) * deviation
    return Effect(grid, values, values - reach, values + reach, df if np.ndim(df) else float(df))
