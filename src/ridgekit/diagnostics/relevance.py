"""Which columns the model relies on, and examples of its held-out predictions."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ridgekit.data.encoding import DAY, Encoding
from ridgekit.data.ranges import Ranges
from ridgekit.data.rare_levels import FEWEST_LEVEL_ROWS
from ridgekit.data.targets import Target, class_numbers
from ridgekit.diagnostics.held_out_sample import HeldOutSample
from ridgekit.diagnostics.population_summary import BACKGROUND_ROWS
from ridgekit.linalg.backend import Array, Floats, Indices, dense, double, is_sparse, to_numpy
from ridgekit.losses.classification import log_probabilities
from ridgekit.model.explanation import evaluations_for, linear_member, quick_walker, walker_of
from ridgekit.model.held_out_summary import HeldOutRows, HeldOutSummary
from ridgekit.model.logits import Calibration
from ridgekit.model.predictor import Predictor
from ridgekit.model.shapley import Shapley, evenly, steps_to
from ridgekit.model.tuning_record import Diagnostics, LeadingColumn
from ridgekit.model.walks import LinearWalker, Walker, central_row

LEADING_FEATURES, GRID_POINTS, MOST_LEVELS_SHOWN = 8, 40, 12
# Relevance costs as much as explaining this many rows, but rests on some rows however wide they are.
ROWS_WORTH, FEWEST_WALKED = 25, 4
MOST_COLUMNS_EXPLAINED, PAIRS, MOST_NOISE = 12, 4, 0.9
# Predictions that vary by less than this share of the target's variance, and than one row's noise, are flat.
FLAT, FLATNESS_ROWS = 1e-3, 500
FEWEST_ROWS_PER_VALUE = 5
SAMPLE_ROWS, WORST_ROWS, TARGETS_SHOWN = 2000, 10, 8


def gathered_diagnostics(
    predictor: Predictor,
    calibration: Calibration | None,
    encoding: Encoding,
    target: Target,
    kept: HeldOutSample,
    judged: HeldOutRows,
    worst: Indices,
) -> Diagnostics:
    """`judged` are the rows that the stated error rests on. There may be many more than are `kept`."""
    own = kept if target.classes is not None else kept.without_offset(predictor.link)
    relevance = _relevance(predictor, calibration, encoding, own)
    leading = np.argsort(-relevance, kind="stable")[:LEADING_FEATURES].tolist()
    features = tuple(_feature(encoding, target, kept, place) for place in leading if relevance[place] > 0)
    some = np.linspace(0, len(kept.y) - 1, min(len(kept.y), SAMPLE_ROWS)).astype(np.intp)
    alone = len(encoding.used) == len(encoding.fill) == 1
    sample = HeldOutRows(
        shown_values(target, kept.y[some]),
        kept.predicted[some, : TARGETS_SHOWN if target.classes is None else None],
        kept.weight[some],
        dense(kept.X[some][:, [0]])[:, 0].astype(np.float64) if alone else None,
    )
    checks = HeldOutSummary.of(target, judged, calibration)
    if alone:
        checks = replace(checks, by_feature=HeldOutSummary.of(target, sample).by_feature)
    return Diagnostics(relevance, features, _typical(encoding, kept.X), checks, worst, sample)


def shown_values(target: Target, y: Array) -> Floats:
    """A copy of the first few targets, or the classes' numbers."""
    shown = to_numpy(y[:, :TARGETS_SHOWN]) if target.classes is None else class_numbers(y)[:, None]
    return np.array(shown, dtype=np.float64)


def worst_rows(target: Target, actual: Floats, predicted: Floats) -> Indices:
    if target.classes is None:
        misses = np.abs(actual[:, 0] - predicted[:, 0])
    else:
        misses = -np.take_along_axis(log_probabilities(predicted), actual.astype(np.intp), 1)[:, 0]
    rows = np.argpartition(-misses, min(WORST_ROWS, len(misses) - 1))[:WORST_ROWS]
    rows = rows[np.argsort(-misses[rows], kind="stable")]
    return rows[~np.isnan(misses[rows])]


def _relevance(
    predictor: Predictor, calibration: Calibration | None, encoding: Encoding, kept: HeldOutSample
) -> Floats:
    """Each column's share of the mean size of the rows' Shapley values. All are 0 for a flat model."""
    X = double(kept.X)
    fitted = predictor.predict(X[:: -(-len(kept.y) // FLATNESS_ROWS)])
    if (fitted.var(axis=0) <= min(FLAT, 1 / len(kept.y)) * kept.y.var(axis=0)).all():
        return np.zeros(len(encoding.used))
    # Training rows lie within the fence, and a linear model without one has a closed form.
    unfenced = replace(predictor, fence=None)
    predictor = unfenced if linear_member(unfenced) else predictor
    walker = walker_of(encoding, predictor, calibration)
    if isinstance(walker, LinearWalker):
        sizes = _linear_sizes(
            walker.coef if calibration is None else np.dot(walker.coef, calibration.matrix), encoding, X
        )
    else:
        by_output = X[np.argsort(kept.predicted[:, 0])]
        sizes = _sampled_sizes(
            quick_walker(walker, predictor, calibration, X), by_output, evaluations_for(predictor)
        )
    if calibration is None:
        sizes = sizes / kept.predicted.std(axis=0).clip(1e-150)
    return np.asarray(sizes.sum(axis=1) / (sizes.sum() or 1.0))


def _sampled_sizes(walker: Walker, X: Array, evaluations: int) -> Floats:
    """As (columns used, outputs), from rows in the order of their predictions."""

    def rows(evaluations_each: int) -> Array:
        return X[evenly(X.shape[0], max(ROWS_WORTH * evaluations // evaluations_each, FEWEST_WALKED))]

    if walker.columns > MOST_COLUMNS_EXPLAINED:
        # Walks to one central row stand in for those to a whole background, at a small part of the cost.
        steps = steps_to(walker, walker.points(rows(2 * walker.columns)), central_row(X)).mean(axis=0)
        return np.asarray(np.abs(steps - steps.mean(axis=0)).mean(axis=0))
    background, budget = walker.points(X[evenly(X.shape[0], BACKGROUND_ROWS)]), 2 * PAIRS * walker.columns
    values, errors = Shapley(walker, walker, background, budget, insists=False).values(rows(budget))
    # The noise of so few samples makes the values look larger than they are.
    noise = (errors**2).sum(axis=0) / (values**2).sum(axis=0).clip(1e-300)
    return np.asarray(np.abs(values).mean(axis=0) * np.sqrt(1 - noise.clip(max=MOST_NOISE)))


def _linear_sizes(coef: Floats, encoding: Encoding, X: Array) -> Floats:
    """As (columns used, outputs), before any link or bend."""
    numbers, owners = len(encoding.fill), encoding.owners
    sizes = np.zeros((len(encoding.used), coef.shape[1]))
    means = np.asarray(X[:, :numbers].mean(axis=0)) if numbers else np.zeros(0)
    if is_sparse(X):
        # Each cell adds what it lies further from the mean than a zero does.
        cells = X[:, :numbers]
        further = np.abs(cells.data - means[cells.indices]) - np.abs(means[cells.indices])
        distances = np.abs(means) + np.bincount(cells.indices, further, numbers) / X.shape[0]
    else:
        distances = np.abs(X[:, :numbers] - means).mean(axis=0)
    sizes[:numbers] = distances[:, None] * np.abs(coef[:numbers])
    for place in np.unique(owners[numbers:]):
        columns = np.flatnonzero(owners == place)
        parts = X[:, columns] @ coef[columns]
        sizes[place] = np.abs(parts - parts.mean(axis=0)).mean(axis=0)
    return sizes


def _typical(encoding: Encoding, X: Array) -> Floats:
    """Medians, the commonest level of each category, and the means of words and of dates' cycles."""
    typical: Floats = np.asarray(X.mean(axis=0), dtype=np.float64)
    numbers = len(encoding.fill)
    if not is_sparse(X) or numbers <= 1000:
        typical[:numbers] = np.median(dense(X[:, :numbers]), axis=0)
    typical[numbers : numbers + len(encoding.flagged)] = 0
    for start, stop in pairwise(encoding.level_starts):
        typical[start:stop] = np.arange(stop - start) == typical[start:stop].argmax()
    return typical


def _feature(encoding: Encoding, target: Target, kept: HeldOutSample, place: int) -> LeadingColumn:
    if (category := place - len(encoding.fill) - len(encoding.dates)) >= 0:
        start, stop = encoding.level_starts[category : category + 2]
        levels = (kept.X[:, start:stop] @ np.arange(1, stop - start + 1)).astype(np.intp)
        counts = np.bincount(levels)[1:]
        # A text acts through its words, so its levels alone have no effect to draw.
        is_text = any(text.name == encoding.used[place] for text in encoding.texts)
        commonest = np.argsort(-counts, kind="stable")[: 0 if is_text else MOST_LEVELS_SHOWN]
        return LeadingColumn(
            place,
            _explained_by_bins(target, kept.y, levels),
            np.sort(commonest[counts[commonest] >= FEWEST_LEVEL_ROWS]).astype(np.float64),
        )
    values = dense(kept.X[:, [np.argmax(encoding.owners == place)]])[:, 0].astype(np.float64)
    distinct, ranks = np.unique(values, return_inverse=True)
    if len(encoding.used) > 1 and len(distinct) <= min(GRID_POINTS, len(values) // FEWEST_ROWS_PER_VALUE):
        grid = distinct
    else:
        share, points = (0, 5 * GRID_POINTS) if len(encoding.used) == 1 else (0.01, GRID_POINTS)
        span = Ranges(np.arange(1), *np.quantile(values[:, None], [share, 1 - share], axis=0)).padded()
        grid = np.linspace(span.low[0], span.high[0], points)
    bins = ranks * min(len(distinct), max(len(values) // 10, 2), 100) // len(distinct)
    alone = _explained_by_bins(target, kept.y, bins)
    if target.classes is None and values.std() and kept.y[:, 0].std():
        alone = max(alone, float(np.corrcoef(values, kept.y[:, 0])[0, 1] ** 2))
    return LeadingColumn(place, alone, grid * (DAY if place >= len(encoding.fill) else 1))


def _explained_by_bins(target: Target, y: Floats, bins: Indices) -> float:
    """The held-out R² of predicting each row by the others in its bin."""
    y = (y - y.mean(axis=0))[:, : 1 if target.classes is None else None]
    sums = np.column_stack([np.bincount(bins, column) for column in y.T])
    others = (sums[bins] - y) / np.maximum(np.bincount(bins)[bins] - 1, 1)[:, None]
    return float(max(1 - ((y - others) ** 2).sum() / (y**2).sum(), 0)) if y.any() else 0.0
