"""Summaries of held-out predictions, each over many rows. They are what a file and a report show."""

from dataclasses import dataclass, field

import numpy as np

from ridgekit.data.targets import Target
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.losses.classification import probabilities
from ridgekit.model.class_measures import ClassTally, Ranking
from ridgekit.model.logits import Calibration, logit

ROWS_PER_BIN, MOST_BINS = 10, 40
ROWS_PER_CALIBRATION_BIN, MOST_CALIBRATION_BINS = 20, 10
# The highest bin of two classes is cut again at these shares of the rows: decisions lie in the tail.
TAILS = (0.05, 0.02, 0.005)
MOST_THRESHOLDS = 60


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
    measures: dict[str, float] = field(default_factory=dict)  # of the classes, or of the first target
    # Of two classes: falling probabilities, each with the positive and the negative shares of rows above
    thresholds: Floats | None = None

    @classmethod
    def of(
        cls, target: Target, sample: HeldOutRows, calibration: Calibration | None = None
    ) -> "HeldOutSummary":
        if target.classes is not None:
            return cls._of_classes(sample, calibration or Calibration(np.ones(()), np.zeros(1)))
        errors = sample.actual - sample.predicted
        misses = np.abs(errors[:, 0])
        quantiles = np.quantile(misses, [0.5, 0.9], weights=sample.weight, method="inverted_cdf")
        median, usual = (float(f"{miss:.3g}") for miss in quantiles)
        squared, absolute = np.average([misses**2, misses], axis=1, weights=sample.weight).tolist()
        return cls(
            len(errors),
            _by_feature(sample, sample.actual, errors),
            Scatter.binned(sample.predicted, sample.actual, errors),
            usual,
            measures={"rmse": squared**0.5, "mae": absolute, "median_error": median},
        )

    @classmethod
    def _of_classes(cls, sample: HeldOutRows, calibration: Calibration) -> "HeldOutSummary":
        actual, chances = sample.actual[:, 0].astype(np.intp), probabilities(sample.predicted)
        size, shares = chances.shape[1], sample.weight / sample.weight.sum()
        cells, counts = np.unique(actual * size + calibration.decided(sample.predicted), return_counts=True)
        is_actual = actual[:, None] == np.arange(size)
        tally = ClassTally.of(calibration, sample.predicted, actual, shares)
        return cls(
            len(actual),
            _by_feature(sample, is_actual, is_actual - chances),
            confusion=np.column_stack([*np.divmod(cells, size), counts]),
            calibration=_calibration(chances, actual, sample.weight, calibration.positive),
            log_losses=np.array([tally.loss, -shares @ np.log(np.bincount(actual, shares)[actual])]),
            measures=tally.measures(),
            thresholds=_thresholds(tally.rankings[0], chances[:, calibration.positive])
            if size == 2
            else None,
        )


def _thresholds(ranking: Ranking, chances: Floats) -> Floats:
    """Round probabilities about a bin of rows or more apart, and closest together among the highest."""
    bins = max(len(chances) // ROWS_PER_BIN, 1)
    steps = np.append(np.geomspace(1, bins, MOST_THRESHOLDS), np.linspace(1, bins, MOST_THRESHOLDS))
    cuts = np.sort(chances)[::-1][(ROWS_PER_BIN * steps.astype(np.intp)).clip(max=len(chances) - 1)]
    rounded = np.array([float(f"{min(cut, 1 - cut):.2g}") for cut in cuts]).clip(1e-12)
    cuts = np.unique(np.where(cuts < 0.5, rounded, 1 - rounded))[::-1]
    return np.column_stack([np.append(cuts, 0), *ranking.above(np.append(logit(cuts), -np.inf))])


def _by_feature(sample: HeldOutRows, actual: np.ndarray, errors: Floats) -> Scatter | None:
    if sample.only_feature is None:
        return None
    return Scatter.binned(sample.only_feature[:, None], actual, errors)


def _calibration(chances: Floats, actual: Indices, weight: Floats, positive: int) -> Scatter:
    """For bins of rows, the mean probability and how often it came true.

    The probability is that of the `positive` one of two classes, and with more, that of the predicted class.
    """
    claimed = np.full_like(actual, positive) if chances.shape[1] == 2 else chances.argmax(axis=1)
    stated = chances[np.arange(len(chances)), claimed]
    bins = _bins(np.argsort(stated), ROWS_PER_CALIBRATION_BIN, MOST_CALIBRATION_BINS)
    for count in (int(share * len(stated)) for share in TAILS):
        if count >= ROWS_PER_CALIBRATION_BIN and chances.shape[1] == 2:
            bins[-1:] = bins[-1][:-count], bins[-1][-count:]
    x, y = (
        np.array([[np.average(values[rows], weights=weight[rows])] for rows in bins])
        for values in (stated, actual == claimed)
    )
    return Scatter(x, y)


def _bins(rows: Indices, fewest_rows: int, most: int) -> list[Indices]:
    return np.array_split(rows, min(max(len(rows) // fewest_rows, 1), most))
