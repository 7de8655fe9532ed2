"""The ridge fits to one set of rows, from their summary alone."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ridgekit.bases.feature_maps import Penalty
from ridgekit.data.sources.class_source import ClassSource
from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, product, row_squares, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.linalg.moments import Factor, Moments, Summary
from ridgekit.linalg.spectrum import Spectrum
from ridgekit.solvers.solver import Path, Problem
from ridgekit.validation.splits import Partition

NEGLIGIBLE = 1e-14
# An error this small beside the target's variance has lost too many digits as a difference of moments.
CANCELLED = 1e-8
# Near interpolation, the training error is such a difference, and falls as the square of the freedom left.
LEAST_FREEDOM = CANCELLED**0.5
# Of a block, over a few threads: gathered, shifted, and turned into features.
BLOCK_COPIES = 8

Cells = dict[tuple[int, int], Summary]
"""Summaries by (partition, cell)."""


class PrimalFit:
    def __init__(self, summary: Summary, penalty: Penalty, intercept: bool, live: Mask | None = None) -> None:
        self.intercept, self.centred = intercept, summary
        self.variance = summary.x_variance()
        self.summary = summary if intercept else summary.about_origin()
        self.squares = to_numpy(self.summary.x_squares)
        sizes = self.variance if intercept else self.squares
        self.live = sizes > (NEGLIGIBLE * sizes.max() if penalty.alike else 0) if live is None else live
        if penalty.root is not None:
            # Such a penalty ties the coefficients together, so it gives one to a constant feature too.
            self.live = np.ones(len(sizes), dtype=bool)
        self.diagonal = (
            penalty.diagonal(self.variance) if penalty.root is None else row_squares(penalty.root.T)
        )
        if isinstance(self.summary, Factor):
            root = np.diag(np.sqrt(self.diagonal)) if penalty.root is None else penalty.root
            data = to_numpy(self.summary.root) * (sizes > 0)
            self.spectrum = Spectrum.of_factor(data, self.summary.projected, root, self.live)
        else:
            assert isinstance(self.summary, Moments)
            self.spectrum = Spectrum.of_gram(
                self.summary.xx, self.summary.xy, self.diagonal, self.live, penalty.alike
            )

    @property
    def intercept_variance(self) -> float:
        return self.intercept / self.summary.weight

    @property
    def trace(self) -> float:
        penalised = self.live & (self.diagonal > 0)
        return float((self.squares[penalised] / self.diagonal[penalised]).sum())

    def coef(self, alpha: Floats) -> Array:
        solutions = self.spectrum.at(alpha)
        return product(solutions.vectors, solutions.shrunk_per_target())

    def path(self, alphas: Floats) -> Path:
        summary, solutions = self.summary, self.spectrum.at(alphas)
        gains = solutions.gains
        explained = solutions.weighted_energy(gains * (2 - solutions.gram[:, None] * gains))
        train_error = np.maximum(to_numpy(summary.y_squares) - explained, 0) / summary.weight
        norm = solutions.weighted_energy(solutions.penalty[:, None] * gains**2)

        def complexity() -> tuple[Floats, int]:
            penalised = self.diagonal[self.live & (self.diagonal > 0)]
            prior = np.log(penalised).sum() + len(penalised) * np.log(np.maximum(alphas, 1e-300))
            return solutions.log_det - prior, self.intercept + int(self.live.sum()) - len(penalised)

        rows, weight = summary.count, summary.weight
        return Path(
            alphas, train_error, norm, solutions.df, rows, weight, self.intercept, complexity, LEAST_FREEDOM
        )


def summarise(problem: Problem, kind: type[Summary], partitions: tuple[Partition, ...]) -> Cells:
    """One pass over the rows. Without partitions there is one cell, (0, 0)."""
    cells = max((len(partition.tested_by) for partition in partitions), default=1)
    source, size, classes = problem.source, problem.features.size, 0
    # Merging costs as much as a few hundred rows do, whatever the number of features.
    width, least = size + problem.targets, max(1024, 2 * size)
    if isinstance(source, ClassSource) and kind is Moments:
        source, classes = source.numbered, problem.targets
        # Rows are cheaper then, but merging is not.
        width, least = size, least + 4 * problem.targets
    rows = affordable_rows(problem, block_rows(width, least=least) * cells, width)
    labellers = [partition.cells for partition in partitions]
    return source.reduce(
        partial(cell_summaries, problem.features, kind, labellers, classes=classes), merged, rows
    )


def affordable_rows(problem: Problem, rows: int, width: int) -> int:
    """The length of a block: `rows`, unless the budget has no room for them."""
    if problem.budget.allows(BLOCK_COPIES * 8 * min(rows, problem.source.count) * width):
        return rows
    return max(problem.budget.bytes // (BLOCK_COPIES * 8 * width), 256)


def summary_bytes(problem: Problem, partitions: tuple[Partition, ...]) -> int:
    """The cells of a few runs at once, a fit for each split, and the work space of one decomposition."""
    cells = max(sum(len(partition.tested_by) for partition in partitions), 1)
    size = problem.features.size
    return 8 * size * (size + problem.targets) * (3 * cells + 4)


def cell_summaries(
    features: Callable[[Array], Array],
    kind: type[Summary],
    labellers: list[Callable[[Block], Indices]],
    block: Block,
    classes: int = 0,
) -> Cells:
    summary = partial(Moments.of, classes=classes) if classes else kind.of
    if not labellers:
        return {(0, 0): summary(features(block.X), block.y, block.weight)}
    summaries: Cells = {}
    for number, cells in enumerate(labellers):
        labels = cells(block)
        for cell in np.flatnonzero(np.bincount(labels)).tolist():
            rows = block[np.flatnonzero(labels == cell)]
            summaries[number, cell] = summary(features(rows.X), rows.y, rows.weight)
    return summaries


def merged(ours: Cells, theirs: Cells) -> Cells:
    return ours | {key: ours[key].merge(part) if key in ours else part for key, part in theirs.items()}


def pooled(cells: Cells, number: int, counts: Floats) -> Summary | None:
    """The summary of one partition's cells, each counted so many times."""
    parts = [
        part if counts[cell] == 1 else part.repeated(counts[cell])
        for (partition, cell), part in sorted(cells.items())
        if partition == number and counts[cell]
    ]
    return parts[0].merge(*parts[1:]) if parts else None
