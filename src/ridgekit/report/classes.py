"""What a classifier's held-out predictions say about it."""

from dataclasses import dataclass

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.model.model import Model


def class_names(model: Model) -> list[str]:
    if model.target.classes is None:
        raise RidgekitError("this plot needs a classifier; for regression, use predictions or residuals")
    return [str(label) for label in model.target.classes.tolist()]


def positive_name(model: Model) -> str:
    """Of two classes, the one that precision and recall speak of."""
    return class_names(model)[model.calibration.positive if model.calibration else 1]


def confusion_counts(model: Model) -> Indices:
    """Rows of the sample, as (actual class, predicted class)."""
    size, cells = len(class_names(model)), np.asarray(model.diagnostics.value.checks.confusion)
    counts = np.zeros((size, size), dtype=np.intp)
    counts[cells[:, 0], cells[:, 1]] = cells[:, 2]
    return counts


@dataclass(frozen=True)
class Tradeoff:
    """What flagging the positive class above each of some falling probabilities does. The last flags all."""

    probability: Floats
    flagged: Floats
    precision: Floats
    recall: Floats
    false_alarms: Floats  # the share of the other class that is flagged

    @classmethod
    def of(cls, model: Model) -> "Tradeoff | None":
        """None unless there are two classes, and both were held out."""
        table = model.diagnostics.value.checks.thresholds
        if table is None or not table[-1, 1:].all() or np.isnan(model.record.errors[0]):
            return None
        probability, right, wrong = table[table[:, 1:].any(axis=1)].T
        return cls(probability, right + wrong, right / (right + wrong), right / right[-1], wrong / wrong[-1])

    @property
    def f1(self) -> Floats:
        return np.asarray(2 * self.precision * self.recall / (self.precision + self.recall).clip(1e-300))

    @property
    def share(self) -> float:
        """Of the positive class among all rows."""
        return float(self.precision[-1])
