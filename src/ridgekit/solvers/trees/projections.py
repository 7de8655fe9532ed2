"""What trees are shown of categories and text, whose levels and terms are too many to split on one by one."""

import numpy as np

from ridgekit.bases.forest import Projection, TreeInputs
from ridgekit.data.encoding import Encoding, Span
from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Array, Floats, Indices, scipy_module

FEWEST_LEVELS = 10
# A level's mean target is shrunk as if this many rows had the overall mean.
PRIOR_ROWS = 5.0
TOPICS, TOPIC_ROWS = 16, 20_000


class Projector:
    """A text gets its leading singular directions. A level gets its share of the rows, and its mean target.

    So does each term of a text, which then has the weighted sum of its terms'.
    """

    def __init__(self, encoding: Encoding, block: Block, seed: int) -> None:
        """`block` is on the host."""
        self._block, self._dense = block, encoding.dense_size
        self._spans = [
            Span(int(start), int(start) + category.size, is_text=False)
            for start, category in zip(encoding.level_starts, encoding.categories)
            if category.size >= FEWEST_LEVELS and not category.sparse
        ] + encoding.sparse_spans
        self._columns = [block.X[:, span.start : span.stop] for span in self._spans]
        self._fixed = tuple(
            Projection(span.start, _directions(columns[:: len(block) // TOPIC_ROWS + 1], seed))
            for span, columns in zip(self._spans, self._columns)
            if span.is_text
        ) + tuple(
            Projection(int(start), order)
            for start, category in zip(encoding.level_starts, encoding.categories)
            if (order := _numeric_order(category.levels)) is not None
        )

    def learnt(self, weights: Floats) -> TreeInputs:
        """From the rows with a weight above 0."""
        return TreeInputs(self._dense, (*self._fixed, *self._statistics(weights)))

    def cross_fitted(self, weights: Floats, folds: Indices) -> Floats:
        """The inputs of every row. Those that are trained on get their statistics from the other `folds`."""
        inputs = self.learnt(weights)(self._block.X)
        for fold in np.unique(folds[weights > 0]) if self._spans else ():
            rows = np.flatnonzero((folds == fold) & (weights > 0))
            learnt = self._statistics(weights * (folds != fold))
            values = np.hstack([columns[rows] @ one.matrix for columns, one in zip(self._columns, learnt)])
            inputs[rows, -values.shape[1] :] = values
        return inputs

    def _statistics(self, weights: Floats) -> list[Projection]:
        total, y = weights.sum() or 1.0, self._block.y
        prior = PRIOR_ROWS * total / (int(np.count_nonzero(weights)) or 1)
        weighted = np.column_stack([weights, weights[:, None] * (y - weights @ y / total)])
        sums = (np.asarray(columns.T @ weighted) for columns in self._columns)
        return [
            Projection(span.start, np.hstack([one[:, :1] / total, one[:, 1:] / (one[:, :1] + prior)]))
            for span, one in zip(self._spans, sums)
        ]


def _directions(columns: Array, seed: int) -> Floats:
    if min(columns.shape) <= 2 * TOPICS:
        return np.linalg.svd(columns.toarray(), full_matrices=False)[2][:TOPICS].T
    directions: Floats = scipy_module("sparse.linalg").svds(columns, TOPICS, tol=1e-2, rng=seed)[2].T
    return directions


def _numeric_order(levels: tuple[str, ...]) -> Floats | None:
    """Levels that are all whole numbers may be ratings, or codes that were given out in some order."""
    if len(levels) < 4 or not all(level.isdecimal() for level in levels):
        return None
    return np.arange(1.0, len(levels) + 1)[
        np.argsort(np.argsort([level.rjust(30, "0") for level in levels])), None
    ]
