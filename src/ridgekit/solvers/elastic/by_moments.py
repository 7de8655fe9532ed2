"""The squared loss on tall data. Every run works from the moments of its folds, after one pass in all."""

from dataclasses import dataclass, fields, replace

import numpy as np

from ridgekit.bases.feature_maps import Penalty
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, to_numpy
from ridgekit.linalg.moments import Moments, Summary
from ridgekit.solvers.elastic.active_set import ElasticTerms, minimum
from ridgekit.solvers.elastic.elastic_solver import ENDLESS, Fitter, Runs
from ridgekit.solvers.primal.primal_solver import Summaries, partitions_of
from ridgekit.solvers.primal.summary_fit import pooled
from ridgekit.solvers.solver import Problem, Solution


@dataclass(frozen=True)
class _Run:
    train: Moments  # about the point that the fit goes through
    test: Moments
    ridge: Floats  # the penalty's factors, for coefficients in the features' own units
    l1: Floats
    barred: Floats  # an endless l1 for each feature that is constant here

    @classmethod
    def of(cls, train: Moments, test: Moments, penalty: Penalty, intercept: bool) -> "_Run":
        variance = train.x_variance()
        train = train if intercept else train.about_origin()
        ridge, constant = penalty.diagonal(variance), (variance if intercept else train.x_squares) <= 0
        return cls(train, test, ridge, np.sqrt(ridge * penalty.factors), np.where(constant, ENDLESS, 0.0))

    def of_target(self, target: int) -> "_Run":
        return replace(self, train=self.train.of_targets([target]), test=self.test.of_targets([target]))


class MomentFitter(Fitter):
    def __init__(self, runs: list[_Run], signs: Floats) -> None:
        self._runs, self._signs = runs, signs

    @classmethod
    def for_targets(cls, problem: Problem, summaries: Summaries, signs: Floats) -> list[Fitter]:
        size, partitions = problem.features.size, partitions_of(problem)
        cells = {key: _on_host(part.leading(size)) for key, part in summaries(Moments).items()}
        whole = pooled(cells, 0, np.ones(len(partitions[0].tested_by)))
        assert whole is not None
        pairs = [
            (pooled(cells, layer, counts), pooled(cells, layer, 1.0 * (partition.tested_by == split)))
            for layer, partition in enumerate(partitions)
            for split, counts in enumerate(partition.train)
        ]
        if not any(train and test for train, test in pairs):
            raise RidgekitError(
                "no fold has rows both to train on and to test; give more groups or fewer folds"
            )
        # A split that lacks either is left without weight.
        pairs = [(train, test) if train and test else (whole, whole.repeated(0)) for train, test in pairs]
        runs = [_Run.of(*pair, problem.penalty, problem.intercept) for pair in [*pairs, (whole, whole)]]  # type: ignore[arg-type]
        return [cls([run.of_target(target) for run in runs], signs) for target in range(problem.targets)]

    @property
    def curvature(self) -> float:
        whole = self._runs[-1]
        penalised = (whole.ridge > 0) & (whole.barred == 0)
        return (
            float(np.median(whole.train.x_squares[penalised] / whole.ridge[penalised]))
            if penalised.any()
            else 1.0
        )

    def fit(self, alpha: float, ratio: float, start: Runs | None, final: bool = False) -> Runs:
        size = len(self._signs)
        theta = np.zeros((len(self._runs), size)) if start is None else start.whole(size)
        for run, coef in zip(self._runs, theta):
            # This is half of the objective.
            terms = ElasticTerms(
                alpha * (1 - ratio) * run.ridge, alpha * ratio * run.l1 + run.barred, self._signs
            )
            coef[:] = minimum(run.train.xx, run.train.xy[:, 0], terms, coef)
        losses = [run.test.squared_error(coef[:, None], run.train) for run, coef in zip(self._runs, theta)]
        slopes = terms.usable(run.train.xy[:, 0] - run.train.xx @ coef) * (run.barred == 0)
        steepest = float((slopes / np.where(run.l1 > 0, run.l1, np.inf)).max(initial=0))
        return Runs.of(
            theta, np.maximum(losses, 0), np.array([run.test.weight for run in self._runs]), steepest
        )

    def solution(self, runs: Runs, run: int) -> Solution:
        coef, origin = runs.whole(len(self._signs))[run, :, None], self._runs[run].train
        return Solution(coef, origin.y_mean - origin.x_mean @ coef)

    def norms(self, runs: Runs, ratio: float) -> Floats:
        whole = self._runs[-1]
        return ElasticTerms(2 * (1 - ratio) * whole.ridge, 2 * ratio * whole.l1, self._signs)[
            runs.used
        ].value(runs.theta[-1:])


def _on_host(summary: Summary) -> Summary:
    arrays = (field.name for field in fields(summary) if field.name not in ("count", "weight"))
    return replace(summary, **{name: to_numpy(getattr(summary, name)) for name in arrays})
