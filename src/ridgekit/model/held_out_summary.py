"""Summaries of held-out predictions, each over many rows. They are what a file and a report show."""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.targets import Target, class_numbers
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.losses.classification import log_probabilities, probabilities

ROWS_PER_BIN, MOST_BINS = 10, 40
ROWS_PER_CALIBRATION_BIN, MOST_CALIBRATION_BINS = 20, 10


@dataclass(frozen=True)
class HeldOutRows:
    """Held-out predictions for some rows. They stay in memory, and are never saved.

    For classes, `actual` holds their numbers and `predicted` logits.
    """

    actual: Floats
    predicted: Floats
    weight: Floats
    only_feature: Floats | None = None  # its values, where the model has a single numeric column


@dataclass(frozen=True)
class Scatter:
    """Rows, or the means of bins of rows, as (points, targets or classes)."""

    x: Floats
    y: Floats
    deviation: Floats | None = None  # of the errors in each bin; None for single rows

    @classmethod
    def binned(cls, x: Floats, y: Floats, errors: Floats) -> "Scatter":
        order = np.argsort(x, axis=0, kind="stable")
        x, y, errors = (np.take_along_axis(values, order, 0) for values in (x, y, errors))
        bins = _bins(np.arange(len(x)), ROWS_PER_BIN, MOST_BINS)
        x, y = (np.array([values[rows].mean(axis=0) for rows in bins]) for values in (x, y))
        return cls(x, y, np.array([errors[rows].std(axis=0) for rows in bins]))


@dataclass(frozen=True)
class HeldOutSummary:
    rows: int
    by_feature: Scatter | None  # the target, or the classes' shares, along the only numeric column
    by_prediction: Scatter | None = None
    usual_miss: float | None = None  # nine in ten errors of the first target are smaller
    confusion: Indices | None = None  # a row of (actual class, predicted class, count) for each that occurs
    calibration: Scatter | None = None
    log_losses: Floats | None = None  # the model's, and that of the classes' shares

    @classmethod
    def of(cls, target: Target, sample: HeldOutRows) -> "HeldOutSummary":
        if target.classes is not None:
            return cls._of_classes(sample)
        errors = sample.actual - sample.predicted
        miss = np.quantile(np.abs(errors[:, 0]), 0.9, weights=sample.weight, method="inverted_cdf")
        by_prediction = Scatter.binned(sample.predicted, sample.actual, errors)
        return cls(
            len(errors), _by_feature(sample, sample.actual, errors), by_prediction, float(f"{miss:.3g}")
        )

    @classmethod
    def _of_classes(cls, sample: HeldOutRows) -> "HeldOutSummary":
        actual, chances = sample.actual[:, 0].astype(np.intp), probabilities(sample.predicted)
        pairs = np.column_stack([actual, class_numbers(sample.predicted)])
        is_actual = actual[:, None] == np.arange(chances.shape[1])
        shares = sample.weight / sample.weight.sum()
        logs = log_probabilities(sample.predicted)[is_actual], np.log((shares @ is_actual)[actual])
        return cls(
            len(actual),
            _by_feature(sample, is_actual, is_actual - chances),
            confusion=np.column_stack(np.unique(pairs, axis=0, return_counts=True)),
            calibration=_calibration(chances, actual, sample.weight),
            log_losses=-np.array(logs) @ shares,
        )


def _by_feature(sample: HeldOutRows, actual: np.ndarray, errors: Floats) -> Scatter | None:
    if sample.only_feature is None:
        return None
    return Scatter.binned(sample.only_feature[:, None], actual, errors)


def _calibration(chances: Floats, actual: Indices, weight: Floats) -> Scatter:
    """For equal bins of rows, the mean probability and how often it came true.

    With two classes the probability is that of the second, and with more, that of the predicted class.
    """
    claimed = np.ones_like(actual) if chances.shape[1] == 2 else chances.argmax(axis=1)
    stated = chances[np.arange(len(chances)), claimed]
    bins = _bins(np.argsort(stated), ROWS_PER_CALIBRATION_BIN, MOST_CALIBRATION_BINS)
    x, y = (
        np.array([[np.average(values[rows], weights=weight[rows])] for rows in bins])
        for values in (stated, actual == claimed)
    )
    return Scatter(x, y)


def _bins(rows: Indices, fewest_rows: int, most: int) -> list[Indices]:
    return np.array_split(rows, min(max(len(rows) // fewest_rows, 1), most))
