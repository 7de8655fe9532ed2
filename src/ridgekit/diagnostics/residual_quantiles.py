"""Quantiles of scaled residuals, widened for as few rows as they rest on."""

import numpy as np

from ridgekit.linalg.backend import Floats, Mask
from ridgekit.model.quantiles import LEVELS, Quantiles

ROWS_PER_BAND, MOST_BANDS = 40, 8
# Past the largest residual the tail is taken to be as heavy as Student's t with these degrees of freedom.
TAIL_FREEDOM = 3
CHECKED_SHARES = (0.05, 0.15, 0.85, 0.95)
CLEARLY = 2.0  # standard deviations of χ²


def fitted_quantiles(scores: Floats, predicted: Floats | None, worth: float) -> Quantiles:
    """`predicted` orders the bands; None stands for a single band. `worth` is a row's, as evidence."""
    reach, count = (
        _reach(scores, worth)[:, :, None],
        min(int(worth * len(scores)) // ROWS_PER_BAND, MOST_BANDS),
    )
    if predicted is None or count < 2:
        return Quantiles(LEVELS, reach, np.zeros((1, scores.shape[1])))
    # Equal predictions are dealt out at random, as the table may be sorted by its target.
    shuffled = np.random.default_rng(0).permutation(len(scores))
    order = shuffled[np.argsort(predicted[shuffled], axis=0, kind="stable")]
    bands = np.array_split(np.take_along_axis(scores, order, 0), count)
    uneven = _differ(bands, scores, worth) & (np.ptp(predicted, axis=0) > 0)
    if not uneven.any():
        return fitted_quantiles(scores, None, worth)
    banded = np.stack([_reach(band, worth) for band in bands], axis=2)
    # Where a band's rows run out, all rows know more about the tail.
    supported = np.count_nonzero(_places(len(bands[-1]), worth) <= len(bands[-1]))
    banded[supported:] = np.maximum(banded[supported - 1], reach[supported:])
    centres = [band.mean(axis=0) for band in np.array_split(np.take_along_axis(predicted, order, 0), count)]
    return Quantiles(LEVELS, np.where(uneven, banded, reach), np.array(centres))


def _places(count: int, worth: float) -> Floats:
    """Each level's rank among the rows, from 1. The new row takes its place among them."""
    uppers = (1 + LEVELS) / 2
    # Fewer independent rows leave a quantile less certain, by this much to the second order.
    return np.asarray(uppers * (count + 1) + (1 / worth - 1) * LEVELS * np.sqrt(1 - uppers) * 1.5)


def _reach(scores: Floats, worth: float) -> Floats:
    """As (levels, 2, targets), not below 0."""
    count, ordered = len(scores), np.sort(scores, axis=0)
    sides, places = np.stack([-ordered[::-1], ordered], axis=1), _places(count, worth)
    before = places.clip(1, count).astype(np.intp) - 1
    step = (places - 1 - before).clip(0, 1)[:, None, None]
    reach = (1 - step) * sides[before] + step * sides[np.minimum(before + 1, count - 1)]
    beyond, freedom = places > count, min(TAIL_FREEDOM, max(count - 1, 1))
    rarity = (2 / (1 - LEVELS[beyond]) / (count + 1)).clip(1) ** (1 / freedom)
    reach[beyond] = rarity[:, None, None] * np.abs(sides[-1]).max(axis=0)
    return np.asarray(reach.clip(min=0))


def _differ(bands: list[Floats], scores: Floats, worth: float) -> Mask:
    """For each target, whether the bands' residuals fall unevenly into the tails of all."""
    cuts = np.quantile(scores, CHECKED_SHARES, axis=0)
    cells = np.arange(len(cuts) + 1)[:, None, None]
    counts = np.array([((band > cuts[:, None]).sum(axis=0) == cells).sum(axis=1) for band in bands])
    expected = counts.sum(axis=0) * counts.sum(axis=1, keepdims=True) / len(scores)
    surprise = worth * ((counts - expected) ** 2 / expected.clip(1e-9)).sum(axis=(0, 1))
    freedom = (len(bands) - 1) * len(cuts)
    return np.asarray(surprise > freedom + CLEARLY * np.sqrt(2 * freedom))
