"""A row that alone has its level is held out as a new level, which says nothing of the known ones.

Most such rows weigh little. One that holds much of a table's weight or exposure would choose α by luck.
"""

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.linalg.backend import Mask, to_numpy

HEAVY_SHARE, FEWEST_ROWS = 0.1, 15


def heavy_lone_rows(dataset: Dataset) -> Mask | None:
    """None if there is no such row."""
    encoding = dataset.encoding
    if not (dataset.in_memory and encoding.categories) or dataset.source.count < FEWEST_ROWS:
        return None
    block = dataset.source.resident.block
    weights = to_numpy(block.weights)
    if dataset.target.offset and dataset.target.offset.is_exposure and block.offset is not None:
        weights = weights * np.exp(to_numpy(block.offset)).ravel()
    if not (heavy := weights > HEAVY_SHARE * weights.sum()).any():
        return None
    levels = to_numpy(block.X[:, encoding.level_starts[0] : encoding.level_starts[-1]])
    lone = heavy & (levels @ (1.0 * (np.ravel(levels.sum(axis=0)) == 1)) > 0)
    return lone if lone.any() else None
