"""Which solver a kernel gets: exact, a few centres by their features, or many by conjugate gradients."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.kernel import KernelMap
from ridgekit.bases.maps import Affine, Penalty, leading_columns
from ridgekit.bases.specs import Kernel, choices
from ridgekit.data.source import sample_rows
from ridgekit.data.validation import Folds
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, double, on_gpu, single, to_numpy
from ridgekit.solvers import nystrom
from ridgekit.solvers.kernel import ExactKernel, Whitened
from ridgekit.tuning.routes import CHOLESKY_MATRICES, EIGH_MATRICES, feature_solver, only_alpha, require_gram
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import is_word
from ridgekit.tuning.trial import Contest, Trial

# The most rows for which an exact fit pays: with one α, with a search over α, and on a GPU.
EXACT_ROWS, SEARCHED_EXACT_ROWS, GPU_EXACT_ROWS = 12_000, 6000, 50_000
MOST_CENTRES, FEWEST_CENTRES, KERNEL_VALUES_PER_PASS = 6000, 2000, 6e8
# Newton's method forms a Hessian of the centres again and again.
CENTRES_FOR_OTHER_LOSSES = 800
# Up to these sizes the centres' features go through the primal, which offers every validation.
ALWAYS_DIRECT, DIRECT_CENTRES, DIRECT_OPERATIONS = 300, 1500, 5e10
# Float32 halves the time of a learnt kernel. It serves while α is above this share of the diagonal.
SINGLE_ROWS, SINGLE_ALPHA = 1500, 1e-4


@dataclass(frozen=True)
class Recipe:
    """A kernel without its centres."""

    basis: Kernel
    embedding: Embedding | Affine
    trend: Affine | None = None
    alpha: float | None = None  # what a search for widths found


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
    most = GPU_EXACT_ROWS if on_gpu(setup.block.X) else EXACT_ROWS
    fits = setup.budget.allows(8 * setup.rows**2 * (CHOLESKY_MATRICES if one_alpha else EIGH_MATRICES))
    if (
        setup.dataset.in_memory
        and fits
        and setup.rows <= (most if one_alpha else most * SEARCHED_EXACT_ROWS // EXACT_ROWS)
    ):
        return None
    speed = 30 if on_gpu(setup.block.X) else 1
    affordable = np.clip(
        speed * KERNEL_VALUES_PER_PASS / setup.rows, FEWEST_CENTRES, MOST_CENTRES * speed**0.35
    )
    return int(
        min(affordable, (setup.budget.bytes / (8 * 2 * nystrom.MATRICES)) ** 0.5, len(setup.block) // 2 + 1)
    )


def takes_learnt_alpha(setup: Setup) -> bool:
    spec = setup.spec
    open_alpha = is_word(spec.alpha, "auto") and not spec.alpha_per_target and spec.scorer is None
    return open_alpha and setup.has_closed_form and not is_word(spec.cv, "gcv", "evidence")


def needs_sample(setup: Setup, basis: Kernel) -> bool:
    """Whether some setting of the basis goes by conjugate gradients, and so has no leave-one-out."""
    if is_word(setup.spec.cv, "loo", "gcv", "evidence") or not setup.has_closed_form:
        return False
    kinds = {is_word(width, "auto") for width in choices(basis.width)}
    counts = [centre_count(setup, centers, learnt) for centers in choices(basis.centers) for learnt in kinds]
    return any(count is not None and not _is_direct(setup, count) for count in counts)


def kernel_trial(contest: Contest, recipe: Recipe, count: int | None) -> Trial:
    setup = contest.setup
    rows = setup.block if count is None else setup.block[sample_rows(len(setup.block), count, setup.seed + 1)]
    centres = setup.dense_rows if count is None else to_numpy(double(leading_columns(rows.X, setup.columns)))
    kernel, basis = (
        KernelMap(recipe.embedding, recipe.basis.shape, centres, recipe.trend),
        replace(recipe.basis, centers=count or "rows"),
    )
    alphas = np.array([recipe.alpha]) if recipe.alpha is not None and takes_learnt_alpha(setup) else None
    if count is None and setup.has_closed_form:
        alpha = only_alpha(setup) if alphas is None else recipe.alpha
        narrow = alphas is not None and _suits_single(setup, recipe)
        require_gram(
            setup,
            bool(alpha),
            "An exact kernel",
            "give a number of centers, such as 2000",
            4 if narrow else 8,
        )
        solver = ExactKernel(
            kernel, rows, setup.spec.fit_intercept, setup.validation, alpha, single if narrow else double
        )
        return replace(contest.run(basis, kernel, solver, alphas), row_weights=to_numpy(rows.weights))
    setup.budget.require(
        8 * nystrom.MATRICES * kernel.size**2, f"A kernel with {len(centres):,} centres", "use fewer"
    )
    if (
        _is_direct(setup, len(centres))
        or not setup.has_closed_form
        or not isinstance(setup.validation, Folds)
    ):
        whitened = Whitened.of(kernel)
        solver = feature_solver(setup, setup.problem(whitened, Penalty.plain(whitened.size)))
        return replace(contest.run(basis, kernel, solver), convert=whitened.on_kernel)
    guess = recipe.alpha or 0.1 * float(setup.block.weights.mean())
    solver = nystrom.Nystrom(setup.problem(kernel, Penalty.plain(kernel.size)), guess, setup.seed)
    return contest.run(basis, kernel, solver, alphas)


def _is_direct(setup: Setup, count: int) -> bool:
    return count <= ALWAYS_DIRECT or (count <= DIRECT_CENTRES and setup.rows * count**2 <= DIRECT_OPERATIONS)


def _suits_single(setup: Setup, recipe: Recipe) -> bool:
    assert recipe.alpha is not None and recipe.trend is not None
    diagonal: Floats = (1 + (recipe.trend(setup.dense_rows) ** 2).sum(axis=1)) * to_numpy(setup.block.weights)
    rough = recipe.basis.shape == "laplace"
    return setup.rows > SINGLE_ROWS and (rough or recipe.alpha > SINGLE_ALPHA * float(diagonal.mean()))
