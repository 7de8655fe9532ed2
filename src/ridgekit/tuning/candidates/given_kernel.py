"""A kernel that the user named: its shapes, widths and centres."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.bases.specs import Kernel, choices
from ridgekit.data.sources.source import MemorySource, sample_rows
from ridgekit.errors import RidgekitError
from ridgekit.losses.regression import Squared
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.learnt_kernel import learnt_kernels
from ridgekit.tuning.candidates.own_kernel import own_kernel
from ridgekit.tuning.candidates.width_search import search_scale
from ridgekit.tuning.routes.kernel_routes import KernelRoute, KernelSetting, kernel_route
from ridgekit.tuning.search import Search
from ridgekit.tuning.settings import Settings, is_word
from ridgekit.tuning.training import Training
from ridgekit.validation.outer_folds import row_units
from ridgekit.validation.splits import LeaveOut

LEARNT_SHAPES = ["matern52", "laplace"]
SHARED_SEARCH_ROWS = 700


def kernel(training: Training, basis: Kernel) -> Candidate:
    """The best of its settings."""
    if training.settings.penalty is not None:
        raise RidgekitError(
            "a kernel's penalty is θᵀKθ; use `penalty` with a linear, polynomial, spline or RBF basis"
        )
    if basis.is_own:
        return own_kernel(training, basis)
    learnt, fixed, widths = list[Candidate](), list[tuple[Kernel, KernelRoute]](), choices(basis.width)
    if any(is_word(width, "auto") for width in widths) and not np.ptp(training.columns.sample, axis=0).any():
        widths = [1.0]  # no column varies, so there is no width to learn
    for width, centers in itertools.product(widths, choices(basis.centers)):
        route = kernel_route(training, centers, is_word(width, "auto"))
        if not is_word(width, "auto"):
            fixed += [(Kernel(shape, width, centers), route) for shape in _shapes(basis, list(SHAPES))]
            continue
        learnt += learnt_kernels(training, shapes := _shapes(basis, LEARNT_SHAPES), centers)
        if training.rows <= SHARED_SEARCH_ROWS:
            # A few noisy rows may not bear a width for each column, and here no simpler basis stands by.
            fixed.append((Kernel(shapes[0], width, centers), route))

    def fit(training: Training, _: Sequence[CandidateFit]) -> CandidateFit:
        fits, search = [found for one in learnt if (found := one.fit(training, ()))], Search(training)
        for setting, route in fixed:
            route.offer(search, _with_width(training, setting, _width(training, setting)))
        tried = [search.result()] if fixed else []
        best = min(tried + fits, key=lambda one: one.merit)
        return replace(best, tried=tuple(setting for one in fits + tried for setting in one.tried))

    return Candidate("kernel", [*(one.routes[0] for one in learnt), *(route for _, route in fixed)], fit)


def _shapes(basis: Kernel, automatic: list[str]) -> list[str]:
    named = (automatic if shape == "auto" else [shape] for shape in choices(basis.shape))
    return list(dict.fromkeys(itertools.chain(*named)))


def _width(training: Training, basis: Kernel) -> Any:
    if not isinstance(basis.width, str):
        return dict(basis.width) if isinstance(basis.width, Mapping) else float(basis.width)
    shared = _shared_width(training, basis.shape)
    return shared if basis.width == "shared" else dict.fromkeys(training.dataset.encoding.used, shared)


def _with_width(training: Training, basis: Kernel, width: Any) -> KernelSetting:
    return KernelSetting(replace(basis, width=width), training.columns.scaled_by(width))


def _shared_width(training: Training, shape: str) -> float:
    """By exact fits to a sample of the rows."""
    block, settings = training.block, training.settings
    rows, units = (
        sample_rows(len(block), SHARED_SEARCH_ROWS, training.seed),
        row_units(block, training.validation),
    )
    some = training.on(
        replace(training.dataset, source=MemorySource(replace(block[rows], place=0))),
        settings=Settings(
            alpha=settings.alpha if training.has_closed_form else "auto", fit_intercept=settings.fit_intercept
        ),
        validation=LeaveOut(None if units is None else np.unique(units[rows], return_inverse=True)[1]),
        loss=Squared(),
        irreducible=0.0,
    )
    route, search = kernel_route(some, "rows", learnt=False), Search(some)

    def merit(width: float) -> float:
        route.offer(search, _with_width(training, Kernel(shape), width))
        return search.last_merit

    return search_scale(merit, training.columns.typical_distance())
