"""Folds on tall data. A split's fit comes from its training cells, and its error from its test cells."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ridgekit.bases.feature_maps import Penalty
from ridgekit.data.sources.source import Block, rows_of
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Indices, join, like, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.moments import Moments, Summary, centred_product
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.primal.low_rank_gains import FEWEST_TARGETS, LowRankGains, is_single
from ridgekit.solvers.primal.summary_fit import Cells, PrimalFit, pooled
from ridgekit.solvers.solver import Problem
from ridgekit.solvers.split_predictions import held_out_layers
from ridgekit.validation.splits import Folds

NUMBERS_AT_ONCE = 1_000_000
# Splits with fewer features than this are over before a thread pool has started.
POOLED_SIZE = 100
# An error below this share of the target's spread is a difference that float32 cannot give.
SINGLE_CANCELLED = 0.1


@dataclass(frozen=True)
class _FittedSplit:
    fit: PrimalFit
    test: Summary

    def squared_error(self, alphas: Floats, in_single: bool) -> Floats:
        solutions = self.fit.spectrum.at(alphas)
        size, targets = solutions.loadings.shape
        origin, test = self.fit.summary, self.test
        if targets >= FEWEST_TARGETS and isinstance(test, Moments):
            moved = replace(test, x_mean=test.x_mean - origin.x_mean, y_mean=test.y_mean - origin.y_mean)
            turned = moved.about_origin().transformed(solutions.vectors)
            found = LowRankGains.of(solutions, in_single).squared_error(turned)
            cancelled = in_single and (found < SINGLE_CANCELLED * to_numpy(turned.yy)).any()
            return LowRankGains.of(solutions).squared_error(turned) if cancelled else found
        parts = slices(len(alphas), max(NUMBERS_AT_ONCE // max(size * targets, 1), 1))
        errors = [test.squared_error(solutions.vectors @ solutions.shrunk(part), origin) for part in parts]
        total: Floats = to_numpy(join(errors))
        return total


class FoldFits:
    def __init__(self, problem: Problem, cells: Cells, penalty: Penalty) -> None:
        assert isinstance(problem.validation, Folds)
        self._problem, self._folds = problem, problem.validation
        self._pooled = problem.features.size >= POOLED_SIZE
        partitions = self._folds.partitions

        def build(place: tuple[int, int]) -> _FittedSplit | None:
            layer, split = place
            test = pooled(cells, layer, (partitions[layer].tested_by == split).astype(np.float64))
            train = pooled(cells, layer, partitions[layer].train[split])
            return (
                _FittedSplit(PrimalFit(train, penalty, problem.intercept), test) if test and train else None
            )

        places = [(layer, split) for layer, part in enumerate(partitions) for split in range(len(part.train))]
        built = parallel_map(build, places, self._pooled)
        self._splits = {number: split for number, split in enumerate(built) if split}
        if not self._splits:
            raise RidgekitError(
                "no fold has rows both to train on and to test; give more groups or fewer folds"
            )
        self.fits = [split.fit for split in self._splits.values()]
        self.weight = sum(split.test.weight for split in self._splits.values())

    def held_out(self, alphas: Floats) -> Floats:
        in_single = self._problem.targets >= FEWEST_TARGETS and is_single(self._problem.source.resident.block)
        splits = list(self._splits.values())
        errors = parallel_map(lambda split: split.squared_error(alphas, in_single), splits, self._pooled)
        return np.asarray(np.maximum(np.sum(errors, axis=0), 0) / self.weight)

    def predictions(self, alpha: Floats) -> Floats:
        problem, source, partitions = self._problem, self._problem.reported, self._folds.partitions
        layers = np.empty((len(partitions), source.count, problem.targets))
        coefs = dict(zip(self._splits, parallel_map(lambda fit: fit.coef(alpha), self.fits, self._pooled)))

        def predict(block: Block, split: int, rows: Indices) -> Floats | float:
            if split not in coefs:
                return np.nan
            features = problem.features(rows_of(block.X, like(rows, block.y)))
            origin = self._splits[split].fit.summary
            return np.asarray(
                to_numpy(centred_product(features, origin.x_mean, coefs[split]) + origin.y_mean)
            )

        def write(block: Block) -> None:
            layers[:, source.place_of(block)] = held_out_layers(self._folds, block, partial(predict, block))

        source.map(write, block_rows(problem.features.size + problem.targets) * len(partitions[0].train))
        return layers
