"""Linear discriminant analysis of held-out scores, for classes with few examples.

Least squares hides a class that lies between two others. A matrix of logistic slopes finds it again, but
needs more rows than do the classes' means and one covariance.
"""

import numpy as np

from ridgekit.diagnostics.class_likelihoods import Scored
from ridgekit.linalg.backend import Floats, Indices, add_to_diagonal, row_squares
from ridgekit.model.logits import Calibration
from ridgekit.validation.significance import gains_clearly

MOST_EXAMPLES = 10  # a class, on average
LEAST_HELD = 0.8  # of the scores' variance
TELLING, CLEARLY = 3.0, 0.5  # standard errors
# In units of the scores' whole variance: what one more row would add to the scatter within the classes.
PRIOR_SCATTER = 0.05


def has_few_examples(rows: float, classes: int) -> bool:
    return classes > 2 and rows < MOST_EXAMPLES * classes


def discriminants(
    rows: Scored, folds: Indices, fold_count: int, plain_losses: Floats, centre: Floats, spread: float
) -> list[Calibration]:
    """That of all rows, then those without each fold; or none, unless they beat the `plain_losses`.

    They take scores as they were before the rows' were moved by `centre` and divided by `spread`.
    """
    directions = telling_directions(rows)
    # Classes hide each other only where the scores keep to a few directions.
    held = (
        (1 / row_squares(directions)).sum()
        * rows.weight.sum()
        / max(row_squares(rows.scores.T) @ rows.weight, 1e-300)
    )
    if not 0 < len(directions) <= len(rows.scores) // 2 or held < LEAST_HELD or not np.ptp(folds):
        return []
    blind, losses = [_fitted(rows[folds != fold], directions) for fold in range(fold_count)], 0.0 * folds
    for fold, calibration in enumerate(blind):
        some = rows[folds == fold]
        losses[folds == fold] = some.loss(calibration.logits(some.scores.T).T)[0]
    # The plain offsets were fitted to these very rows, which flatters them by about a nat each.
    if not gains_clearly(plain_losses + len(rows.scores) / len(losses) - losses, CLEARLY):
        return []
    found = [_fitted(rows, directions), *blind]
    return [Calibration(one.matrix / spread, one.offset - centre @ one.matrix / spread) for one in found]


def _fitted(rows: Scored, directions: Floats) -> Calibration:
    values, size = directions @ rows.scores, len(rows.scores)
    totals = np.bincount(rows.classes, rows.weight, size)
    means = np.array([np.bincount(rows.classes, rows.weight * one, size) for one in values]) / totals.clip(
        1e-9
    )
    within = values - means[:, rows.classes]
    freedom = max(totals.sum() - np.count_nonzero(totals), 0) + 1
    covariance = add_to_diagonal((within * rows.weight) @ within.T, PRIOR_SCATTER) / freedom
    # A new row also misses its class's mean by that mean's own error.
    slopes = np.linalg.solve(covariance * (1 + size / totals.sum()), means)
    return Calibration(directions.T @ slopes, np.log(totals + 0.5) - (slopes * means).sum(axis=0) / 2)


def telling_directions(rows: Scored) -> Floats:
    """The scores' principal components, whitened, that clearly rise with the same combination of the classes.

    In the others the final model hardly varies, as with more classes than features. What held-out scores show
    there is how the folds' models differ, or how holding a row out moved them away from its class.
    """
    total = rows.weight.sum()
    values, vectors = np.linalg.eigh((rows.scores * (rows.weight / total)) @ rows.scores.T)
    kept = values > 1e-12 * values[-1]
    directions = (vectors[:, kept] / np.sqrt(values[kept])).T
    actual = directions[:, rows.classes]
    actual -= (actual @ rows.weight / total)[:, None]
    agreement = (actual * (directions @ rows.scores)) @ rows.weight
    squares = actual**2 @ rows.weight
    unexplained = (squares - agreement**2 / total).clip(0) * total / max(total - 2, 1e-9)
    return np.asarray(directions[agreement > TELLING * np.sqrt(unexplained)])
