"""Features in memory, centred and divided by the root of their penalty, so that it becomes ‖θ‖²."""

from collections.abc import Iterator

import numpy as np

from ridgekit.data.scales import Scales
from ridgekit.data.source import Block, MemorySource
from ridgekit.linalg.backend import Array, Floats, Mask, is_sparse, like
from ridgekit.linalg.memory import slices
from ridgekit.linalg.moments import shifted
from ridgekit.solvers.solver import Problem

NUMBERS_AT_ONCE = 4_000_000


class ScaledFeatures:
    """Sparse features are moved only where that keeps them sparse; solvers project out the rest of the mean."""

    def __init__(self, problem: Problem) -> None:
        self.block = block = problem.source.resident.block
        self.matrix = problem.features(block.X)
        source = MemorySource(Block(self.matrix, block.y, block.weight))
        width = self.matrix.nnz // len(block) if is_sparse(self.matrix) else problem.features.size
        self.scales = Scales.of(source, lambda rows: rows.X, width)
        self.shift = self.scales.mean * problem.intercept
        self.centre = self.shift
        if is_sparse(self.matrix) and problem.intercept:
            self.matrix, self.shift = shifted(self.matrix)
        squares = self.scales.weight * (self.scales.variance + (self.scales.mean - self.centre) ** 2)
        penalty = problem.penalty.diagonal(self.scales.variance)
        self.free: Mask = (penalty == 0) & (squares > 0)
        self.factor = np.where(squares > 0, np.where(penalty > 0, penalty, 1.0) ** -0.5, 0.0)
        self.squares: Floats = squares * self.factor**2

    def strips(self, factor: Floats) -> Iterator[tuple[slice, Array]]:
        """Some columns at a time, in float64, so that the whole is never copied."""
        if is_sparse(self.matrix):
            scaled = self.matrix.astype(np.float64)
            scaled.data *= factor[scaled.indices]
            yield slice(None), scaled
            return
        for columns in slices(len(factor), max(NUMBERS_AT_ONCE // len(self.block), 1024)):
            strip = self.matrix[:, columns] - like(self.shift[columns], self.matrix)
            if (factor[columns] != 1).any():
                strip *= like(factor[columns], strip)
            yield columns, strip
