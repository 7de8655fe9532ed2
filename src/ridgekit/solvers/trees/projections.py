"""What trees are shown of categories and text, whose levels and terms are too many to split on one by one."""

import numpy as np

from ridgekit.bases.forest import Projection, TreeInputs
from ridgekit.data.encoding import Encoding, Span
from ridgekit.data.sources.source import Block
from ridgekit.data.terms import FEWEST_ROWS
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, scipy_module
from ridgekit.solvers.trees.contrasts import NO_PAIRS, close_pairs

FEWEST_LEVELS, MOST_DIGITS = 10, 30
PROBED_ROWS = 2000
# A level's mean target is shrunk as if this many rows had the overall mean.
PRIOR_ROWS = 5.0
TOPICS, TOPIC_ROWS = 16, 20_000
SUM_DECIMALS = 12


class Projector:
    """A text gets its leading singular directions. A level gets its share of the rows, and its mean target.

    So does each term of a text, which then has the weighted sum of its terms'. The mean of a few rows would
    give their targets away, and is left at 0.
    """

    def __init__(self, encoding: Encoding, block: Block, comparable: Mask, seed: int) -> None:
        """`block` is on the host. Of its dense columns, only the `comparable` ones enter contrasts."""
        self._block, self._dense = block, encoding.dense_size
        self._spans = [
            Span(int(start), int(start) + category.size, is_text=False)
            for start, category in zip(encoding.level_starts, encoding.categories)
            if category.size >= FEWEST_LEVELS and not category.sparse
        ] + encoding.sparse_spans
        self._columns = [block.X[:, span.start : span.stop] for span in self._spans]
        self._present = [1.0 * (columns != 0) for columns in self._columns]
        numbers = tuple(
            Projection(int(start), values)
            for start, category in zip(encoding.level_starts, encoding.categories)
            if (values := _as_numbers(category.levels)) is not None
        )
        probed = TreeInputs(self._dense, NO_PAIRS, numbers)(block.X[:: len(block) // PROBED_ROWS + 1])
        self._pairs = close_pairs(probed, np.pad(comparable, (0, len(numbers)), constant_values=True))
        self._fixed = numbers + tuple(
            Projection(span.start, _directions(columns[:: len(block) // TOPIC_ROWS + 1], seed))
            for span, columns in zip(self._spans, self._columns)
            if span.is_text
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
        if any(span.is_text for span in self._spans):
            # Sums over terms that are equal but for rounding have to be equal, or a tree would split them.
            sums = inputs[:, self._dense + len(self._pairs) :]
            digits, powers = np.frexp(sums)
            sums[:] = np.ldexp(digits.round(SUM_DECIMALS), powers)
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


def _as_numbers(levels: tuple[str, ...]) -> Floats | None:
    """Levels that are all whole numbers may be ratings, or codes that were given out in some order."""
    if len(levels) < 4 or not all(level.isdecimal() and len(level) <= MOST_DIGITS for level in levels):
        return None
    return np.array([[float(level)] for level in levels])
