"""The error of a model that ignores the features."""

import numpy as np

from ridgekit.data.source import Block
from ridgekit.data.targets import Target
from ridgekit.linalg.backend import Floats, double, join, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.losses.loss import Loss
from ridgekit.losses.regression import Squared
from ridgekit.tuning.losses import best_constants


def baseline_errors(loss: Loss, target: Target, block: Block) -> Floats:
    """The error of always predicting the mean, the best constant for the loss, or the commonest class."""
    if target.classes is None and isinstance(loss, Squared):
        weights, parts = block.weights, slices(target.count, block_rows(len(block), least=32, like=block.y))
        shares = weights / weights.sum()
        centred = (block.y[:, part] - shares @ double(block.y[:, part]) for part in parts)
        variances = join([shares @ (part * part) for part in centred])
        return np.asarray(to_numpy(variances) * (len(block) / max(len(block) - 1, 1)))
    y, weights = to_numpy(block.y), to_numpy(block.weights)
    shares = weights / weights.sum()
    if target.classes is not None:
        classes = (shares @ y + 1) / 2
        return np.array([1 - max(classes.max(), 1 - classes.sum())])
    return np.asarray(shares @ loss.value(y, best_constants(loss, y, weights) + 0 * y))
