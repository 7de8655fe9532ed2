"""Σ w·loss(y, design·θ) + α·R(θ) over a source, for the iterative solvers. θ is (coordinates, targets)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np

from ridgekit.data.sources.source import Block, MemorySource, Source
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, is_sparse, like, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map, thread_count
from ridgekit.losses.loss import Loss

RowCounts = Callable[[Block], Floats]


class Regulariser(Protocol):
    def value(self, theta: Floats) -> Floats:
        """For each target."""

    def gradient(self, theta: Floats) -> Floats: ...

    def hessian(self, theta: Floats) -> Floats:
        """As (targets, coordinates, coordinates)."""

    @property
    def diagonal(self) -> Floats:
        """The Hessian's diagonal, or a stand-in for it."""


@dataclass(frozen=True)
class Quadratic:
    factors: Floats

    def value(self, theta: Floats) -> Floats:
        return self.factors @ theta**2

    def gradient(self, theta: Floats) -> Floats:
        return self.diagonal[:, None] * theta

    def hessian(self, theta: Floats) -> Floats:
        return np.diag(self.diagonal)[None]

    @property
    def diagonal(self) -> Floats:
        return 2 * self.factors


@dataclass(frozen=True)
class UserPenalty:
    """A user's R(θ). It is handed one target's coefficients at a time, without the intercept."""

    penalty: Any
    size: int
    intercept: bool

    def value(self, theta: Floats) -> Floats:
        return np.array([self._checked("value", column[: self.size], ()) for column in theta.T])

    def gradient(self, theta: Floats) -> Floats:
        columns = [self._checked("gradient", column[: self.size], (self.size,)) for column in theta.T]
        return np.pad(np.transpose(columns), ((0, int(self.intercept)), (0, 0)))

    def hessian(self, theta: Floats) -> Floats:
        step = 1e-5 * (np.abs(theta[: self.size]).mean() or 1.0)
        moves = step * np.eye(len(theta))[:, :, None]
        rows = np.array([self.gradient(theta + move) - self.gradient(theta - move) for move in moves]).T / (
            2 * step
        )
        # Where R is not convex, its negative curvature is dropped.
        values, vectors = np.linalg.eigh((rows + rows.mT) / 2)
        convex: Floats = (vectors * values.clip(0)[:, None]) @ vectors.mT
        return convex

    @property
    def diagonal(self) -> Floats:
        return np.append(np.full(self.size, 2.0), np.zeros(int(self.intercept)))

    def _checked(self, part: str, theta: Floats, shape: tuple[int, ...]) -> Floats:
        result = np.asarray(getattr(self.penalty, part)(theta.copy()), dtype=np.float64)
        if result.shape != shape or (np.isnan(result).any() and np.isfinite(theta).all()):
            problem = "NaN" if result.shape == shape else f"shape {result.shape}, not {shape}"
            raise RidgekitError(f"the penalty's {part} returned {problem}")
        return result


@dataclass(frozen=True)
class Objective:
    source: Source  # whose X is the design
    loss: Loss
    regulariser: Regulariser
    alpha: Floats  # one for all targets, or one for each
    counts: RowCounts | None = None  # how often each row counts, within a fold
    shares: Floats | float = 1.0  # a factor on each target's part, which leaves the minimum where it is
    blocks: tuple[Block, ...] = ()  # the source's rows, if they were cut up ahead

    def with_sparse_rows_cut(self) -> "Objective":
        """One block for each thread, cut once: slicing a sparse matrix costs more than a pass over it."""
        if not isinstance(self.source, MemorySource) or not is_sparse(self.source.block.X):
            return self
        parts = slices(self.source.count, -(-self.source.count // thread_count()))
        return replace(self, blocks=tuple(self.source.block[part] for part in parts))

    def counting(self, counts: RowCounts) -> "Objective":
        """That of a split. Blocks that were cut ahead lose the rows that do not count."""
        blocks = tuple(block[rows] for block in self.blocks if len(rows := np.flatnonzero(counts(block))))
        return replace(self, counts=counts, blocks=blocks)

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""
        value, gradient = self.summed(partial(_value_and_gradient, self.loss, theta), self._width(theta))
        value = value + self.alpha * self.regulariser.value(theta)
        gradient = gradient + self.alpha * self.regulariser.gradient(theta)
        return float((self.shares * value).sum()), self.shares * gradient

    def losses(self, theta: Floats) -> tuple[Floats, float]:
        """Each target's summed loss, and the summed weight."""
        value, weight = self.summed(partial(_value_and_weight, self.loss, theta), self._width(theta))
        return value, float(weight)

    def _width(self, theta: Floats) -> int:
        """The numbers that a row takes: its design, and a few for each further score."""
        X = self.source.block.X if isinstance(self.source, MemorySource) else None
        design: int = X.nnz // X.shape[0] if X is not None and is_sparse(X) else len(theta)
        return design + 6 * (len(theta.T) - 1)

    def summed(self, terms: Callable[[Block, Array], list[Array]], width: int) -> list[Floats]:
        """The sums over the blocks of some terms, which are given the rows' weights as a column."""
        weighted, rows = partial(_weighted, terms, self.counts), 4 * block_rows(width, least=512)
        if self.blocks and self.source.count > rows:
            return reduce(_added, parallel_map(weighted, self.blocks))
        return self.source.reduce(weighted, _added, rows)


def scores_of(block: Block, theta: Floats) -> Array:
    return block.with_offset(block.X @ like(theta, block.y))


def _weighted(
    terms: Callable[[Block, Array], list[Array]], counts: RowCounts | None, block: Block
) -> list[Floats]:
    weights = block.weights if counts is None else block.weights * like(counts(block), block.y)
    # A wild trial step may overflow. The line search then rejects it.
    with np.errstate(over="ignore", invalid="ignore"):
        return [to_numpy(term) for term in terms(block, weights[:, None])]


def _added(ours: list[Floats], theirs: list[Floats]) -> list[Floats]:
    return [one + other for one, other in zip(ours, theirs)]


def _value_and_gradient(loss: Loss, theta: Floats, block: Block, weights: Array) -> list[Array]:
    value, gradient = loss.value_and_gradient(block.y, scores_of(block, theta))
    return [weights[:, 0] @ value, block.X.T @ (weights * gradient)]


def _value_and_weight(loss: Loss, theta: Floats, block: Block, weights: Array) -> list[Array]:
    return [weights[:, 0] @ loss.value(block.y, scores_of(block, theta)), weights.sum()]
