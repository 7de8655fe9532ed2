"""What every candidate of one fit has in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ridgekit.bases.maps import Affine, FeatureMap, Penalty, leading_columns
from ridgekit.bases.specs import Linear
from ridgekit.data.dataset import Dataset
from ridgekit.data.scales import Scales
from ridgekit.data.source import Block, sample_rows
from ridgekit.data.validation import Validation
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, to_numpy
from ridgekit.linalg.memory import Budget
from ridgekit.losses.classification import Softmax
from ridgekit.losses.loss import Loss
from ridgekit.losses.regression import Squared
from ridgekit.solvers.solver import Problem
from ridgekit.tuning.losses import constant_losses
from ridgekit.tuning.spec import Spec, by_name_or_position, is_word

SAMPLE_NUMBERS = 4_000_000
MANY_TARGETS, PREDICTION_BYTES, FEWEST_REPORTED_ROWS = 1000, 400_000_000, 200


@dataclass(frozen=True)
class Setup:
    spec: Spec
    dataset: Dataset
    validation: Validation
    loss: Loss
    budget: Budget
    seed: int
    # The part of each target's mean loss that is the outliers'. Gains are measured without it.
    irreducible: Floats | float = 0.0
    target_scales: Scales | None = None  # of all rows, where they are known and only a sample is resident

    @property
    def block(self) -> Block:
        """The rows that get held-out predictions: all of them, if they are in memory."""
        return self.dataset.source.resident.block

    @property
    def rows(self) -> int:
        return self.dataset.source.count

    @property
    def columns(self) -> int:
        """How many encoded columns the curved bases see."""
        return self.dataset.encoding.dense_size

    @property
    def has_many_levels(self) -> bool:
        """Whether there is a category that the curved bases do not see."""
        return self.columns < len(self.dataset.encoding.owners)

    @property
    def measured(self) -> Mask:
        return self.dataset.encoding.measured[: self.columns]

    @property
    def is_linear(self) -> bool:
        """Whether the linear basis alone was asked for."""
        return not self.spec.automatic and self.spec.bases() == [Linear()]

    @property
    def has_closed_form(self) -> bool:
        return isinstance(self.loss, Squared) and not self.spec.is_iterative

    @property
    def alpha_per_target(self) -> bool:
        """The classes of a softmax share one loss, and so one α."""
        return self.spec.alpha_per_target and not isinstance(self.loss, Softmax)

    @cached_property
    def null_errors(self) -> Floats:
        """What there is to gain on each target: its error without features. 0 for a constant."""
        resident, targets = self.dataset.source.resident, self.dataset.target.count
        scales = self.target_scales or Scales.of(resident, lambda block: block.y, targets)
        squares = scales.variance + (0.0 if self.spec.fit_intercept else scales.mean**2)
        if isinstance(self.loss, Squared):
            return squares
        errors = constant_losses(self.loss, resident.sample(20_000, self.seed))
        return np.maximum(errors - self.irreducible, 1e-6 * np.abs(errors)) * (scales.variance > 0)

    @cached_property
    def target_weights(self) -> Floats:
        """How much each target's error counts in a choice that they share, so that their units do not."""
        spec, target = self.spec, self.dataset.target
        if target.count == 1 or target.classes is not None:
            return np.ones(target.count)
        # A linear fit has only α to share, and picks from a list of them as scikit-learn does.
        if (
            self.is_linear
            and not spec.is_banded
            and (spec.alpha_per_target or not is_word(spec.alpha, "auto"))
        ):
            return np.ones(target.count)
        return 1 / np.where(self.null_errors > 0, self.null_errors, np.inf)

    def merit(self, errors: Floats) -> Floats:
        """What settings are compared by, from errors whose last axis is the targets. Lower is better."""
        weights = self.target_weights
        return np.asarray(np.where(weights > 0, errors - self.irreducible, 0.0) @ weights / len(weights))

    def columns_of(self, X: Array) -> Floats:
        """The columns that the curved bases see, as a float64 copy on the host."""
        return np.array(to_numpy(leading_columns(X, self.columns)), dtype=np.float64, order="C")

    @cached_property
    def dense_rows(self) -> Floats:
        return self.columns_of(self.block.X)

    @cached_property
    def scales(self) -> Scales:
        self.budget.require(
            16 * self.columns * min(self.rows, 10_000),
            f"A curved basis on {self.columns:,} columns",
            "use basis='linear'",
        )
        return Scales.of(self.dataset.source, partial(_leading, self.columns), self.columns)

    @cached_property
    def standardizer(self) -> Affine:
        """The inputs of a basis, as the settings ask for them."""
        scaled = self.measured & self.spec.standardize
        centred = scaled & self.spec.fit_intercept
        factor = np.where(scaled, 1 / self.scales.deviation, 1.0)
        # All that centring leaves of a constant column is its rounding.
        return Affine(
            self.scales.mean * centred, np.where(centred & (self.scales.variance == 0), 0.0, factor)
        )

    @property
    def centring(self) -> Affine:
        """The same for distances, to which a shift means nothing, except that it keeps their digits."""
        return Affine(self.scales.mean, self.standardizer.factor)

    @cached_property
    def sample(self) -> Floats:
        """Some rows of the columns that the curved bases see, for knots and centres."""
        rows = self.dataset.source.resident.sample(
            int(np.clip(SAMPLE_NUMBERS // self.columns, 2000, 20_000)), self.seed
        )
        return np.where(self.scales.variance > 0, self.columns_of(rows.X), self.scales.mean)

    @cached_property
    def some_rows(self) -> Indices | None:
        """With very many targets, the rows whose held-out predictions are made. None stands for all."""
        spec, target = self.spec, self.dataset.target
        if target.count < MANY_TARGETS or target.classes is not None:
            return None
        room = (self.budget.given // 4 if spec.memory and self.budget.given else PREDICTION_BYTES) // (
            8 * target.count
        )
        # Anything that compares predictions needs them all.
        count, alone = len(self.block), spec.automatic or self.is_linear
        if count <= room or spec.scorer is not None or spec.is_banded or not (alone and self.has_closed_form):
            return None
        return sample_rows(count, max(room // 8, FEWEST_REPORTED_ROWS), self.seed)

    def problem(self, features: FeatureMap, penalty: Penalty) -> Problem:
        dataset = self.dataset
        return Problem(
            dataset.source,
            features,
            penalty,
            self.spec.fit_intercept,
            self.validation,
            self.budget,
            dataset.target.count,
            some_rows=self.some_rows,
        )

    def per_column(self, what: str, values: Mapping[Any, Any], default: float | None) -> Floats:
        """A number for each encoded column, from a dict by the input columns' names or positions."""
        encoding = self.dataset.encoding
        names = encoding.inputs or encoding.used
        unused = {
            name: 1.0 for place, name in enumerate(names) if name in encoding.left_out and place not in values
        }
        given = dict(zip(names, by_name_or_position(what, unused | dict(values), names, default)))
        per_used: Floats = np.array([given[name] for name in encoding.used])
        return per_used[encoding.owners]

    def tell(self, doing: str, share: float) -> None:
        if self.spec.progress is not None:
            self.spec.progress(doing, share)


def _leading(count: int, block: Block) -> Array:
    return leading_columns(block.X, count)
