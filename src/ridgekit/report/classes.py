"""What a classifier's held-out predictions say about it."""

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Indices
from ridgekit.model.model import Model


def class_names(model: Model) -> list[str]:
    if model.target.classes is None:
        raise RidgekitError("this plot needs a classifier; for regression, use predictions or residuals")
    return [str(label) for label in model.target.classes.tolist()]


def confusion_counts(model: Model) -> Indices:
    """Rows of the sample, as (actual class, predicted class)."""
    size, cells = len(class_names(model)), np.asarray(model.diagnostics.value.checks.confusion)
    counts = np.zeros((size, size), dtype=np.intp)
    counts[cells[:, 0], cells[:, 1]] = cells[:, 2]
    return counts
