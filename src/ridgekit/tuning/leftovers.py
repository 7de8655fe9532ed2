"""The rows that a fit keeps for the work it defers: intervals, and what the summary and the report show."""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.source import Block, sample_rows
from ridgekit.linalg.backend import Array, Floats, Indices, is_sparse, to_numpy

MOST_NUMBERS = 500_000
FEWEST_ROWS, MOST_ROWS = 300, 5000


@dataclass(frozen=True)
class Leftovers:
    """Copies, on the host, so that they outlast whatever the user does to the input."""

    X: Array
    y: Floats
    weight: Floats
    predicted: Floats  # held out: on the target's scale, or logits
    rows: Indices  # counted among the rows offered

    @classmethod
    def of(cls, block: Block, predicted: Floats, offered: Indices | None, seed: int) -> "Leftovers":
        """`predicted` has a row for each of the block's, with NaN for those never held out."""
        X, untested = block.X, np.isnan(predicted[:, 0])
        width = (X.nnz // len(block) if is_sparse(X) else X.shape[1]) + predicted.shape[1]
        count = min(max(MOST_NUMBERS // width, FEWEST_ROWS), MOST_ROWS)
        tested = np.flatnonzero(~untested) if untested.any() else None
        rows = sample_rows(len(block) if tested is None else len(tested), count, seed)
        rows = rows if tested is None else tested[rows]
        kept = block[rows]
        places = kept.positions if offered is None else offered[kept.positions]
        return cls(
            to_numpy(kept.X),
            to_numpy(kept.y).astype(np.float64),
            to_numpy(kept.weights),
            predicted[rows],
            places,
        )
