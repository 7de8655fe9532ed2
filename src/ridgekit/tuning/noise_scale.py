"""The scale of a Huber or quantile loss, where the user left it out."""

from dataclasses import replace

import numpy as np

from ridgekit.data.sources.source import sample_rows
from ridgekit.diagnostics.held_out_scores import Tested
from ridgekit.linalg.backend import Floats
from ridgekit.losses.loss import Loss
from ridgekit.losses.regression import Squared
from ridgekit.tuning.plan import Plan, planned
from ridgekit.tuning.selection import Selection

MOST_ROUNDS, SETTLED = 10, 0.75
# A residual this many deviations out belongs to an outlier that no setting will predict.
HOPELESS = 10.0
SCALE_ROWS = 100_000


def run_with_scale(plan: Plan) -> tuple[Plan, Selection]:
    """The noise's scale comes from held-out residuals.

    First from those of least squares, which outliers inflate, and then from the loss's own while it keeps
    falling. The plan comes back with the scale that was used last.
    """
    training = plan.training
    settings = replace(training.settings, alpha="auto", scorer=None, penalty=None, solver="auto", cv="auto")
    selection = planned(replace(training, settings=settings, loss=Squared()), plan.recipe).run()
    previous = np.array(np.inf)
    for _ in range(MOST_ROUNDS):
        tested = Tested.of(selection.held_out, training.block)
        residuals = tested.y - tested.pick(selection.held_out)
        some = sample_rows(len(residuals), SCALE_ROWS, training.seed)
        residuals -= np.median(residuals[some], axis=0)
        deviation = _noise_deviation(residuals[some], tested.y)
        if (deviation > SETTLED * previous).all():
            break
        loss = training.loss.with_scale(deviation, training.rows, training.columns.count)
        irreducible = tested.mean(_outliers_loss(loss, residuals, deviation))
        plan = replace(plan, training=replace(training, loss=loss, irreducible=irreducible))
        selection, previous = plan.run(), deviation
    return plan, selection


def _noise_deviation(residuals: Floats, y: Floats) -> Floats:
    """From the median size of the centred residuals, which outliers do not move; for each target."""
    spread = np.abs(residuals)
    typical = 1.4826 * np.median(spread, axis=0)
    least = 1e-3 * np.quantile(spread, 0.75, axis=0) + 1e-6 * y.std(axis=0)
    return np.where(least > 0, np.maximum(typical, least), 1.0)


def _outliers_loss(loss: Loss, residuals: Floats, deviation: Floats) -> Floats:
    within = residuals.clip(-HOPELESS * deviation, HOPELESS * deviation)
    return np.asarray(loss.value(residuals, 0 * residuals) - loss.value(within, 0 * within))
