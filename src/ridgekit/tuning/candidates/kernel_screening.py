"""Sparing the default a large kernel fit where the table has nothing for a kernel to find."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ridgekit.bases.kernel_functions import Radial
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.bases.specs import Trees
from ridgekit.linalg.backend import add_to_diagonal, cholesky, solve_upper
from ridgekit.losses.classification import probabilities
from ridgekit.solvers.trees.boosting import USELESS
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.routes.kernel_routes import KernelRoute, KernelSetting, kernel_route
from ridgekit.tuning.search import rescored
from ridgekit.tuning.training import Training

# With fewer rows, the full fit costs less than learning the widths did.
FEWEST_ROWS = 4000
CENTRES, PROBED_ROWS, REFERENCE_ROWS = 200, 400, 10_000
# Shares of the error. Linear tables have a detail of up to 0.02, and clearly curved ones 0.3 and more.
LITTLE_DETAIL, NO_GAIN = 0.04, 5e-3
# Where a few centres have this multiple of the trees' error, thousands have not been seen to catch up.
FAR_BEHIND = 1.8


def small_route(training: Training) -> KernelRoute | None:
    """The route of a fit on a few centres, where trying that first can pay."""
    pays = (
        training.has_closed_form and training.settings.scorer is None and len(training.block) >= FEWEST_ROWS
    )
    return kernel_route(training, CENTRES, learnt=True) if pays else None


def small_if_enough(
    training: Training,
    setting: KernelSetting,
    fit_small: Callable[[], CandidateFit],
    rivals: Sequence[CandidateFit],
) -> CandidateFit | None:
    """The fit on a few centres, if the full one would earn no more weight in the blend."""
    is_smooth = setting.overlap is None and _detail(training, setting) <= LITTLE_DETAIL
    after_trees = any(one.member.basis == Trees() for one in rivals)
    if not is_smooth and not after_trees:
        return None
    fit = fit_small()
    least = min((_merit(training, one) for one in rivals if one.member.kernel is None), default=np.inf)
    # Where one kernel has proved useless, so will another shape.
    earlier = min((_merit(training, one) for one in rivals if _is_large_kernel(one)), default=0.0)
    bar = 1 - NO_GAIN if is_smooth else USELESS if earlier > USELESS * least else FAR_BEHIND
    return fit if fit.merit > bar * least else None


def where_trees_lead(rough: Candidate) -> Candidate:
    """Where a smooth kernel beats the trees, a rough one lowers the error by half a percent on average."""

    def fit(training: Training, rivals: Sequence[CandidateFit]) -> CandidateFit | None:
        trees = min((_merit(training, one) for one in rivals if one.member.basis == Trees()), default=-np.inf)
        beaten = any(_merit(training, one) < trees for one in rivals if _is_large_kernel(one))
        return None if beaten else rough.fit(training, rivals)

    return replace(rough, fit=fit)


def _is_large_kernel(fit: CandidateFit) -> bool:
    return fit.member.kernel is not None and fit.member.kernel.centre_count > CENTRES


def _merit(training: Training, fit: CandidateFit) -> float:
    """By the squared loss. A probability p stands for the code 2p − 1."""
    if not fit.gives_logits:
        return fit.merit
    codes = 2 * probabilities(fit.held_out)[..., -fit.held_out.shape[-1] :] - 1
    return rescored(training, replace(fit, held_out=codes)).merit


def _detail(training: Training, setting: KernelSetting) -> float:
    """The share of the error that the kernel expects to remove with what the centres miss.

    With that remainder R as the prior, the other rows explain about Σⱼ Rᵢⱼ² / (α + Rᵢᵢ)² of a row's noise.
    """
    assert setting.alpha is not None
    rows = np.random.default_rng(training.seed).permutation(len(training.columns.sample))[
        : CENTRES + PROBED_ROWS
    ]
    matrix = Radial(setting.embedding, SHAPES[setting.basis.shape]).gram(training.columns.sample[rows])
    root = cholesky(add_to_diagonal(matrix[:CENTRES, :CENTRES].copy(), 1e-4))
    explained = solve_upper(root, matrix[:CENTRES, CENTRES:], transposed=True)
    rest = matrix[CENTRES:, CENTRES:] - explained.T @ explained
    noise = setting.alpha / float(training.block.weights.mean()) + rest.diagonal().mean()
    return float(REFERENCE_ROWS * (rest[~np.eye(len(rest), dtype=bool)] ** 2).mean() / noise**2)
