"""A kernel of the user's own, which has nothing to tune but α."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ridgekit.bases.feature_maps import Penalty
from ridgekit.bases.similarities import SimilarityMap
from ridgekit.bases.specs import Kernel
from ridgekit.data.sources.source import sample_rows
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Indices, to_numpy
from ridgekit.solvers.kernel_ridge import ExactKernel, Whitened
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.routes.feature_routes import FeatureRoute, Route, feature_route, require_gram
from ridgekit.tuning.routes.kernel_routes import EXACT_ROWS, FEWEST_CENTRES
from ridgekit.tuning.search import fitted
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training
from ridgekit.tuning.validation_choice import Ability

CHECKED_ROWS = 400
# Rounding, as of values kept in float32 or to a few decimals, breaks a kernel's rules by less than this.
ROUNDING = 1e-3


def own_kernel(training: Training, basis: Kernel) -> Candidate:
    if training.settings.private:
        raise RidgekitError(
            "a kernel of your own needs training rows as its centres, so it cannot be private"
        )
    if (count := _centre_count(training, basis)) == training.rows and training.has_closed_form:
        route = Route("exact, from the kernel matrix", Ability.GROUPS)
    else:
        route = feature_route(training, count)

    def fit(training: Training, _: Sequence[CandidateFit]) -> CandidateFit:
        rows = sample_rows(len(training.block), count, training.seed)
        chosen = replace(basis, centers="rows" if count == training.rows else len(rows))
        if not isinstance(route, FeatureRoute):
            return _exact(training, chosen, rows)
        whitened = Whitened.of(kernel := _on_rows(training, basis, rows))
        problem = training.problem(whitened, Penalty(np.ones(whitened.size), alike=True))
        found = fitted(training, chosen, kernel, route.solver(training, problem, None))
        return replace(
            found, member=replace(found.member, solution=whitened.on_kernel(found.member.solution))
        )

    return Candidate("kernel", [route], fit)


def _centre_count(training: Training, basis: Kernel) -> int:
    in_memory = training.dataset.in_memory
    if basis.is_precomputed and (len(training.bases) > 1 or not in_memory):
        raise RidgekitError("a precomputed kernel needs its matrix in memory, and no other basis beside it")
    if is_word(basis.centers, "rows") and not in_memory:
        raise RidgekitError(
            "an exact kernel needs its rows in memory; give a number of centers, or more memory"
        )
    if not isinstance(basis.centers, str):
        return min(
            int(basis.centers), training.rows if in_memory else min(len(training.block), training.rows - 1)
        )
    most = EXACT_ROWS if training.has_closed_form else FEWEST_CENTRES
    if in_memory and (basis.centers == "rows" or training.rows <= most):
        return training.rows
    return min(FEWEST_CENTRES, len(training.block), training.rows - 1)


def _exact(training: Training, basis: Kernel, rows: Indices) -> CandidateFit:
    block, alpha = training.block, training.settings.only_alpha()
    require_gram(training, bool(alpha), "An exact kernel", "give a number of centers, such as 2000")
    kernel = _on_rows(training, basis, rows)
    solver = ExactKernel(kernel, block, training.settings.fit_intercept, training.validation, alpha)
    fit = fitted(training, basis, kernel, solver)
    return replace(fit, member=replace(fit.member, row_weights=to_numpy(block.weights).copy()))


def _on_rows(training: Training, basis: Kernel, rows: Indices) -> SimilarityMap:
    width = training.columns.count
    training.budget.require(
        8 * len(rows) * (width + 4 * len(rows)), f"A kernel with {len(rows):,} centres", "use fewer"
    )
    centres = training.columns.of(training.block[rows].X)
    some = sample_rows(len(rows), CHECKED_ROWS, training.seed)
    if not basis.is_precomputed:
        kernel = SimilarityMap(basis.shape, centres)
        _check(kernel.among(centres[some]))
        return kernel
    columns = _own_columns(training)[rows]
    centres = np.ascontiguousarray(centres[:, columns])
    _check(centres[np.ix_(some, some)])
    return SimilarityMap(basis.shape, centres, columns)


def _own_columns(training: Training) -> Indices:
    """Each row's column in a precomputed kernel. A row without a target or a weight keeps its column."""
    encoding, kept = training.dataset.encoding, training.dataset.kept
    offered = training.rows if kept is None else len(kept)
    if encoding.input_count != offered:
        raise RidgekitError(
            f"a precomputed kernel must be square, but X is {offered:,} × {encoding.input_count:,}"
        )
    if not offered == len(encoding.fill) == len(encoding.owners):
        raise RidgekitError("a precomputed kernel must hold a number in every cell; pass it as an array")
    return np.arange(offered) if kept is None else np.flatnonzero(kept)


def _check(gram: Floats) -> None:
    if np.abs(gram - gram.T).max() > ROUNDING * np.abs(gram).max():
        raise RidgekitError("the kernel is not symmetric; its rows and columns must be in the same order")
    values = np.linalg.eigvalsh(gram)
    if values[0] < -ROUNDING * np.abs(values).max() or values[-1] <= 0:
        raise RidgekitError(
            f"the kernel is not positive semidefinite, as it has the eigenvalue {values[0]:.3g}; "
            "give similarities, not distances"
        )
