"""The error of a model that ignores the features, on the same rows as the model's own."""

import operator
from functools import partial

import numpy as np

from ridgekit.data.scales import Scales
from ridgekit.data.sources.source import Block
from ridgekit.data.targets import Target, class_numbers
from ridgekit.diagnostics.held_out_scores import Scoring, Tested
from ridgekit.linalg.backend import Floats, double, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.linalg.moments import Summary
from ridgekit.losses.absorbing import best_constants
from ridgekit.losses.loss import Loss
from ridgekit.validation.splits import Folds, Partition


def baseline_on(scoring: Scoring, tested: Tested) -> Floats:
    """On those of the resident rows."""
    offset = scoring.block.offset
    judged = Block(
        None, tested.y, tested.weight, offset=None if offset is None else to_numpy(offset)[tested.rows]
    )
    return _held_out(scoring) * constant_errors(scoring.loss, scoring.dataset.target, scoring.block, judged)


def baseline_on_source(scoring: Scoring, summary: Summary | None) -> Floats:
    """On every row that the validation tests. A summary of all rows spares a pass over them."""
    partitions = scoring.validation.partitions if isinstance(scoring.validation, Folds) else ()
    evenly = all((partition.tested_by >= 0).all() for partition in partitions)
    # Only the summary of a partial fit has rows in a cell that is never tested.
    if summary is not None and (evenly or not scoring.dataset.in_memory):
        return np.asarray(_held_out(scoring) * to_numpy(summary.y_squares) / summary.weight)
    if evenly and scoring.loss.is_squared and scoring.block.offset is None:
        # Very many targets stay on their device.
        scales = Scales.of(scoring.dataset.source, operator.attrgetter("y"), scoring.dataset.target.count)
        return _held_out(scoring) * scales.variance
    constants = best_constants(scoring.loss, scoring.block)
    summarise = partial(_losses, scoring.loss, constants, () if evenly else partitions)
    losses = scoring.dataset.source.reduce(summarise, operator.add, 4 * block_rows(len(constants), least=32))
    return np.asarray(_held_out(scoring) * losses[:-1] / losses[-1])


def constant_errors(loss: Loss, target: Target, trained: Block, tested: Block) -> Floats:
    """Of the mean, the best constant for the loss, or the commonest class."""
    if target.classes is None:
        losses = _losses(loss, best_constants(loss, trained), (), tested)
        return np.asarray(losses[:-1] / losses[-1])
    commonest = np.bincount(class_numbers(trained.y), to_numpy(trained.weights)).argmax()
    return np.array([np.average(class_numbers(tested.y) != commonest, weights=to_numpy(tested.weights))])


def constant_losses(loss: Loss, block: Block) -> Floats:
    """Of the best constant, as (rows, targets)."""
    return _row_losses(loss, best_constants(loss, block), block)


def _row_losses(loss: Loss, constants: Floats, block: Block) -> Floats:
    y = double(to_numpy(block.y))
    return np.asarray(loss.value(y, block.with_offset(constants + 0 * y)))


def _losses(loss: Loss, constants: Floats, partitions: tuple[Partition, ...], block: Block) -> Floats:
    """Each target's weighted sum, and then the weight. A row counts once for each partition that tests it."""
    weights = to_numpy(block.weights)
    if partitions:
        weights = weights * sum(partition.tested_by[partition.cells(block)] >= 0 for partition in partitions)
    return np.append(weights @ _row_losses(loss, constants, block), weights.sum())


def _held_out(scoring: Scoring) -> float:
    """A mean does a little worse on new rows than on those that it came from."""
    is_mean = scoring.loss.is_squared and scoring.dataset.target.classes is None
    return scoring.dataset.source.count / max(scoring.dataset.source.count - 1, 1) if is_mean else 1.0
