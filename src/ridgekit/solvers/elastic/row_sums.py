"""The loss, its gradient and its Hessians on a block of rows, for all runs at once."""

from dataclasses import dataclass
from operator import add

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import (
    Array,
    Floats,
    Indices,
    dense,
    is_sparse,
    product,
)
from ridgekit.losses.loss import Loss
from ridgekit.validation.splits import Partition


@dataclass(frozen=True)
class Point:
    """Sums over the rows, for each run."""

    value: Floats
    gradient: Floats
    losses: Floats  # on the rows that it is tested on
    weights: Floats

    def __add__(self, other: "Point") -> "Point":
        return Point(*map(add, vars(self).values(), vars(other).values()))


def run_weights(partitions: tuple[Partition, ...], block: Block) -> tuple[Floats, Floats]:
    """Each row's weight in each run's fit, and in its test, as (rows, runs)."""
    splits = [split for partition in partitions for split in partition.splits(block)]
    trained, tested = (np.array([*side, np.ones(len(block))]) * block.weights for side in zip(*splits))
    return trained.T, tested.T


def _scores(block: Block, theta: Floats) -> Floats:
    """As (rows, runs, classes)."""
    X, width = block.X, block.y.shape[1]
    coef = theta.reshape(len(theta), -1, width).swapaxes(0, 1).reshape(X.shape[1], -1)
    if not is_sparse(X) and 8 * len(used := np.flatnonzero(coef.any(axis=1))) < len(coef):
        X, coef = X.take(used, axis=1), coef[used]
    return np.asarray(block.with_offset(X @ coef).reshape(len(block), len(theta), width))


def point_at(loss: Loss, partitions: tuple[Partition, ...], theta: Floats, block: Block) -> Point:
    (trained, tested), scores = run_weights(partitions, block), _scores(block, theta)
    # A wild trial step may overflow. The line search then rejects it.
    with np.errstate(over="ignore", invalid="ignore"):
        values, slopes = loss.value_and_gradient(np.broadcast_to(block.y[:, None], scores.shape), scores)
        gradient = (slopes * trained[..., None]).reshape(len(block), -1).T @ block.X
        return Point(
            np.einsum("ir,irk->r", trained, values),
            gradient.reshape(len(theta), scores.shape[-1], -1).swapaxes(1, 2).reshape(theta.shape),
            np.einsum("ir,irk->rk", tested, values),
            tested.sum(axis=0),
        )


def hessians_at(
    loss: Loss, partitions: tuple[Partition, ...], sets: dict[int, Indices], theta: Floats, block: Block
) -> list[Floats]:
    trained, scores = run_weights(partitions, block)[0], _scores(block, theta)
    hessians = []
    for run, cells in sets.items():
        columns, classes = np.divmod(cells, block.y.shape[1])
        X = block.X[:, columns] if is_sparse(block.X) else block.X.take(columns, axis=1)
        curvature, roots = loss.curvature(block.y, scores[:, run]).clip(min=0), np.sqrt(trained[:, [run]])
        hessian = _gram(X, roots * np.sqrt(curvature), classes)
        if loss.couples_targets:
            hessian = hessian * (classes == classes[:, None]) - _gram(X, roots * curvature, classes)
        hessians.append(hessian)
    return hessians


def _gram(X: Array, factors: Floats, classes: Indices) -> Floats:
    """Of X with each cell times the factor of its row and its column's class."""
    if is_sparse(X):
        X = X.tocoo(copy=True)
        X.data *= factors[X.row, classes[X.col]]
    else:
        X = X * (factors if factors.shape[1] == 1 else factors[:, classes])
    return np.asarray(dense(product(X.T, X)))


def added(ours: list[Floats], theirs: list[Floats]) -> list[Floats]:
    return list(map(add, ours, theirs))
