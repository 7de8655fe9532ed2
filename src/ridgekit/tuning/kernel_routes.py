"""Which solver a kernel gets: exact, a few centres by their features, or many by conjugate gradients."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.kernel import KernelMap
from ridgekit.bases.maps import Affine, Penalty
from ridgekit.bases.specs import Kernel, choices
from ridgekit.data.validation import Folds
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Indices, Mask, double, on_gpu, single, to_numpy
from ridgekit.solvers import nystrom
from ridgekit.solvers.kernel import ExactKernel, Whitened
from ridgekit.tuning.correction import corrected
from ridgekit.tuning.routes import (
    feature_solver,
    gram_matrices,
    only_alpha,
    require_gram,
)
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import CRITERIA, is_word
from ridgekit.tuning.trial import Contest, Entry, Trial

# The most rows for which an exact fit at one α pays. With a search over α it is half as many.
EXACT_ROWS, GPU_EXACT_ROWS, GPU_SPEED = 12_000, 50_000, 30
MOST_CENTRES, FEWEST_CENTRES, KERNEL_VALUES_PER_PASS = 4000, 2000, 6e8
# Newton's method forms a Hessian of the centres again and again.
CENTRES_FOR_OTHER_LOSSES = 800
# Up to these sizes the centres' features go through the primal, which offers every validation.
ALWAYS_DIRECT, DIRECT_CENTRES, DIRECT_OPERATIONS = 300, 1500, 5e10
DIRECT_MATRICES = 24
# Float32 halves the time. It serves while α is above this share of the diagonal.
SINGLE_ROWS, SINGLE_ALPHA = 1500, 1e-4


@dataclass(frozen=True)
class Recipe:
    """A kernel without its centres."""

    basis: Kernel
    embedding: Embedding | Affine
    trend: Affine | None = None
    alpha: float | None = None  # what a search for widths found

    def on(self, centres: Floats) -> KernelMap:
        return KernelMap(self.embedding, self.basis.shape, centres, self.trend)


def centre_count(setup: Setup, centers: Any, learnt: bool) -> int | None:
    """None for all the rows."""
    if not isinstance(centers, str):
        return (
            None if centers >= setup.rows and setup.dataset.in_memory else min(int(centers), len(setup.block))
        )
    if centers == "rows":
        if not setup.dataset.in_memory:
            raise RidgekitError(
                "an exact kernel needs its rows in memory; give a number of centers, or more memory"
            )
        return None
    if not setup.has_closed_form:
        return centre_count(setup, CENTRES_FOR_OTHER_LOSSES, learnt)
    one_alpha = bool(only_alpha(setup)) or (learnt and takes_learnt_alpha(setup))
    if setup.dataset.in_memory and setup.rows <= _most_exact_rows(setup, one_alpha):
        return None
    faster = GPU_SPEED if on_gpu(setup.block.X) else 1
    affordable = np.clip(
        faster * KERNEL_VALUES_PER_PASS / setup.rows, FEWEST_CENTRES, MOST_CENTRES * faster**0.4
    )
    count = min(
        affordable, (setup.budget.bytes / (8 * 2 * nystrom.MATRICES)) ** 0.5, len(setup.block) // 2 + 1
    )
    return int(
        count if count > DIRECT_CENTRES else min(count, (setup.budget.bytes / (8 * DIRECT_MATRICES)) ** 0.5)
    )


def _most_exact_rows(setup: Setup, one_alpha: bool = True, beside: float = 0.0) -> int:
    """`beside` is the bytes that are held already."""
    per_pair = 8 * gram_matrices(setup, one_alpha)
    worthwhile = (GPU_EXACT_ROWS if on_gpu(setup.block.X) else EXACT_ROWS) // (1 if one_alpha else 2)
    if setup.budget.allows(per_pair * min(setup.rows, worthwhile) ** 2 + beside):
        return worthwhile
    return int((max(setup.budget.bytes - beside, 0) / per_pair) ** 0.5)


def takes_learnt_alpha(setup: Setup) -> bool:
    spec = setup.spec
    open_alpha = is_word(spec.alpha, "auto") and not spec.alpha_per_target and spec.scorer is None
    return open_alpha and setup.has_closed_form and not is_word(spec.cv, *CRITERIA)


def needs_sample(setup: Setup, basis: Kernel) -> bool:
    """Whether some setting of the basis goes by conjugate gradients, and so has no leave-one-out."""
    if is_word(setup.spec.cv, "loo", *CRITERIA) or not setup.has_closed_form:
        return False
    kinds = {is_word(width, "auto") for width in choices(basis.width)}
    counts = [centre_count(setup, centers, learnt) for centers in choices(basis.centers) for learnt in kinds]
    return any(count is not None and not _is_direct(setup, count) for count in counts)


def kernel_trial(contest: Contest, recipe: Recipe, count: int | None) -> Trial:
    setup = contest.setup
    alphas = np.array([recipe.alpha]) if recipe.alpha is not None and takes_learnt_alpha(setup) else None
    if count is None and setup.has_closed_form:
        return _exact(contest, recipe, alphas)
    order = np.arange(setup.rows) if count is None else _rows_in_order(setup)
    kernel = recipe.on(setup.dense_rows if count is None else setup.columns_of(setup.block[order[:count]].X))
    basis, need = replace(recipe.basis, centers=count or "rows"), 8 * nystrom.MATRICES * kernel.size**2
    setup.budget.require(need, f"A kernel with {len(kernel.centres):,} centres", "use fewer")
    if (
        _is_direct(setup, len(kernel.centres))
        or not setup.has_closed_form
        or not isinstance(setup.validation, Folds)
    ):
        whitened = Whitened.of(kernel)
        solver = feature_solver(setup, setup.problem(whitened, Penalty(np.ones(whitened.size), alike=True)))
        return replace(contest.run(basis, kernel, solver), finish=partial(_unwhitened, whitened))
    alpha = only_alpha(setup) or recipe.alpha or 0.1 * float(setup.block.weights.mean())
    convert = single if _suits_single(setup, recipe, alpha) else double
    sample = setup.block[order[: nystrom.SAMPLED_ROWS_PER_CENTRE * len(kernel.centres)]]
    large = nystrom.Nystrom(setup.problem(kernel, Penalty.plain(kernel.size)), sample, alpha, convert)
    trial = contest.run(basis, kernel, large, alphas)
    rows, untested = order[: _most_exact_rows(setup, beside=need)], int(_untested(setup).sum())
    if (
        not is_word(recipe.basis.centers, "auto")
        or len(trial.alpha) > 1
        or min(len(rows), untested) <= len(kernel.centres)
    ):
        return trial
    return replace(
        trial, finish=lambda entry: corrected(setup, entry, large, setup.block[rows], untested, convert)
    )


def _exact(contest: Contest, recipe: Recipe, alphas: Floats | None) -> Trial:
    setup, kernel = contest.setup, recipe.on(contest.setup.dense_rows)
    alpha = only_alpha(setup) if alphas is None else float(alphas[0])
    narrow = alphas is not None and setup.rows > SINGLE_ROWS and _suits_single(setup, recipe, alphas[0])
    require_gram(
        setup, bool(alpha), "An exact kernel", "give a number of centers, such as 2000", 4 if narrow else 8
    )
    solver = ExactKernel(
        kernel, setup.block, setup.spec.fit_intercept, setup.validation, alpha, single if narrow else double
    )
    trial = contest.run(replace(recipe.basis, centers="rows"), kernel, solver, alphas)
    weights = to_numpy(setup.block.weights).copy()
    return replace(
        trial, finish=lambda entry: replace(entry, member=replace(entry.member, row_weights=weights))
    )


def _unwhitened(whitened: Whitened, entry: Entry) -> Entry:
    return replace(entry, member=replace(entry.member, solution=whitened.on_kernel(entry.member.solution)))


def _untested(setup: Setup) -> Mask:
    """The rows that a validation with a single split trains on; none, for any other."""
    validation = setup.validation
    if not isinstance(validation, Folds) or sum(len(part.train) for part in validation.partitions) > 1:
        return np.zeros(len(setup.block), dtype=bool)
    counts, tested = next(validation.partitions[0].splits(setup.block))
    return (counts > 0) & ~tested


def _rows_in_order(setup: Setup) -> Indices:
    """Shuffled, with the rows that are never tested first."""
    shuffled = np.random.default_rng(setup.seed + 1).permutation(len(setup.block))
    return shuffled[np.argsort(~_untested(setup)[shuffled], kind="stable")]


def _is_direct(setup: Setup, count: int) -> bool:
    return count <= ALWAYS_DIRECT or (count <= DIRECT_CENTRES and setup.rows * count**2 <= DIRECT_OPERATIONS)


def _suits_single(setup: Setup, recipe: Recipe, alpha: float) -> bool:
    trend = 0.0 if recipe.trend is None else (recipe.trend(setup.sample) ** 2).sum(axis=1).mean()
    rough = recipe.basis.shape == "laplace" and recipe.alpha is not None
    return bool(rough or alpha > SINGLE_ALPHA * (1 + trend) * float(setup.block.weights.mean()))
