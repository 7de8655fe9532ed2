"""What the primal and the dual read off a spectrum in the same way."""

from collections.abc import Callable

import numpy as np

from ridgekit.data.validation import LeaveOut, Validation
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.linalg.spectrum import Spectrum
from ridgekit.solvers.solver import Path, Range

# Past these shares of the spectrum's ends, α no longer changes the fit.
NEGLIGIBLE, OVERWHELMING = 1e-12, 1e6
GUESSES_PER_DECADE = 4
# A covariance with more numbers than this is not kept with the model.
LARGEST_COVARIANCE = 4_200_000
# Nor is a path of coefficients.
LARGEST_PATH = 250_000


def spectral_range(
    spectrum: Spectrum,
    trace: float,
    path: Callable[[Floats], Path],
    validation: Validation,
    floor: float = 0.0,
) -> Range:
    """`trace` sums the spectrum. `floor` is the share of its low end's scale below which rounding rules."""
    smallest, largest = spectrum.span()
    unit = trace if trace > 0 else 1.0
    lowest = max(NEGLIGIBLE * smallest, floor)
    first = max(1e-2 * smallest, lowest)
    last = max(100 * largest, 100 * first)
    if not isinstance(validation, LeaveOut):
        return Range(unit, lowest, first, last, OVERWHELMING * max(unit, largest))
    # Each round of leave-one-out is a pass over the rows, so start where GCV, which is free, has its minimum.
    decades = np.arange(np.log10(lowest), np.log10(last) + 1, 1 / GUESSES_PER_DECADE)
    scores = path(10**decades).gcv().mean(axis=1)
    best = len(scores) - 1 - int(np.argmin(scores[::-1]))
    guess = None
    if 0 < best < len(scores) - 1:
        before, at, after = scores[best - 1 : best + 2]
        guess = 10 ** (
            decades[best] + (before - after) / (2 * (before - 2 * at + after) or 1) / GUESSES_PER_DECADE
        )
    return Range(unit, lowest, first, last, OVERWHELMING * max(unit, largest), guess, tolerance=1e-7)


def noise_variance(squared_error: Floats, rows: int, used: Floats) -> Floats:
    """The residual sum of squares over the degrees of freedom that are left."""
    left = rows - used
    return np.maximum(squared_error, 0) / np.where(left > 1e-9, left, np.nan)


def equal_columns(gains: Floats) -> list[Indices]:
    """The filter's columns grouped by α, so that targets with one α share their work."""
    groups: dict[bytes, list[int]] = {}
    for number, column in enumerate(gains.T):
        groups.setdefault(column.tobytes(), []).append(number)
    return [np.array(group) for group in groups.values()]
