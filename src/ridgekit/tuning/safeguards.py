"""What keeps the default's predictions sensible away from the training rows."""

from dataclasses import replace

import numpy as np

from ridgekit.diagnostics.edge_slopes import fitted_fence
from ridgekit.diagnostics.sparse_edges import sparse_fence
from ridgekit.linalg.backend import to_numpy
from ridgekit.losses.links import Link
from ridgekit.tuning.candidate import CandidateFit
from ridgekit.tuning.monotone import keeping_directions
from ridgekit.tuning.selection import Selection
from ridgekit.tuning.training import Training

# A target that stayed far above 0 in training may still come down to this share of its median.
LOWEST_SHARE = 0.05
FEWEST_ROWS = 10  # that can tell anything about their edges


def fenced(training: Training, selection: Selection, straight: CandidateFit) -> Selection:
    """Curves cannot be trusted far from the training rows, nor can a slope that a few rows decided."""
    slopes = straight.member.solution.coef[: training.columns.count]
    scoring = training.scoring
    if selection.has_logits and (calibration := selection.fits[0].member.calibration):
        slopes = np.dot(slopes, calibration.matrix)
        scoring = replace(scoring, loss=training.logistic.loss)
    fence = keeping_directions(
        training, fitted_fence(scoring, selection.predictor, slopes, selection.held_out)
    )
    if not selection.shares[1:].any() and (fence.straight == np.tile(slopes, (2, 1))).all():
        return selection
    return replace(selection, predictor=replace(selection.predictor, fence=fence))


def fenced_line(training: Training, line: Selection) -> Selection:
    """For a table that the default fits by a line alone."""
    if training.some_rows is not None or training.rows < FEWEST_ROWS:
        return line
    if not training.dataset.is_sparse_matrix:
        return fenced(training, line, line.fits[0])
    fence = sparse_fence(training.scoring, line.predictor, line.held_out)
    return replace(line, predictor=replace(line.predictor, fence=fence))


def kept_positive(training: Training, selection: Selection) -> Selection:
    """A target without negative values gets no negative predictions, and one without zeros no zeros."""
    target, y = training.dataset.target, to_numpy(training.block.y)
    free = target.classes is not None or target.offset is not None or training.loss.link is not Link.IDENTITY
    if free or (y.min(axis=0) < 0).all() or not training.settings.fit_intercept:
        return selection
    low = training.dataset.target_range.low
    floor = np.where(low < 0, -np.inf, np.minimum(low, LOWEST_SHARE * np.median(y, axis=0)))
    predictor = replace(selection.predictor, floor=floor)
    return replace(selection, predictor=predictor, held_out=np.maximum(selection.held_out, floor))
