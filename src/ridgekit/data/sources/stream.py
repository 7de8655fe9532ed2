"""A source whose rows are read and encoded anew on every pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from ridgekit.data.arrays import is_finite
from ridgekit.data.ranges import Ranges
from ridgekit.data.rows import Coding, Rows
from ridgekit.data.sources.parts import Part, Parts, cut
from ridgekit.data.sources.source import Block, MemorySource, Result, joined
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Indices, to_numpy
from ridgekit.linalg.memory import slices

EXTREME_ROWS, EXTREME_TARGETS = 8, 8
CHANGED = "the table changed between two passes; fit again once it is complete"


class LateGapError(Exception):
    """A table that was taken to be complete has a gap, so it needs a survey after all."""


@dataclass(frozen=True)
class PartEncoder:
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
                rows.kept is not None
                or rows.has_target_gaps
                or not is_finite(rows.numbers(self.coding.encoding.numbers))
            ):
                raise LateGapError
            if len(rows):
                block = rows.block(self.coding, place, checked=self.starts is None)
                if len(block := reduce(lambda block, change: change(block), self.changes, block)):
                    yield block
            place += len(rows)
        if self.starts is not None and place != self.starts[part.number + 1]:
            raise RidgekitError(CHANGED)


class StreamSource:
    def __init__(self, parts: Parts, encoder: PartEncoder, count: int, sampled: Indices) -> None:
        self._parts, self._encoder, self.count, self._sampled = parts, encoder, count, sampled
        self._seen: _FirstPass | None = None

    @cached_property
    def resident(self) -> MemorySource:
        sample = self._first_pass().sample
        if sum(map(len, sample)) < 2:
            raise RidgekitError("a target has values in too few rows for a stream; fit it by itself")
        resident = MemorySource(joined(sample))
        sample.clear()
        return resident

    @property
    def extremes(self) -> Block:
        """The rows with the highest and the lowest targets, which a sample would miss."""
        return self._first_pass().extremes

    def ranges(self, columns: Indices) -> Ranges:
        return self._first_pass().ranges

    def reduce(
        self, summarise: Callable[[Block], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        sampled = self._sampled if self._seen is None else None
        reduce_part = partial(_reduced, self._encoder, sampled, summarise, merge, rows)
        result: Result
        ((result, seen),) = self._parts.fold(reduce_part, partial(_merged, merge))
        self._seen = self._seen or seen
        return result

    def _first_pass(self) -> "_FirstPass":
        if self._seen is None:
            self.reduce(len, max, rows=self.count)
        assert self._seen is not None
        return self._seen

    def changed(self, change: Callable[[Block], Block], count: int | None = None) -> "StreamSource":
        """`count` is the number of rows left, if the change drops some. Those keep their places."""
        encoder = replace(self._encoder, changes=(*self._encoder.changes, change))
        return StreamSource(self._parts, encoder, count or self.count, self._sampled)


@dataclass(frozen=True)
class _FirstPass:
    """What the first pass picks up on its way."""

    sample: list[Block]
    ranges: Ranges
    extremes: Block

    @classmethod
    def of(cls, block: Block, sampled: Indices, columns: Indices) -> "_FirstPass":
        positions = block.positions
        first, last = np.searchsorted(sampled, [positions[0], positions[-1] + 1])
        rows = np.flatnonzero(np.isin(positions, sampled[first:last], kind="table"))
        sample = [block[rows]] if len(rows) else []
        return cls(sample, MemorySource(block).ranges(columns), _extremes(block))

    def merge(self, other: "_FirstPass") -> "_FirstPass":
        extremes = _extremes(joined([self.extremes, other.extremes]))
        return _FirstPass(self.sample + other.sample, self.ranges.merge(other.ranges), extremes)


def _extremes(block: Block) -> Block:
    y, count = to_numpy(block.y[:, :EXTREME_TARGETS]), min(EXTREME_ROWS, len(block))
    order = np.argpartition(y, [count - 1, len(y) - count], axis=0)
    return block[np.union1d(order[:count], order[-count:])]


Reduced = list[tuple[Any, _FirstPass | None]]
"""One result, or none if the rows were all left out."""


def _reduced(
    encoder: PartEncoder,
    sampled: Indices | None,
    summarise: Callable[[Block], Any],
    merge: Any,
    rows: int,
    part: Part,
) -> Reduced:
    def reduced(block: Block) -> Reduced:
        # A change may leave fewer columns than the encoding has.
        columns = np.flatnonzero(encoder.coding.encoding.measured[: block.X.shape[1]])
        seen = None if sampled is None else _FirstPass.of(block, sampled, columns)
        return [(MemorySource(block).reduce(summarise, merge, rows), seen)]

    nothing: Reduced = []
    return reduce(partial(_merged, merge), map(reduced, encoder(part)), nothing)


def _merged(merge: Callable[[Any, Any], Any], ours: Reduced, theirs: Reduced) -> Reduced:
    if not (ours and theirs):
        return ours + theirs
    (result, seen), (other, their_seen) = ours + theirs
    return [(merge(result, other), seen and their_seen and seen.merge(their_seen))]
