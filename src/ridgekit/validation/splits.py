"""Which rows are held out from which fits.

Held-out predictions always have the shape (partitions, rows, targets), with NaN for a row that a partition
does not test.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

import numpy as np

from ridgekit.data.hashing import scramble
from ridgekit.data.sources.source import Block
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Indices, Mask, double, to_numpy

# Past this many folds, correcting the residuals of one fit is cheaper than a decomposition per fold.
MOST_FOLDS = 100
UNIT_FOLDS = 3


@dataclass(frozen=True)
class LeaveOut:
    """Each row in turn, or each unit of rows, is predicted from all the others."""

    units: Indices | None = None  # each row's unit, numbered from 0
    name: str = "leave-one-out"
    cautious: bool = False  # whether a search may pass over an α that looks good by luck
    notices: tuple[str, ...] = ()
    shuffled: ClassVar[bool] = True  # as for folds: the rows' order plays no part

    @cached_property
    def by_size(self) -> list[Indices]:
        """The rows of the units, as one (units, size) array for each size."""
        assert self.units is not None
        sizes = np.bincount(self.units)[self.units]
        order = np.lexsort((self.units, sizes))
        runs = np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1)
        return [run.reshape(-1, sizes[run[0]]) for run in runs]


@dataclass(frozen=True)
class Partition:
    """Rows cut into cells, and splits that each train on some cells and test others."""

    cells: Callable[[Block], Indices]
    train: Floats  # (splits, cells): how many times the cell counts
    tested_by: Indices  # for each cell, the split that tests it, or −1

    @classmethod
    def k_fold(cls, cells: Callable[[Block], Indices], folds: int, tested: int | None = None) -> "Partition":
        """Each of the first `tested` folds is predicted from all the other folds."""
        tested, numbers = tested or folds, np.arange(folds)
        return cls(cells, 1 - np.eye(tested, folds), np.where(numbers < tested, numbers, -1))

    def splits(self, block: Block) -> Iterator[tuple[Floats, Mask]]:
        """For each split, how many times each row is trained on, and whether it is tested."""
        cells = self.cells(block)
        tested_by = self.tested_by[cells]
        for split, counts in enumerate(self.train):
            yield counts[cells], tested_by == split

    @property
    def complementary(self) -> bool:
        """Whether every split trains once on exactly the rows that it does not test."""
        return bool((self.train == (self.tested_by != np.arange(len(self.train))[:, None])).all())


@dataclass(frozen=True)
class Folds:
    partitions: tuple[Partition, ...]
    name: str
    shuffled: bool = False  # whether rows, or the `units` of them, were dealt out at random
    units: Indices | None = None  # of the resident rows
    positions: Indices | None = None  # of those rows, if they are a stream's
    notices: tuple[str, ...] = ()


Validation: TypeAlias = LeaveOut | Folds


def units_of(validation: Validation, block: Block) -> Indices | None:
    """Of some of the resident rows."""
    if validation.units is None:
        return None
    known = validation.positions if isinstance(validation, Folds) else None
    return validation.units[block.positions if known is None else np.searchsorted(known, block.positions)]


@dataclass(frozen=True)
class Listed:
    """Cells given row by row."""

    labels: Indices

    def __call__(self, block: Block) -> Indices:
        place = block.place
        return self.labels[place : place + len(block)] if isinstance(place, int) else self.labels[place]


@dataclass(frozen=True)
class Dealt:
    """Shuffled folds of even size that need no list: each run of rows is dealt out from a random fold on."""

    folds: int
    seed: int

    def __call__(self, block: Block) -> Indices:
        if not isinstance(block.place, int):
            return self.of(block.place)
        first, skipped = divmod(block.place, self.folds)
        starts = self.of(np.arange(first, first + (skipped + len(block)) // self.folds + 1) * self.folds)
        labels = (starts[:, None] + np.arange(self.folds)).ravel()[skipped : skipped + len(block)]
        return labels - self.folds * (labels >= self.folds)

    def of(self, positions: Indices) -> Indices:
        starts = (scramble(positions // self.folds, self.seed) >> np.uint64(32)).astype(np.intp)
        return (starts + positions) % self.folds


@dataclass(frozen=True)
class HashedGroups:
    """Folds of whole groups, for rows that are not in memory."""

    folds: int
    seed: int

    def __call__(self, block: Block) -> Indices:
        assert block.group is not None
        return (scramble(block.group, self.seed) % np.uint64(self.folds)).astype(np.intp)


@dataclass(frozen=True)
class FirstFold:
    """Two cells: the first of some folds, and all the others."""

    folds: Callable[[Block], Indices]

    def __call__(self, block: Block) -> Indices:
        return np.minimum(self.folds(block), 1)


def _one_cell(block: Block) -> Indices:
    return np.zeros(len(block), dtype=np.intp)


TRAINING_ROWS = Folds(
    (Partition(_one_cell, np.ones((1, 1)), np.zeros(1, dtype=np.intp)),), "the training rows alone"
)
"""Where no row can be spared, the fit to all rows predicts those very rows."""


def stratified_folds(classes: Indices, folds: int, seed: int) -> Indices:
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    labels = np.empty(len(classes), dtype=np.intp)
    labels[shuffled[np.argsort(classes[shuffled], kind="stable")]] = np.arange(len(classes)) % folds
    return labels


def grouped_folds(units: Indices, folds: int, seed: int) -> Indices:
    """Whole units dealt back and forth from the largest down, which evens out the folds."""
    sizes = np.bincount(units)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    turn = np.arange(len(sizes)) % (2 * folds)
    labels = np.empty(len(sizes), dtype=np.intp)
    labels[shuffled[np.argsort(-sizes[shuffled], kind="stable")]] = np.minimum(turn, 2 * folds - 1 - turn)
    return labels[units]


def forward_folds(
    times: Floats, folds: int, units: Indices | None = None, seed: int = 0, kind: str = "groups"
) -> Folds:
    """Each stretch of time is predicted from all that came before it. Equal times stay together.

    With `units`, no row is predicted from its own unit's past.
    """
    edges = np.unique(np.quantile(times, np.arange(1, folds + 1) / (folds + 1), method="higher"))
    edges = edges[edges > times.min()]
    if not len(edges):
        edges = np.unique(times)[1:2]
    if not len(edges):
        raise RidgekitError("every row has the same time, so none can be predicted from earlier ones")
    labels, splits = np.searchsorted(edges, times, side="right"), len(edges)
    name = f"{splits} folds forward in time"
    if units is None or len(np.unique(units * (splits + 1) + labels)) == units.max() + 1:
        partition = Partition(Listed(labels), np.tri(splits, splits + 1), np.arange(splits + 1) - 1)
        return Folds((partition,), name)
    # A cell is a stretch of one fold of units. It is predicted from the earlier stretches of the other folds.
    cells, labels = np.unique(
        labels * UNIT_FOLDS + grouped_folds(units, UNIT_FOLDS, seed), return_inverse=True
    )
    stretch, fold = np.divmod(cells, UNIT_FOLDS)
    train = (stretch < stretch[:, None]) & (fold != fold[:, None])
    tested = train.any(axis=1)
    partition = Partition(Listed(labels), train[tested] * 1.0, np.where(tested, np.cumsum(tested) - 1, -1))
    return Folds((partition,), f"{name}, {kind} together")


def held_out_means(validation: Validation, block: Block) -> Floats:
    """The held-out predictions of a model that only knows the mean."""
    y, weights = double(to_numpy(block.y)), to_numpy(block.weights)
    if isinstance(validation, Folds):
        means = np.full((len(validation.partitions), *y.shape), np.nan)
        for layer, partition in zip(means, validation.partitions):
            for train, test in partition.splits(block):
                trained = train * weights if train.any() else weights
                layer[test] = trained @ y / trained.sum()
        return means
    sums, totals = weights[:, None] * y, weights
    if (units := validation.units) is not None:
        sums = np.column_stack([np.bincount(units, column) for column in sums.T])[units]
        totals = np.bincount(units, weights)[units]
    sums -= weights @ y
    sums /= (totals - weights.sum())[:, None]
    return np.asarray(sums[None])
