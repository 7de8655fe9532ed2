"""What trees are shown of categories and text, whose levels and terms are too many to split on one by one."""

import numpy as np

from ridgekit.bases.forest import Projection, TreeInputs
from ridgekit.data.encoding import Encoding, Span
from ridgekit.data.sources.source import Block
from ridgekit.data.terms import FEWEST_ROWS
from ridgekit.linalg.backend import Array, Floats, Indices, scipy_module

FEWEST_LEVELS = 10
# A level's mean target is shrunk as if this many rows had the overall mean.
PRIOR_ROWS = 5.0
TOPICS, TOPIC_ROWS = 16, 20_000


class Projector:
    """A text gets its leading singular directions. A level gets its share of the rows, and its mean target.

    So does each term of a text, which then has the weighted sum of its terms'. The mean of a few rows would
    give their targets away, and is left at 0.
    """

    def __init__(self, encoding: Encoding, block: Block, pairs: Indices, seed: int) -> None:
        """`block` is on the host."""
        self._pairs = pairs
        self._block, self._dense = block, encoding.dense_size
        self._spans = [
            Span(int(start), int(start) + category.size, is_text=False)
            for start, category in zip(encoding.level_starts, encoding.categories)
            if category.size >= FEWEST_LEVELS and not category.sparse
        ] + encoding.sparse_spans
        self._columns = [block.X[:, span.start : span.stop] for span in self._spans]
        self._present = [1.0 * (columns != 0) for columns in self._columns]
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
        return TreeInputs(self._dense, self._pairs, (*self._fixed, *self._statistics(weights)))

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
        total, trained = weights.sum() or 1.0, 1.0 * (weights > 0)
        prior = PRIOR_ROWS * total / (trained.sum() or 1)
        weighted, statistics = weights[:, None] * np.column_stack([trained, self._block.y]), []
        for span, columns, present in zip(self._spans, self._columns, self._present):
            sums = np.asarray(columns.T @ weighted)
            mass, shared = sums[:, :1], (present.T @ trained >= FEWEST_ROWS)[:, None]
            # Rare levels stay out of the centre too, or their sum would follow from the others'.
            centre = (sums[:, 1:] * shared).sum(axis=0) / ((mass * shared).sum() or 1.0)
            means = shared * (sums[:, 1:] - mass * centre) / (mass + prior)
            statistics.append(Projection(span.start, np.hstack([mass / total, means])))
        return statistics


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
