"""Kernels whose warps, metric, trend and α are learnt from the rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.bases.kernel_features import KernelMap, KernelStack
from ridgekit.bases.specs import Kernel
from ridgekit.linalg.backend import Mask
from ridgekit.solvers.solver import Solution
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.kernel_screening import small_if_enough, small_route
from ridgekit.tuning.candidates.metric_learning import Learnt, learn_metrics, widths_by_name
from ridgekit.tuning.routes.kernel_routes import KernelRoute, KernelSetting, kernel_route, logistic_route
from ridgekit.tuning.search import Search, on_blind_rows, with_path_moved
from ridgekit.tuning.training import Training
from ridgekit.validation.outer_folds import blind_sets


def learnt_kernels(
    training: Training,
    shapes: list[str],
    centers: Any = "auto",
    may_stay_small: bool = False,
    logistic: Collection[str] = (),
) -> list[Candidate]:
    """One for each shape. `may_stay_small` skips the full fit where a few centres show no gain.

    Classes are fitted by their likelihood with the `logistic` shapes, where that is affordable.
    """
    metrics, small = _Metrics(shapes), small_route(training) if may_stay_small else None
    by_likelihood = logistic_route(training) if logistic and training.has_coded_classes else None

    def fit(
        shape: str, route: KernelRoute, training: Training, simpler: Sequence[CandidateFit]
    ) -> CandidateFit | None:
        blind, found = metrics.of(training, shape)
        if not found:
            return None
        if route is by_likelihood:
            training = training.logistic
        widths = widths_by_name(
            training.dataset.encoding.used, np.mean([one.spreads for one in found], axis=0)
        )
        basis, fits = Kernel(shape, widths, centers), []
        for one in found:
            metric, embedding = one.metric, one.metric.embedding
            if len(found) == 1:
                embedding = embedding.principal(training.columns.sample, metric.alpha)
            setting = KernelSetting(basis, embedding, metric.trend, one.alpha, metric.overlap)
            quick = None
            if small and route is not by_likelihood:
                quick = small_if_enough(
                    training, setting, partial(fitted_kernel, training, small, setting), simpler
                )
            fits.append(quick or fitted_kernel(training, route, setting))
        whole = cross_fitted(training, fits, blind)
        return replace(whole, gives_logits=route is by_likelihood)

    def candidate(shape: str) -> Candidate:
        if by_likelihood and shape in logistic:
            return Candidate(f"logistic {shape} kernel", [by_likelihood], partial(fit, shape, by_likelihood))
        route = kernel_route(training, centers, learnt=True)
        return Candidate(f"{shape} kernel", [route, small] if small else [route], partial(fit, shape, route))

    return list(map(candidate, shapes))


class _Metrics:
    """The searches of all shapes run side by side, when the first is wanted."""

    def __init__(self, shapes: list[str]) -> None:
        self._shapes = shapes
        self._training: Training | None = None

    def of(self, training: Training, shape: str) -> tuple[list[Mask], list[Learnt]]:
        if training is not self._training:
            classes = training.dataset.target.classes is not None
            self._blind = blind_sets(training.block, training.validation, classes, training.seed)
            self._found, self._training = learn_metrics(training, self._shapes, self._blind), training
        return self._blind, self._found.get(shape, [])


def fitted_kernel(training: Training, route: KernelRoute, setting: KernelSetting) -> CandidateFit:
    route.offer(search := Search(training), setting)
    return search.result()


def cross_fitted(training: Training, fits: list[CandidateFit], blind: list[Mask]) -> CandidateFit:
    # The search's optimism is in every α's error, and is known at the chosen one.
    return with_path_moved(fits[0], on_blind_rows(training, _averaged(fits, blind), blind))


def _averaged(fits: list[CandidateFit], blind: list[Mask]) -> CandidateFit:
    """The mean of the fits. Each row is scored by the fit whose search never saw it."""
    first, members = fits[0], [fit.member for fit in fits]
    if len(fits) == 1:
        return first
    held_out = first.held_out.copy()
    for fit, rows in zip(fits, blind):
        held_out[:, rows] = fit.held_out[:, rows]
    solutions = [member.solution for member in members]
    coef = np.vstack([one.coef for one in solutions])
    intercept = np.mean([one.intercept for one in solutions], axis=0)
    kernels = tuple(member.features for member in members if isinstance(member.features, KernelMap))
    solution = Solution(coef / len(fits), intercept, noise=solutions[0].noise)
    return replace(
        first,
        member=replace(first.member, features=KernelStack(kernels), solution=solution),
        held_out=held_out,
    )
