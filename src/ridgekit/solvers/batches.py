"""Very many targets, a batch at a time.

Each batch's solver is built anew, which costs less than one α does.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.data.source import with_targets
from ridgekit.linalg.backend import Floats
from ridgekit.linalg.memory import slices
from ridgekit.solvers.solver import Path, Problem, Range, Solution, Solver


class TargetBatches:
    def __init__(self, problem: Problem, build: Callable[[Problem], Solver], batch: int) -> None:
        self._problem, self._build = problem, build
        self._batches = slices(problem.targets, batch)
        self._paths: dict[bytes, Path] = {}
        self._latest: tuple[bytes, list[tuple[Solution, Floats]]] | None = None

    def range(self) -> Range:
        return replace(next(self._solvers())[1].range(), guesses=None, tolerance=1e-3)

    def held_out(self, alphas: Floats) -> Floats:
        errors, paths = zip(
            *((solver.held_out(alphas), solver.path(alphas)) for _, solver in self._solvers())
        )
        joined = {
            name: np.hstack([getattr(path, name) for path in paths]) for name in ("train_error", "norm")
        }
        self._paths[alphas.tobytes()] = replace(paths[0], **joined)
        return np.hstack(errors)

    def path(self, alphas: Floats) -> Path:
        if alphas.tobytes() not in self._paths:
            self.held_out(alphas)
        return self._paths[alphas.tobytes()]

    def predictions(self, alpha: Floats) -> Floats:
        return np.concatenate([predictions for _, predictions in self._finished(alpha)], axis=2)

    def solve(self, alpha: Floats) -> Solution:
        parts = [solution for solution, _ in self._finished(alpha)]
        noise = [part.noise for part in parts if part.noise is not None]
        return Solution(
            np.hstack([part.coef for part in parts]),
            np.concatenate([part.intercept for part in parts]),
            parts[0].covariance if len(alpha) == 1 else None,
            np.concatenate(noise) if noise else None,
        )

    def _finished(self, alpha: Floats) -> list[tuple[Solution, Floats]]:
        if self._latest is None or self._latest[0] != alpha.tobytes():
            alphas = (
                (solver, alpha if len(alpha) == 1 else alpha[batch]) for batch, solver in self._solvers()
            )
            self._latest = (
                alpha.tobytes(),
                [(solver.solve(some), solver.predictions(some)) for solver, some in alphas],
            )
        return self._latest[1]

    def _solvers(self) -> Iterator[tuple[slice, Solver]]:
        for batch in self._batches:
            source = self._problem.source.changed(partial(with_targets, batch))
            yield batch, self._build(replace(self._problem, source=source, targets=batch.stop - batch.start))
