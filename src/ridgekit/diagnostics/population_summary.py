"""Summarising how the training rows are spread, for explanations and for checks of new rows."""

import numpy as np

from ridgekit.data.encoding import DAY, Encoding
from ridgekit.data.ranges import rounded
from ridgekit.data.terms import FEWEST_ROWS
from ridgekit.linalg.backend import (
    Array,
    Floats,
    Indices,
    Mask,
    dense,
    double,
    is_sparse,
    row_squares,
    scipy_module,
)
from ridgekit.model.explanation import linear_member, quick_walker, walker_of
from ridgekit.model.logits import Calibration
from ridgekit.model.population import Histograms, MadeUpRows, Population, flagged_gaps
from ridgekit.model.predictor import Predictor
from ridgekit.model.shapley import evenly

BACKGROUND_ROWS, DRAWS, COMPARED_ROWS = 32, 16, 500
# A made-up row mixes the words of this many.
POOLED_ROWS = 10
EDGES, MOST_LEVELS, MOST_TERMS = np.linspace(0.1, 0.9, 9), 30, 500

Cells = tuple[Indices, Indices, Floats]
NO_CELLS: Cells = np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0)


def population_of(
    encoding: Encoding, predictor: Predictor, calibration: Calibration | None, X: Array, y: Floats
) -> Population:
    """From a sample of encoded rows and their first target."""
    X, count = double(X), int(np.clip(len(y) // FEWEST_ROWS, 1, BACKGROUND_ROWS))
    having, random = np.asarray((X != 0).sum(axis=0)), np.random.default_rng(0)
    if is_sparse(X) and not encoding.categories:
        return Population(MadeUpRows(count, *_sparse_cells(X, having, 0, count, random)), None)
    values, gaps = dense(X[:, np.flatnonzero(encoding.measured)]), flagged_gaps(encoding, X)
    # Random mixtures of the rows are correlated as the rows are, and so are their opposites.
    draws = 1 if linear_member(predictor) else DRAWS
    mixtures = random.standard_normal((draws, (count + 1) // 2, len(y)))
    mixtures = np.concatenate([mixtures, -mixtures], axis=1)[:, :count]
    cells = [
        _measured_cells(encoding, values, gaps[:, : values.shape[1]], mixtures),
        *_level_cells(encoding, X, y, mixtures),
        _sparse_cells(X, having, encoding.level_starts[-1], draws * count, random),
    ]
    made_up = MadeUpRows(draws * count, *map(np.concatenate, zip(*cells)))
    if draws > 1:
        function = quick_walker(
            walker_of(encoding, predictor, calibration), predictor, calibration, X
        ).function
        real = function(X[np.argsort(y, kind="stable")[evenly(len(y), COMPARED_ROWS)]])
        made_up = _most_typical(made_up, function(made_up.matrix(X.shape[1], is_sparse(X))), real)
    return Population(made_up, _histograms(encoding, values, gaps, having))


def _most_typical(made_up: MadeUpRows, outputs: Floats, real: Floats) -> MadeUpRows:
    """The draw whose mean output, which is the base value, lies nearest that of `real` rows."""
    means, count = outputs.reshape(DRAWS, -1, outputs.shape[1]).mean(axis=1), made_up.count // DRAWS
    best = row_squares((means - real.mean(axis=0)) / real.std(axis=0).clip(1e-150)).argmin()
    own = made_up.rows // count == best
    return MadeUpRows(count, made_up.rows[own] % count, made_up.columns[own], made_up.values[own])


def _strata(keys: Floats, mixtures: Floats) -> tuple[Indices, Indices, Indices]:
    """Cuts each column into an equal stratum for each made-up row of a draw.

    Gives the order of the rows, where in it each stratum starts, and the stratum of each made-up row.
    """
    order = np.argsort(keys, axis=0, kind="stable")
    # Only the order of the mixtures counts, and a column's ranks keep its outliers from deciding that.
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in keys.T])
    dealt = (mixtures @ (ranks - ranks.mean(axis=0))).argsort(axis=1).argsort(axis=1)
    return (
        order,
        np.arange(mixtures.shape[1]) * len(keys) // mixtures.shape[1],
        dealt.reshape(-1, keys.shape[1]),
    )


def _measured_cells(encoding: Encoding, values: Floats, gaps: Mask, mixtures: Floats) -> Cells:
    """The means of strata. Where most of a stratum is missing, so is the cell."""
    if not values.size:
        return NO_CELLS
    order, starts, dealt = _strata(np.where(gaps, np.inf, values), mixtures)
    sums, present = (
        np.take_along_axis(np.add.reduceat(np.take_along_axis(one, order, 0), starts), dealt, 0)
        for one in (values * ~gaps, 1.0 * ~gaps)
    )
    enough = present > max(len(values) / mixtures.shape[1] / 2, min(FEWEST_ROWS, len(values)) - 1)
    numbers, days = np.split(np.where(enough, sums / present.clip(1), np.nan), [len(encoding.fill)], axis=1)
    whole = (np.where(gaps, 0, values)[:, len(encoding.fill) :] % 1 == 0).all(axis=0)
    dates = [
        date.encode(DAY * one) for date, one in zip(encoding.dates, np.where(whole, days.round(), days).T)
    ]
    matrix = np.hstack([encoding.filled(numbers), *dates])
    rows, columns = np.nonzero(matrix)
    return rows, columns, matrix[rows, columns]


def _level_cells(encoding: Encoding, X: Array, y: Floats, mixtures: Floats) -> list[Cells]:
    """The middle level of each stratum, with levels ordered by their mean target. Rare ones are left out."""
    starts, cells = encoding.level_starts, []
    for start, category in zip(starts, encoding.categories):
        levels = (X[:, start : start + category.size] @ np.arange(1, category.size + 1)).astype(np.intp)
        levels[np.bincount(levels)[levels] < FEWEST_ROWS] = 0
        means = np.bincount(levels, y) / np.bincount(levels).clip(1)
        order, firsts, dealt = _strata(means.argsort().argsort()[levels, None], mixtures)
        chosen = levels[order[firsts + len(y) // (2 * mixtures.shape[1]), 0]][dealt[:, 0]]
        rows = np.flatnonzero(chosen)
        cells.append((rows, start + chosen[rows] - 1, np.ones(len(rows))))
    return cells


def _sparse_cells(X: Array, having: Indices, start: int, count: int, random: np.random.Generator) -> Cells:
    """Of the sparse columns from `start`, such as words: the common ones of some rows, at their usual size.

    Words that go together must stay together, as a model may give them large weights that cancel.
    """
    if not len(common := start + np.flatnonzero(having[start:] >= FEWEST_ROWS)):
        return NO_CELLS
    cells, size = X[:, common], min(POOLED_ROWS, X.shape[0])
    usual = np.asarray(cells.sum(axis=0)) / having[common]
    drawn = cells[np.resize(random.permutation(X.shape[0]), count * size)]
    drawn = scipy_module("sparse").coo_array(drawn)
    keys, times = np.unique(drawn.row.astype(np.intp) // size * len(common) + drawn.col, return_counts=True)
    rows, places = np.divmod(keys, len(common))
    return rows, common[places], usual[places] * times / size


def _histograms(encoding: Encoding, values: Floats, gaps: Mask, having: Indices) -> Histograms:
    present = ~gaps[:, : values.shape[1]]
    counts = present.sum(axis=0).clip(1)
    means = (values * present).sum(axis=0) / counts
    deviations = np.sqrt(((values - means) ** 2 * present).sum(axis=0) / counts)
    # A little above the rounded quantiles, so that values that many rows share lie clearly below an edge.
    edges = np.quantile(rounded(values), EDGES, axis=0, method="lower") + 1e-2 * deviations
    below = np.array([((values <= edge) & present).sum(axis=0) for edge in edges]) / counts
    common, is_term = np.zeros(0, np.intp), np.arange(len(having)) >= encoding.level_starts[-1]
    for place in range(values.shape[1], len(encoding.used)):
        for kind, most in ((~is_term, MOST_LEVELS), (is_term, MOST_TERMS)):
            own = np.flatnonzero(kind & (encoding.owners == place) & (having >= FEWEST_ROWS))
            common = np.append(common, own[np.argsort(-having[own], kind="stable")[:most]])
    rows = len(values)
    return Histograms(rows, means, deviations, gaps.mean(axis=0), edges, below, common, having[common] / rows)
