"""The error where only a random part of the rows can be trusted to show it.

A few wild targets may make up most of an error. The other rows tell whether the part has its share of them.
"""

from dataclasses import replace

import numpy as np

from ridgekit.diagnostics.baseline import constant_losses
from ridgekit.diagnostics.held_out_scores import Scoring, Tested
from ridgekit.linalg.backend import Floats, Mask, double, to_numpy
from ridgekit.model.predictor import Predictor

USUAL = 0.98  # the share of losses that are not wild
MOST_FITTED = 100_000


def fitted_scores(scoring: Scoring, predictor: Predictor) -> Floats:
    """Of the rows that trained it. A long table gets NaN but for the targets that lie furthest out."""
    constant = constant_losses(scoring.loss, scoring.block)
    distance = (constant / constant.mean(axis=0).clip(1e-300)).sum(axis=1)
    rows = np.sort(np.argsort(distance)[-MOST_FITTED:])
    some, fitted = scoring.block[rows], np.full(constant.shape, np.nan)
    fitted[rows] = to_numpy(some.with_offset(replace(predictor, repeats=None).scores(some.X)))
    return fitted


def steadied_errors(
    scoring: Scoring, held_out: Floats, trusted: Mask | None, fitted: Floats | None
) -> Floats:
    """Losses that every row has serve as control variates: the `fitted` scores', and a constant's."""
    block, tested = scoring.block, Tested.of(held_out, scoring.block)
    losses, added = scoring.loss.value(tested.y, tested.pick(held_out)), np.zeros(1)
    if fitted is not None:
        own = scoring.loss.value(double(to_numpy(block.y)), fitted)
        wild = np.fmax(own - np.nanquantile(own, USUAL, axis=0), 0)
        losses, added = losses - wild[tested.rows], np.average(wild, axis=0, weights=to_numpy(block.weights))
    errors = tested.mean(losses)
    if trusted is not None:
        # A search flatters the usual losses of the rows that it saw.
        constant = constant_losses(scoring.loss, block)[tested.rows]
        usual, control = (one.clip(max=np.quantile(one, USUAL, axis=0)) for one in (losses, constant))
        rest = usual - _slope(tested, usual, control) * control
        errors += np.average(rest, axis=0, weights=tested.weight * trusted[tested.rows]) - tested.mean(rest)
    return np.asarray(np.maximum(errors, tested.mean(losses).clip(0) / 2) + added)


def _slope(tested: Tested, losses: Floats, control: Floats) -> Floats:
    centred = control - tested.mean(control)
    unit = np.abs(centred).max(axis=0).clip(1e-300)
    return np.asarray(
        tested.mean(losses * (centred / unit)) / tested.mean(centred * (centred / unit)).clip(1e-300)
    )
