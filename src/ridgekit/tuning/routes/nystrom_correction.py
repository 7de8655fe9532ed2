"""What Nyström's centres miss, fitted exactly on as many rows as an exact kernel could take.

With little noise, an exact fit to some of the rows beats a few thousand centres fitted to all of them. With
this step, passing the size at which the exact fit stops cannot make the model worse.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ridgekit.bases.kernel_features import KernelMap
from ridgekit.bases.specs import Kernel
from ridgekit.data.sources.source import Block
from ridgekit.diagnostics.held_out_scores import Tested
from ridgekit.linalg import backend
from ridgekit.linalg.backend import Array, NotPositiveDefiniteError, add_to_diagonal, double, like, to_numpy
from ridgekit.linalg.memory import slices
from ridgekit.solvers.nystrom import BLOCK_ROWS, Nystrom
from ridgekit.solvers.solver import Solution
from ridgekit.tuning.candidate import CandidateFit
from ridgekit.tuning.search import (
    rescored,
    with_path_moved,
)
from ridgekit.tuning.training import Training

# The share of the error that the correction has to remove, to be worth its centres.
WORTHWHILE = 2e-3


def corrected(
    training: Training,
    fit: CandidateFit,
    solver: Nystrom,
    rows: Block,
    untested: int,
    convert: Callable[[Array], Array],
) -> CandidateFit:
    """`rows` start with the centres, and the first `untested` of them lie outside the only split's test."""
    member, alpha = fit.member, float(fit.member.alpha[0])
    assert isinstance(member.features, KernelMap) and isinstance(member.basis, Kernel)
    count, targets = member.features.centre_count, training.dataset.target.count
    centres = training.columns.as_centres(rows.X, member.features.overlap is not None)
    kernel = replace(member.features, centres=centres, trend=None)
    try:
        matrix = kernel.gram(like(centres, rows.y), convert)
        root = backend.cholesky(add_to_diagonal(matrix, alpha / rows.weights))
    except NotPositiveDefiniteError:
        return fit
    residuals = (to_numpy(rows.y)[:, None] - solver.fitted(alpha, rows.X)).reshape(len(rows), -1)
    halfway = backend.solve_upper(root, like(residuals, root, root.dtype), transposed=True)
    # The factor's leading block is that of the untested rows, so one factor serves the split and the whole
    # fit.
    halfway[untested:, :targets] = 0
    coef = to_numpy(double(backend.solve_upper(root, halfway)))
    del matrix, root
    tested = Tested.of(fit.held_out, training.block)
    parts = [training.block[tested.rows[part]].X for part in slices(len(tested.rows), BLOCK_ROWS)]
    change = np.concatenate([to_numpy(kernel.times(X, coef[:, :targets])) for X in parts])
    missed = tested.y - tested.pick(fit.held_out)
    # The correction also refits noise, so it is only taken as far as it helps.
    share = (tested.mean(missed * change) / tested.mean(change**2).clip(1e-300)).clip(0, 1)
    held_out = fit.held_out.copy()
    held_out[tested.layers, tested.rows] += share * change
    better = rescored(training, replace(fit, held_out=held_out))
    if better.merit >= fit.merit - WORTHWHILE * abs(fit.merit):
        return fit
    combined = np.vstack([share * coef[:, targets:], member.solution.coef[count:]])
    combined[:count] += member.solution.coef[:count]
    member = replace(
        member,
        basis=replace(member.basis, centers=len(rows)),
        features=replace(member.features, centres=centres),
        solution=Solution(combined, member.solution.intercept),
    )
    return with_path_moved(fit, replace(better, member=member))
