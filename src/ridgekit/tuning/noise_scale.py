"""The scale of a Huber or quantile loss, where the user left it out."""

from dataclasses import replace

import numpy as np

from ridgekit.linalg.backend import Floats
from ridgekit.losses.regression import Squared
from ridgekit.tuning.comparing import Comparison, compared
from ridgekit.tuning.judging import Tested
from ridgekit.tuning.losses import noise_deviation, with_scale
from ridgekit.tuning.setup import Setup

MOST_SCALE_ROUNDS, SCALE_SETTLED = 10, 0.75
# A residual this many deviations out belongs to an outlier that no setting will predict.
HOPELESS = 10.0


def with_scale_from_data(setup: Setup) -> Comparison:
    """The noise's scale comes from held-out residuals.

    First from those of least squares, which outliers inflate, and then from the loss's own while it keeps
    falling.
    """
    spec = setup.spec
    # A penalty or a solver keeps the default to the linear basis, and so its pilot too.
    linear = spec.automatic and (spec.penalty is not None or spec.is_iterative)
    pilot = replace(spec, alpha="auto", scorer=None, penalty=None, solver="auto", cv="auto")
    pilot = replace(pilot, basis="linear") if linear else pilot
    found, previous = compared(replace(setup, spec=pilot, loss=Squared())), np.array(np.inf)
    for _ in range(MOST_SCALE_ROUNDS):
        tested = Tested.of(found.choice.held_out, setup.block)
        residuals = tested.y - tested.pick(found.choice.held_out)
        deviation = noise_deviation(residuals, tested.y)
        if (deviation > SCALE_SETTLED * previous).all():
            break
        scaled = replace(setup, loss=with_scale(setup.loss, deviation, setup.rows, setup.columns))
        irreducible = _outliers_loss(scaled, tested, residuals - np.median(residuals, axis=0), deviation)
        found, previous = compared(replace(scaled, irreducible=irreducible)), deviation
    return found


def _outliers_loss(setup: Setup, tested: Tested, residuals: Floats, deviation: Floats) -> Floats:
    within = residuals.clip(-HOPELESS * deviation, HOPELESS * deviation)
    excess = setup.loss.value(residuals, 0 * residuals) - setup.loss.value(within, 0 * within)
    return tested.mean(excess)
