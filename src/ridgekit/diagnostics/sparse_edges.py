"""Deciding which slopes of a sparse matrix go on past the training rows, at a cost of its stored cells."""

import numpy as np

from ridgekit.data.ranges import Ranges
from ridgekit.diagnostics.edge_slopes import CLEARLY, MARGIN, NO_END, score_noise
from ridgekit.diagnostics.edges import COMMON
from ridgekit.diagnostics.held_out_scores import Scoring, per_row
from ridgekit.linalg.backend import Array, Floats
from ridgekit.model.fence import Fence
from ridgekit.model.predictor import Predictor

# In typical values of a column: where its bulk ends, and how far a long tail reaches.
BULK, LONG_TAIL = 3.0, 20.0
NEGLIGIBLE_BEND = 0.2  # of the slope


def sparse_fence(scoring: Scoring, predictor: Predictor, held_out: Floats) -> Fence | None:
    """In a long tail a slope goes on only if the bulk of the column shows it too. None if all go on."""
    X, slopes = scoring.block.X, predictor.leader.solution.coef
    ranges = Ranges.of(X, np.arange(X.shape[1]))
    low, high = ranges.low.clip(max=0), ranges.high.clip(min=0)
    reach = np.maximum(high, -low) / (typical := _typical_sizes(X))
    long_tailed = reach > LONG_TAIL
    if not long_tailed.any():
        return None
    # A column has too few values to rule out a tail that many others show.
    long_tailed |= long_tailed.sum() > COMMON * np.count_nonzero(reach > 1.001)
    scores = per_row(held_out)
    rows = np.flatnonzero(~np.isnan(scores[:, 0]))
    bulk, y, scores = X[rows].astype(np.float64), scoring.block.y[rows], scores[rows]
    bulk.data = bulk.data.clip(*np.outer([-BULK, BULK], typical[bulk.indices]))
    squares = np.bincount(bulk.indices, bulk.data**2, X.shape[1]) - bulk.sum(axis=0) ** 2 / len(rows)
    spread, noise = np.sqrt(squares.clip(1e-200))[:, None], score_noise(scoring, held_out)
    residuals = scoring.loss.gradient(y, scores) / scoring.loss.curvature(y, scores).mean(axis=0).clip(1e-100)
    effect, bend = np.abs(slopes) * spread, np.abs(bulk.T @ (residuals - residuals.mean(axis=0))) / spread
    shown = (effect > CLEARLY * noise) & (bend < CLEARLY * noise + NEGLIGIBLE_BEND * effect)
    straight = np.tile(slopes * (shown | ~long_tailed[:, None]), (2, 1))
    if not (stopped := (straight[: len(slopes)] != slopes).any(axis=1)).any():
        return None
    margin = np.where(stopped, MARGIN * (high - low), NO_END)
    return Fence(low - margin, high + margin, straight, np.zeros_like(straight))


def _typical_sizes(X: Array) -> Floats:
    """The geometric mean of each column's values other than 0."""
    columns, sizes = X.indices[X.data != 0], np.abs(X.data[X.data != 0])
    sums, counts = (np.bincount(columns, weight, X.shape[1]) for weight in (np.log(sizes), None))
    return np.asarray(np.exp(sums / counts.clip(1)))
