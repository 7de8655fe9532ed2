"""The training rows' ranges."""

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.ranges import Ranges
from ridgekit.linalg.backend import is_sparse
from ridgekit.linalg.memory import block_rows


def training_ranges(dataset: Dataset) -> Ranges | None:
    """None for a sparse matrix, where a value far from all others of its column is ordinary."""
    source, columns = dataset.source.resident, np.flatnonzero(dataset.encoding.measured)
    if is_sparse(source.block.X) and not dataset.encoding.categories:
        return None
    rows = 4 * block_rows(len(columns), least=32)
    return source.reduce(lambda block: Ranges.of(block.X, columns), Ranges.merge, rows).padded()
