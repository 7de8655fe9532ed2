"""Weighted k-means."""

import numpy as np

from ridgekit.linalg.backend import Floats, Indices, row_squares
from ridgekit.linalg.memory import block_rows, slices

LLOYD_STEPS = 20


def k_means(points: Floats, count: int, seed: int, weights: Floats | None = None) -> tuple[Floats, Indices]:
    """At most `count` distinct centres, and each point's nearest."""
    random, weights = np.random.default_rng(seed), np.ones(len(points)) if weights is None else weights
    # Each new centre is drawn in proportion to the squared distance from those so far.
    chosen, distances = list[int](), np.full(len(points), np.inf)
    while len(chosen) < count and distances.any():
        chances = np.cumsum(weights * distances if chosen else weights)
        chosen.append(
            min(int(np.searchsorted(chances, random.random() * chances[-1], side="right")), len(points) - 1)
        )
        distances = np.minimum(distances, row_squares(points - points[chosen[-1]]))
    centres, labels = points[chosen], np.full(len(points), -1)
    for _ in range(LLOYD_STEPS):
        previous, labels = labels, nearest(points, centres)
        if (labels == previous).all():
            break
        totals = np.bincount(labels, weights, len(centres))[:, None]
        sums = np.column_stack([np.bincount(labels, weights * column, len(centres)) for column in points.T])
        centres = np.where(totals > 0, sums / totals.clip(1e-300), centres)
    return centres, labels


def nearest(points: Floats, centres: Floats) -> Indices:
    halves, parts = row_squares(centres) / 2, slices(len(points), block_rows(len(centres)))
    return np.concatenate([(halves - points[part] @ centres.T).argmin(axis=1) for part in parts])
