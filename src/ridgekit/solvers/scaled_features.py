"""Features in memory, centred and divided by the root of their penalty, so that it becomes ‖θ‖²."""

from functools import cached_property

import numpy as np

from ridgekit.data.scales import Scales
from ridgekit.data.sources.source import Block, MemorySource
from ridgekit.linalg.backend import Array, Floats, Mask, dense, double, is_sparse, like
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.moments import shifted
from ridgekit.linalg.threads import parallel_map, thread_count
from ridgekit.solvers.solver import Problem

NUMBERS_AT_ONCE = 1_000_000
# Each thread sums into a matrix of its own.
MOST_PARTIAL_SUMS = 3


class ScaledFeatures:
    """Only columns that lie far from 0 are shifted. Solvers project out the rest of the mean."""

    def __init__(self, problem: Problem) -> None:
        self.block = block = problem.source.resident.block
        self.matrix = problem.features(block.X)
        source = MemorySource(Block(self.matrix, block.y, block.weight))
        width = self.matrix.nnz // len(block) if is_sparse(self.matrix) else problem.features.size
        self.scales = Scales.of(source, lambda rows: rows.X, width)
        self.centre = self.scales.mean * problem.intercept
        self.shift = self.centre * (self.centre**2 > self.scales.variance)
        if is_sparse(self.matrix) and problem.intercept:
            self.matrix, self.shift = shifted(self.matrix)
        squares = self.scales.weight * (self.scales.variance + (self.scales.mean - self.centre) ** 2)
        penalty = problem.penalty.diagonal(self.scales.variance)
        self.free: Mask = (penalty == 0) & (squares > 0)
        self.factor = np.where(squares > 0, np.where(penalty > 0, penalty, 1.0) ** -0.5, 0.0)
        self.squares: Floats = squares * self.factor**2

    @cached_property
    def strips(self) -> list[slice]:
        """Some columns at a time, so that the whole is never copied."""
        size = len(self.factor)
        if is_sparse(self.matrix) or size * len(self.block) <= NUMBERS_AT_ONCE:
            return [slice(None)]
        count = 2 * -(-size // (2 * block_rows(len(self.block) // 25, least=1024, like=self.matrix)))
        return slices(size, -(-size // count))

    def strip(self, columns: slice, factor: Floats | None = None) -> Array:
        """In float64, shifted, and times `factor`. It may be a view."""
        strip = double(self.matrix) if is_sparse(self.matrix) else self.matrix[:, columns]
        if not is_sparse(strip) and self.shift[columns].any():
            strip = strip - like(self.shift[columns], strip)
        if factor is None or (factor[columns] == 1).all():
            return double(strip)
        return (strip * factor).tocsr() if is_sparse(strip) else strip * like(factor[columns], strip)

    def gram(self, factor: Floats) -> Array:
        """The products of the rows, with each column times its `factor`."""

        def summed(run: list[slice]) -> Array:
            total = 0.0
            for columns in run:
                strip = self.strip(columns, factor)
                total += dense(strip @ strip.T)
            return total

        workers = min(thread_count(), len(self.strips), MOST_PARTIAL_SUMS)
        total, *others = parallel_map(summed, [self.strips[start::workers] for start in range(workers)])
        for other in others:
            total += other
        return total

    def whole(self, factor: Floats) -> Array:
        return self.strip(slice(None), factor)
