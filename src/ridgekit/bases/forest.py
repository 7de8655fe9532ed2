"""Fitted decision trees as a feature map, evaluated with NumPy alone.

No tree is walked. A split whose threshold a row exceeds rules out the leaves on its left, and the row ends in
the first leaf that is left (Lucchese et al., QuickScorer, 2015). With a bit for each leaf, all of one
column's splits in many trees are one row of a table.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ridgekit.bases.feature_maps import leading_columns
from ridgekit.linalg.backend import Array, Floats, Indices, like, to_numpy
from ridgekit.linalg.memory import slices
from ridgekit.linalg.threads import parallel_map

MOST_LEAVES = 64
TINY = 1e-300  # makes the contrast of two zeros 0
# Splits and rows at a time, so that a table and its masks stay in the cache.
SPLITS_AT_ONCE, ROWS_AT_ONCE, MASKS_AT_ONCE = 4096, 4096, 500_000


@dataclass(frozen=True)
class Projection:
    """A few numbers from the encoded columns of one category or text, such as its level's mean target."""

    start: int
    matrix: Floats

    def __call__(self, X: Array) -> Floats:
        return np.asarray(X[:, self.start : self.start + len(self.matrix)] @ self.matrix)


@dataclass(frozen=True)
class TreeInputs:
    """The leading encoded columns, the contrast (a − b) / (|a| + |b|) of each pair, and the projections."""

    columns: int
    pairs: Indices
    projections: tuple[Projection, ...]

    def __call__(self, X: Array) -> Floats:
        dense = np.asarray(leading_columns(X, self.columns), np.float64)
        first, second = dense[:, self.pairs[:, 0]], dense[:, self.pairs[:, 1]]
        contrasts = (first - second) / (np.abs(first) + np.abs(second) + TINY)
        return np.hstack([dense, contrasts, *(project(X) for project in self.projections)])


@dataclass(frozen=True)
class Forest:
    """A feature for each output: the sum of its trees. Arrays run through the trees in order."""

    inputs: TreeInputs
    size: int
    outputs: Indices  # of each tree
    split_counts: Indices  # of each tree, at least 1
    columns: Indices  # among the inputs
    thresholds: Floats  # a row goes right if it lies above
    children: Indices  # (splits, 2): a later split of the tree, or −1 less the number of one of its leaves
    values: Floats  # of the leaves

    def __call__(self, X: Array) -> Array:
        rows, tables = to_numpy(X), self._tables
        parts = slices(max(rows.shape[0], 1), ROWS_AT_ONCE)
        return like(np.concatenate(parallel_map(lambda part: tables(self.inputs(rows[part])), parts)), X)

    def __getstate__(self) -> dict[str, Any]:
        # The tables are large, and quick to make again.
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    @cached_property
    def _tables(self) -> "_Tables":
        return _Tables(self)


class _Tables:
    """A slot is a column with one of its thresholds, or with none. A row is in the last that it exceeds."""

    def __init__(self, forest: Forest) -> None:
        self._size, (self._used, columns) = forest.size, np.unique(forest.columns, return_inverse=True)
        self._thresholds = [np.unique(forest.thresholds[columns == one]) for one in range(len(self._used))]
        self._starts = np.cumsum([0, *(len(thresholds) + 1 for thresholds in self._thresholds)])
        slots = np.empty(len(columns), np.intp)
        for column, thresholds in enumerate(self._thresholds):
            mine = columns == column
            slots[mine] = self._starts[column] + 1 + np.searchsorted(thresholds, forest.thresholds[mine])
        trees = np.repeat(np.arange(len(forest.outputs)), forest.split_counts)
        masks, values = _masks_and_values(forest, trees)
        # A batch holds whole trees of one output.
        batches = (np.cumsum(forest.split_counts) // SPLITS_AT_ONCE * self._size + forest.outputs)[trees]
        self._batches = []
        for mine in np.split(np.arange(len(trees)), np.flatnonzero(np.diff(batches)) + 1):
            first, last = trees[mine[[0, -1]]]
            leaves = values[first : last + 1, : forest.split_counts[first : last + 1].max() + 1]
            batch = _Batch(self._starts, columns[mine], slots[mine], trees[mine] - first, masks[mine], leaves)
            self._batches.append((forest.outputs[first], batch))

    def __call__(self, inputs: Floats) -> Floats:
        slots = np.empty((len(self._used), len(inputs)), np.intp)
        for row, column, thresholds in zip(slots, self._used, self._thresholds):
            row[:] = thresholds.searchsorted(inputs[:, column])
        slots += self._starts[:-1, None]
        sums = np.zeros((len(inputs), self._size))
        for output, batch in self._batches:
            sums[:, output] += batch(slots)
        return sums


class _Batch:
    def __init__(
        self, starts: Indices, columns: Indices, slots: Indices, trees: Indices, masks: Array, values: Floats
    ) -> None:
        self._columns, self._values = np.unique(columns), values.ravel()
        # One less, as the count of bits up to the lowest one starts at 1.
        self._offsets = np.arange(len(values)) * values.shape[1] - 1
        own, dtype = np.union1d(slots, starts[self._columns]), np.min_scalar_type(2 ** values.shape[1] - 1)
        self._rows = (own.searchsorted(np.arange(starts[-1]), "right") - 1).astype(np.int16)
        self._table = ~np.zeros((len(own), len(values)), dtype)
        np.bitwise_and.at(self._table, (self._rows[slots], trees), masks.astype(dtype))
        for rows in np.split(self._table, self._rows[starts[self._columns[1:]]]):
            np.bitwise_and.accumulate(rows, out=rows)

    def __call__(self, slots: Indices) -> Floats:
        rows, sums = self._rows.take(slots[self._columns]), np.empty(slots.shape[1])
        for part in slices(len(sums), MASKS_AT_ONCE // (len(rows) * self._table[0].nbytes) + 1):
            left = np.bitwise_and.reduce(self._table.take(rows[:, part], axis=0))
            sums[part] = self._values.take(np.bitwise_count(left ^ (left - 1)) + self._offsets).sum(axis=1)
        return sums


def _masks_and_values(forest: Forest, trees: Indices) -> tuple[Array, Floats]:
    """For each split, the leaves that it does not rule out. And each tree's leaves from left to right."""
    counts, children = forest.split_counts.astype(np.intp), forest.children.astype(np.intp)
    if not 0 < counts.min() <= counts.max() < MOST_LEAVES:
        raise ValueError("a tree has too many or too few leaves")
    firsts, is_leaf = np.cumsum(counts) - counts, children < 0
    below = firsts[trees, None] + children.clip(0)
    by_number = [firsts[counts > number] + number for number in range(counts.max())]
    sizes, lefts = np.ones_like(children), np.zeros_like(children)  # in leaves, on each side of a split
    for splits in reversed(by_number):
        sizes[splits] = np.where(is_leaf[splits], 1, sizes[below[splits]].sum(axis=-1))
    for splits in by_number:
        lefts[splits, 1] = lefts[splits, 0] + sizes[splits, 0]
        lefts[below[splits][~is_leaf[splits]], 0] = lefts[splits][~is_leaf[splits]]
    owners, values = trees[np.nonzero(is_leaf)[0]], np.zeros((len(counts), counts.max() + 1))
    values[owners, lefts[is_leaf]] = forest.values[firsts[owners] + owners + ~children[is_leaf]]
    return ~(((1 << sizes[:, 0]) - 1) << lefts[:, 0]), values
