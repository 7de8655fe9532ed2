"""What a linear fit keeps, so that `partial_fit` can go on to validate on old rows as well as new ones."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ridgekit.bases.feature_maps import LinearMap
from ridgekit.data.frames import Labels
from ridgekit.data.rows import group_numbers
from ridgekit.data.sources.source import Block, MemorySource, sample_rows
from ridgekit.linalg.backend import Floats, Indices, dense, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.linalg.moments import Factor, Moments, Summary
from ridgekit.solvers.primal.primal_solver import Summaries
from ridgekit.solvers.primal.summary_fit import Cells, cell_summaries, merged, pooled, summarise
from ridgekit.solvers.solver import Problem
from ridgekit.tuning.training import Training
from ridgekit.tuning.validation_choice import DEFAULT_FOLDS
from ridgekit.validation.splits import Dealt, Folds, HashedGroups, Partition

SAMPLE_NUMBERS, FEWEST_SAMPLED, MOST_SAMPLED = 200_000, 500, 5000
NO_GROUP = -1


@dataclass(frozen=True)
class Folding:
    """Each row's fold: by its group, or by its place if it came without one."""

    folds: int
    seed: int

    def __call__(self, block: Block) -> Indices:
        dealt = Dealt(self.folds, self.seed)(block)
        if block.group is None:
            return dealt
        return np.where(block.group <= NO_GROUP, dealt, HashedGroups(self.folds, self.seed)(block))

    def summaries(self, block: Block) -> Cells:
        columns = block.X.shape[1]
        summarise = partial(cell_summaries, LinearMap(columns), Factor, [self])
        return MemorySource(block).reduce(summarise, merged, 4 * block_rows(columns, least=1024))

    def pooled(self, cells: Cells, untested: bool) -> Factor:
        """The folds together, with or without the cell that is never tested."""
        summary = pooled(cells, 0, np.append(np.ones(self.folds), untested))
        assert isinstance(summary, Factor)
        return summary


@dataclass(frozen=True)
class KeptRows:
    whole: Summary
    folding: Folding
    sample: Block | None
    cells: Cells | None = None  # where the sample will not do

    def summaries(self) -> Cells:
        """The rows outside the sample train every fold, as a cell that is never tested."""
        if self.cells is not None:
            return {key: Factor.of_summary(part) for key, part in self.cells.items()}
        assert self.sample is not None
        cells = self.folding.summaries(sample := on_host(self.sample))
        if len(sample) == self.whole.count:
            return cells
        rest = _rest(Factor.of_summary(self.whole), self.folding.pooled(cells, False), sample.X)
        return cells | {(0, self.folding.folds): rest}

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle gets summaries alone, never training rows.
        return KeptRows, (self.whole, self.folding, None, self.summaries())


def on_host(block: Block) -> Block:
    return replace(block, X=dense(to_numpy(block.X)), y=to_numpy(block.y), weight=to_numpy(block.weight))


def sample_size(columns: int) -> int:
    return min(max(SAMPLE_NUMBERS // columns, FEWEST_SAMPLED), MOST_SAMPLED)


def kept_rows(training: Training, problem: Problem, summaries: Summaries, whole: Summary) -> KeptRows:
    """A sample of the rows. A sample cuts groups apart, so with those, the folds' summaries too."""
    dataset, block, cv = training.dataset, training.block, training.settings.cv
    folds = int(cv) if isinstance(cv, Integral) else DEFAULT_FOLDS
    if dataset.as_offered is not None and (groups := dataset.as_offered[1]) is not None:
        # Later chunks must give a group the same number.
        numbers = group_numbers(Labels(np.arange(len(groups.values)), groups.values), streamed=True)
        block = replace(block, group=numbers[block.group])
    sample = block[sample_rows(len(block), sample_size(block.X.shape[1]), training.seed)]
    cells = None
    if block.group is not None and len(sample) < training.rows:
        if dataset.in_memory:
            partitions = (Partition.k_fold(Folding(folds, training.seed), folds),)
            cells = summarise(replace(problem, source=MemorySource(block)), Moments, partitions)
        else:
            assert isinstance(training.validation, Folds)
            cells = summaries(Moments)
    return KeptRows(whole, Folding(folds, training.seed), sample, cells)


def _rest(whole: Factor, sampled: Factor, X: Floats) -> Factor:
    """A column that varies within the sample `X` alone is made exactly constant in the other rows."""
    rest = whole.without(sampled)
    nearest = X[np.abs(X - rest.x_mean).argmin(axis=0), np.arange(X.shape[1])]
    flat = rest.x_squares <= 1e-8 * whole.x_squares
    flat &= rest.weight * (rest.x_mean - nearest) ** 2 <= 1e-20 * whole.x_squares
    return replace(rest, root=rest.root * ~flat, x_mean=np.where(flat, nearest, rest.x_mean))
