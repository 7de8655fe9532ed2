"""What a classifier's held-out predictions say about it."""

import numpy as np

from ridgekit.data.targets import class_numbers
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.losses.classification import probabilities
from ridgekit.model.model import Model
from ridgekit.model.record import Examples

MOST_BINS, ROWS_PER_BIN = 10, 20


def class_names(model: Model) -> list[str]:
    if model.target.classes is None:
        raise RidgekitError("this plot needs a classifier; for regression, use predictions or residuals")
    return [str(label) for label in model.target.classes.tolist()]


def actual_classes(examples: Examples) -> Indices:
    return examples.actual[:, 0].astype(np.intp)


def confusion_counts(model: Model) -> Indices:
    """Rows of the sample, as (actual class, predicted class)."""
    size, sample = len(class_names(model)), model.insight.value.sample
    cells = actual_classes(sample) * size + class_numbers(sample.predicted)
    return np.bincount(cells, minlength=size**2).reshape(size, size)


def calibration_points(sample: Examples) -> tuple[Floats, Floats]:
    """For equal bins of rows, the mean probability and how often it came true.

    With two classes the probability is that of the second, and with more, that of the predicted class.
    """
    chances = probabilities(sample.predicted[sample.weight > 0])
    actual, weight = actual_classes(sample)[sample.weight > 0], sample.weight[sample.weight > 0]
    claimed = np.ones_like(actual) if chances.shape[1] == 2 else chances.argmax(axis=1)
    stated = chances[np.arange(len(chances)), claimed]
    bins = np.array_split(np.argsort(stated), int(np.clip(len(stated) // ROWS_PER_BIN, 1, MOST_BINS)))
    x, y = (
        np.array([np.average(values[rows], weights=weight[rows]) for rows in bins])
        for values in (stated, actual == claimed)
    )
    return x, y
