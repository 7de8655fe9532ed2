"""What the primal and the dual read off a spectrum in the same way."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ridgekit.linalg.backend import Floats, Indices
from ridgekit.linalg.spectrum import Spectrum
from ridgekit.solvers.solver import AlphaRange, Path
from ridgekit.validation.splits import LeaveOut, Validation

# Past these shares of the spectrum's ends, α no longer changes the fit.
NEGLIGIBLE, OVERWHELMING = 1e-12, 1e6
GUESSES_PER_DECADE = 6
# With few residuals, more α cost less than another round would.
FEW_RESIDUALS = 1000
COARSE_GUESSES = 10 ** np.array([-1, -1 / 8, 0, 1 / 8])
FINE_GUESSES = 10 ** np.r_[-1, np.arange(-10, 11) / 50]
# A relative gain in error that is not worth another pass.
PASS_TOLERANCE = 1e-6
# A fit may owe its error to luck if it leaves over under a quarter of the rows' degrees of freedom, or under
# half where that is fewer than 30.
LITTLE_FREEDOM, FEW_DEGREES = (0.25, 0.5), 30
INCREDIBLE_NATS = 2.0
# A covariance with more numbers than this is not kept with the model.
LARGEST_COVARIANCE = 4_200_000


def spectral_range(
    spectrum: Spectrum,
    trace: float,
    path: Callable[[Floats], Path],
    validation: Validation,
    floor: float = 0.0,
) -> AlphaRange:
    """`trace` sums the spectrum. `floor` is an α below which rounding rules."""
    smallest, largest = spectrum.span()
    unit = trace if trace > 0 else 1.0
    lowest = max(NEGLIGIBLE * smallest, floor)
    first = max(1e-2 * smallest, lowest)
    last = max(100 * largest, 100 * first)
    found = AlphaRange(unit, lowest, first, last, OVERWHELMING * max(unit, largest))
    if not isinstance(validation, LeaveOut):
        return found
    # Each round of leave-one-out is a pass over the rows, so start around the minimum of GCV, which is free.
    alphas = 10 ** np.arange(math.log10(lowest), math.log10(last) + 1, 1 / GUESSES_PER_DECADE)
    fits = path(alphas)
    little = min(max(FEW_DEGREES / fits.rows, LITTLE_FREEDOM[0]), LITTLE_FREEDOM[1])
    if validation.cautious and fits.freedom[0] < little:
        found = replace(found, lowest=_lowest_credible(fits, little, lowest))
    # Each target counts relative to its error under the strongest penalty, so that its units do not.
    scores = (fits.gcv() / np.where(fits.train_error[-1] > 0, fits.train_error[-1], 1.0)).sum(axis=1)
    best = len(scores) - 1 - int(scores[::-1].argmin())
    if not 0 < best < len(scores) - 1 or scores[best - 1] == np.inf:
        return replace(found, tolerance=PASS_TOLERANCE)
    before, at, after = scores[best - 1 : best + 2].tolist()
    guess = alphas[best] * 10 ** (
        (before - after) / (2 * (before - 2 * at + after) or 1) / GUESSES_PER_DECADE
    )
    factors = FINE_GUESSES if fits.rows * fits.train_error.shape[1] <= FEW_RESIDUALS else COARSE_GUESSES
    return replace(found, guesses=guess * factors, tolerance=PASS_TOLERANCE)


def _lowest_credible(fits: Path, little: float, lowest: float) -> float:
    """A fit that all but interpolates a few rows can have a low leave-one-out error by luck.

    So there the marginal likelihood, which is steadier, must not speak against it.
    """
    nats = fits.rows / 2 * np.log(fits.evidence_loss().clip(1e-300))
    doubted = (fits.freedom < little) & ((nats - nats.min(axis=0)).min(axis=1) > INCREDIBLE_NATS)
    doubted &= np.arange(len(doubted)) < nats.argmin(axis=0).min()
    return float(fits.alphas[doubted].max(initial=lowest))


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
