"""The held-out errors of solvers that fit each split themselves, with the rows in memory."""

import numpy as np

from ridgekit.data.validation import Folds
from ridgekit.linalg.backend import Floats
from ridgekit.solvers.solver import Problem


class BySplit:
    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.validation, Folds)
        self._problem, self._block = problem, problem.source.resident.block
        self._weights, self._layers = self._block.weights, len(problem.validation.partitions)
        splits = [
            (layer, counts, np.flatnonzero(test))
            for layer, partition in enumerate(problem.validation.partitions)
            for counts, test in partition.splits(self._block)
        ]
        self._tests = [(layer, test) for layer, _, test in splits]
        # The rows' weights in each split's fit, and then in the whole fit.
        self._run_weights = np.stack([*(counts * self._weights for _, counts, _ in splits), self._weights])

    def held_out(self, alphas: Floats) -> Floats:
        squares = [
            np.einsum("i,ait->at", self._weights[test], (predicted - self._block.y[test]) ** 2)
            for (_, test), predicted in zip(self._tests, self._test_predictions(alphas[:, None]))
        ]
        return np.asarray(np.sum(squares, axis=0) / sum(self._weights[test].sum() for _, test in self._tests))

    def predictions(self, alpha: Floats) -> Floats:
        layers = np.full((self._layers, *self._block.y.shape), np.nan)
        for (layer, test), predicted in zip(self._tests, self._test_predictions(alpha[None])):
            layers[layer, test] = predicted[0]
        return layers[:, self._problem.reported_rows]

    def _test_predictions(self, alphas: Floats) -> list[Floats]:
        """For each split, as (alphas, test rows, targets). `alphas` is (alphas, 1 or targets)."""
        raise NotImplementedError
