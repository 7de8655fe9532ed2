"""Many rows of an additive model, with each column cut into bins.

A feature is then a table over one column's bins, and every cross-product comes from a table of counts. That
costs a row one step for each pair of columns, not one for each pair of features.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ridgekit.bases.b_splines import DEGREE, Curve, SplineMap
from ridgekit.data.sources.source import Block, Source
from ridgekit.linalg.backend import Floats, Indices, row_squares
from ridgekit.linalg.moments import Moments, Summary
from ridgekit.solvers.primal.leave_one_out import LeaveOneOut
from ridgekit.solvers.primal.primal_solver import Primal, Summaries
from ridgekit.solvers.primal.summary_fit import PrimalFit
from ridgekit.solvers.solver import Problem, Solution

BINS, BINS_PER_PIECE, LOOKUP = 144, 3, 16_384
FEWEST_ROWS, FEATURES_PER_COLUMN, MOST_TARGETS = 30_000, 8, 4
LEAST_SLACK, MOST_ROUNDING = 0.05, 0.003


@dataclass(frozen=True)
class Binned:
    block: Block
    codes: Indices  # (columns, rows)
    totals: Floats  # (columns, bins): the weight in each
    means: Floats  # (bins, columns)
    deviations: Floats  # the same shape

    @classmethod
    def if_faster(cls, block: Block, features: SplineMap) -> "Binned | None":
        X, curves = block.X, [curve for curve in features.curves if isinstance(curve, Curve)]
        if (
            type(X) is not np.ndarray
            or len(X) < FEWEST_ROWS
            or block.y.shape[1] > MOST_TARGETS
            or features.size < FEATURES_PER_COLUMN * X.shape[1]
            or len(curves) < len(features.curves)
        ):
            return None
        inputs, columns = features.inputs, np.array(X.T, dtype=np.float64, order="C")
        knots = {one.column: one.knots[DEGREE:-DEGREE] / inputs.factor[one.column] for one in curves}
        columns -= inputs.shift[:, None]
        codes = np.array([_codes(values, knots.get(place)) for place, values in enumerate(columns)])
        totals = np.array([np.bincount(own, block.weight, BINS) for own in codes], dtype=np.float64)
        weighted = columns if block.weight is None else columns * block.weight
        sums = [
            [np.bincount(own, terms, BINS) for own, terms in zip(codes, part)]
            for part in (weighted, weighted * columns)
        ]
        means, squares = (np.array(sums) / np.where(totals > 0, totals, 1.0)).mT
        return cls(block, codes, totals, means + inputs.shift, np.sqrt((squares - means**2).clip(0)))

    def resolves(self, features: SplineMap) -> bool:
        return all(curve.pieces * BINS_PER_PIECE <= BINS for curve in features.curves)

    def suffices(self, features: SplineMap, solution: Solution) -> bool:
        """Whether binning moves the fitted values by next to nothing, beside the noise."""
        moves = (features(self.means + self.deviations) - features(self.means - self.deviations)) / 2
        parts = zip(self.totals, self._owned(features))
        squares = sum(totals @ (moves[:, own] @ solution.coef[own]) ** 2 for totals, own in parts)
        return bool(np.all(squares / len(self.block) <= MOST_ROUNDING * np.asarray(solution.noise)))

    def moments(self, features: SplineMap) -> Moments:
        block, owned, weight = self.block, self._owned(features), float(self.totals[0].sum())
        x_mean = (features(self.means) * self.totals[features.columns].T).sum(axis=0) / weight
        tables, y_mean = self._tables(features, x_mean), block.weights @ block.y / weight
        centred = (block.y - y_mean).T
        weighted = centred * block.weights
        xx, xy = np.empty((features.size, features.size)), np.empty((features.size, len(y_mean)))
        for own, table, codes, totals in zip(owned, tables, self.codes, self.totals):
            xx[np.ix_(own, own)] = table.T * totals @ table
            xy[own] = table.T @ np.array([np.bincount(codes, one, BINS) for one in weighted]).T
        for first, second in combinations(range(len(owned)), 2):
            counts = np.bincount(self._pair(first, second), block.weight, BINS**2).reshape(BINS, BINS)
            products = tables[first].T @ counts @ tables[second]
            xx[np.ix_(owned[first], owned[second])], xx[np.ix_(owned[second], owned[first])] = (
                products,
                products.T,
            )
        yy = np.vecdot(weighted, centred)
        return Moments(len(block), weight, x_mean, y_mean, np.zeros(features.size, dtype=bool), xx, xy, yy)

    def scores(self, features: SplineMap, centre: Floats, coef: Floats) -> Floats:
        """(features − centre)·coef for each row."""
        parts = zip(self._tables(features, centre), self._owned(features), self.codes)
        return np.asarray(sum((table @ coef[own]).take(codes, axis=0) for table, own, codes in parts))

    def squares(self, features: SplineMap, centre: Floats, root: Floats) -> Floats:
        """‖(features − centre)·root‖² for each row."""
        owned, tables, matrix = self._owned(features), self._tables(features, centre), root @ root.T
        total = sum(
            row_squares(table @ root[own])[codes] for table, own, codes in zip(tables, owned, self.codes)
        )
        for first, second in combinations(range(len(owned)), 2):
            products = tables[first] @ (2 * matrix[np.ix_(owned[first], owned[second])]) @ tables[second].T
            total += products.take(self._pair(first, second))
        return np.asarray(total)

    @cached_property
    def _shifted(self) -> Indices:
        return self.codes * BINS

    def _pair(self, first: int, second: int) -> Indices:
        return np.asarray(self._shifted[first] + self.codes[second])

    def _owned(self, features: SplineMap) -> list[Indices]:
        columns = features.columns
        return [np.flatnonzero(columns == column) for column in range(len(self.codes))]

    def _tables(self, features: SplineMap, centre: Floats) -> list[Floats]:
        values = features(self.means) - centre
        return [values[:, own] for own in self._owned(features)]


def _codes(values: Floats, knots: Floats | None) -> Indices:
    """As many bins between each two knots. An even grid finds them faster than a search does."""
    low, high = (values.min(), values.max()) if knots is None else knots[[0, -1]]
    knots = np.array([low, high]) if knots is None else knots
    lookup = np.interp(np.linspace(low, high, LOOKUP), knots, np.linspace(0, BINS - 1e-9, len(knots)))
    places = ((values - low) * (LOOKUP / ((high - low) or 1.0))).clip(0, LOOKUP - 1)
    return np.asarray(lookup.astype(np.intp).take(places.astype(np.intp)))


class BinnedPrimal(Primal):
    """For leave-one-out, where the `summaries` are those of the bins."""

    def __init__(self, problem: Problem, summaries: Summaries, binned: Binned) -> None:
        self._binned = binned
        super().__init__(problem, summaries)

    def _build(self, kind: type[Summary]) -> None:
        super()._build(kind)
        if kind is Moments:
            self._holdout = _BinnedLeaveOneOut(self._problem, self._whole, self._binned)


class _BinnedLeaveOneOut(LeaveOneOut):
    def __init__(self, problem: Problem, fit: PrimalFit, binned: Binned) -> None:
        super().__init__(problem, fit)
        self._binned = binned

    def _pass(self, source: Source, alphas: Floats, per_target: bool, keep: Indices) -> tuple[Floats, Floats]:
        fit, block, features = self._fit, self._binned.block, self._problem.features
        assert isinstance(features, SplineMap)
        centre, left_out = fit.summary.x_mean, []
        for alpha in alphas[:, None]:
            solutions = fit.spectrum.at(alpha)
            variance = self._binned.squares(features, centre, solutions.vectors * np.sqrt(solutions.gains.T))
            slack = 1 - block.weights * (variance + fit.intercept_variance)
            if slack.min() < LEAST_SLACK:
                return super()._pass(source, alphas, per_target, keep)
            fitted = self._binned.scores(features, centre, fit.coef(alpha)) + fit.summary.y_mean
            left_out.append((block.y - fitted) / slack[:, None])
        residuals = np.einsum("trt->rt", np.array(left_out))[None] if per_target else np.array(left_out)
        return block.weights @ residuals**2, block.y - residuals[keep]
