"""What every candidate of one fit has in common."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ridgekit.bases.feature_maps import FeatureMap, Penalty
from ridgekit.bases.specs import Linear, Named
from ridgekit.data.dataset import Dataset
from ridgekit.data.scales import Scales
from ridgekit.data.sources.source import Block, sample_rows
from ridgekit.diagnostics.held_out_scores import Scoring
from ridgekit.linalg.backend import Floats, Indices, Mask, to_numpy
from ridgekit.linalg.memory import Budget
from ridgekit.losses.classification import logistic_loss
from ridgekit.losses.loss import Loss
from ridgekit.solvers.solver import Problem
from ridgekit.tuning.columns import DenseColumns
from ridgekit.tuning.lone_levels import heavy_lone_rows
from ridgekit.tuning.settings import Settings, is_word
from ridgekit.validation.splits import LeaveOut, Validation

MANY_TARGETS, PREDICTION_BYTES, FEWEST_REPORTED_ROWS = 1000, 400_000_000, 200


@dataclass(frozen=True)
class Training:
    """The rows, the settings and the loss of a fit. Its plan gives it the validation."""

    settings: Settings
    dataset: Dataset
    columns: DenseColumns
    bases: tuple[Named, ...]  # the recipe's
    loss: Loss
    budget: Budget
    seed: int
    validation: Validation = field(default_factory=LeaveOut)
    # The part of each target's mean loss that is the outliers'. Gains are measured without it.
    irreducible: Floats | float = 0.0
    target_scales: Scales | None = None  # of all rows, where they are known and only a sample is resident
    has_logits: bool = False  # whether the held-out class scores are log odds, though the loss is another

    @classmethod
    def of(
        cls,
        settings: Settings,
        dataset: Dataset,
        bases: tuple[Named, ...],
        loss: Loss,
        budget: Budget,
        seed: int,
    ) -> "Training":
        columns = DenseColumns(dataset, settings.standardize, settings.fit_intercept, budget, seed)
        return cls(settings, dataset, columns, bases, loss, budget, seed)

    def on(self, dataset: Dataset, **changes: Any) -> "Training":
        """The same training on other rows."""
        return replace(self, dataset=dataset, columns=replace(self.columns, dataset=dataset), **changes)

    @property
    def block(self) -> Block:
        """The resident rows, which get held-out predictions: all rows in memory, or a stream's sample."""
        return self.dataset.source.resident.block

    @property
    def rows(self) -> int:
        return self.dataset.source.count

    @property
    def scoring(self) -> Scoring:
        settings = self.settings
        return Scoring(
            self.dataset,
            self.validation,
            self.loss,
            settings.scorer,
            settings.fit_intercept,
            self.seed,
            self.has_logits,
        )

    @property
    def has_many_levels(self) -> bool:
        """Whether there is a category that the curved bases do not see."""
        return self.columns.count < len(self.dataset.encoding.owners)

    @property
    def is_linear(self) -> bool:
        return self.bases == (Linear(),)

    @property
    def has_closed_form(self) -> bool:
        return self.loss.is_squared and not self.settings.is_iterative

    @cached_property
    def judging_rows(self) -> Mask | None:
        """Those that choose α and the blend, if not all."""
        is_open = is_word(self.settings.alpha, "auto") and is_word(self.settings.cv, "auto")
        return ~lone if is_open and (lone := heavy_lone_rows(self.dataset)) is not None else None

    @property
    def has_coded_classes(self) -> bool:
        """Whether classes are fitted as ±1 by the squared loss, for which their likelihood may stand in."""
        return self.dataset.target.classes is not None and self.has_closed_form

    @property
    def logistic(self) -> "Training":
        return replace(self, loss=logistic_loss(self.dataset.target.count))

    @property
    def alpha_per_target(self) -> bool:
        return self.settings.alpha_per_target and not self.loss.couples_targets

    @cached_property
    def null_errors(self) -> Floats:
        """What there is to gain on each target: its error without features. 0 for a constant."""
        resident, targets = self.dataset.source.resident, self.dataset.target.count
        scales = self.target_scales or Scales.of(resident, lambda block: block.y, targets)
        if self.loss.is_squared:
            return scales.variance + (0.0 if self.settings.fit_intercept else scales.mean**2)
        sample = resident.sample(20_000, self.seed)
        y, weights = to_numpy(sample.y).astype(np.float64), to_numpy(sample.weights)
        errors = weights @ self.loss.value(y, self.loss.best_constants(y, weights) + 0 * y) / weights.sum()
        return np.asarray(
            np.maximum(errors - self.irreducible, 1e-6 * np.abs(errors)) * (scales.variance > 0)
        )

    @cached_property
    def target_weights(self) -> Floats:
        """How much each target's error counts in a choice that they share, so that their units do not."""
        settings, target = self.settings, self.dataset.target
        # A linear fit has only α to share, and picks from a list of them as scikit-learn does.
        plain = (
            self.is_linear
            and not settings.is_banded
            and (settings.alpha_per_target or not is_word(settings.alpha, "auto"))
        )
        if plain or target.count == 1 or target.classes is not None:
            return np.ones(target.count)
        return 1 / np.where(self.null_errors > 0, self.null_errors, np.inf)

    def merit(self, errors: Floats) -> Floats:
        """What settings are compared by, from errors whose last axis is the targets. Lower is better."""
        weights = self.target_weights
        return np.asarray(np.where(weights > 0, errors - self.irreducible, 0.0) @ weights / len(weights))

    @cached_property
    def some_rows(self) -> Indices | None:
        """With very many targets, the rows whose held-out predictions are made. None stands for all."""
        settings, target = self.settings, self.dataset.target
        # Anything that compares predictions needs them all.
        compares = (
            settings.scorer is not None or settings.is_banded or not (self.is_linear and self.has_closed_form)
        )
        if target.count < MANY_TARGETS or target.classes is not None or compares:
            return None
        room = (self.budget.given // 4 if settings.memory and self.budget.given else PREDICTION_BYTES) // (
            8 * target.count
        )
        count = len(self.block)
        return None if count <= room else sample_rows(count, max(room // 8, FEWEST_REPORTED_ROWS), self.seed)

    def problem(self, features: FeatureMap, penalty: Penalty) -> Problem:
        source, targets, intercept = (
            self.dataset.source,
            self.dataset.target.count,
            self.settings.fit_intercept,
        )
        return Problem(
            source,
            features,
            penalty,
            intercept,
            self.validation,
            self.budget,
            targets,
            some_rows=self.some_rows,
        )

    def tell(self, doing: str, share: float) -> None:
        if self.settings.progress is not None:
            self.settings.progress(doing, share)
