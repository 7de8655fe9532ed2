"""Plain kernels for few rows, which cannot bear a learnt metric: a width for each column, or one for all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.feature_maps import Affine
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.bases.specs import Kernel
from ridgekit.data.sources.source import sample_rows
from ridgekit.linalg.backend import Indices, Mask, double, to_numpy
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.metric.evidence import likeliest_scales
from ridgekit.solvers.metric.parameters import snapped
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.learnt_kernel import cross_fitted, fitted_kernel
from ridgekit.tuning.candidates.metric_learning import widths_by_name
from ridgekit.tuning.routes.kernel_routes import KernelRoute, KernelSetting, kernel_route
from ridgekit.tuning.training import Training
from ridgekit.validation.outer_folds import blind_sets, row_units

SEARCHED_ROWS, MOST_ROWS, MOST_COLUMNS, MOST_TARGETS = 300, 1500, 50, 16
# The share of the variance that is left unexplained, below which float32 holds a learnt kernel back.
LITTLE_NOISE = 5e-3


def evidence_kernel(training: Training, shared: bool) -> Candidate:
    suits = (
        training.has_closed_form
        and training.dataset.in_memory
        and training.rows <= MOST_ROWS
        and 1 - shared < training.columns.count <= (np.inf if shared else MOST_COLUMNS)
        and training.dataset.target.count <= MOST_TARGETS
    )
    name = "shared-width kernel" if shared else "gaussian kernel"
    if not suits:
        return Candidate.absent(name)
    route = kernel_route(training, "auto", learnt=True)
    return Candidate(name, [route], partial(_fit, shared, route))


def _fit(
    shared: bool, route: KernelRoute, training: Training, simpler: Sequence[CandidateFit]
) -> CandidateFit | None:
    errors = [fit.errors for fit in simpler if not fit.gives_logits]
    is_precise = (
        bool((np.min(errors, axis=0) < LITTLE_NOISE * training.null_errors).any()) if errors else True
    )
    if not training.columns.scales.variance.any() or not (
        shared or training.rows <= SEARCHED_ROWS or is_precise
    ):
        return None
    everywhere = np.zeros(training.rows, dtype=bool)
    if shared:
        # One width is too little to flatter the held-out error.
        return fitted_kernel(training, route, _setting(training, shared, everywhere))
    classes = training.dataset.target.classes is not None
    blind = blind_sets(training.block, training.validation, classes, training.seed)
    settings = parallel_map(partial(_setting, training, shared), [everywhere, *blind])
    whole, *others = (fitted_kernel(training, route, setting) for setting in settings)
    return replace(cross_fitted(training, others, blind), member=whole.member)


def _setting(training: Training, shared: bool, blind: Mask) -> KernelSetting:
    columns, block, rows = training.columns, training.block, _searched_rows(training, blind)
    scales, shape = columns.scales, "matern52" if shared else "gaussian"
    unit = np.where(columns.measured, 1 / scales.deviation, 1.0) * (scales.variance > 0)
    X, y, weights = (
        (columns.all_rows[rows] - scales.mean) * unit,
        double(to_numpy(block.y))[rows],
        to_numpy(block.weights),
    )
    intercept = training.settings.fit_intercept
    y = y - y.mean(axis=0) * intercept
    factors, alpha = likeliest_scales(
        X,
        y / np.abs(y).max(axis=0).clip(1e-300),
        weights[rows] / weights.mean(),
        columns.owners * (not shared),
        SHAPES[shape],
        intercept,
    )
    factors = np.exp(snapped(np.log(factors)))
    used = training.dataset.encoding.used
    spreads = np.bincount(columns.owners, (factors * unit) ** 2 * scales.variance, len(used)).astype(float)
    basis = Kernel(shape, float(1 / factors[0]) if shared else widths_by_name(used, spreads))
    return KernelSetting(basis, Affine(scales.mean, unit * factors), None, alpha * float(weights.mean()))


def _searched_rows(training: Training, blind: Mask) -> Indices:
    """One of each unit, as the likelihood takes rows to be independent."""
    rows = np.flatnonzero(~blind) if not blind.all() else np.arange(len(blind))
    if (units := row_units(training.block, training.validation)) is not None:
        firsts = rows[np.unique(units[rows], return_index=True)[1]]
        rows = firsts if len(firsts) >= 10 else rows
    return rows[sample_rows(len(rows), SEARCHED_ROWS, training.seed)]
