"""Where targets have gaps in different rows, each keeps every row that it has a value in."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.hashing import Hashes, scramble
from ridgekit.data.ranges import Ranges
from ridgekit.data.source import Block, MemorySource, Result, Source, with_targets
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Indices, to_numpy
from ridgekit.linalg.memory import block_rows


def by_pattern(dataset: Dataset) -> Iterator[tuple[Indices, Dataset]]:
    """The targets that have the same rows, each with a dataset of those rows."""
    counts, hashes = dataset.source.reduce(_presence, add, block_rows(dataset.target.count))
    patterns = defaultdict(list)
    for place, (label, count, pattern) in enumerate(zip(dataset.target.labels, counts, hashes)):
        if count < 2:
            raise RidgekitError(f"the target {label!r} has {count} value(s); checking a model takes two")
        patterns[int(count), pattern].append(place)
    return (
        (np.array(places), _of_targets(dataset, places, count)) for (count, _), places in patterns.items()
    )


def present(targets: Indices, block: Block) -> Block:
    """Those targets, in the rows that have them. They must have the same gaps."""
    return with_targets(targets, block[_rows_with(block, targets[0])])


def _rows_with(block: Block, target: int) -> Indices:
    return np.flatnonzero(~np.isnan(to_numpy(block.y[:, target])))


def _presence(block: Block) -> Hashes:
    """For each target, the count of its rows and a hash of which they are."""
    has = (~np.isnan(to_numpy(block.y))).astype(np.uint64)
    return np.stack([has.sum(axis=0), scramble(block.positions) @ has])


def _of_targets(dataset: Dataset, places: list[int], count: int) -> Dataset:
    targets = np.array(places)
    dataset = replace(dataset, target=dataset.target.only(places), has_target_gaps=False)
    if not dataset.in_memory:
        return replace(dataset, source=_PresentRows(dataset.source, targets, count))
    block = dataset.source.resident.block
    rows, kept = (
        _rows_with(block, places[0]),
        np.ones(len(block), bool) if dataset.kept is None else dataset.kept,
    )
    return replace(
        dataset,
        source=MemorySource(replace(with_targets(targets, block[rows]), place=0)),
        kept=np.bincount(np.flatnonzero(kept)[rows], minlength=len(kept)) > 0,
        times=None if dataset.times is None else dataset.times[rows],
    )


@dataclass(frozen=True)
class _PresentRows:
    """A stream's rows that have some targets. They keep their places in the whole."""

    source: Source
    targets: Indices
    count: int
    change: Callable[[Block], Block] | None = None

    @cached_property
    def resident(self) -> MemorySource:
        block = _selected(self.targets, self.change, self.source.resident.block)
        if len(block) < 2:
            raise RidgekitError("a target has values in too few rows for a stream; fit it by itself")
        return MemorySource(block)

    def reduce(
        self, summarise: Callable[[Block], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        select = partial(_selected, self.targets, self.change)
        results: list[Result] = self.source.reduce(
            partial(_summaries, select, summarise), partial(_merged, merge), rows
        )
        return results[0]

    def ranges(self, columns: Indices) -> Ranges:
        return self.reduce(lambda block: Ranges.of(block.X, columns), Ranges.merge, block_rows(len(columns)))

    def changed(self, change: Callable[[Block], Block]) -> "_PresentRows":
        return replace(self, change=change if self.change is None else partial(_after, self.change, change))


def _selected(targets: Indices, change: Callable[[Block], Block] | None, block: Block) -> Block:
    return present(targets, block) if change is None else change(present(targets, block))


def _after(first: Callable[[Block], Block], then: Callable[[Block], Block], block: Block) -> Block:
    return then(first(block))


def _summaries(
    select: Callable[[Block], Block], summarise: Callable[[Block], Result], block: Block
) -> list[Result]:
    return [summarise(some)] if len(some := select(block)) else []


def _merged(
    merge: Callable[[Result, Result], Result], ours: list[Result], theirs: list[Result]
) -> list[Result]:
    return [merge(*ours, *theirs)] if ours and theirs else ours + theirs
