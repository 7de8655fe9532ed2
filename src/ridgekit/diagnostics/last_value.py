"""The error of the naive forecast, which repeats the last known value."""

from itertools import pairwise

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.linalg.backend import Floats, Indices, Mask, dense, double, to_numpy
from ridgekit.losses.loss import Loss

MOST_NUMBERS_TRIED = 20


def last_value_errors(dataset: Dataset, loss: Loss, tested: Mask) -> Floats | None:
    """For each target, on the `tested` rows. Where several series share the times, each repeats its own."""
    if dataset.times is None or dataset.target.classes is not None or not tested.any():
        return None
    block, times = dataset.source.resident.block, np.unique(dataset.times, return_inverse=True)[1]
    y, weights = double(to_numpy(block.y)), to_numpy(block.weights)[tested]
    overall, errors = _previous(np.zeros_like(times), times, y), []
    # The first time has nothing before it. It is hardly ever tested, and then counts as known.
    overall = np.where(np.isnan(overall), y, overall)
    for series in [np.zeros_like(times), *(_series(dataset) if times.max() + 1 < len(times) else ())]:
        last = _previous(series, times, y)[tested]
        last = np.where(np.isnan(last), overall[tested], last)
        # Under a log link, a last value of 0 would make any other infinitely unlikely.
        scores = last if loss.link.lowest else np.log(np.maximum(last, 0.01 * y.mean(axis=0)))
        errors.append(weights @ loss.value(y[tested], scores) / weights.sum())
    return np.asarray(np.min(errors, axis=0))


def _series(dataset: Dataset) -> list[Indices]:
    """The ways in which rows may form series: by group, by one column of codes, or by all categories."""
    block, encoding = dataset.source.resident.block, dataset.encoding
    X, starts = to_numpy(block.X), encoding.level_starts
    levels = [X[:, start:stop] @ np.arange(1, stop - start + 1) for start, stop in pairwise(starts)]
    numbers = dense(X[:, : min(len(encoding.fill), MOST_NUMBERS_TRIED)]).T
    keys = [*levels, *(column for column in numbers if not (column % 1).any())]
    keys += [] if block.group is None else [block.group]
    found = [np.unique(key, return_inverse=True)[1] for key in keys]
    if len(levels) > 1:
        found.append(np.unique(np.column_stack(levels), axis=0, return_inverse=True)[1].ravel())
    return found


def _previous(series: Indices, times: Indices, y: Floats) -> Floats:
    """Each row's mean target at its series' previous time; NaN at the first."""
    span = times.max() + 1
    cells, places, counts = np.unique(series * span + times, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(places, column) for column in y.T]) / counts[:, None]
    follows = np.diff(cells // span, prepend=-1) == 0
    return np.asarray(np.where(follows[:, None], np.roll(means, 1, axis=0), np.nan)[places])
