"""Which solver a kernel gets: exact, a few centres by their features, or many by conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.feature_maps import Affine, Penalty
from ridgekit.bases.kernel_features import KernelMap
from ridgekit.bases.overlap import Overlap
from ridgekit.bases.specs import Kernel
from ridgekit.errors import ConvergenceError, RidgekitError
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, double, on_gpu, single, to_numpy
from ridgekit.solvers import nystrom
from ridgekit.solvers.dual.kernel_descent import KernelDescent
from ridgekit.solvers.kernel_ridge import ExactKernel, Whitened
from ridgekit.solvers.projected_kernel import ProjectedKernel
from ridgekit.tuning.made_up_centres import with_made_up_centres
from ridgekit.tuning.routes.feature_routes import (
    FeatureRoute,
    Route,
    feature_route,
    gram_matrices,
    require_gram,
)
from ridgekit.tuning.routes.nystrom_correction import corrected
from ridgekit.tuning.search import Search
from ridgekit.tuning.settings import CRITERIA, is_word
from ridgekit.tuning.training import Training
from ridgekit.tuning.validation_choice import Ability
from ridgekit.validation.outer_folds import as_folds
from ridgekit.validation.splits import Folds

# The most rows for which an exact fit at one α pays. With a search over α it is half as many.
EXACT_ROWS, GPU_EXACT_ROWS, GPU_SPEED = 12_000, 50_000, 30
LOGISTIC_ROWS, LOGISTIC_SCORES = 25_000, 60_000
MOST_CENTRES, FEWEST_CENTRES, KERNEL_VALUES_PER_PASS = 4000, 2000, 6e8
# Newton's method forms a Hessian of the centres again and again.
CENTRES_FOR_OTHER_LOSSES = 800
# Up to these sizes the centres' features go through the primal, which offers every validation.
ALWAYS_DIRECT, DIRECT_CENTRES, DIRECT_OPERATIONS = 300, 1500, 5e10
DIRECT_MATRICES, MOST_MADE_UP_CENTRES = 24, 2500
# Float32 halves the time. It serves while α is above this share of the diagonal.
SINGLE_ROWS, SINGLE_ALPHA = 1500, 1e-4


@dataclass(frozen=True)
class KernelSetting:
    """A kernel without its centres."""

    basis: Kernel
    embedding: Embedding | Affine
    trend: Affine | None = None
    alpha: float | None = None  # what a search for widths found
    overlap: Overlap | None = None

    def on(self, centres: Array) -> KernelMap:
        return KernelMap(self.embedding, self.basis.shape, centres, self.trend, self.overlap)


@dataclass(frozen=True)
class KernelRoute(Route):
    offer: Callable[[Search, KernelSetting], None]  # fits the setting, and offers it to the search


def kernel_route(training: Training, centers: Any, learnt: bool) -> KernelRoute:
    count = _centre_count(training, centers, learnt)
    if made_up := count is None and training.settings.private:
        count = _made_up_count(training)
    if count is None and training.has_closed_form:
        return KernelRoute("exact, from the kernel matrix", Ability.GROUPS, _exact)
    leaves_rows_out = is_word(training.settings.cv, "loo", *CRITERIA)
    if (
        count is None
        or made_up
        or _is_direct(training, count)
        or leaves_rows_out
        or not training.has_closed_form
    ):
        centres = count or training.rows
        route = feature_route(training, centres + learnt * training.columns.count)
        return KernelRoute(
            f"{centres:,} centres, {route.name}", route.ability, partial(_direct, count, route)
        )
    return KernelRoute(f"{count:,} centres, conjugate gradients", Ability.SAMPLE, partial(_iterated, count))


def logistic_route(training: Training, made_up: int | None = None) -> KernelRoute | None:
    """For classes, by their likelihood. None where the whole kernel matrix would cost too much.

    `made_up` is the number of centres for a private fit, if not as many as are affordable.
    """
    rows, targets = training.rows, training.dataset.target.count
    affordable = (
        rows <= LOGISTIC_ROWS and rows * targets <= LOGISTIC_SCORES and training.budget.allows(6 * rows**2)
    )
    if not (
        affordable
        and training.dataset.in_memory
        and _takes_learnt_alpha(training)
        and training.settings.fit_intercept
    ):
        return None
    return KernelRoute(
        "exact, by conjugate gradients in each fold", Ability.GROUPS, partial(_logistic, made_up)
    )


def _centre_count(training: Training, centers: Any, learnt: bool) -> int | None:
    """None for all the rows."""
    in_memory, budget = training.dataset.in_memory, training.budget
    if not isinstance(centers, str):
        return None if centers >= training.rows and in_memory else min(int(centers), len(training.block))
    if centers == "rows":
        if not in_memory:
            raise RidgekitError(
                "an exact kernel needs its rows in memory; give a number of centers, or more memory"
            )
        return None
    if not training.has_closed_form:
        return _centre_count(training, CENTRES_FOR_OTHER_LOSSES, learnt)
    one_alpha = bool(training.settings.only_alpha()) or (learnt and _takes_learnt_alpha(training))
    if in_memory and training.rows <= _most_exact_rows(training, one_alpha):
        return None
    faster = GPU_SPEED if on_gpu(training.block.X) else 1
    affordable = np.clip(
        faster * KERNEL_VALUES_PER_PASS / training.rows, FEWEST_CENTRES, MOST_CENTRES * faster**0.4
    )
    count = min(affordable, (budget.bytes / (8 * 2 * nystrom.MATRICES)) ** 0.5, len(training.block) // 2 + 1)
    return int(count if count > DIRECT_CENTRES else min(count, (budget.bytes / (8 * DIRECT_MATRICES)) ** 0.5))


def _made_up_count(training: Training) -> int:
    """In place of every row: as many as a direct fit can take."""
    room = training.budget.bytes / (8 * DIRECT_MATRICES)
    most = min(training.rows // 2, MOST_MADE_UP_CENTRES, min(DIRECT_OPERATIONS / training.rows, room) ** 0.5)
    return max(int(most), 1)


def _most_exact_rows(training: Training, one_alpha: bool = True, beside: float = 0.0) -> int:
    """`beside` is the bytes that are held already."""
    per_pair = 8 * gram_matrices(training, one_alpha)
    worthwhile = (GPU_EXACT_ROWS if on_gpu(training.block.X) else EXACT_ROWS) // (1 if one_alpha else 2)
    if training.budget.allows(per_pair * min(training.rows, worthwhile) ** 2 + beside):
        return worthwhile
    return int((max(training.budget.bytes - beside, 0) / per_pair) ** 0.5)


def _is_direct(training: Training, count: int) -> bool:
    return count <= ALWAYS_DIRECT or (
        count <= DIRECT_CENTRES and training.rows * count**2 <= DIRECT_OPERATIONS
    )


def _takes_learnt_alpha(training: Training) -> bool:
    settings = training.settings
    open_alpha = is_word(settings.alpha, "auto") and not settings.alpha_per_target and settings.scorer is None
    return open_alpha and training.has_closed_form and not is_word(settings.cv, *CRITERIA)


def _learnt_alphas(training: Training, setting: KernelSetting) -> Floats | None:
    return np.array([setting.alpha]) if setting.alpha is not None and _takes_learnt_alpha(training) else None


def _exact(search: Search, setting: KernelSetting) -> None:
    training, alphas = search.training, _learnt_alphas(search.training, setting)
    block = training.block
    kernel = setting.on(block.X if setting.overlap else training.columns.all_rows)
    alpha = training.settings.only_alpha() if alphas is None else float(alphas[0])
    narrow = (
        alphas is not None and training.rows > SINGLE_ROWS and _suits_single(training, setting, alphas[0])
    )
    require_gram(
        training, bool(alpha), "An exact kernel", "give a number of centers, such as 2000", 4 if narrow else 8
    )
    solver = ExactKernel(
        kernel,
        block,
        training.settings.fit_intercept,
        training.validation,
        alpha,
        single if narrow else double,
    )
    if fit := search.offer(replace(setting.basis, centers="rows"), kernel, solver, alphas):
        search.revise(replace(fit, member=replace(fit.member, row_weights=to_numpy(block.weights).copy())))


def _logistic(made_up: int | None, search: Search, setting: KernelSetting) -> None:
    training, block = search.training, search.training.block
    kernel = setting.on(block.X if setting.overlap else training.columns.all_rows)
    folds = as_folds(training.validation, block, True, training.seed)
    basis = replace(setting.basis, centers="rows")
    if training.settings.private:
        rows, kernel = (
            kernel.centres,
            with_made_up_centres(training, kernel, made_up or _made_up_count(training)),
        )
        basis, projected = (
            replace(basis, centers=kernel.centre_count),
            ProjectedKernel(Whitened.of(kernel), rows),
        )
    solver = KernelDescent(projected if kernel.made_up else kernel, block, training.loss, folds)
    search.offer(basis, kernel, solver, solver.descending_alphas())


def _direct(count: int | None, route: FeatureRoute, search: Search, setting: KernelSetting) -> None:
    training = search.training
    kernel = _on_rows(
        training, setting, np.arange(training.rows) if count is None else _rows_in_order(training)[:count]
    )
    whitened = Whitened.of(kernel)
    solver = route.solver(
        training, training.problem(whitened, Penalty(np.ones(whitened.size), alike=True)), None
    )
    if fit := search.offer(
        replace(setting.basis, centers=kernel.centre_count if count else "rows"), kernel, solver
    ):
        solution = whitened.on_kernel(fit.member.solution)
        search.revise(replace(fit, member=replace(fit.member, solution=solution)))


def _iterated(count: int, search: Search, setting: KernelSetting, may_be_single: bool = True) -> None:
    training, block, order = search.training, search.training.block, _rows_in_order(search.training)
    kernel = _on_rows(training, setting, order[:count])
    alpha = training.settings.only_alpha() or setting.alpha or 0.1 * float(block.weights.mean())
    convert = single if may_be_single and _suits_single(training, setting, alpha) else double
    sample = block[order[: nystrom.SAMPLED_ROWS_PER_CENTRE * count]]
    solver = nystrom.Nystrom(training.problem(kernel, Penalty.plain(kernel.size)), sample, alpha, convert)
    try:
        fit = search.offer(
            replace(setting.basis, centers=kernel.centre_count),
            kernel,
            solver,
            _learnt_alphas(training, setting),
        )
    except ConvergenceError:
        if convert is double:
            raise
        # Many smooth centres in few dimensions are too alike for float32.
        del solver
        _iterated(count, search, setting, may_be_single=False)
        return
    rows, untested = (
        order[: _most_exact_rows(training, beside=_matrix_bytes(kernel))],
        int(_untested(training).sum()),
    )
    if (
        fit
        and not kernel.made_up
        and is_word(setting.basis.centers, "auto")
        and len(fit.member.alpha) == 1
        and min(len(rows), untested) > count
    ):
        search.revise(corrected(training, fit, solver, block[rows], untested, convert))


def _on_rows(training: Training, setting: KernelSetting, rows: Indices) -> KernelMap:
    kernel = setting.on(training.columns.as_centres(training.block[rows].X, setting.overlap is not None))
    training.budget.require(_matrix_bytes(kernel), f"A kernel with {len(rows):,} centres", "use fewer")
    return with_made_up_centres(training, kernel, len(rows)) if training.settings.private else kernel


def _matrix_bytes(kernel: KernelMap) -> float:
    return 8 * nystrom.MATRICES * kernel.size**2


def _untested(training: Training) -> Mask:
    """The rows that a validation with a single split trains on; none, for any other."""
    validation = training.validation
    if not isinstance(validation, Folds) or sum(len(part.train) for part in validation.partitions) > 1:
        return np.zeros(len(training.block), dtype=bool)
    counts, tested = next(validation.partitions[0].splits(training.block))
    return (counts > 0) & ~tested


def _rows_in_order(training: Training) -> Indices:
    """Shuffled, with the rows that are never tested first."""
    shuffled = np.random.default_rng(training.seed + 1).permutation(len(training.block))
    return shuffled[np.argsort(~_untested(training)[shuffled], kind="stable")]


def _suits_single(training: Training, setting: KernelSetting, alpha: float) -> bool:
    trend = 0.0 if setting.trend is None else (setting.trend(training.columns.sample) ** 2).sum(axis=1).mean()
    trend += setting.overlap.own(training.block.X[:1000]).mean() if setting.overlap else 0.0
    rough = setting.basis.shape == "laplace" and setting.alpha is not None
    return bool(rough or alpha > SINGLE_ALPHA * (1 + trend) * float(training.block.weights.mean()))
