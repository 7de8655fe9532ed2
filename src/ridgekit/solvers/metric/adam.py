"""Adam on fresh blocks of rows. Most are neighbourhoods, in which rows lie as close as in the whole table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.data.targets import class_numbers
from ridgekit.linalg.backend import Floats, Indices, NotPositiveDefiniteError, like, row_squares, to_numpy
from ridgekit.solvers.metric.gradient import LearningBlock, block_gradient
from ridgekit.solvers.metric.parameters import PRIORS, Metric, Parameters, RampCoding

RANDOM_EVERY, NEIGHBOURHOODS_AT_ONCE = 3, 8
# A class with the share p of the rows, or `RARE` if that is more, is drawn p^−BALANCE times as often.
BALANCE, RARE = 0.7, 0.05
MOMENTUM, MEMORY = 0.8, 0.95
# A neighbourhood might hold little but one group, if groups are larger than this.
SMALL_UNIT = 20


@dataclass(frozen=True)
class Schedule:
    shape: str
    steps: int
    rate: float
    block: int  # rows
    classes: bool
    intercept: bool
    alpha: float | None  # if it is fixed; for weights of mean 1


def learnt_metric(code: RampCoding, rows: LearningBlock, plan: Schedule, seed: int) -> Metric:
    parameters, count = code.start(), len(rows.y)
    if plan.alpha is not None:
        parameters["alpha"] += np.log(10 * max(plan.alpha, 1e-8))
    adam, blocks = _Adam(parameters), _Blocks(rows, plan.block, plan.classes, seed)
    for step in range(plan.steps):
        metric = Metric(code, parameters)
        block = blocks.next(metric, near=step % RANDOM_EVERY > 0)
        if (block.y == block.y[0]).all() or (
            block.units is not None and (block.units == block.units[0]).all()
        ):
            continue
        try:
            gradient = block_gradient(metric, SHAPES[plan.shape], block, plan.intercept, not plan.classes)
        except NotPositiveDefiniteError:
            parameters["alpha"] += 1
            continue
        rate = plan.rate * min(1, 2 - 2 * step / plan.steps)
        for name, (deviation, pace) in PRIORS.items():
            # The mix's prior and steps are per row of the matrix, not per entry.
            unit = max(code.side, 1) ** -0.5 if name == "mix" else 1.0
            if parameters[name].size and (name != "alpha" or plan.alpha is None):
                move = adam.move(name, gradient[name] + parameters[name] / (count * (deviation * unit) ** 2))
                parameters[name] -= rate * pace * unit * move
    return Metric(code, parameters)


class _Adam:
    def __init__(self, parameters: Parameters) -> None:
        self._state = dict.fromkeys(parameters, (0, 0.0, 0.0))

    def move(self, name: str, gradient: np.ndarray) -> np.ndarray:
        steps, mean, square = self._state[name]
        mean = mean + (1 - MOMENTUM) * (gradient - mean)
        # One scale for the whole mix keeps its steps the same under a rotation of the columns.
        square = square + (1 - MEMORY) * ((np.mean(gradient**2) if name == "mix" else gradient**2) - square)
        self._state[name] = (steps := steps + 1), mean, square
        move = mean / (1 - MOMENTUM**steps) / (np.sqrt(square / (1 - MEMORY**steps)) + 1e-9)
        return np.asarray(np.clip(move, -3, 3))


class _Blocks:
    def __init__(self, rows: LearningBlock, size: int, classes: bool, seed: int) -> None:
        self._rows, self._size, self._random = rows, size, np.random.default_rng(seed)
        self._may_be_near = rows.units is None or np.bincount(to_numpy(rows.units)).max() <= SMALL_UNIT
        self._neighbourhoods: Iterator[Indices] = iter(())
        self._chances: Floats | None = None
        if classes:
            # A block with hardly any row of a rare class says little about what sets it apart.
            labels = class_numbers(to_numpy(rows.y))
            chances = (np.bincount(labels) / len(labels)).clip(RARE)[labels] ** -BALANCE
            self._chances = chances / chances.sum()

    def next(self, metric: Metric, near: bool) -> LearningBlock:
        rows, size, count = self._rows, self._size, len(self._rows.y)
        if count <= size:
            return rows
        if not (near and self._may_be_near):
            return rows[like(self._random.choice(count, size, replace=False, p=self._chances), rows.y)]
        if (chosen := next(self._neighbourhoods, None)) is None:
            points = metric.embedded(rows.ramps)
            seeds = self._random.choice(count, NEIGHBOURHOODS_AT_ONCE, p=self._chances)
            distances = to_numpy(row_squares(points) - 2 * points[like(seeds, points)] @ points.T)
            for near, span in zip(metric.span_near, rows.spans):
                distances -= near * (span @ span[seeds].T).toarray().T
            self._neighbourhoods = iter(np.sort(np.argpartition(distances, size)[:, :size]))
            chosen = next(self._neighbourhoods)
        return rows[like(chosen, rows.y)]
