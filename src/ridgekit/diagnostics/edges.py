"""What the rows at each column's edges say about the slope beyond them."""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.ranges import Ranges
from ridgekit.linalg.backend import Floats, Indices, Mask, add_to_diagonal

EDGE_SHARE, FEWEST_EDGE_ROWS, MOST_EDGE_ROWS = 0.1, 3, 30
MOST_COLUMNS, ROWS_IN_ALL = 200, 800
COMMON = 0.05  # of the columns
# The ridge on slopes per typical overshoot of their edge. It only decides what the rows leave open.
PRIOR_PRECISION = 0.1


@dataclass(frozen=True)
class Edges:
    """The outermost rows of some columns. Each lower edge has a place, and then each upper edge."""

    inner: Ranges  # where the edges begin
    rows: Indices  # that lie on any edge
    overshoot: Floats  # (rows, edges)
    spread: Floats  # of every column: the root of its sum of squares, were its outermost rows moved in

    @classmethod
    def of(cls, values: Floats, columns: Indices) -> "Edges":
        """`values` has a column for each of `columns`. Of very many, the longest-tailed are taken."""
        ordered, deviation = np.sort(values, axis=0), values.std(axis=0)
        low, high = ordered[0], ordered[-1]
        # An edge of tied rows begins at the next value.
        above, below = (
            np.where(values > low, values, np.inf).min(0),
            np.where(values < high, values, -np.inf).max(0),
        )
        usable = np.flatnonzero(above <= below)
        kept = np.sort(
            usable[np.argsort((low - high)[usable] / deviation[usable], kind="stable")[:MOST_COLUMNS]]
        )
        depth = min(EDGE_SHARE * len(values), MOST_EDGE_ROWS, ROWS_IN_ALL / (2 * max(len(kept), 1)))
        depth = min(max(int(depth), FEWEST_EDGE_ROWS), (len(values) - 1) // 2)
        starts = np.clip(ordered[[depth, -1 - depth]][:, kept], above[kept], below[kept])
        overshoot = Ranges(kept, *starts).overshoot(values)
        # Tied rows are many, so each edge is heard through its outermost few.
        outermost = np.argsort(-np.abs(overshoot), axis=0, kind="stable")[:depth]
        rows = np.unique(outermost)
        few = min(FEWEST_EDGE_ROWS - 1, depth)
        spread = values.clip(ordered[few], ordered[-1 - few]).std(axis=0) * np.sqrt(len(values))
        return cls(Ranges(columns[kept], *starts), rows, overshoot[rows], spread)

    def places(self, columns: Indices) -> Indices:
        """Of the edges, among the lower and then the upper sides of all `columns`."""
        lower = np.searchsorted(columns, self.inner.columns)
        return np.concatenate([lower, len(columns) + lower])

    @property
    def long_tailed(self) -> Mask:
        """Whether the edge alone is wider than all that lies between the edges."""
        return np.asarray(np.abs(self.overshoot).max(axis=0) > np.tile(self.inner.high - self.inner.low, 2))

    @property
    def tails_are_common(self) -> bool:
        """Of a table with more columns than are judged. Each has too few rows to rule out such a tail."""
        columns, long = len(self.spread), self.long_tailed.reshape(2, -1).any(axis=0).sum()
        return bool(columns > MOST_COLUMNS and long > min(COMMON * columns, MOST_COLUMNS / 2))

    @property
    def shared_reach(self) -> Floats:
        """How far out each edge still has a few rows, and not just one."""
        return np.asarray(np.sort(np.abs(self.overshoot), axis=0)[-min(FEWEST_EDGE_ROWS, len(self.rows))])

    def slopes(self, rises: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """The (edges, targets) slopes that explain the rows' `rises`, and their standard errors.

        `noise` is the least that the rows are taken to have. The slopes are fitted together,
        since correlated columns have the same rows on their edges.
        """
        typical = np.sqrt(
            (self.overshoot**2).sum(axis=0) / np.count_nonzero(self.overshoot, axis=0).clip(1)
        ).clip(1e-150)
        scaled = self.overshoot / typical
        inverse = np.linalg.inv(add_to_diagonal(scaled.T @ scaled, PRIOR_PRECISION))
        slopes = inverse @ (scaled.T @ rises)
        freedom = max(len(rises) - len(slopes), 1)
        noise = np.maximum(noise, np.sqrt(((rises - scaled @ slopes) ** 2).sum(axis=0) / freedom))
        errors = np.sqrt(inverse.diagonal())[:, None] * noise
        return slopes / typical[:, None], errors / typical[:, None]
