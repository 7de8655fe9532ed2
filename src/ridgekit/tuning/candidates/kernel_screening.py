"""Sparing the default a large kernel fit where the table has nothing for a kernel to find."""

from collections.abc import Sequence

import numpy as np

from ridgekit.bases.kernel_functions import Radial
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.linalg.backend import add_to_diagonal, cholesky, solve_upper
from ridgekit.tuning.candidate import CandidateFit
from ridgekit.tuning.routes.kernel_routes import KernelRoute, KernelSetting, kernel_route
from ridgekit.tuning.training import Training

# With fewer rows, the full fit costs less than learning the widths did.
FEWEST_ROWS = 4000
CENTRES, PROBED_ROWS, REFERENCE_ROWS = 200, 400, 10_000
# Shares of the error. Linear tables have a detail of up to 0.02, and clearly curved ones 0.3 and more.
LITTLE_DETAIL, NO_GAIN = 0.04, 5e-3


def small_route(training: Training) -> KernelRoute | None:
    """The route of a fit on a few centres, where trying that first can pay."""
    pays = (
        training.has_closed_form and training.settings.scorer is None and len(training.block) >= FEWEST_ROWS
    )
    return kernel_route(training, CENTRES, learnt=True) if pays else None


def is_smooth(training: Training, setting: KernelSetting) -> bool:
    """Whether a few centres hold nearly all of the learnt kernel."""
    return setting.overlap is None and _detail(training, setting) <= LITTLE_DETAIL


def gains_nothing(training: Training, fit: CandidateFit, simpler: Sequence[CandidateFit]) -> bool:
    rivals = (one for one in simpler if one.member.kernel is None)
    return fit.merit > (1 - NO_GAIN) * min((one.merit for one in rivals), default=np.inf)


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
