"""What a linear fit keeps, so that `partial_fit` can go on to validate on old rows as well as new ones."""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from ridgekit.data.frames import Labels
from ridgekit.data.rows import _group_numbers
from ridgekit.data.source import Block, MemorySource, sample_rows
from ridgekit.data.validation import Dealt, Folds, HashedGroups, Partition
from ridgekit.linalg.backend import Indices, to_numpy
from ridgekit.linalg.moments import Moments
from ridgekit.solvers.primal import Summaries
from ridgekit.solvers.primal_fit import summarise
from ridgekit.solvers.solver import KeptRows, Problem
from ridgekit.tuning.holdout import DEFAULT_FOLDS
from ridgekit.tuning.setup import Setup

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


def sample_size(columns: int) -> int:
    return min(max(SAMPLE_NUMBERS // columns, FEWEST_SAMPLED), MOST_SAMPLED)


def kept_rows(setup: Setup, problem: Problem, summaries: Summaries) -> KeptRows:
    """A sample of the rows. A sample cuts groups apart, so with those, the folds' summaries too."""
    dataset, block, cv = setup.dataset, setup.block, setup.spec.cv
    folds = int(cv) if isinstance(cv, Integral) else DEFAULT_FOLDS
    if dataset.as_offered is not None and (groups := dataset.as_offered[1]) is not None:
        # Later chunks must give a group the same number.
        numbers = _group_numbers(Labels(np.arange(len(groups.values)), groups.values), streamed=True)
        block = replace(block, group=numbers[block.group])
    sample = block[sample_rows(len(block), sample_size(block.X.shape[1]), setup.seed)]
    sample = Block(
        to_numpy(sample.X), to_numpy(sample.y), to_numpy(sample.weight), sample.group, sample.place
    )
    cells = None
    if block.group is not None and len(sample) < setup.rows:
        if dataset.in_memory:
            partitions = (Partition.k_fold(Folding(folds, setup.seed), folds),)
            cells = summarise(replace(problem, source=MemorySource(block)), Moments, partitions)
        else:
            assert isinstance(setup.validation, Folds)
            cells = summaries(Moments)
    return KeptRows(sample, cells, folds, setup.seed)
