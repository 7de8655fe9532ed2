"""Conformal intervals: quantiles of the held-out residuals, each measured in the local spread."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from ridgekit.bases.feature_maps import leading_columns
from ridgekit.bases.ramps import Ramps
from ridgekit.data.encoding import Encoding
from ridgekit.linalg.backend import Array, Floats, Mask
from ridgekit.linalg.memory import slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.model.added_variance import Background, Drift, Extrapolation
from ridgekit.model.leverage import sparseness
from ridgekit.model.novelty import NewRows
from ridgekit.model.predictor import Predictor
from ridgekit.model.quantiles import Quantiles

BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Noise:
    """The log of one target's noise level, as a sum of ramps of its prediction and of some columns."""

    ramps: Ramps  # column 0 is the prediction
    coef: Floats
    intercept: float

    def __call__(self, X: Array, predicted: Floats) -> Floats:
        columns = leading_columns(X, int(self.ramps.columns.max(initial=0)))
        inputs = np.empty((len(predicted), 1 + columns.shape[1]), order="F")
        inputs[:, 0], inputs[:, 1:] = predicted, columns
        level: Floats = np.exp(self.ramps(inputs) @ self.coef + self.intercept)
        return level


@dataclass(frozen=True)
class Residuals:
    """Where they are large, and how they are distributed."""

    noise: tuple[Noise, ...]  # one for each target, or none for a constant level
    quantiles: Quantiles

    def reach(self, X: Array, predicted: Floats, level: float) -> Floats:
        """Below and above the prediction, as (2, rows, targets)."""
        reach = self.quantiles.around(predicted, level) * np.ones_like(predicted)
        for target, noise in enumerate(self.noise):
            reach[..., target] *= noise(X, predicted[:, target])
        return reach


@dataclass(frozen=True)
class Precision:
    """How an error's variance falls with the row's weight w: as fixed + (1 − fixed)·typical/w."""

    typical: float
    fixed: Floats  # for each target
    residuals: Residuals | None = None  # after that is divided out, if the training weights differed

    def spread(self, weight: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            falling = np.where(self.fixed < 1, (1 - self.fixed) * self.typical / weight[:, None], 0)
        return np.asarray(np.sqrt(self.fixed + falling))


@dataclass(frozen=True)
class Intervals:
    residuals: Residuals
    precision: Precision
    least_sparseness: Floats | None  # the floor of `spread_of` for new rows; None leaves that factor out
    limits: Floats  # (2, targets): the least and the most that the target can be
    extrapolation: Extrapolation | None = None
    background: Background | None = None
    far_limits: Floats | None = None  # the `limits` of rows outside the training range, if they differ

    def around(
        self,
        predictor: Predictor,
        encoding: Encoding,
        rows: NewRows,
        predicted: Floats,
        level: float,
        drift: Drift | None,
    ) -> tuple[Floats, Floats]:
        """The lower and the upper bounds."""
        normal = NormalDist().inv_cdf((1 + level) / 2)
        added = np.zeros_like(predicted)  # the variance that no held-out row could show
        plain = predictor.link.unshifted(predicted, rows.offset)  # such variances are found at an offset of 0
        stretch = np.broadcast_to(predictor.link.stretch(rows.offset), predicted.shape)
        known = rows.X
        if rows.unknown and self.background is not None:
            added += self.background.variance(predictor, encoding, rows, plain)
            # Without a level, a row would seem as far from the others as a small α allows.
            known = self.background.completed(encoding, rows)

        def bounds(part: slice) -> tuple[Floats, Floats]:
            X = rows.X if len(parts) == 1 else rows.X[part]
            weight = None if rows.weight is None else rows.weight[part]
            centre, variance, (floor, ceiling) = predicted[part], added[part], self.limits
            if self.extrapolation and (outside := self.extrapolation.ranges.outside(X)).any():
                some = np.flatnonzero(outside)
                variance[some] += self.extrapolation.variance(predictor, X[some], plain[part][some])
                floor, ceiling = self._limits(centre, outside)
            centre = centre.clip(floor, ceiling)
            reach = self._reach(predictor, known[part] if rows.unknown else X, centre, weight, level)
            if drift is not None:
                reach = np.hypot(reach, drift.multiple(X) * reach.mean(axis=0))
            if variance.any():
                reach = np.hypot(reach, normal * stretch[part] * np.sqrt(variance))
            return np.maximum(centre - reach[0], floor), np.minimum(centre + reach[1], ceiling)

        if not (parts := slices(len(predicted), BLOCK_ROWS)):
            return predicted, predicted
        lows, highs = zip(*parallel_map(bounds, parts, len(parts) > 2))
        return np.concatenate(lows), np.concatenate(highs)

    def _limits(self, predicted: Floats, outside: Mask) -> Floats:
        """As (2, rows, targets). A limit of 0 gives way only to a prediction that has passed it."""
        limits, far = self.limits[:, None], self.limits if self.far_limits is None else self.far_limits
        passed = np.stack([predicted < limits[0], predicted > limits[1]])
        return np.where(outside[:, None] & (passed | (limits != 0)), far[:, None], limits)

    def thinned(self) -> "Intervals":
        """With quantiles at the usual few levels, from which no single residual can be read."""
        return replace(self, residuals=replace(self.residuals, quantiles=self.residuals.quantiles.thinned()))

    def _reach(
        self, predictor: Predictor, X: Array, predicted: Floats, weight: Floats | None, level: float
    ) -> Floats:
        if weight is None:
            reach = self.residuals.reach(X, predicted, level)
        else:
            reach = (self.precision.residuals or self.residuals).reach(X, predicted, level)
            spread = self.precision.spread(weight)
            reach = np.where(np.isinf(spread), np.inf, reach * np.nan_to_num(spread, posinf=1))
        if self.least_sparseness is not None:
            reach *= np.maximum(spread_of(predictor, X, self.precision.typical), self.least_sparseness)
        return reach


def spread_of(predictor: Predictor, X: Array, weight: float, trained_with: Floats | None = None) -> Floats:
    """The factor by which an error grows where training rows are few, judged by the heaviest member."""
    inside = X if predictor.fence is None else predictor.fence.split(X)[0]
    return sparseness(predictor.leader, inside, weight, trained_with)
