"""Folds on tall data. A split's fit comes from its training cells, and its error from its test cells."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ridgekit.bases.maps import FeatureMap, Penalty
from ridgekit.data.source import Block
from ridgekit.data.validation import Partition
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, is_sparse, join, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.moments import Summary
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.primal_fit import Cells, PrimalFit, pooled
from ridgekit.solvers.solver import Problem

NUMBERS_AT_ONCE = 1_000_000
# Splits with fewer features than this are over before a thread pool has started.
POOLED_SIZE = 100


@dataclass(frozen=True)
class Split:
    partition: int
    number: int
    fit: PrimalFit
    test: Summary

    def squared_error(self, alphas: Floats) -> Floats:
        solutions = self.fit.spectrum.at(alphas)
        size, targets = solutions.loadings.shape
        origin, test, vectors = self.fit.summary, self.test, solutions.vectors
        parts = slices(len(alphas), max(NUMBERS_AT_ONCE // max(size * targets, 1), 1))
        if len(alphas) * targets <= 2 * size:
            errors = [test.squared_error(vectors @ solutions.shrunk(part), origin) for part in parts]
        else:
            # With many solutions it is cheaper to turn the test rows to the vectors than each solution back.
            test = replace(test, x_mean=test.x_mean - origin.x_mean).transformed(vectors)
            origin = replace(origin, x_mean=0 * test.x_mean)
            errors = [test.squared_error(solutions.shrunk(part), origin) for part in parts]
        total: Floats = to_numpy(join(errors))
        return total


class PrimalFolds:
    def __init__(
        self, problem: Problem, partitions: tuple[Partition, ...], cells: Cells, penalty: Penalty
    ) -> None:
        self._problem, self._partitions = problem, partitions
        self._pooled = problem.features.size >= POOLED_SIZE

        def build(place: tuple[int, int]) -> Split | None:
            partition = partitions[place[0]]
            test = pooled(cells, place[0], (partition.tested_by == place[1]).astype(np.float64))
            train = pooled(cells, place[0], partition.train[place[1]])
            return test and train and Split(*place, PrimalFit(train, penalty, problem.intercept), test)

        places = [
            (p, split) for p, partition in enumerate(partitions) for split in range(len(partition.train))
        ]
        self.splits = [split for split in parallel_map(build, places, self._pooled) if split]
        if not self.splits:
            raise RidgekitError(
                "no fold has rows both to train on and to test; give more groups or fewer folds"
            )

    @property
    def fits(self) -> list[PrimalFit]:
        return [split.fit for split in self.splits]

    @property
    def weight(self) -> float:
        return sum(split.test.weight for split in self.splits)

    def held_out(self, alphas: Floats) -> Floats:
        errors: Floats = np.sum(
            parallel_map(lambda s: s.squared_error(alphas), self.splits, self._pooled), axis=0
        )
        return np.maximum(errors, 0) / self.weight

    def predictions(self, alpha: Floats) -> Floats:
        problem, layers = self._problem, []
        for number, partition in enumerate(self._partitions):
            splits = [split for split in self.splits if split.partition == number]
            models = {split.number: (split.fit.summary, split.fit.coef(alpha)) for split in splits}
            predict = partial(_predicted, problem.features, partition, models)
            rows = block_rows(problem.features.size, least=1024 * len(splits))
            layers.append(np.concatenate(problem.source.resident.map(predict, rows)))
        return np.stack(layers) if len(layers) > 1 else layers[0][None]


def _predicted(
    features: FeatureMap, partition: Partition, models: dict[int, tuple[Summary, Array]], block: Block
) -> Floats:
    predicted, tested_by = np.full(block.y.shape, np.nan), partition.tested_by[partition.cells(block)]
    for number, (origin, coef) in models.items():
        rows = np.flatnonzero(tested_by == number)
        tested = features(block[rows].X)
        fitted = (
            tested @ coef - origin.x_mean @ coef if is_sparse(tested) else (tested - origin.x_mean) @ coef
        )
        predicted[rows] = to_numpy(fitted + origin.y_mean)
    return predicted
