"""What Nyström's centres miss, fitted exactly on as many rows as an exact kernel could take.

With little noise, an exact fit to some of the rows beats a few thousand centres fitted to all of them. With
this step, passing the size at which the exact fit stops cannot make the model worse.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ridgekit.bases.kernel import KernelMap
from ridgekit.bases.specs import Kernel
from ridgekit.data.source import Block
from ridgekit.linalg import backend
from ridgekit.linalg.backend import Array, NotPositiveDefiniteError, add_to_diagonal, double, like, to_numpy
from ridgekit.linalg.memory import slices
from ridgekit.solvers.nystrom import BLOCK_ROWS, Nystrom
from ridgekit.solvers.solver import Solution
from ridgekit.tuning.judging import Tested
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.trial import Entry, judged, restated

# The share of the error that the correction has to remove, to be worth its centres.
WORTHWHILE = 2e-3


def corrected(
    setup: Setup, entry: Entry, solver: Nystrom, rows: Block, untested: int, convert: Callable[[Array], Array]
) -> Entry:
    """`rows` start with the centres, and the first `untested` of them lie outside the only split's test."""
    member, alpha = entry.member, float(entry.member.alpha[0])
    assert isinstance(member.features, KernelMap) and isinstance(member.basis, Kernel)
    count, targets = len(member.features.centres), setup.dataset.target.count
    centres = setup.columns_of(rows.X)
    kernel = KernelMap(member.features.embedding, member.features.shape, centres)
    try:
        matrix = kernel.gram(like(centres, rows.y), convert)
        root = backend.cholesky(add_to_diagonal(matrix, alpha / rows.weights))
    except NotPositiveDefiniteError:
        return entry
    residuals = (to_numpy(rows.y)[:, None] - solver.fitted(alpha, rows.X)).reshape(len(rows), -1)
    halfway = backend.solve_upper(root, like(residuals, root, root.dtype), transposed=True)
    # The factor's leading block is that of the untested rows, so one factor serves the split and the whole
    # fit.
    halfway[untested:, :targets] = 0
    coef = to_numpy(double(backend.solve_upper(root, halfway)))
    del matrix, root
    tested = Tested.of(entry.held_out, setup.block)
    parts = [setup.block[tested.rows[part]].X for part in slices(len(tested.rows), BLOCK_ROWS)]
    change = np.concatenate([to_numpy(kernel.times(X, coef[:, :targets])) for X in parts])
    missed = tested.y - tested.pick(entry.held_out)
    # The correction also refits noise, so it is only taken as far as it helps.
    share = (tested.mean(missed * change) / tested.mean(change**2).clip(1e-300)).clip(0, 1)
    held_out = entry.held_out.copy()
    held_out[tested.layers, tested.rows] += share * change
    better = judged(setup, replace(entry, held_out=held_out))
    if better.merit >= entry.merit - WORTHWHILE * abs(entry.merit):
        return entry
    # In place, as the contest lists this very table.
    entry.table.update(restated(entry, better))
    combined = np.vstack([share * coef[:, targets:], member.solution.coef[count:]])
    combined[:count] += member.solution.coef[:count]
    member = replace(
        member,
        basis=replace(member.basis, centers=len(centres)),
        features=replace(member.features, centres=centres),
        solution=Solution(combined, member.solution.intercept),
    )
    return replace(better, member=member)
