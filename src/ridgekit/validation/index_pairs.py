"""From the (train, test) index pairs that a user lists, or a splitter gives, to a validation."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Indices, Mask
from ridgekit.validation.splits import MOST_FOLDS, Folds, LeaveOut, Listed, Partition, Validation


def from_pairs(pairs: Iterable[Any], kept: Mask, may_leave_out: bool) -> Validation:
    """For (train, test) indices into the rows offered, of which only the `kept` ones are used."""
    partitions: list[Partition] = []
    draft = _Draft(int(kept.sum()))
    for pair in pairs:
        train, test = _counts(pair, kept)
        if not test.any():
            continue
        if not train.any():
            raise RidgekitError("a split of `cv` has no rows to train on")
        if not draft.add(train, test > 0):
            partitions.append(draft.partition())
            draft = _Draft(len(train))
            draft.add(train, test > 0)
    if not draft.splits:
        raise RidgekitError("`cv` gave no split with rows to test; a generator can be used only once")
    name = f"{draft.splits + sum(len(partition.train) for partition in partitions)} given splits"
    if may_leave_out and not partitions and draft.splits > MOST_FOLDS and draft.is_leave_out():
        return LeaveOut(None if draft.splits == len(draft.tested_by) else draft.tested_by, name)
    return Folds((*partitions, draft.partition()), name)


def _counts(pair: Any, kept: Mask) -> tuple[Indices, Indices]:
    """How often each kept row is trained on, and tested."""
    try:
        sides = [np.asarray(side) for side in pair]
        plain = all(
            side.dtype.kind == "i" and 0 <= side.min(initial=0) <= side.max(initial=0) < len(kept)
            for side in sides
        )
        rows = sides if plain else [np.arange(len(kept))[side if side.size else slice(0)] for side in sides]
        train, test = (np.bincount(side, minlength=len(kept)) for side in rows)
    except (IndexError, TypeError, ValueError):
        raise RidgekitError(
            f"each split of `cv` must be a (train, test) pair of row numbers below {len(kept):,}"
        ) from None
    return (train, test) if kept.all() else (train[kept], test[kept])


class _Draft:
    """A partition that takes splits for as long as they test no row twice and its cells stay few."""

    def __init__(self, rows: int) -> None:
        self.splits = 0
        self.tested_by = np.full(rows, -1)
        self._cells = np.zeros(rows, dtype=np.intp)
        self._irregular: dict[int, Indices] = {}  # training counts, where not simply the untested rows

    def add(self, train: Indices, test: Mask) -> bool:
        if (self.tested_by[test] >= 0).any():
            return False
        keys = (self._cells * (train.max() + 1) + train) * 2 + test
        numbers = np.cumsum(np.bincount(keys) > 0) - 1
        if self.splits and numbers[-1] > 3 * (self.splits + 1):
            return False
        if (train == test).any() or train.max() > 1:
            self._irregular[self.splits] = train
        self._cells, self.tested_by[test] = numbers[keys], self.splits
        self.splits += 1
        return True

    def is_leave_out(self) -> bool:
        return not self._irregular and bool((self.tested_by >= 0).all())

    def partition(self) -> Partition:
        examples = np.empty(self._cells.max() + 1, dtype=np.intp)
        examples[self._cells] = np.arange(len(self._cells))
        tested_by = self.tested_by[examples]
        train = (tested_by != np.arange(self.splits)[:, None]).astype(np.float64)
        for split, counts in self._irregular.items():
            train[split] = counts[examples]
        return Partition(Listed(self._cells), train, tested_by)
