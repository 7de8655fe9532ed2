"""What an offset does to a loss."""

from dataclasses import replace

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Floats, namespace, to_numpy
from ridgekit.losses.loss import Loss


def absorbed(loss: Loss, block: Block) -> Block:
    """Rows without an offset that have the same summed loss, for a loss with an `offset_power`."""
    assert block.offset is not None
    weight = block.weight
    if loss.offset_power:
        weight = block.weights * namespace(block.y).exp(loss.offset_power * block.offset[:, 0])
    return replace(block, y=loss.link.unshifted(block.y, block.offset), weight=weight, offset=None)


def best_constants(loss: Loss, block: Block) -> Floats:
    """Each target's best score without features, beside the rows' offsets."""
    if block.offset is not None and loss.offset_power is not None:
        block = absorbed(loss, block)
    y, weights = np.asarray(to_numpy(block.y), dtype=np.float64), to_numpy(block.weights)
    if block.offset is None:
        return loss.best_constants(y, weights)
    return loss.bisected_constants(y, weights, to_numpy(block.offset))
