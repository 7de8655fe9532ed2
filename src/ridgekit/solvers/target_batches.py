"""Very many targets, a batch at a time.

Each batch's solver is built anew, which costs less than one α does.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.data.sources.source import with_targets
from ridgekit.linalg.backend import Floats
from ridgekit.linalg.memory import slices
from ridgekit.solvers.alpha_cache import AlphaCache
from ridgekit.solvers.solver import AlphaRange, Path, Problem, Solution, Solver


class TargetBatches(Solver):
    def __init__(self, problem: Problem, build: Callable[[Problem], Solver], batch: int) -> None:
        self._problem, self._build = problem, build
        self._batches = slices(problem.targets, batch)
        self._searched = AlphaCache[tuple[Floats, Path]](latest_only=True)
        self._finished = AlphaCache[list[tuple[Solution, Floats]]](latest_only=True)

    def range(self) -> AlphaRange:
        return replace(next(self._solvers())[1].range(), guesses=None, tolerance=1e-3)

    def held_out(self, alphas: Floats) -> Floats:
        return self._searched.get(alphas, self._search)[0]

    def path(self, alphas: Floats) -> Path:
        return self._searched.get(alphas, self._search)[1]

    def predictions(self, alpha: Floats) -> Floats:
        return np.concatenate(
            [predictions for _, predictions in self._finished.get(alpha, self._finish)], axis=2
        )

    def solve(self, alpha: Floats) -> Solution:
        parts = [solution for solution, _ in self._finished.get(alpha, self._finish)]
        noise = [part.noise for part in parts if part.noise is not None]
        return Solution(
            np.hstack([part.coef for part in parts]),
            np.concatenate([part.intercept for part in parts]),
            parts[0].covariance if len(alpha) == 1 else None,
            np.concatenate(noise) if noise else None,
        )

    def _search(self, alphas: Floats) -> tuple[Floats, Path]:
        errors, paths = zip(*((one.held_out(alphas), one.path(alphas)) for _, one in self._solvers()))
        train_error = np.hstack([path.train_error for path in paths])
        norm = np.hstack([path.norm for path in paths])
        return np.hstack(errors), replace(paths[0], train_error=train_error, norm=norm)

    def _finish(self, alpha: Floats) -> list[tuple[Solution, Floats]]:
        batches = ((solver, alpha if len(alpha) == 1 else alpha[batch]) for batch, solver in self._solvers())
        return [(solver.solve(own), solver.predictions(own)) for solver, own in batches]

    def _solvers(self) -> Iterator[tuple[slice, Solver]]:
        for batch in self._batches:
            source = self._problem.source.changed(partial(with_targets, batch))
            yield batch, self._build(replace(self._problem, source=source, targets=batch.stop - batch.start))
