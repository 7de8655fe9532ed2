"""Leave-one-out on tall data: a second pass divides each residual by 1 − leverage, for all α at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ridgekit.bases.feature_maps import FeatureMap
from ridgekit.data.sources.class_source import ClassSource
from ridgekit.data.sources.source import Block, MemorySource, Source, joined
from ridgekit.linalg.backend import (
    Array,
    Floats,
    Indices,
    add_to_diagonal,
    is_sparse,
    join,
    like,
    namespace,
    on_gpu,
    row_squares,
    to_numpy,
)
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.solvers.primal.low_rank_gains import FEWEST_TARGETS, LowRankGains, is_single
from ridgekit.solvers.primal.summary_fit import PrimalFit, affordable_rows, pooled, summarise
from ridgekit.solvers.solver import Problem
from ridgekit.validation.splits import Partition

# A row's slack is 1 − leverage. Below this times the condition number, too few of its digits are left.
SLACK_PER_CONDITION, SLACK_ALWAYS_FINE = 1e-9, 1e-6
# A leverage so far above 1 shows that rounding rules the fit at that α, which is then ruled out.
IMPOSSIBLE_SLACK = -0.5
SOLUTIONS_AT_ONCE = 64
EXCESS_ROWS = 2500


class FitResiduals:
    """Residuals of the fit to all rows, times √weight, one column a row. Small enough to send to workers."""

    def __init__(self, features: FeatureMap, fit: PrimalFit, alphas: Floats, per_target: bool) -> None:
        """`per_target` says that `alphas` hold one α for each target, in place of several for all."""
        self.features, self.per_target = features, per_target
        self.x_mean, self.y_mean = fit.summary.x_mean, fit.summary.y_mean
        self.intercept_variance, self.solutions = fit.intercept_variance, fit.spectrum.at(alphas)
        self.least_slack = min(SLACK_PER_CONDITION * float(self.solutions.condition.max()), SLACK_ALWAYS_FINE)

    def rotated(self, block: Block) -> tuple[Array, Array]:
        """The centred features on the filter's vectors, and the centred targets."""
        features, vectors = self.features(block.X), self.solutions.vectors
        if is_sparse(features):
            rotated = (features @ vectors - self.x_mean @ vectors).T
        else:
            rotated = vectors.T @ (features - self.x_mean).T
        targets = (block.y - self.y_mean).T
        if block.weight is None:
            return rotated, targets
        roots = namespace(targets).sqrt(block.weight)
        return rotated * roots, targets * roots

    def in_parts(self, rotated: Array, targets: Array) -> Iterator[tuple[slice, Array]]:
        """Some of the filter's α, with their residuals as (alphas, targets, rows)."""
        if self.per_target:
            fitted = rotated.T @ self.solutions.shrunk_per_target()
            yield slice(None), namespace(fitted).subtract(targets.T, fitted, out=fitted).T[None]
            return
        for part in slices(self.solutions.gains.shape[1], max(SOLUTIONS_AT_ONCE // len(targets), 1)):
            shrunk = self.solutions.shrunk(part).mT
            fitted = shrunk.reshape(len(shrunk) * len(targets), len(rotated)) @ rotated
            fitted = fitted.reshape(len(shrunk), *targets.shape)
            yield part, namespace(fitted).subtract(targets, fitted, out=fitted)


@dataclass(frozen=True)
class KeptPredictions:
    """Where a pass over resident rows writes the held-out predictions of some of its α."""

    alphas: Indices
    source: MemorySource
    predictions: Floats  # (alphas, rows, targets)

    def write(self, block: Block, part: slice, left_out: Array) -> None:
        start = part.start or 0
        first, last = np.searchsorted(self.alphas, [start, start + len(left_out)])
        if last > first:
            residuals = like(left_out[like(self.alphas[first:last] - start, left_out)], block.y).mT
            if block.weight is not None:
                residuals /= block.weight[:, None] ** 0.5
            self.predictions[first:last, self.source.place_of(block)] = to_numpy(block.y - residuals)


PassResult = tuple[Floats, list[Block]]
"""Squared errors as (alphas, targets), and the rows of high leverage, which they leave out."""


class LeaveOneOut:
    def __init__(self, problem: Problem, fit: PrimalFit) -> None:
        self._problem, self._fit = problem, fit
        self._kept: list[tuple[Floats, Floats]] = []
        # The search's pass keeps the predictions of its likeliest α, which saves a third pass over the rows.
        most = max(3, problem.features.size // 32, 100_000 // problem.source.count) // problem.targets
        self._most_kept = (
            most if problem.reported is problem.source and not on_gpu(problem.reported.block.X) else 0
        )

    def held_out(self, alphas: Floats) -> Floats:
        if isinstance(self._problem.source, ClassSource):
            return self._by_sample(alphas)
        likeliest = self._likeliest(alphas)
        squares, predictions = self._pass(self._problem.source, alphas, False, likeliest)
        self._kept.append((alphas[likeliest], predictions))
        return np.where(np.isnan(squares), np.inf, squares / self._fit.summary.weight)

    def predictions(self, alpha: Floats) -> Floats:
        for alphas, predictions in self._kept if len(alpha) == 1 else ():
            if (alphas == alpha).any():
                return np.asarray(predictions[alphas == alpha][:1])
        return self._pass(self._problem.reported, alpha, len(alpha) > 1, np.arange(1))[1]

    def _by_sample(self, alphas: Floats) -> Floats:
        """The training error of all rows, plus what leaving out adds to it, which a few rows show."""
        block = self._problem.source.resident.block
        some = block[np.arange(0, len(block), max(len(block) // EXCESS_ROWS, 1))]
        excess = self._pass(MemorySource(some), alphas, False, np.arange(0))[0]
        errors = self._fit.path(alphas).train_error + excess / float(some.weights.sum())
        return np.where(np.isnan(errors), np.inf, errors)

    def _likeliest(self, alphas: Floats) -> Indices:
        if not 0 < self._most_kept < len(alphas):
            return np.arange(min(self._most_kept, len(alphas)))
        return np.sort(np.argsort(self._fit.path(alphas).gcv().mean(axis=1))[: self._most_kept])

    def _pass(self, source: Source, alphas: Floats, per_target: bool, keep: Indices) -> tuple[Floats, Floats]:
        problem, size, resident = self._problem, self._problem.features.size, source.resident
        residuals = FitResiduals(problem.features, self._fit, alphas, per_target)
        predictions = np.empty((len(keep), resident.count, problem.targets))
        kept, low_rank = KeptPredictions(keep, resident, predictions) if len(keep) else None, None
        # A search on a sample leaves the training error out of the squares.
        only_excess = kept is None and isinstance(problem.source, ClassSource)
        if kept is None and problem.targets >= FEWEST_TARGETS:
            low_rank = LowRankGains.of(residuals.solutions, only_excess or is_single(resident.block))
        rows = block_rows(
            (size + min(len(alphas) * problem.targets, SOLUTIONS_AT_ONCE)) // 3, least=max(512, size)
        )
        rows = min(rows, affordable_rows(problem, rows, size + 2 * problem.targets))
        squares, high_leverage = source.reduce(
            partial(_left_out_squares, residuals, kept, low_rank, only_excess), _added, rows
        )
        if high_leverage:
            left_out = self._refitted_residuals(block := joined(high_leverage), alphas, per_target)
            squares = squares + row_squares(left_out)
            if kept is not None:
                kept.write(block, slice(None), left_out)
        return squares, predictions

    def _refitted_residuals(self, rows: Block, alphas: Floats, per_target: bool) -> Floats:
        """For rows that alone determine a direction: fit the others, then treat these in the dual."""
        problem, fit = self._problem, self._fit
        cells = summarise(problem, type(fit.summary), (Partition.k_fold(partial(_among, rows.positions), 2),))
        summary = pooled(cells, 0, np.array([1.0, 0.0]))
        assert summary is not None
        others = PrimalFit(summary, problem.penalty.fixed_at(fit.variance), problem.intercept, fit.live)
        residuals = FitResiduals(problem.features, others, alphas, per_target)
        rotated, targets = residuals.rotated(rows)
        left_out: Floats = to_numpy(join([part for _, part in residuals.in_parts(rotated, targets)]))
        rotated, roots = to_numpy(rotated), np.sqrt(to_numpy(rows.weights))
        for number, gains in enumerate(residuals.solutions.gains.T):
            covariance = (rotated.T * gains) @ rotated + others.intercept_variance * np.outer(roots, roots)
            inverse = np.linalg.inv(add_to_diagonal(covariance, 1.0))
            place = (0, number) if per_target else number
            left_out[place] = left_out[place] @ inverse / inverse.diagonal()
        return left_out


def _left_out_squares(
    residuals: FitResiduals,
    kept: KeptPredictions | None,
    low_rank: LowRankGains | None,
    only_excess: bool,
    block: Block,
) -> PassResult:
    rotated, targets = residuals.rotated(block)
    xp, high_leverage = namespace(rotated), []
    solutions = residuals.solutions
    slack = solutions.per_alpha(like(-solutions.distinct_gains.T, rotated) @ (rotated * rotated))
    slack += 1 - residuals.intercept_variance * (1.0 if block.weight is None else block.weight)
    least = float(slack.min())

    def divisors() -> Array:
        return (slack**-2 - 1).clip(min=1e-30) ** -0.5 if only_excess else slack

    # A small slack would magnify the low-rank gains' error.
    if low_rank is not None and least > 0.02:
        return low_rank.left_out_squares(rotated, targets, divisors()), []
    if least < IMPOSSIBLE_SLACK:
        slack[(slack < IMPOSSIBLE_SLACK).any(1)] = xp.nan
    if least < residuals.least_slack:
        rows = np.flatnonzero(to_numpy((slack < residuals.least_slack).any(0)))
        slack[:, like(rows, slack)] = xp.inf
        high_leverage += [block[rows]] if len(rows) else []
    slack, squares = divisors(), []
    for part, left_out in residuals.in_parts(rotated, targets):
        left_out /= slack if residuals.per_target else slack[part, None]
        squares.append(xp.vecdot(left_out, left_out))
        if kept is not None:
            kept.write(block, part, left_out)
    return to_numpy(join(squares)), high_leverage


def _added(ours: PassResult, theirs: PassResult) -> PassResult:
    return ours[0] + theirs[0], ours[1] + theirs[1]


def _among(positions: Indices, block: Block) -> Indices:
    return np.isin(block.positions, positions).astype(np.intp)
