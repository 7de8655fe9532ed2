"""Copies along a single column, whose jitter is as large as the steps between other rows.

No row can then be told to be a copy, but the table has too many near pairs, and too many of those agree.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ridgekit.data.hashing import repeats, row_hashes
from ridgekit.linalg.backend import Floats, Indices, Mask
from ridgekit.validation.twins import Points

# Each row is compared with twice so many of the next ones, which are a small part of the table.
MOST_REACH, ROWS_PER_REACH, MOST_ROWS = 16, 20, 20_000
RADII = 2.0 ** np.arange(-5, 3.1, 0.5)  # in usual steps from one row to the next
EVIDENCE = 3.0  # standard errors, of each of two tests
LEAST_SHARE = 0.1  # extra pairs for each row


def bunch_links(points: Points) -> Indices | None:
    """Pairs that join short runs of neighbouring rows, or None if the rows show no such copies."""
    count = len(points.y)
    reach = min(count // ROWS_PER_REACH, MOST_REACH)
    varied = np.flatnonzero(2 * np.apply_along_axis(repeats, 0, points.X[:MOST_ROWS]) < min(count, MOST_ROWS))
    if not reach or len(varied) != 1 or 2 * repeats(points.y) < count:
        return None
    # Only rows that are equal in all other columns are neighbours.
    values, kinds = points.X[:, varied[0]], row_hashes(np.delete(points.X, varied, axis=1))
    order = np.lexsort((values, kinds))
    within = np.diff(kinds[order]) == 0
    steps = np.diff(values[order]) * within
    around = sliding_window_view(np.pad(steps, reach, "reflect"), 2 * reach + 1)
    # In units of the mean step nearby, independent rows are as dense everywhere.
    usual = around.mean(axis=1).clip(1e-300)
    distances = sliding_window_view(np.where(within, steps / usual, np.inf), 2 * reach)[:MOST_ROWS].cumsum(1)
    targets = sliding_window_view(points.y[order], 2 * reach + 1)[:MOST_ROWS]
    agree = targets[:, 1:] == targets[:, :1]
    evidence = [_evidence(distances, agree, radius) for radius in RADII]
    if max(evidence) < EVIDENCE:
        return None
    # A run ends at a wide step, or else at the widest around.
    wide = RADII[np.argmax(evidence)] * np.quantile(usual, 0.75)
    return np.stack([order[:-1], order[1:]])[:, within & (steps < around.max(axis=1).clip(max=wide))]


def _evidence(distances: Floats, agree: Mask, radius: float) -> float:
    """Independent rows have as many pairs within the radius as in the same width beyond it.

    A rough signal makes the nearer pairs agree more, and repeated measurements make them more numerous.
    Only copies do both.
    """
    counted = (distances > 0) & (2 * radius < distances[:, -1:]) & (distances[:, -1:] < np.inf)
    inner, outer = (counted & (np.ceil(distances / radius) == ring) for ring in (1, 2))
    near, far = inner.sum(axis=1), outer.sum(axis=1)
    if (extra := near.sum() - far.sum()) < LEAST_SHARE * len(distances):
        return 0.0
    # Mantel and Haenszel's test, row by row, as rows may agree more where they lie densely.
    both = (near + far).clip(1)
    share = (agree & (inner | outer)).sum(axis=1) / both
    variance = (near * far * share * (1 - share) / (both - 1).clip(1)).sum()
    alike = ((agree & inner).sum() - near @ share) / np.sqrt(max(variance, 1))
    return float(min(extra / np.sqrt(near.sum() + far.sum()), alike))
