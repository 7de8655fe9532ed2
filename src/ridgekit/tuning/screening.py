"""Sparing the default a large kernel fit where the table has nothing for a kernel to find."""

import numpy as np

from ridgekit.bases.kernel import gram
from ridgekit.bases.shapes import SHAPES
from ridgekit.linalg.backend import add_to_diagonal, cholesky, solve_upper
from ridgekit.tuning.kernel_routes import Recipe, kernel_trial
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.trial import Contest, Table, Trial

# With fewer rows, the full fit costs less than learning the widths did.
FEWEST_ROWS = 4000
CENTRES, PROBED_ROWS, REFERENCE_ROWS = 200, 400, 10_000
# Shares of the error. Linear tables have a detail of up to 0.02, and clearly curved ones 0.3 and more.
LITTLE_DETAIL, NO_GAIN = 0.04, 5e-3


def sufficient_trial(contest: Contest, recipe: Recipe) -> Trial | None:
    """A fit on a few centres, if they hold all of the learnt kernel and it beats no simpler basis."""
    setup = contest.setup
    may_skip = setup.spec.automatic and setup.has_closed_form and setup.spec.scorer is None
    if not may_skip or len(setup.block) < FEWEST_ROWS or _detail(setup, recipe) > LITTLE_DETAIL:
        return None
    # The linear basis is no yardstick where it alone sees a category with many levels.
    rivals = {"polynomial", "spline"} | (set() if setup.has_many_levels else {"linear"})
    errors = (_least(setup, table) for basis, table in contest.tables if basis.name in rivals)
    simpler = min(errors, default=np.inf)
    trial = kernel_trial(Contest(setup), recipe, CENTRES)
    return trial if _least(setup, trial.table) > (1 - NO_GAIN) * simpler else None


def _least(setup: Setup, table: Table) -> float:
    return float((setup.merit(table["errors"]) if "errors" in table else table["error"]).min())


def _detail(setup: Setup, recipe: Recipe) -> float:
    """The share of the error that the kernel expects to remove with what the centres miss.

    With that remainder R as the prior, the other rows explain about Σⱼ Rᵢⱼ² / (α + Rᵢᵢ)² of a row's noise.
    """
    assert recipe.alpha is not None
    rows = np.random.default_rng(setup.seed).permutation(len(setup.sample))[: CENTRES + PROBED_ROWS]
    matrix = gram(recipe.embedding(setup.sample[rows]), SHAPES[recipe.basis.shape])
    root = cholesky(add_to_diagonal(matrix[:CENTRES, :CENTRES].copy(), 1e-4))
    explained = solve_upper(root, matrix[:CENTRES, CENTRES:], transposed=True)
    rest = matrix[CENTRES:, CENTRES:] - explained.T @ explained
    noise = recipe.alpha / float(setup.block.weights.mean()) + rest.diagonal().mean()
    return float(REFERENCE_ROWS * (rest[~np.eye(len(rest), dtype=bool)] ** 2).mean() / noise**2)
