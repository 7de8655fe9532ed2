"""Folds on tall data. A split's fit comes from its training cells, and its error from its test cells."""

from dataclasses import dataclass, replace

import numpy as np

from ridgekit.bases.maps import FeatureMap, Penalty
from ridgekit.data.source import Block, rows_of
from ridgekit.data.validation import Partition
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Indices, is_sparse, join, like, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.moments import Moments, Summary
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.primal_fit import Cells, PrimalFit, pooled
from ridgekit.solvers.shrinkage import FEWEST_TARGETS, Patterns, is_single
from ridgekit.solvers.solver import Problem

NUMBERS_AT_ONCE = 1_000_000
# Splits with fewer features than this are over before a thread pool has started.
POOLED_SIZE = 100
# An error below this share of the target's spread is a difference that float32 cannot give.
SINGLE_CANCELLED = 0.1


@dataclass(frozen=True)
class Split:
    partition: int
    number: int
    fit: PrimalFit
    test: Summary

    def squared_error(self, alphas: Floats, in_single: bool) -> Floats:
        solutions = self.fit.spectrum.at(alphas)
        size, targets = solutions.loadings.shape
        origin, test = self.fit.summary, self.test
        if targets >= FEWEST_TARGETS and isinstance(test, Moments):
            moved = replace(test, x_mean=test.x_mean - origin.x_mean, y_mean=test.y_mean - origin.y_mean)
            turned = moved.about_origin().transformed(solutions.vectors)
            found = Patterns.of(solutions, in_single).squared_error(turned)
            cancelled = in_single and (found < SINGLE_CANCELLED * to_numpy(turned.yy)).any()
            return Patterns.of(solutions).squared_error(turned) if cancelled else found
        parts = slices(len(alphas), max(NUMBERS_AT_ONCE // max(size * targets, 1), 1))
        errors = [test.squared_error(solutions.vectors @ solutions.shrunk(part), origin) for part in parts]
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
            return (
                Split(*place, PrimalFit(train, penalty, problem.intercept), test) if test and train else None
            )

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
        in_single = self._problem.targets >= FEWEST_TARGETS and is_single(self._problem.source.resident.block)
        errors: Floats = np.sum(
            parallel_map(lambda s: s.squared_error(alphas, in_single), self.splits, self._pooled), axis=0
        )
        return np.maximum(errors, 0) / self.weight

    def predictions(self, alpha: Floats) -> Floats:
        problem, source = self._problem, self._problem.reported
        layers = np.empty((len(self._partitions), source.count, problem.targets))
        coefs = parallel_map(lambda split: split.fit.coef(alpha), self.splits, self._pooled)

        def write(block: Block) -> None:
            for number, partition in enumerate(self._partitions):
                fits = [(split, coef) for split, coef in zip(self.splits, coefs) if split.partition == number]
                tested_by = partition.tested_by[partition.cells(block)]
                layers[number, source.place_of(block)] = _predicted(problem.features, fits, tested_by, block)

        source.map(
            write, block_rows(problem.features.size + problem.targets) * len(self._partitions[0].train)
        )
        return layers


def _predicted(
    features: FeatureMap, fits: list[tuple[Split, Array]], tested_by: Indices, block: Block
) -> Floats:
    predicted = np.full(block.y.shape, np.nan)
    for split, coef in fits:
        rows, origin = np.flatnonzero(tested_by == split.number), split.fit.summary
        tested = features(rows_of(block.X, like(rows, block.y)))
        fitted = (
            tested @ coef - origin.x_mean @ coef if is_sparse(tested) else (tested - origin.x_mean) @ coef
        )
        predicted[rows] = to_numpy(fitted + origin.y_mean)
    return predicted
