"""The training rows' ranges."""

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.ranges import Ranges
from ridgekit.linalg.backend import is_sparse


def training_ranges(dataset: Dataset) -> Ranges | None:
    """None for a sparse matrix, where a value far from all others of its column is ordinary."""
    if is_sparse(dataset.source.resident.block.X) and not dataset.encoding.categories:
        return None
    return dataset.source.ranges(np.flatnonzero(dataset.encoding.measured)).padded()
