"""Learning from held-out residuals where the errors are large, and how they are distributed."""

import numpy as np

from ridgekit.bases.feature_maps import LinearMap, Penalty, leading_columns
from ridgekit.bases.ramps import Ramps
from ridgekit.data.encoding import Encoding
from ridgekit.data.ranges import Ranges, rounded
from ridgekit.data.sources.source import Block, MemorySource
from ridgekit.diagnostics.extrapolation_error import fitted_background, fitted_extrapolation, is_line
from ridgekit.diagnostics.held_out_sample import HeldOutSample
from ridgekit.diagnostics.residual_quantiles import fitted_quantiles
from ridgekit.linalg.backend import Floats, is_sparse, row_squares
from ridgekit.linalg.memory import Budget
from ridgekit.model.intervals import Intervals, Noise, Precision, Residuals, spread_of
from ridgekit.model.predictor import Predictor
from ridgekit.solvers.primal.primal_solver import Primal
from ridgekit.solvers.solver import Problem
from ridgekit.validation.significance import gains_clearly
from ridgekit.validation.splits import LeaveOut

FEWEST_ROWS, MOST_TARGETS = 40, 8
MOST_UNJUDGED, LOW_LEVERAGE = 0.1, 0.1
SKILL, NOISE_EVIDENCE = 2.0, 1.0  # standard errors
MOST_COLUMNS, PIECES = 24, 5
NOISE_ALPHAS = np.logspace(-0.5, 6, 14)
FIXED_SHARES = np.concatenate([[1, 0.8], np.logspace(-0.25, -4, 16), [0]])
# What few independent rows add to the variance. These were set by simulation, with 2 to 25 groups.
FEW_GROUPS, LUCK_OF_LINE, LUCK_OF_CURVES = 4.2, 15.0, 120.0
FEWEST_ROWS_FOR_LIMITS, FEWEST_GROUPS_FOR_LIMITS, LEAST_SKEW = 10, 6, 0.3


def fitted_intervals(
    predictor: Predictor, kept: HeldOutSample, encoding: Encoding, ranges: Ranges
) -> Intervals:
    kept, columns, positive = kept.balanced(), encoding.dense_size, predictor.link.lowest == 0
    limits, typical = _limits(kept, positive), _typical(kept.weight)
    predicted = kept.predicted.clip(*limits)
    fitted = predictor.link.shifted(predictor.predict(kept.X), kept.offset).clip(*limits)
    scores, least = (kept.y - predicted) * _luck(predictor, kept, fitted), None
    fixed = np.zeros(scores.shape[1])
    # Leverage judges a row as if it alone was held out, so it misjudges rows that left in company.
    spread = spread_of(predictor, kept.X, typical, kept.weight) if kept.row_by_row else None
    if spread is not None and np.isnan(spread).mean(axis=0).max() <= MOST_UNJUDGED:
        least = np.nanquantile(spread, 0.05, axis=0)
        scores /= np.maximum(np.where(np.isnan(spread), np.nanmax(spread, axis=0), spread), least)
        fixed += 1 - np.nanmedian(spread, axis=0) ** -2.0
    precision, X = Precision(typical, fixed), leading_columns(kept.X, columns if columns <= 5000 else 0)
    heights = _heights(kept, predicted, fitted)
    if np.ptp(kept.weight):
        fixed = _fixed_shares(scores, kept.weight, typical)
        precise = scores / Precision(typical, fixed).spread(kept.weight)
        precision = Precision(typical, fixed, _residuals(precise, X, heights, kept))
    residuals = _residuals(scores, X, heights, kept)
    # A sparse matrix has no gaps to stand in for.
    sparse_matrix = encoding.inputs is None and is_sparse(kept.X)
    extrapolation = fitted_extrapolation(
        predictor, kept.without_offset(predictor.link), columns, ranges, sparse_matrix
    )
    background = None if sparse_matrix else fitted_background(encoding, kept)
    far = limits if positive else _firm(limits, kept)
    return Intervals(residuals, precision, least, limits, extrapolation, background, far)


def _typical(weight: Floats) -> float:
    """The geometric mean, which a few heavy rows do not decide."""
    return float(np.exp(np.log(weight).mean()))


def _limits(kept: HeldOutSample, positive: bool) -> Floats:
    """A target that keeps its sign stays on that side of 0, and a share or a percentage within its whole."""
    low, high = kept.y.min(axis=0), kept.y.max(axis=0)
    # A few groups may all lie on one side by chance, however many rows they have.
    known = (kept.independent >= FEWEST_GROUPS_FOR_LIMITS) | (low == 0) | (not kept.grouped)
    known &= len(kept.y) >= FEWEST_ROWS_FOR_LIMITS
    near = [
        known & (not positive) & (low >= 0) & (high <= whole) & (high > 0.9 * whole) for whole in (1, 100)
    ]
    ceiling = np.select([*near, known & (high <= 0) & (low < 0)], [1, 100, 0], np.inf)
    return np.stack([np.where((low >= 0) & (known | positive), 0, -np.inf), ceiling])


def _firm(limits: Floats, kept: HeldOutSample) -> Floats:
    """The limits that the target was seen to give way to. A steady trend may pass the others, further out."""
    centred = kept.y - kept.y.mean(axis=0)
    skew = (centred**3).mean(axis=0) / centred.std(axis=0).clip(1e-100) ** 3
    touched = (kept.y == limits[:, None]).sum(axis=1) > 1
    passed = np.stack([kept.predicted.min(axis=0) < limits[0], kept.predicted.max(axis=0) > limits[1]])
    squeezed = (limits == 0) & np.stack([skew > LEAST_SKEW, skew < -LEAST_SKEW])
    return np.where(touched | passed | squeezed, limits, [[-np.inf], [np.inf]])


def _luck(predictor: Predictor, kept: HeldOutSample, fitted: Floats) -> Floats | float:
    """How much larger than held-out errors those of new groups are, as few groups chose the model.

    They can flatter it as far as its predictions differ between them.
    """
    if kept.units is None or not kept.grouped:
        return 1.0
    centred, sizes = fitted - fitted.mean(axis=0), np.bincount(kept.units)
    between = np.array([(np.bincount(kept.units, one) ** 2 / sizes).sum() for one in centred.T])
    share = between / row_squares(centred.T).clip(1e-300)
    choice = LUCK_OF_LINE if is_line(predictor) else LUCK_OF_CURVES
    return np.asarray(
        np.sqrt(1 + (FEW_GROUPS / kept.independent) ** 4 + choice * share / kept.independent**2)
    )


def _fixed_shares(scores: Floats, weight: Floats, typical: float) -> Floats:
    """The share of each target's variance that a weight does not lower, by Laplace's likelihood."""
    spreads = Precision(typical, FIXED_SHARES).spread(weight)
    sizes = (1 / spreads).T @ np.abs(scores) * np.exp(np.log(spreads).mean(axis=0))[:, None]
    return np.asarray(FIXED_SHARES[sizes.argmin(axis=0)])


def _heights(kept: HeldOutSample, held_out: Floats, fitted: Floats) -> Floats | None:
    """Predictions to order the rows by, which must not give their residuals away. None for too few rows.

    Among rows that are alike, held-out predictions differ only by the row that left, and so would sort the
    residuals. The model's own do not, unless it follows single rows closely.
    """
    if len(held_out) < FEWEST_ROWS or held_out.shape[1] > MOST_TARGETS:
        return None
    misses = kept.y - held_out
    steady = ((fitted - held_out) * np.sign(misses)).sum(axis=0) < LOW_LEVERAGE * np.abs(misses).sum(axis=0)
    # Without skill, a prediction is a mean that holds or lacks the row.
    centred = held_out - held_out.mean(axis=0)
    agreement = (centred * (kept.y - kept.y.mean(axis=0))).sum(axis=0)
    skilled = agreement > SKILL * np.sqrt(len(centred)) * centred.std(axis=0) * kept.y.std(axis=0)
    return np.asarray(np.where(steady, fitted, held_out) * skilled)


def _residuals(scores: Floats, X: Floats, predicted: Floats | None, kept: HeldOutSample) -> Residuals:
    if predicted is None:
        return Residuals((), fitted_quantiles(scores, None, kept.worth))
    noise, levels = zip(
        *(_noise(np.column_stack([one, X]), theirs, kept) for one, theirs in zip(predicted.T, scores.T))
    )
    scores = scores / np.column_stack(levels)
    # A row that lies on a limit, and was predicted past it, says only that the bound has to reach the limit.
    for past, extreme in (
        (kept.predicted < kept.y, scores.min(axis=0)),
        (kept.predicted > kept.y, scores.max(axis=0)),
    ):
        scores = np.where((scores == 0) & past, extreme, scores)
    return Residuals(noise, fitted_quantiles(scores, predicted, kept.worth))


def _noise(inputs: Floats, residuals: Floats, kept: HeldOutSample) -> tuple[Noise, Floats]:
    """Ridge on the log size of the residuals. Its own held-out values keep the scores honest."""
    sizes = np.abs(residuals)
    # The added constant keeps residuals that happen to be near 0 from dominating the logs.
    logs = np.log(sizes + 0.1 * sizes.mean() + 1e-300)
    centred = inputs[:, 1:] - inputs[:, 1:].mean(axis=0)
    strength = np.abs((logs - logs.mean()) @ centred) / np.sqrt(row_squares(centred.T)).clip(1e-300)
    units, count = kept.units, min(MOST_COLUMNS, int(kept.worth * len(logs)) // (4 * PIECES) - 1)
    columns = [0, *np.sort(1 + np.argsort(-strength, kind="stable")[: max(count, 0)]).tolist()]
    coarse = np.zeros_like(inputs)
    coarse[:, columns] = rounded(inputs[:, columns])
    ramps = Ramps.of(coarse, columns, PIECES)
    even = Noise(Ramps.of(inputs, [], PIECES), np.zeros(0), 0.0), np.ones(len(logs))
    size, source = len(ramps.columns), MemorySource(Block(ramps(inputs), logs[:, None]))
    if not size or (units is not None and not units.any()):
        return even
    penalty = Penalty(np.where(ramps.columns == 0, 0.25, 1.0))
    solver = Primal(Problem(source, LinearMap(size), penalty, True, LeaveOut(units), Budget(), 1))
    alpha = NOISE_ALPHAS[solver.held_out(NOISE_ALPHAS).argmin(axis=0)]
    held_out, constant = (solver.predictions(one)[0, :, 0] for one in (alpha, NOISE_ALPHAS[-1:]))
    # A level that follows chance would make some rows' intervals far too narrow.
    if not gains_clearly((logs - constant) ** 2 - (logs - held_out) ** 2, NOISE_EVIDENCE):
        return even
    solution = solver.solve(alpha)
    return Noise(ramps, solution.coef[:, 0], float(solution.intercept[0])), np.exp(held_out)
