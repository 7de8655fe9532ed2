"""From the `loss` setting to a loss."""

from typing import Any

from ridgekit.data.dataset import Dataset
from ridgekit.errors import RidgekitError, unknown
from ridgekit.losses.classification import SquaredHinge, logistic_loss
from ridgekit.losses.links import Link
from ridgekit.losses.loss import PARTS, Loss, UserLoss
from ridgekit.losses.regression import Huber, Squared
from ridgekit.losses.tweedie import Tweedie


def chosen_loss(setting: Any, dataset: Dataset) -> Loss:
    target = dataset.target
    if isinstance(setting, str):
        named: dict[str, Loss] = {"squared": Squared(), "huber": Huber()}
        named |= {"poisson": Tweedie(1), "gamma": Tweedie(2), "tweedie": Tweedie()}
        if target.classes is not None:
            logistic = logistic_loss(target.count)
            named = {"squared": Squared(), "logistic": logistic, "squared_hinge": SquaredHinge()}
        if setting not in named:
            raise unknown(f"{target.task} loss", setting, named)
        loss = named[setting]
    elif isinstance(loss := setting, Loss):
        if target.classes is not None and not loss.for_classes:
            raise RidgekitError(f"the {loss.name} loss is for regression, not for classes")
    elif lacking := [part for part in PARTS if not callable(getattr(setting, part, None))]:
        raise RidgekitError(
            f"loss must be a name, or an object with {', '.join(PARTS)}; it has no {lacking[0]}"
        )
    else:
        loss = UserLoss(setting)
        if loss.link is not Link.IDENTITY and target.classes is not None:
            raise RidgekitError("a loss with a link is for regression, not for classes")
    loss.check_domain(lambda: (dataset.target_range.low, dataset.target_range.high))
    return loss
