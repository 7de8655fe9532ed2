"""Leave-one-out on tall data: a second pass divides each residual by 1 − leverage, for all α at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ridgekit.bases.maps import FeatureMap
from ridgekit.data.source import Block, joined
from ridgekit.data.validation import Partition
from ridgekit.linalg.backend import (
    Array,
    Floats,
    Indices,
    add_to_diagonal,
    is_sparse,
    join,
    like,
    namespace,
    row_squares,
    to_numpy,
)
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.spectrum import Filter
from ridgekit.solvers.primal_fit import PrimalFit, pooled, summarise
from ridgekit.solvers.solver import Problem

# Where 1 − leverage is smaller than this times the condition number, too few of its digits are left.
LONELY = 1e-9
SOLUTIONS_AT_ONCE = 64


@dataclass(frozen=True)
class Residuals:
    """Residuals of the fit to all rows, times √weight, with one column a row. Small enough to send to workers."""

    features: FeatureMap
    x_mean: Array
    y_mean: Array
    intercept_variance: float
    solutions: Filter
    per_target: bool  # whether the filter has one α for each target, in place of several for all

    @classmethod
    def of(cls, features: FeatureMap, fit: PrimalFit, alphas: Floats, per_target: bool) -> "Residuals":
        origin = fit.summary
        return cls(
            features,
            origin.x_mean,
            origin.y_mean,
            fit.intercept_variance,
            fit.spectrum.at(alphas),
            per_target,
        )

    @property
    def lonely(self) -> float:
        return min(LONELY * float(self.solutions.condition.max()), 1e-6)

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
            yield slice(None), (targets - self.solutions.shrunk_per_target().T @ rotated)[None]
            return
        for part in slices(self.solutions.gains.shape[1], max(SOLUTIONS_AT_ONCE // len(targets), 1)):
            shrunk = self.solutions.shrunk(part).mT
            fitted = shrunk.reshape(len(shrunk) * len(targets), len(rotated)) @ rotated
            fitted = fitted.reshape(len(shrunk), *targets.shape)
            yield part, namespace(fitted).subtract(targets, fitted, out=fitted)


@dataclass(frozen=True)
class Tally:
    squares: Floats  # (alphas, targets)
    kept: list[Floats]  # for each block, held-out predictions as (some alphas, targets, rows)
    lonely: list[Block]

    def merge(self, other: "Tally") -> "Tally":
        return Tally(self.squares + other.squares, self.kept + other.kept, self.lonely + other.lonely)


class PrimalRows:
    def __init__(self, problem: Problem, fit: PrimalFit) -> None:
        self._problem, self._fit = problem, fit
        self._kept: dict[float, Floats] = {}
        self.likely: float | None = None  # predictions near this α are kept, which saves a third pass

    @property
    def fits(self) -> list[PrimalFit]:
        return []

    def held_out(self, alphas: Floats) -> Floats:
        keep = self._worth_keeping(alphas)
        squares, kept = self._pass(alphas, False, keep, resident=False)
        self._kept |= dict(zip(alphas[keep].tolist(), kept))
        return squares / self._fit.summary.weight

    def predictions(self, alpha: Floats) -> Floats:
        if len(alpha) == 1 and alpha[0] in self._kept:
            return self._kept[alpha[0]].T[None].copy()
        return self._pass(alpha, len(alpha) > 1, np.arange(1), resident=True)[1].mT

    def _worth_keeping(self, alphas: Floats) -> Indices:
        problem = self._problem
        if self.likely is None or problem.source is not problem.source.resident:
            return np.arange(0)
        room = max(3, problem.features.size // 32, 100_000 // problem.source.count) // problem.targets
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.sort(np.argsort(np.abs(np.log(alphas / self.likely)))[:room])

    def _pass(self, alphas: Floats, per_target: bool, keep: Indices, resident: bool) -> tuple[Floats, Floats]:
        problem = self._problem
        residuals = Residuals.of(problem.features, self._fit, alphas, per_target)
        source = problem.source.resident if resident else problem.source
        width = 2 * problem.features.size + 2 * min(len(alphas) * problem.targets, SOLUTIONS_AT_ONCE)
        tally = source.reduce(
            partial(_tally, residuals, keep), Tally.merge, block_rows(width // 2, least=512)
        )
        squares, kept = tally.squares, join(tally.kept, axis=2)
        if tally.lonely:
            rows = joined(tally.lonely)
            left_out = self._lonely_residuals(rows, alphas, per_target)
            squares = squares + row_squares(left_out)
            if len(keep):
                places = np.searchsorted(source.resident.block.positions, rows.positions)
                kept[:, :, places] = _predicted(rows, left_out[keep])
        return squares, kept

    def _lonely_residuals(self, rows: Block, alphas: Floats, per_target: bool) -> Floats:
        """For rows that alone determine a direction: fit the others, then treat these in the dual."""
        problem, fit = self._problem, self._fit
        cells = summarise(problem, type(fit.summary), (Partition.k_fold(partial(_among, rows.positions), 2),))
        summary = pooled(cells, 0, np.array([1.0, 0.0]))
        assert summary is not None
        others = PrimalFit(summary, problem.penalty.fixed_at(fit.variance), problem.intercept, fit.live)
        residuals = Residuals.of(problem.features, others, alphas, per_target)
        rotated, targets = residuals.rotated(rows)
        left_out: Floats = to_numpy(join([part for _, part in residuals.in_parts(rotated, targets)]))
        rotated, roots = to_numpy(rotated), np.sqrt(to_numpy(rows.weights))
        for number, gains in enumerate(residuals.solutions.gains.T):
            covariance = (rotated.T * gains) @ rotated + others.intercept_variance * np.outer(roots, roots)
            inverse = np.linalg.inv(add_to_diagonal(covariance, 1.0))
            place = (0, number) if per_target else number
            left_out[place] = left_out[place] @ inverse / inverse.diagonal()
        return left_out


def _tally(residuals: Residuals, keep: Indices, block: Block) -> Tally:
    rotated, targets = residuals.rotated(block)
    xp = namespace(rotated)
    slack = like(-residuals.solutions.gains.T, rotated) @ (rotated * rotated)
    slack += 1 - residuals.intercept_variance * (1.0 if block.weight is None else block.weight)
    lonely = []
    if slack.min() < residuals.lonely:
        rows = np.flatnonzero(to_numpy((slack < residuals.lonely).any(0)))
        slack[:, like(rows, slack)] = xp.inf
        lonely.append(block[rows])
    squares, kept = [], [np.empty((0, *targets.shape))]
    for part, left_out in residuals.in_parts(rotated, targets):
        left_out /= slack if residuals.per_target else slack[part, None]
        squares.append(xp.vecdot(left_out, left_out))
        start = part.start or 0
        if len(chosen := keep[(keep >= start) & (keep < start + len(left_out))]):
            kept.append(_predicted(block, to_numpy(left_out[like(chosen - start, slack)])))
    return Tally(to_numpy(join(squares)), [join(kept[1:] or kept)], lonely)


def _predicted(block: Block, weighted_residuals: Floats) -> Floats:
    roots = 1.0 if block.weight is None else np.sqrt(to_numpy(block.weight))
    predicted: Floats = to_numpy(block.y).T - weighted_residuals / roots
    return predicted


def _among(positions: Indices, block: Block) -> Indices:
    return np.isin(block.positions, positions).astype(np.intp)
