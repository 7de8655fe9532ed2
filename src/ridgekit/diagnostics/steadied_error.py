"""The error where only a random part of the rows can be trusted to show it.

A few wild targets may make up most of an error. The other rows tell whether the part has its share of them.
"""

import numpy as np

from ridgekit.diagnostics.baseline import constant_losses
from ridgekit.diagnostics.held_out_scores import Scoring, Tested
from ridgekit.linalg.backend import Floats, Mask, to_numpy

USUAL = 0.98  # the share of losses that are not wild


def steadied_errors(scoring: Scoring, held_out: Floats, trusted: Mask | None) -> Floats:
    """A constant's loss is known on every row, and serves as a control variate."""
    tested, constant = Tested.of(held_out, scoring.block), constant_losses(scoring.loss, scoring.block)
    losses, control = scoring.loss.value(tested.y, tested.pick(held_out)), constant[tested.rows]
    missed = np.average(constant, axis=0, weights=to_numpy(scoring.block.weights)) - tested.mean(control)
    errors = tested.mean(losses) + _slope(tested, losses, control) * missed
    if trusted is not None:
        # A search flatters the usual losses of the rows that it saw.
        losses, control = (one.clip(max=np.quantile(one, USUAL, axis=0)) for one in (losses, control))
        rest = losses - _slope(tested, losses, control) * control
        errors += np.average(rest, axis=0, weights=tested.weight * trusted[tested.rows]) - tested.mean(rest)
    return np.asarray(np.maximum(errors, tested.mean(losses) / 2))


def _slope(tested: Tested, losses: Floats, control: Floats) -> Floats:
    centred = control - tested.mean(control)
    unit = np.abs(centred).max(axis=0).clip(1e-300)
    return np.asarray(
        tested.mean(losses * (centred / unit)) / tested.mean(centred * (centred / unit)).clip(1e-300)
    )
