"""Many rows of many classes. Their ±1 codes would be far larger than X, so they hold the classes' numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from ridgekit.data.ranges import Ranges
from ridgekit.data.sources.source import Block, MemorySource, Result, Source
from ridgekit.data.targets import Target
from ridgekit.linalg.backend import Indices


@dataclass(frozen=True)
class ClassSource:
    """As with a stream, only a sample is resident, and so gets held-out predictions."""

    numbered: MemorySource  # its y is one column of integers
    target: Target
    sampled: Indices

    @property
    def count(self) -> int:
        return self.numbered.count

    @cached_property
    def resident(self) -> MemorySource:
        return MemorySource(self._coded(self.numbered.block[self.sampled]))

    def reduce(
        self, summarise: Callable[[Block], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        return self.numbered.reduce(lambda block: summarise(self._coded(block)), merge, rows)

    def ranges(self, columns: Indices) -> Ranges:
        return self.numbered.ranges(columns)

    def changed(self, change: Callable[[Block], Block]) -> Source:
        return self.in_full().changed(change)

    def in_full(self) -> MemorySource:
        return self.numbered.changed(self._coded)

    def _coded(self, block: Block) -> Block:
        return replace(block, y=self.target.codes(block.y[:, 0]))
