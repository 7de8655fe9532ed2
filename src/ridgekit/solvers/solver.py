"""The contract between the solvers and the search for α."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgekit.bases.feature_maps import FeatureMap, Penalty
from ridgekit.data.sources.source import MemorySource, Source
from ridgekit.linalg.backend import Array, Floats, Indices, dense, like
from ridgekit.linalg.memory import Budget
from ridgekit.linalg.moments import Summary
from ridgekit.validation.splits import Validation


@dataclass(frozen=True)
class Problem:
    """Minimise Σ w·loss(y, features(x)·θ + b) + α·penalty(θ), where b is free or absent."""

    source: Source
    features: FeatureMap
    penalty: Penalty
    intercept: bool
    validation: Validation
    budget: Budget
    targets: int
    rescale_folds: bool = True  # whether the primal standardises each fold by its own training rows
    some_rows: Indices | None = None  # those that get held-out predictions, if all would take too much memory
    coarse: bool = (
        False  # whether the search keeps to α at which moments serve, as a factor would take minutes
    )

    @property
    def reported_rows(self) -> Indices | slice:
        return slice(None) if self.some_rows is None else self.some_rows

    @property
    def reported(self) -> MemorySource:
        resident = self.source.resident
        return resident if self.some_rows is None else MemorySource(resident.block[self.some_rows])


@dataclass(frozen=True)
class AlphaRange:
    """Where to look for α.

    The search starts between `first` and `last`, and goes on to the limits if it must.
    """

    unit: float  # follows the data's units, whichever route computes it
    lowest: float
    first: float
    last: float
    highest: float
    guesses: Floats | None = None  # more places to start at
    per_decade: float = 2.0
    tolerance: float = 0.0  # a relative gain in error that is not worth another round
    reach: int = 6  # grid steps to add at a time below the first; 1 where every α costs a solve
    settled: float = np.inf  # above this α the fit still changes, so a level error may be a mere plateau


@dataclass(frozen=True)
class Path:
    """The fit to all rows at several α. Arrays are (alphas, targets) or (alphas,)."""

    alphas: Floats
    train_error: Floats
    norm: Floats  # the penalty without its α
    df: Floats  # effective degrees of freedom, the intercept not counted; NaN where a route cannot tell
    rows: int = 0
    weight: float = 0.0
    intercept: bool = True
    # When called: Σ log(1 + s/α) over the spectrum, up to a constant, and how many directions are
    # unpenalised.
    complexity: Callable[[], tuple[Floats, int]] | None = None
    least_freedom: float = 1e-11  # below this, the training error is mostly rounding

    @property
    def freedom(self) -> Floats:
        """The share of the rows' degrees of freedom that the fit leaves over."""
        return 1 - (self.df + self.intercept) / self.rows

    def gcv(self) -> Floats:
        """Infinite where the fit passes through every row."""
        freedom = self.freedom[:, None]
        return np.where(freedom > self.least_freedom, self.train_error / freedom.clip(1e-11) ** 2, np.inf)

    def evidence_loss(self) -> Floats:
        """Falls as the marginal likelihood rises, with the noise variance at its best value."""
        assert self.complexity is not None
        log_det, unpenalised = self.complexity()
        rows = max(self.rows - unpenalised, 1)
        objective = self.train_error + self.alphas[:, None] * self.norm / self.weight
        return objective * np.exp(log_det / rows)[:, None]


@dataclass(frozen=True)
class Covariance:
    """The posterior covariance of θ over the noise variance: V·diag(gains)·Vᵀ + `prior`."""

    vectors: Floats
    gains: Floats  # (vectors, 1 or targets); negative where they take away from `prior`
    centre: Floats  # the features at which the intercept is independent of θ
    intercept: float  # its variance there
    prior: Floats | None = None  # (features, 1 or targets): a diagonal

    def leverage(self, features: Array) -> Array:
        """The variance of each row's fitted value, as (rows, 1 or targets)."""
        features = dense(features)
        centred = features - like(self.centre, features)
        variance = (centred @ like(self.vectors, centred)) ** 2 @ like(self.gains, centred)
        if self.prior is not None:
            variance += centred**2 @ like(self.prior, centred)
        return variance.clip(min=0) + self.intercept

    def draws(self, count: int, targets: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Deviations of θ and of the intercept at `centre`, with one column for each draw of each target."""
        intercept = self.intercept**0.5 * random.standard_normal(count * targets)
        if self.prior is None:
            normal = random.standard_normal((len(self.gains), count, targets)) * np.sqrt(self.gains)[:, None]
            return self.vectors @ normal.reshape(len(normal), -1), intercept
        normal = random.standard_normal((len(self.prior), count, targets))
        for target in range(targets):
            root, gains = (
                np.sqrt(np.abs(part[:, target % part.shape[1]])) for part in (self.prior, self.gains)
            )
            # The covariance is root·(I − BBᵀ)·root, and B's singular vectors give the root of the bracket.
            left, values, _ = np.linalg.svd(
                self.vectors * gains / root.clip(1e-300)[:, None], full_matrices=False
            )
            shrink, drawn = 1 - np.sqrt((1 - values**2).clip(0)), normal[:, :, target]
            normal[:, :, target] = root[:, None] * (drawn - left @ (shrink[:, None] * (left.T @ drawn)))
        return normal.reshape(len(normal), -1), intercept


@dataclass(frozen=True)
class Inference:
    """What is known of the coefficients where no covariance is kept. All is in the columns' own units."""

    errors: Floats | None = None  # standard errors, as (features and then the intercept, targets)
    dispersion: Floats | None = None  # of a likelihood, for each target
    # For the features that are levels of a category, and NaN for the others:
    exposures: Floats | None = None
    contrasts: Floats | None = None  # the standard error of the difference from the base level


@dataclass(frozen=True)
class Solution:
    coef: Floats  # (features, targets)
    intercept: Floats
    covariance: Covariance | None = None
    noise: Floats | None = None  # each target's residual variance at weight 1
    history: Floats | None = None  # the objective at each step, for solvers that are run for it
    converged: bool = True
    summary: Summary | None = None  # of the rows, to add more to
    kept: Any = None  # what partial_fit goes on validating with
    inference: Inference | None = None


class Solver(ABC):
    """What the search for α asks of every solver.

    `alphas` are values to try on every target. `alpha` holds one value for all targets, or one for each.
    """

    alpha_units: Floats | float = 1.0  # the α that a target is fitted with, over the α that was asked for
    l1_ratio: float | None = None
    longest_path = 200_000  # the numbers that a model keeps of its coefficients along α

    @abstractmethod
    def range(self) -> AlphaRange: ...

    @abstractmethod
    def held_out(self, alphas: Floats) -> Floats:
        """The weighted mean loss on held-out rows, as (alphas, targets)."""

    @abstractmethod
    def predictions(self, alpha: Floats) -> Floats:
        """Held-out φ(x)·θ + b for the reported rows, as (partitions, rows, targets)."""

    @abstractmethod
    def path(self, alphas: Floats) -> Path: ...

    @abstractmethod
    def solve(self, alpha: Floats) -> Solution: ...

    def coefficients(self, alphas: Floats) -> Floats | None:
        """θ along the path, as (alphas, features, targets). None where that would take further fits."""
        return None

    def variants(self) -> Iterator["Solver"]:
        """One for each penalty that is to be searched."""
        yield self

    def split_errors(self, alpha: float) -> tuple[Floats, Floats] | None:
        """Each split's mean loss, as (splits, targets), and its weight. None where that would take a pass."""
        return None
