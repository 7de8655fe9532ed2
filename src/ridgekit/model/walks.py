"""Walks from one encoded row to another, a user's column at a time, and what each step adds to the output."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgekit.linalg.backend import Array, Floats, Indices, Mask, dense, is_sparse
from ridgekit.linalg.memory import slices

NUMBERS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class WalkPoints:
    """Encoded rows, and the output at each."""

    X: Array
    output: Floats

    def __getitem__(self, rows: Indices | slice) -> "WalkPoints":
        return WalkPoints(self.X[rows], self.output[rows])

    def __len__(self) -> int:
        return len(self.output)


@dataclass(frozen=True)
class Walker:
    """Works with any function of encoded rows, by evaluating it on mixtures of two."""

    function: Callable[[Array], Floats]
    owners: Indices  # of the encoded columns
    columns: int

    def points(self, X: Array) -> WalkPoints:
        return WalkPoints(X, self.function(X))

    def mixed(self, starts: Array, ends: Array, moved: Mask) -> Array:
        """The `ends` in the columns that have `moved`, and the `starts` in the others."""
        if not is_sparse(starts):
            return np.where(moved[:, self.owners], ends, starts)
        parts = starts.copy(), ends.copy()
        for part, keeps in zip(parts, (False, True)):
            rows = np.repeat(np.arange(len(moved)), np.diff(part.indptr))
            part.data *= moved[rows, self.owners[part.indices]] == keeps
        return parts[0] + parts[1]

    def by_owner(self, X: Array, factors: Floats) -> Floats:
        """X·factors, summed apart for each user's column, as (rows, columns, the factors' columns)."""
        if is_sparse(X):
            rows, columns, values = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr)), X.indices, X.data
            cells, size = rows * self.columns + self.owners[columns], X.shape[0] * self.columns
            sums = [np.bincount(cells, values * one[columns], size) for one in factors.T]
            return np.stack(sums, axis=-1, dtype=np.float64).reshape(X.shape[0], self.columns, -1)
        order = np.argsort(self.owners, kind="stable")
        firsts = np.searchsorted(self.owners[order], np.arange(self.columns))
        return np.asarray(np.add.reduceat(X[:, order, None] * factors[order], firsts, axis=1))

    def steps(self, starts: WalkPoints, ends: WalkPoints, orders: Indices, wanted: Mask) -> Floats:
        """What each `wanted` column adds, as (walks, columns, outputs). Each walk has its own order."""
        differs = self.by_owner(abs(ends.X - starts.X), np.ones((len(self.owners), 1)))[:, :, 0] > 0
        # A column's stage counts the changes up to its own. Equal cells cost no evaluation.
        stages = np.empty(orders.shape, np.intp)
        np.put_along_axis(stages, orders, np.take_along_axis(differs, orders, 1).cumsum(axis=1), 1)
        every, last = np.arange(len(orders)), stages.max(axis=1)
        walks, columns = np.nonzero(wanted & differs)
        after, needed = stages[walks, columns], np.zeros((len(orders), self.columns + 1), dtype=bool)
        needed[walks, after] = needed[walks, after - 1] = True
        needed[:, 0] = needed[every, last] = False
        outputs = np.empty((*needed.shape, starts.output.shape[1]))
        outputs[:, 0], outputs[every, last] = starts.output, ends.output
        which, stage = np.nonzero(needed)
        for part in slices(len(which), max(NUMBERS_AT_ONCE // self.width(ends.X), 1)):
            some = which[part]
            moved = stages[some] <= stage[part, None]
            outputs[some, stage[part]] = self.function(self.mixed(starts.X[some], ends.X[some], moved))
        steps = np.zeros_like(outputs[:, 1:])
        steps[walks, columns] = outputs[walks, after] - outputs[walks, after - 1]
        return steps

    def width(self, X: Array) -> int:
        """The numbers that one row takes."""
        return int(max(X.nnz // max(X.shape[0], 1), self.columns) if is_sparse(X) else X.shape[1])


@dataclass(frozen=True)
class LinearWalker(Walker):
    """For the function outer(X·coef + intercept), whose steps need only running sums."""

    coef: Floats
    intercept: Floats
    outer: Callable[[Floats], Floats]

    def steps(self, starts: WalkPoints, ends: WalkPoints, orders: Indices, wanted: Mask) -> Floats:
        changes = np.take_along_axis(self.by_owner(ends.X - starts.X, self.coef), orders[:, :, None], 1)
        scores = (starts.X @ self.coef + self.intercept)[:, None] + changes.cumsum(axis=1)
        outputs = self.outer(scores.reshape(-1, scores.shape[2])).reshape(scores.shape)
        steps = np.diff(outputs, axis=1, prepend=starts.output[:, None]) * changes.any(axis=2, keepdims=True)
        return np.asarray(
            np.take_along_axis(steps, orders.argsort(axis=1)[:, :, None], 1) * wanted[:, :, None]
        )


def central_row(X: Array) -> Array:
    """Each encoded column's median. A level is there only if most rows have it."""
    if not is_sparse(X):
        return np.quantile(X, 0.5, axis=0, method="lower", keepdims=True)
    filled = np.flatnonzero(2 * (X != 0).sum(axis=0) > X.shape[0])
    values = central_row(dense(X[:, filled]))[0]
    return type(X)((values, filled, [0, len(filled)]), (1, X.shape[1]))
