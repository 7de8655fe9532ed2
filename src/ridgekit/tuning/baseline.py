"""The error of a model that ignores the features, on the same rows as the model's own."""

import operator
from functools import partial

import numpy as np

from ridgekit.data.source import Block
from ridgekit.data.targets import Target, class_numbers
from ridgekit.data.validation import Folds, Partition
from ridgekit.linalg.backend import Floats, double, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.linalg.moments import Moments, Summary
from ridgekit.losses.loss import Loss
from ridgekit.losses.regression import Squared
from ridgekit.tuning.judging import Tested
from ridgekit.tuning.losses import best_constants
from ridgekit.tuning.setup import Setup


def baseline_on(setup: Setup, tested: Tested) -> Floats:
    """On those of the resident rows."""
    judged = Block(None, tested.y, tested.weight)
    return _held_out(setup) * constant_errors(setup.loss, setup.dataset.target, setup.block, judged)


def baseline_on_source(setup: Setup, summary: Summary | None) -> Floats:
    """On every row that the validation tests. A summary of all rows spares a pass over them."""
    partitions = setup.validation.partitions if isinstance(setup.validation, Folds) else ()
    evenly = all((partition.tested_by >= 0).all() for partition in partitions)
    # Only the summary of a partial fit has rows in a cell that is never tested.
    if summary is not None and (evenly or not setup.dataset.in_memory):
        return np.asarray(_held_out(setup) * to_numpy(summary.y_squares) / summary.weight)
    constants = _constants(setup.loss, setup.block)
    summarise = partial(_losses, setup.loss, constants, () if evenly else partitions)
    losses = setup.dataset.source.reduce(summarise, operator.add, 4 * block_rows(len(constants), least=32))
    return np.asarray(_held_out(setup) * losses[:-1] / losses[-1])


def constant_errors(loss: Loss, target: Target, trained: Block, tested: Block) -> Floats:
    """Of the mean, the best constant for the loss, or the commonest class."""
    if target.classes is None:
        losses = _losses(loss, _constants(loss, trained), (), tested)
        return np.asarray(losses[:-1] / losses[-1])
    commonest = np.bincount(class_numbers(trained.y), to_numpy(trained.weights)).argmax()
    return np.array([np.average(class_numbers(tested.y) != commonest, weights=to_numpy(tested.weights))])


def _constants(loss: Loss, block: Block) -> Floats:
    if isinstance(loss, Squared):
        return np.asarray(to_numpy(Moments.of(double(block.y[:, :0]), block.y, block.weight).y_mean))
    return best_constants(loss, to_numpy(block.y), to_numpy(block.weights))


def _losses(loss: Loss, constants: Floats, partitions: tuple[Partition, ...], block: Block) -> Floats:
    """Each target's weighted sum, and then the weight. A row counts once for each partition that tests it."""
    y, weights = double(to_numpy(block.y)), to_numpy(block.weights)
    if partitions:
        weights = weights * sum(partition.tested_by[partition.cells(block)] >= 0 for partition in partitions)
    return np.append(weights @ loss.value(y, constants + 0 * y), weights.sum())


def _held_out(setup: Setup) -> float:
    """A mean does a little worse on new rows than on those that it came from."""
    is_mean = isinstance(setup.loss, Squared) and setup.dataset.target.classes is None
    return setup.rows / max(setup.rows - 1, 1) if is_mean else 1.0
