"""Learning from held-out residuals where the errors are large, and how they are distributed."""

import numpy as np

from ridgekit.bases.maps import LinearMap, Penalty, leading_columns
from ridgekit.bases.ramps import Ramps
from ridgekit.data.source import Block, MemorySource
from ridgekit.data.validation import LeaveOut
from ridgekit.linalg.backend import Floats, row_squares
from ridgekit.linalg.memory import Budget
from ridgekit.model.intervals import Intervals, Noise, spread_of
from ridgekit.model.predictor import Predictor
from ridgekit.solvers.primal import Primal
from ridgekit.solvers.solver import Problem
from ridgekit.tuning.leftovers import Leftovers

FEWEST_ROWS, MOST_TARGETS = 40, 8
MOST_UNJUDGED = 0.1
SKILL = 2.0  # standard errors of a correlation
MOST_COLUMNS, PIECES = 24, 5
NOISE_ALPHAS = np.logspace(-0.5, 6, 14)


def fitted_intervals(predictor: Predictor, kept: Leftovers, columns: int) -> Intervals:
    scores, least = kept.y - kept.predicted, None
    spread = spread_of(predictor, kept.X, trained_with=kept.weight)
    if np.isnan(spread).mean(axis=0).max() <= MOST_UNJUDGED:
        least = np.nanquantile(spread, 0.05, axis=0)
        scores /= np.maximum(np.where(np.isnan(spread), np.nanmax(spread, axis=0), spread), least)
    noise = []
    if len(scores) >= FEWEST_ROWS and scores.shape[1] <= MOST_TARGETS:
        X = leading_columns(kept.X, columns if columns <= 5000 else 0)
        for target in range(scores.shape[1]):
            predicted = _if_skilled(kept.predicted[:, target], kept.y[:, target])
            model, held_out = _noise(np.column_stack([predicted, X]), scores[:, target])
            scores[:, target] /= held_out
            noise.append(model)
    order = scores.argsort(axis=0)
    weights = kept.weight[order] if np.ptp(kept.weight) else kept.weight[:, None]
    # The new row takes its place among the held-out ones, as heavy as a row drawn by weight.
    shares = weights.cumsum(axis=0) / (kept.weight.sum() + np.average(kept.weight, weights=kept.weight))
    floor = 0.0 if predictor.logarithmic else -np.inf
    return Intervals(tuple(noise), np.take_along_axis(scores, order, 0), shares, least, floor)


def _if_skilled(predicted: Floats, y: Floats) -> Floats:
    """Without skill, a held-out prediction is the other rows' mean, which gives the row's residual away."""
    centred = predicted - predicted.mean()
    skilled = centred @ (y - y.mean()) > SKILL * np.sqrt(len(y)) * centred.std() * y.std()
    return predicted if skilled else np.zeros(len(y))


def _noise(inputs: Floats, residuals: Floats) -> tuple[Noise, Floats]:
    """Ridge on the log size of the residuals. Its own held-out values keep the scores honest."""
    sizes = np.abs(residuals)
    # The added constant keeps residuals that happen to be near 0 from dominating the logs.
    logs = np.log(sizes + 0.1 * sizes.mean() + 1e-300)
    centred = inputs[:, 1:] - inputs[:, 1:].mean(axis=0)
    strength = np.abs((logs - logs.mean()) @ centred) / np.sqrt(row_squares(centred.T)).clip(1e-300)
    count = min(MOST_COLUMNS, len(logs) // (4 * PIECES) - 1)
    ramps = Ramps.of(inputs, [0, *np.sort(1 + np.argsort(-strength, kind="stable")[:count]).tolist()], PIECES)
    size, source = len(ramps.columns), MemorySource(Block(ramps(inputs), logs[:, None]))
    if not size:
        return Noise(ramps, np.zeros(0), 0.0), np.ones(len(logs))
    penalty = Penalty(np.where(ramps.columns == 0, 0.25, 1.0))
    solver = Primal(Problem(source, LinearMap(size), penalty, True, LeaveOut(), Budget(), 1))
    alpha = NOISE_ALPHAS[solver.held_out(NOISE_ALPHAS).argmin(axis=0)]
    solution = solver.solve(alpha)
    return Noise(ramps, solution.coef[:, 0], float(solution.intercept[0])), np.exp(
        solver.predictions(alpha)[0, :, 0]
    )
