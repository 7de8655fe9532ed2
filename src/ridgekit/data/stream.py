"""A source whose rows are read and encoded anew on every pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ridgekit.data.arrays import is_finite
from ridgekit.data.parts import Part, Parts, cut
from ridgekit.data.rows import Coding, Rows
from ridgekit.data.source import Block, MemorySource, Result, joined
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Indices
from ridgekit.linalg.memory import slices

CHANGED = "the table changed between two passes; fit again once it is complete"


class SurpriseError(Exception):
    """A table that was taken to be complete has a gap, so it needs a survey after all."""


@dataclass(frozen=True)
class Reader:
    """From a part to its blocks. Small enough to send to workers."""

    coding: Coding
    starts: Indices | None  # each part's first row among those used; None if all are assumed complete
    rows_at_once: int
    changes: tuple[Callable[[Block], Block], ...] = ()

    def __call__(self, part: Part) -> Iterator[Block]:
        if self.starts is not None and part.number + 1 >= len(self.starts):
            raise RidgekitError(CHANGED)
        place = part.first_row if self.starts is None else int(self.starts[part.number])
        # Levels and classes can make a part hundreds of times larger, so it is encoded in pieces.
        pieces = slices(len(part.inputs.X), self.rows_at_once)
        for piece in pieces:
            inputs = cut(part.inputs, piece) if len(pieces) > 1 else part.inputs
            rows = Rows(inputs, self.coding.target.task, part.first_row + piece.start)
            if self.starts is None and (
                rows.kept is not None or not is_finite(rows.numbers(self.coding.encoding.numbers))
            ):
                raise SurpriseError
            if len(rows):
                block = rows.block(self.coding, place, checked=self.starts is None)
                yield reduce(lambda block, change: change(block), self.changes, block)
            place += len(rows)
        if self.starts is not None and place != self.starts[part.number + 1]:
            raise RidgekitError(CHANGED)


class StreamSource:
    def __init__(self, parts: Parts, reader: Reader, count: int, sampled: Indices) -> None:
        self._parts, self._reader, self.count, self._sampled = parts, reader, count, sampled
        self._resident: MemorySource | None = None

    @property
    def resident(self) -> MemorySource:
        if self._resident is None:
            self.reduce(len, max, rows=self.count)
        assert self._resident is not None
        return self._resident

    def reduce(
        self, summarise: Callable[[Block], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        # The first pass also picks up the sample.
        sampled = self._sampled if self._resident is None else self._sampled[:0]
        reduce_part = partial(_reduced, self._reader, sampled, summarise, merge, rows)
        results, sample = self._parts.fold(reduce_part, partial(_merged, merge))
        if sample:
            self._resident = MemorySource(joined(sample))
        result: Result = results[0]
        return result

    def changed(self, change: Callable[[Block], Block]) -> "StreamSource":
        reader = replace(self._reader, changes=(*self._reader.changes, change))
        return StreamSource(self._parts, reader, self.count, self._sampled)


Reduced = tuple[list[Any], list[Block]]
"""The result, unless the rows were all left out, and the sampled rows."""


def _reduced(
    reader: Reader, sampled: Indices, summarise: Callable[[Block], Any], merge: Any, rows: int, part: Part
) -> Reduced:
    def reduced(block: Block) -> Reduced:
        assert isinstance(block.place, int)
        first, last = np.searchsorted(sampled, [block.place, block.place + len(block)])
        sample = [block[sampled[first:last] - block.place]] if last > first else []
        return [MemorySource(block).reduce(summarise, merge, rows)], sample

    nothing: Reduced = ([], [])
    return reduce(partial(_merged, merge), map(reduced, reader(part)), nothing)


def _merged(merge: Callable[[Any, Any], Any], ours: Reduced, theirs: Reduced) -> Reduced:
    results = ours[0] + theirs[0]
    return [merge(*results)] if len(results) == 2 else results, ours[1] + theirs[1]
