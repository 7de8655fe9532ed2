"""Fitted decision trees as a feature map, evaluated with NumPy alone.

No tree is walked. A split whose threshold a row exceeds rules out the leaves on its left, and the row ends in
the first leaf that is left (Lucchese et al., QuickScorer, 2015). With a bit for each leaf, all of one
column's splits in many trees are one row of a table.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ridgekit.bases.feature_maps import leading_columns
from ridgekit.linalg.backend import Array, Floats, Indices, dense_if_small, join, like, to_numpy
from ridgekit.linalg.memory import slices
from ridgekit.linalg.threads import parallel_map, thread_count

MOST_LEAVES = 64
TINY = 1e-300  # makes the contrast of two zeros 0
# Splits, rows and bytes of masks at a time, so that a table and its masks stay in the cache.
SPLITS_AT_ONCE, ROWS_AT_ONCE, MASKS_AT_ONCE = 4096, 16_384, 1_500_000
# With fewer rows, looking for patterns costs more than it saves.
PATTERN_ROWS = 500
# A call to NumPy takes as long as so many.
COMPARISONS_PER_CALL = 1000


@dataclass(frozen=True)
class Projection:
    """A few numbers from the encoded columns of one category or text, such as its level's mean target."""

    start: int
    matrix: Floats

    def __call__(self, X: Array) -> Floats:
        return np.asarray(X[:, self.start : self.start + len(self.matrix)] @ self.matrix)


@dataclass(frozen=True)
class TreeInputs:
    """The leading encoded columns, the projections, and before those the contrast of each pair of the two.

    A contrast is (a − b) / (|a| + |b|).
    """

    columns: int
    pairs: Indices
    projections: tuple[Projection, ...]

    def __call__(self, X: Array) -> Floats:
        dense = np.asarray(leading_columns(X, self.columns), np.float64)
        plain = np.hstack([dense, *(project(X) for project in self.projections)])
        first, second = plain[:, self.pairs[:, 0]], plain[:, self.pairs[:, 1]]
        contrasts = (first - second) / (np.abs(first) + np.abs(second) + TINY)
        return np.hstack([dense, contrasts, plain[:, self.columns :]])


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
        rows, tables = dense_if_small(to_numpy(X)), self._tables
        parts = [slice(None)]
        if (count := rows.shape[0]) > ROWS_AT_ONCE // 8:
            parts = slices(count, min(-(-count // thread_count()), ROWS_AT_ONCE))
        return like(join(parallel_map(lambda part: tables(self.inputs(rows[part])), parts)), X)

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
        thresholds = [np.unique(forest.thresholds[columns == one]) for one in range(len(self._used))]
        self._starts = np.cumsum([0, *(len(own) + 1 for own in thresholds)])
        self._lows = np.concatenate([[-np.inf, *own] for own in thresholds])
        self._inputs = self._used.repeat(np.diff(self._starts))
        slots = np.empty(len(columns), np.intp)
        for column, own in enumerate(thresholds):
            mine = columns == column
            slots[mine] = self._starts[column] + 1 + np.searchsorted(own, forest.thresholds[mine])
        trees = np.repeat(np.arange(len(forest.outputs)), forest.split_counts)
        masks, values = _masks_and_values(forest, trees)
        # A batch holds whole trees of one output, whose masks take as many bytes.
        kinds = (np.searchsorted([8, 16, 32], forest.split_counts, "right") * self._size + forest.outputs)[
            trees
        ]
        self._batches = []
        for kind in np.unique(kinds):
            splits = np.flatnonzero(kinds == kind)
            cuts = np.searchsorted(trees[splits], trees[splits[SPLITS_AT_ONCE::SPLITS_AT_ONCE]])
            for mine in filter(len, np.split(splits, cuts)):
                own, numbers = np.unique(trees[mine], return_inverse=True)
                leaves = values[own, : forest.split_counts[own].max() + 1]
                self._batches.append(
                    (kind % self._size, _Batch(self._starts, slots[mine], numbers, masks[mine], leaves))
                )

    def __call__(self, inputs: Floats) -> Floats:
        slots, sums = self._slots(inputs), np.zeros((len(inputs), self._size))
        patterns = _Patterns(slots) if len(inputs) >= PATTERN_ROWS else None
        for output, batch in self._batches:
            sums[:, output] += batch(slots, patterns)
        return sums

    def _slots(self, inputs: Floats) -> Indices:
        """As (columns, rows)."""
        firsts = self._starts[:-1]
        if len(inputs) * len(self._lows) <= COMPARISONS_PER_CALL * len(firsts):
            exceeded = np.add.reduceat(inputs.take(self._inputs, axis=1) > self._lows, firsts, 1, np.intp)
            return np.asarray(exceeded - 1 + firsts).T
        slots = np.empty((len(firsts), len(inputs)), np.intp)
        for row, column, (start, stop) in zip(slots, self._used, pairwise(self._starts)):
            row[:] = start + self._lows[start + 1 : stop].searchsorted(inputs[:, column])
        return slots


class _Patterns:
    """Columns in groups, in each of which the rows show few patterns of slots, as a category's levels do.

    A pattern's masks are then combined once, and not for each of its rows.
    """

    def __init__(self, slots: Indices) -> None:
        count, lowest = slots.shape[1], slots.min(axis=1)
        widths = slots.max(axis=1) - lowest + 1
        self.groups: list[Indices] = []  # the slots of each, as (columns, patterns)
        codes: list[Indices] = []
        for column in np.argsort(widths, kind="stable"):
            own, width = slots[column] - lowest[column], widths[column]
            if codes and (last := self.groups[-1]).shape[1] * width <= 8 * count:
                seen = np.zeros(last.shape[1] * width, bool)
                seen[pairs := codes[-1] * width + own] = True
                earlier, added = np.divmod(np.flatnonzero(seen), width)
                # A group of its own would cost a mask for each row.
                if len(added) * (len(last) + 1) - last.size < count:
                    self.groups[-1] = np.vstack([last[:, earlier], added + lowest[column]])
                    codes[-1] = (seen.cumsum() - 1).take(pairs)
                    continue
            self.groups.append(np.arange(width)[None] + lowest[column])
            codes.append(own)
        firsts = np.cumsum([0, *(group.shape[1] for group in self.groups[:-1])])
        self.of_rows = np.array(codes) + firsts[:, None]  # (groups, rows), numbered through all the groups


class _Batch:
    def __init__(self, starts: Indices, slots: Indices, trees: Indices, masks: Array, values: Floats) -> None:
        self._values, self._ones = values.ravel(), np.ones(len(values))
        # One less, as the count of bits up to the lowest one starts at 1.
        self._offsets = np.arange(len(values)) * values.shape[1] - 1
        own, dtype = np.union1d(slots, starts[:-1]), np.min_scalar_type(2 ** values.shape[1] - 1)
        self._rows = (own.searchsorted(np.arange(starts[-1]), "right") - 1).astype(np.int32)
        self._table = ~np.zeros((len(own), len(values)), dtype)
        np.bitwise_and.at(self._table, (self._rows[slots], trees), masks.astype(dtype))
        for rows in np.split(self._table, self._rows[starts[1:-1]]):
            np.bitwise_and.accumulate(rows, out=rows)

    def __call__(self, slots: Indices, patterns: _Patterns | None) -> Floats:
        if patterns is None:
            table, rows = self._table, self._rows.take(slots)
        else:
            groups = (_combined(self._table, self._rows.take(group)) for group in patterns.groups)
            table, rows = np.concatenate([left for group in groups for left in group]), patterns.of_rows
        sums = [
            self._values.take(np.bitwise_count(left ^ (left - 1)) + self._offsets) @ self._ones
            for left in _combined(table, rows)
        ]
        return np.asarray(join(sums))


def _combined(table: Array, rows: Array) -> Iterator[Array]:
    """The leaves that all the table's rows in each column of `rows` leave, for some columns at a time."""
    step = MASKS_AT_ONCE // (len(rows) * table[0].nbytes + 16 * table.shape[1]) + 1
    for start in range(0, max(rows.shape[1], 1), step):
        yield np.bitwise_and.reduce(table.take(rows[:, start : start + step], axis=0))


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
