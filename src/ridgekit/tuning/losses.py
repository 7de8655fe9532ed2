"""From the `loss` setting to a loss, and its best constant."""

from dataclasses import replace
from typing import Any

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.source import Block
from ridgekit.errors import RidgekitError, unknown
from ridgekit.linalg.backend import Floats, Indices, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.losses.classification import Logistic, Softmax, SquaredHinge
from ridgekit.losses.loss import PARTS, Loss, Own
from ridgekit.losses.regression import Huber, Poisson, Quantile, Squared


def chosen_loss(setting: Any, dataset: Dataset) -> Loss:
    target = dataset.target
    if isinstance(setting, str):
        named: dict[str, Loss] = {"squared": Squared(), "huber": Huber(), "poisson": Poisson()}
        if target.classes is not None:
            logistic = Logistic() if target.count == 1 else Softmax()
            named = {"squared": Squared(), "logistic": logistic, "squared_hinge": SquaredHinge()}
        if setting not in named:
            raise unknown(f"{target.task} loss", setting, named)
        if setting == "poisson":
            _check_counts(dataset)
        return named[setting]
    if isinstance(setting, Huber | Quantile):
        if target.classes is not None:
            raise RidgekitError(f"the {setting.name} loss is for regression, not for classes")
        return setting
    if lacking := [part for part in PARTS if not callable(getattr(setting, part, None))]:
        raise RidgekitError(
            f"loss must be a name, or an object with {', '.join(PARTS)}; it has no {lacking[0]}"
        )
    return Own(setting)


def lacks_scale(loss: Loss) -> bool:
    return isinstance(loss, Huber | Quantile) and loss.scale is None


def noise_deviation(residuals: Floats, y: Floats) -> Floats:
    """From the median absolute deviation, which outliers do not move; for each target."""
    spread = np.abs(residuals - np.median(residuals, axis=0))
    typical = 1.4826 * np.median(spread, axis=0)
    least = 1e-3 * np.quantile(spread, 0.75, axis=0) + 1e-6 * y.std(axis=0)
    return np.where(least > 0, np.maximum(typical, least), 1.0)


def with_scale(loss: Loss, deviation: Floats, rows: int, columns: int) -> Loss:
    assert isinstance(loss, Huber | Quantile)
    # The quantile's rounding shrinks as the bandwidth of smoothed quantile regression does.
    share = 1.0 if isinstance(loss, Huber) else min((columns + np.log(rows)) / rows, 0.3) ** 0.4 / 3
    return replace(loss, scale=share * deviation)


def loss_of_targets(loss: Loss, targets: slice | Indices) -> Loss:
    """A scale that came from the data has a value for each target."""
    if isinstance(loss, Huber | Quantile) and np.size(loss.scale) > 1:
        return replace(loss, scale=loss.scale[targets])
    return loss


def _check_counts(dataset: Dataset) -> None:
    def ends(block: Block) -> Floats:
        y = to_numpy(block.y)
        return np.array([y.min(axis=0), -y.max(axis=0)])

    lowest, minus_highest = dataset.source.reduce(
        ends, lambda a, b: np.minimum(a, b), block_rows(dataset.target.count)
    )
    if lowest.min() < 0:
        raise RidgekitError(
            f"the Poisson loss needs counts, but the target has the negative value {lowest.min():g}"
        )
    if not minus_highest.all():
        raise RidgekitError("the Poisson loss needs a count above 0, but the target is 0 in every row")


def constant_losses(loss: Loss, block: Block) -> Floats:
    """Each target's mean loss at its best constant."""
    y, weights = to_numpy(block.y).astype(np.float64), to_numpy(block.weights)
    return np.asarray(weights @ loss.value(y, best_constants(loss, y, weights) + 0 * y) / weights.sum())


def best_constants(loss: Loss, y: Floats, weights: Floats) -> Floats:
    """Where each target's summed gradient changes sign, by bisection."""
    if isinstance(loss, Poisson | Softmax):
        means = weights @ (y if isinstance(loss, Poisson) else y > 0) / weights.sum()
        return np.asarray(np.log(np.maximum(means, 1e-300)))
    low, high = np.minimum(y.min(axis=0), -40.0) * 1.0, np.maximum(y.max(axis=0), 40.0) * 1.0
    if isinstance(loss, Huber | Quantile | Squared):
        low, high = y.min(axis=0) * 1.0, y.max(axis=0) * 1.0
    for _ in range(30):
        middle = (low + high) / 2
        rising = weights @ loss.gradient(y, middle + 0 * y) > 0
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    return np.asarray((low + high) / 2)
