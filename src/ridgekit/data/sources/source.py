"""Where rows live. Every solver sees them through `Source`, a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Protocol, TypeVar

import numpy as np

from ridgekit.data.ranges import Ranges
from ridgekit.linalg.backend import Array, Indices, is_sparse, join, like, namespace, on_gpu
from ridgekit.linalg.memory import slices
from ridgekit.linalg.threads import parallel_map, thread_count

Result = TypeVar("Result")

# A GPU wants few large calls, not blocks that fit a processor's cache.
GPU_BLOCK_FACTOR = 128
RUNS_PER_THREAD = 2


@dataclass(frozen=True, slots=True)
class Block:
    """Encoded rows. Weights are positive, and None stands for all ones."""

    X: Array
    y: Array  # (rows, targets)
    weight: Array | None = None
    group: Indices | None = None  # equal numbers for the rows of one group
    place: int | Indices = 0  # in the whole source: of the first row, or of each
    offset: Array | None = None  # (rows, 1): a known part of every score

    def __len__(self) -> int:
        return len(self.y)

    @property
    def positions(self) -> Indices:
        return np.arange(self.place, self.place + len(self)) if isinstance(self.place, int) else self.place

    @property
    def weights(self) -> Array:
        if self.weight is not None:
            return self.weight
        xp = namespace(self.y)
        return xp.ones(len(self), dtype=xp.float64, device=self.y.device)

    def __getitem__(self, rows: slice | Indices) -> "Block":
        if not isinstance(self.place, int):
            place: int | Indices = self.place[rows]
        else:
            place = self.place + (rows.start or 0) if isinstance(rows, slice) else self.place + rows
        group = None if self.group is None else self.group[rows]
        index = rows if isinstance(rows, slice) else like(rows, self.y)
        weight = None if self.weight is None else self.weight[index]
        offset = None if self.offset is None else self.offset[index]
        return Block(rows_of(self.X, index), rows_of(self.y, index), weight, group, place, offset)

    def with_offset(self, scores: Array) -> Array:
        return scores if self.offset is None else scores + like(self.offset, scores)


def rows_of(matrix: Array, rows: Array) -> Array:
    # `take` is several times faster than indexing on narrow rows, but copies any other layout whole.
    quick = type(rows) is type(matrix) is np.ndarray and matrix.flags.c_contiguous
    return matrix.take(rows, axis=0) if quick else matrix[rows]


class Source(Protocol):
    """Rows in memory, in files or on a cluster. `rows` is the block length that the caller would like."""

    @property
    def count(self) -> int: ...

    @property
    def resident(self) -> "MemorySource":
        """All the rows if they are in memory, or else a bounded random sample of them."""

    def reduce(
        self, summarise: Callable[[Block], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result: ...

    def ranges(self, columns: Indices) -> Ranges:
        """Of all the rows. `columns` are the encoded ones that have units."""

    def changed(self, change: Callable[[Block], Block]) -> "Source":
        """The same rows with `change` applied to each block."""


@dataclass(frozen=True)
class MemorySource:
    block: Block

    @property
    def count(self) -> int:
        return len(self.block)

    @property
    def resident(self) -> "MemorySource":
        return self

    def reduce(
        self, summarise: Callable[[Block], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        if self.count <= rows:
            return summarise(self.block)

        def summarise_run(run: list[slice]) -> Result:
            return reduce(merge, (summarise(self.block[part]) for part in run))

        return reduce(merge, parallel_map(summarise_run, self._runs(rows)))

    def map(self, function: Callable[[Block], Result], rows: int) -> list[Result]:
        runs = parallel_map(lambda run: [function(self.block[part]) for part in run], self._runs(rows))
        return [result for run in runs for result in run]

    def ranges(self, columns: Indices) -> Ranges:
        return Ranges.of(self.block.X, columns)

    def changed(self, change: Callable[[Block], Block]) -> "MemorySource":
        return MemorySource(change(self.block))

    def place_of(self, block: Block) -> slice | Indices:
        """Where some of this source's rows lie in it."""
        if isinstance(block.place, int) and isinstance(self.block.place, int):
            return slice(block.place - self.block.place, block.place - self.block.place + len(block))
        return np.searchsorted(self.block.positions, block.positions)

    def sample(self, count: int, seed: int) -> Block:
        """At most `count` rows, in their order, numbered from 0."""
        return replace(self.block[sample_rows(self.count, count, seed)], place=0)

    def _runs(self, rows: int) -> list[list[slice]]:
        """Blocks of even length, dealt into runs of neighbours: one task each."""
        X = self.block.X
        if is_sparse(X):
            # Sparse blocks are copies, and each yields a dense summary.
            rows *= 4
        if on_gpu(X):
            rows *= GPU_BLOCK_FACTOR
        if self.count <= rows:
            return [[slice(0, self.count)]]
        runs = thread_count() * (RUNS_PER_THREAD if self.count > 16 * rows else 1)
        per_run = -(-self.count // (rows * runs))
        blocks = slices(self.count, -(-self.count // (runs * per_run)))
        return [blocks[part] for part in slices(len(blocks), per_run)]


def sample_rows(total: int, count: int, seed: int) -> Indices:
    if total <= count:
        return np.arange(total)
    return np.sort(np.random.default_rng(seed).choice(total, count, replace=False, shuffle=False))


def joined(blocks: list[Block]) -> Block:
    if is_sparse(blocks[0].X):
        from scipy import sparse

        X = sparse.vstack([block.X for block in blocks], format="csr")
    else:
        X = join([block.X for block in blocks])
    weighted, grouped = any(block.weight is not None for block in blocks), blocks[0].group is not None
    return Block(
        X,
        join([block.y for block in blocks]),
        join([block.weights for block in blocks]) if weighted else None,
        join([block.group for block in blocks]) if grouped else None,
        join([block.positions for block in blocks]),
        None if blocks[0].offset is None else join([block.offset for block in blocks]),
    )


def with_targets(targets: slice | Indices, block: Block) -> Block:
    return replace(block, y=block.y[:, targets if isinstance(targets, slice) else like(targets, block.y)])
