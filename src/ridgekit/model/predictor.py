"""From encoded rows to scores: one fitted basis, or a weighted sum of several."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ridgekit.bases.feature_maps import FeatureMap, LinearMap
from ridgekit.bases.forest import Forest
from ridgekit.bases.kernel_features import KernelMap, KernelStack
from ridgekit.bases.kernel_functions import POOLED_VALUES
from ridgekit.bases.specs import Basis
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import (
    Array,
    Floats,
    Indices,
    dense_if_small,
    double,
    is_sparse,
    is_tensor,
    join,
    like,
    namespace,
)
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.sparse_products import FEW_ROWS
from ridgekit.linalg.threads import parallel_map, using_threads
from ridgekit.losses.links import Link
from ridgekit.model.effects import ColumnEffect
from ridgekit.model.fence import Fence
from ridgekit.model.log_scale import LogScale
from ridgekit.model.logits import Calibration
from ridgekit.model.repeats import Repeats
from ridgekit.solvers.solver import Solution

POOLED_NUMBERS = 4_000_000
KERNEL_ROWS = 8192


@dataclass(frozen=True)
class Bands:
    """Groups of features that each have an α of their own."""

    names: tuple[str | int, ...]
    of_feature: Indices
    alphas: Floats  # (groups, 1 or targets)


@dataclass(frozen=True)
class Member:
    """One fitted basis."""

    basis: Basis
    features: FeatureMap
    solution: Solution
    alpha: Floats
    row_weights: Floats | None = None  # of an exact kernel's centres, which are the training rows
    bands: Bands | None = None
    log_scale: LogScale | None = None  # if it was fitted to the logarithm of the target
    calibration: Calibration | None = None  # if its class scores are blended as logits
    effects: tuple[ColumnEffect, ...] = ()  # of an additive model
    log_likelihood: Floats | None = None  # the marginal one, of each target

    def scores(self, X: Array) -> Array:
        """φ(x)·θ + b, as (rows, targets), and then brought to the scale of the blend."""
        features, coef, rows = self.features, self.solution.coef, X.shape[0]
        if isinstance(features, LinearMap) and (is_sparse(X) or X.itemsize == 8):
            scores = X @ like(coef, X)
        elif isinstance(features, Forest):
            scores = features(X) @ like(coef, X)
        elif isinstance(features, KernelMap | KernelStack):
            scores = join([features.times(X[part], coef) for part in slices(max(rows, 1), KERNEL_ROWS)])
        else:
            weights, parts = like(coef, X), slices(max(rows, 1), block_rows(features.size, like=X))
            pooled = rows * features.size > POOLED_NUMBERS and not is_tensor(X)
            scores = join(parallel_map(lambda part: double(features(X[part])) @ weights, parts, pooled))
        scores += like(self.solution.intercept, scores)
        scores = scores if self.calibration is None else self.calibration.logits(scores)
        return scores if self.log_scale is None else self.log_scale.restored(scores)

    @property
    def kernel(self) -> KernelMap | None:
        """The kernel that stands for the member where uncertainty is judged."""
        features = self.features.kernels[0] if isinstance(self.features, KernelStack) else self.features
        return features if isinstance(features, KernelMap) else None


@dataclass(frozen=True)
class Predictor:
    members: tuple[Member, ...]
    shares: Floats | None = None  # (members, targets); None for a single member
    fence: Fence | None = None
    link: Link = Link.IDENTITY
    # Of targets that were fitted apart: their own predictors, and each target's place among all their scores.
    parts: tuple["Predictor", ...] = ()
    order: Indices | None = None
    floor: Floats | None = None  # of each target, so that a positive one gets positive predictions
    repeats: Repeats | None = None

    @property
    def leader(self) -> Member:
        """The member with the most weight."""
        return self.members[0 if self.shares is None else int(np.argmax(self.shares.sum(axis=1)))]

    def by_target(self, function: Callable[["Predictor"], Array]) -> Array:
        """`function` gives an array whose last axis is the targets of a predictor without parts."""
        return self.side_by_side([function(part) for part in self.parts]) if self.parts else function(self)

    def side_by_side(self, values: list[Array]) -> Array:
        """One array for each part, joined on the last axis in the order of the targets."""
        joined = join(values, axis=-1)
        return joined[..., like(self.order, joined)]

    def band_scores(self, X: Array) -> Array:
        """Each group's part of the scores of a banded fit, as (rows, groups, targets)."""
        if self.parts:
            return self.by_target(lambda part: part.band_scores(X))
        member, bands = self.leader, self.leader.bands
        if bands is None:
            raise RidgekitError("only a model fitted with penalty=Banded(groups) has groups")
        coef, no_intercept = member.solution.coef, 0 * member.solution.intercept
        solutions = (
            Solution(coef * (bands.of_feature == band)[:, None], no_intercept)
            for band in range(len(bands.names))
        )
        return namespace(X).stack([replace(member, solution=one).scores(X) for one in solutions], axis=1)

    def predict(self, X: Array) -> Array:
        """Values on the target's scale, or class scores, as (rows, targets)."""
        return self.mean(self.scores(X))

    def mean(self, scores: Array) -> Array:
        return self.link.mean(scores)

    def scores(self, X: Array) -> Array:
        if self.parts:
            return self.by_target(lambda part: part.scores(X))
        X = dense_if_small(X) if self._centres and X.shape[0] <= FEW_ROWS else X
        # A kernel runs in a pool, which BLAS's own threads would slow: they spin on after a product.
        with using_threads(None) if X.shape[0] * self._centres > POOLED_VALUES else nullcontext():
            scores = self._blended(X) if self.fence is None else self.fence.around(self._blended, X)
        scores = scores if self.repeats is None else self.repeats.added_to(scores, X)
        return scores if self.floor is None else namespace(scores).maximum(scores, like(self.floor, scores))

    @cached_property
    def _centres(self) -> int:
        return max((kernel.centre_count for member in self.members if (kernel := member.kernel)), default=0)

    def _blended(self, X: Array) -> Array:
        if self.shares is None:
            return self.members[0].scores(X)
        parts = namespace(X).stack([member.scores(X) for member in self.members])
        return (like(self.shares[:, None], parts) * parts).sum(0)
