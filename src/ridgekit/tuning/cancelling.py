"""Linear fits whose huge slopes cancel each other, because some columns all but repeat each other.

Held-out rows keep to that relation, so they cannot show the harm. A new row that breaks it is far off.
"""

import numpy as np

from ridgekit.linalg.backend import Array, Floats, Indices, Mask, dense, to_numpy
from ridgekit.losses.links import Link
from ridgekit.solvers.solver import Solver
from ridgekit.tuning.alpha_search import best_rows
from ridgekit.tuning.candidate import PathTable
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training

# Slopes cancel if their sum of squares, in deviations of the columns and of the scores, is above this.
CANCELLING = 1000.0
CLEAR_NATS, DECISIVE_SHARE = 4.0, 0.5
ROUNDING_MARGIN = 4.0
SAMPLE_NUMBERS, MOST_DIGITS, LARGEST_FEW = 500_000, 12, 4


def steady_rows(training: Training, solver: Solver, path: PathTable, values: Floats) -> Indices:
    """As `best_rows`, but slopes may cancel only for a clear gain that is not read off rounding errors."""
    settings, alphas = training.settings, path["alpha"]
    best = best_rows(alphas, values)
    searched = is_word(settings.alpha, "auto") and settings.scorer is None
    if not (searched and settings.standardize and settings.penalty is None):
        return best
    sample = training.block[: max(SAMPLE_NUMBERS // training.block.X.shape[1], 100)]
    in_units = training.dataset.target.classes is None and training.loss.link is Link.IDENTITY
    variance = float(to_numpy(sample.y).var(axis=0).sum()) if in_units else 1.0
    if not 0 < CANCELLING * variance < path["norm"][best].max():
        return best
    sizes = path["norm"][:, None] / (CANCELLING * variance)
    steady, each = best_rows(alphas, values + np.abs(values) * sizes), np.arange(len(best))
    share = (values[best, each] / values[steady, each].clip(1e-300)).clip(1e-300)
    keeps = -training.rows / 2 * np.log(share) > CLEAR_NATS
    if (doubted := keeps & (share > DECISIVE_SHARE)).any():
        change = solver.solve(alphas[best]).coef - solver.solve(alphas[steady]).coef
        rounding = _is_rounding(to_numpy(sample.X), change, training.dataset.encoding.measured)
        keeps &= ~(doubted & (rounding if len(best) > 1 else rounding.all()))
    return np.where(keeps, best, steady)


def _is_rounding(X: Array, slopes: Floats, measured: Mask) -> Mask:
    """For each target, whether the last digits of the columns explain what the slopes add up to."""
    errors = np.array([_last_digit(column) for column in dense(X[:, measured]).T]) ** 2 / 12
    return np.asarray(ROUNDING_MARGIN * errors @ slopes[measured] ** 2 > (X @ slopes).var(axis=0))


def _last_digit(column: Floats) -> float:
    """The unit of the last decimal digit of its few largest values."""
    largest = np.unique(np.abs(column))[-LARGEST_FEW:].astype(np.float64)
    units = 10 ** (np.floor(np.log10(largest[-1] or 1)) - np.arange(MOST_DIGITS)[:, None])
    largest = largest[largest >= units[0]]
    tolerance = largest * (
        np.finfo(np.float32).eps if (largest == largest.astype(np.float32)).all() else 1e-14
    )
    whole = (np.abs(largest - np.round(largest / units) * units) <= tolerance).all(axis=1)
    return float(units[whole].max(initial=0))
