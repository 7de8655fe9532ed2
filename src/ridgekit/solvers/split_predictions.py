"""From the predictions of each split's fit to held-out predictions and errors.

Splits are numbered through all the partitions of the folds. Each partition gives one layer of predictions.
"""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.solvers.solver import Problem, Solver
from ridgekit.validation.splits import Folds, Partition


def splits_of(folds: Folds) -> list[tuple[Partition, int]]:
    """Each split's partition, and its number within that."""
    return [(partition, split) for partition in folds.partitions for split in range(len(partition.train))]


def tested_rows(folds: Folds, block: Block) -> list[tuple[int, Indices]]:
    """Each split's layer, and the rows that it tests."""
    tests = []
    for layer, partition in enumerate(folds.partitions):
        tested_by = partition.tested_by[partition.cells(block)]
        tests += [(layer, np.flatnonzero(tested_by == split)) for split in range(len(partition.train))]
    return tests


def held_out_layers(folds: Folds, block: Block, predict: Callable[[int, Indices], Floats | float]) -> Floats:
    """`predict(split, rows)` of every split, as (partitions, rows, targets). Untested rows are NaN."""
    layers = np.full((len(folds.partitions), *block.y.shape), np.nan)
    for split, (layer, rows) in enumerate(tested_rows(folds, block)):
        if len(rows):
            layers[layer, rows] = predict(split, rows)
    return layers


class SplitSolver(Solver):
    """A solver for the squared loss that fits each split itself, with the rows in memory."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.validation, Folds)
        self._problem, self._folds, self._block = problem, problem.validation, problem.source.resident.block
        self._weights = self._block.weights
        self._tests = [rows for _, rows in tested_rows(self._folds, self._block)]
        counts = [counts for part in self._folds.partitions for counts, _ in part.splits(self._block)]
        # The rows' weights in each split's fit, and then in the whole fit.
        self._run_weights = np.stack([*(count * self._weights for count in counts), self._weights])

    def held_out(self, alphas: Floats) -> Floats:
        squares = [
            np.einsum("i,ait->at", self._weights[test], (predicted - self._block.y[test]) ** 2)
            for test, predicted in zip(self._tests, self._test_predictions(alphas[:, None]))
        ]
        return np.asarray(np.sum(squares, axis=0) / sum(self._weights[test].sum() for test in self._tests))

    def predictions(self, alpha: Floats) -> Floats:
        predicted = self._test_predictions(alpha[None])
        layers = held_out_layers(self._folds, self._block, lambda split, _: predicted[split][0])
        return layers[:, self._problem.reported_rows]

    @abstractmethod
    def _test_predictions(self, alphas: Floats) -> list[Floats]:
        """For each split, as (alphas, test rows, targets). `alphas` is (alphas, 1 or targets)."""
