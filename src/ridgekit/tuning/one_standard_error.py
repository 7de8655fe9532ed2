"""How sure a held-out error is, and the strongest penalty that is within that of the best."""

from collections.abc import Callable

import numpy as np

from ridgekit.diagnostics.held_out_scores import Tested
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.solvers.solver import Solver
from ridgekit.solvers.split_predictions import tested_rows
from ridgekit.tuning.alpha_search import best_rows
from ridgekit.tuning.candidate import PathTable
from ridgekit.tuning.training import Training
from ridgekit.validation.splits import Folds

# The α is settled once the next one tried is within this factor of it.
CLOSE, MOST_ROUNDS = 1.2, 8
FEWEST_SPLITS = 3


def error_deviations(training: Training, solver: Solver, alpha: float) -> tuple[float, Floats]:
    """The standard errors of the targets' mean error, and of the values that the search compares."""
    found, shrink = solver.split_errors(alpha), 1.0
    if found is None or len(found[1]) < FEWEST_SPLITS:
        # Only a stream's sample has held-out predictions, but its error is that of all the rows.
        found = _unit_errors(training, solver.predictions(np.array([alpha])))
        shrink = (len(training.block) / training.rows) ** 0.5
    errors, weights = found
    values = errors if training.alpha_per_target else training.merit(errors)[:, None]
    both, shares = np.column_stack([errors.mean(axis=1), values]), weights / weights.sum()
    deviations = shrink * np.sqrt(shares**2 @ (both - shares @ both) ** 2 * len(both) / max(len(both) - 1, 1))
    return float(deviations[0]), deviations[1:]


def _unit_errors(training: Training, held_out: Floats) -> tuple[Floats, Floats]:
    """The mean loss and the weight of each split, or else of whatever rows were held out together."""
    block, validation = training.block, training.validation
    block = block if training.some_rows is None else block[training.some_rows]
    tested = Tested.of(held_out, block)
    units = tested.rows if validation.units is None else validation.units[block.positions[tested.rows]]
    if isinstance(validation, Folds) and len(splits := tested_rows(validation, block)) >= FEWEST_SPLITS:
        numbers = np.zeros(held_out.shape[:2], dtype=np.intp)
        for split, (layer, rows) in enumerate(splits):
            numbers[layer, rows] = split
        units = numbers[tested.layers, tested.rows]
    losses = training.loss.value(tested.y, tested.pick(held_out)) * tested.weight[:, None]
    weights, sums = (
        np.bincount(units, tested.weight).astype(np.float64),
        np.column_stack([np.bincount(units, one) for one in losses.T]),
    )
    columns = losses.shape[1] if training.loss.couples_targets else 1
    return columns * sums[weights > 0] / weights[weights > 0, None], weights[weights > 0]


def strongest_rows(path: PathTable) -> Indices:
    """For each column of values, the last row within a standard error of the best. The α must be in order."""
    values, columns = path["value"], np.arange(path["value"].shape[1])
    best = best_rows(path["alpha"], values)
    within = values <= values[best, columns] + path["value_std"][best, columns]
    return np.asarray(np.maximum(len(values) - 1 - within[::-1].argmax(axis=0), best))


def search_strongest(
    objective: Callable[[Floats], Floats], table: Callable[[], PathTable], highest: float
) -> None:
    """Closes the gap above each such row, since the search for the best α leaves wide ones."""
    for _ in range(MOST_ROUNDS):
        rows, alphas = np.unique(strongest_rows(path := table())), path["alpha"]
        below, above = alphas[rows], np.append(alphas, highest)[rows + 1]
        wanted = np.where(rows + 1 < len(alphas), np.sqrt(below * above), highest)[above > CLOSE * below]
        if not len(wanted):
            return
        objective(wanted)
