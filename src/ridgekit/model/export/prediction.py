"""What `predict` does, in the operations of a `Graph`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ridgekit.bases.b_splines import DEGREE, Curve, Cycle, SplineMap
from ridgekit.bases.feature_maps import Affine, LinearMap
from ridgekit.bases.monomials import PolynomialMap
from ridgekit.linalg.backend import Floats, scipy_module
from ridgekit.losses.links import Link
from ridgekit.model.export.encoded import Encoded, encoded
from ridgekit.model.export.graph import Columns, Graph
from ridgekit.model.fence import Fence
from ridgekit.model.logits import Calibration, logit
from ridgekit.model.model import Model
from ridgekit.model.predictor import Member, Predictor
from ridgekit.model.repeats import Repeats

Products = Mapping[type, Callable[[Any, Encoded, Floats], Columns]]
"""For each kind of feature map: from the map, the rows and the coefficients, to features · coefficients."""

# Some databases raise an error where exp() leaves the range of a double.
LARGEST_EXPONENT = 700.0


@dataclass(frozen=True)
class Outputs:
    prediction: Columns  # of each target, or the number of the class
    probabilities: Columns | None = None


def outputs_of(graph: Graph, model: Model, products: Products) -> Outputs:
    scores = _scores(model.predictor, encoded(graph, model), products)
    if model.calibration is not None:
        scores = _logits(model.calibration, scores)
    if (offset := model.target.offset) is not None:
        given = graph.numbers([offset.column or offset.role], np.array([np.nan]))[0]
        scores += given.apply("Log") if offset.is_exposure else given
    if model.calibration is not None:
        return _classes(scores, model.calibration.threshold)
    return Outputs(_exp(scores) if model.predictor.link is Link.LOG else scores)


def scaled(affine: Affine, rows: Encoded) -> Columns:
    return (rows.dense[: affine.size] - affine.shift) * affine.factor


def _scores(predictor: Predictor, rows: Encoded, products: Products) -> Columns:
    if predictor.order is not None:
        parts = [_scores(part, rows, products) for part in predictor.parts]
        return rows.dense.graph.joined(parts)[predictor.order]
    known = [] if (repeats := predictor.repeats) is None else [products[Repeats](repeats, rows, repeats.coef)]
    rows, beyond = (rows, []) if predictor.fence is None else _fenced(predictor.fence, rows)
    shares = np.ones(1) if predictor.shares is None else predictor.shares
    terms = [_term(member, rows, products) * share for member, share in zip(predictor.members, shares)]
    scores: Columns = reduce(add, terms + beyond + known)
    return scores.clip(predictor.floor)


def _fenced(fence: Fence, rows: Encoded) -> tuple[Encoded, list[Columns]]:
    """The rows inside the fence, and what the rest of the way adds."""
    graph, count, widths = rows.dense.graph, len(fence.low), fence.high - fence.low
    inside = rows.dense[:count].clip(fence.low, fence.high)
    beyond = rows.dense[:count] - inside
    added = [
        graph.joined([way.clip(high=0.0), way.clip(low=0.0)]) @ slopes
        for way, slopes in ((beyond, fence.straight), (beyond.clip(-widths, widths), fence.limited))
        if slopes.any()
    ]
    return replace(rows, dense=graph.joined([inside, rows.dense[count:]])), added


def _term(member: Member, rows: Encoded, products: Products) -> Columns:
    product = products[type(member.features)]
    scores = product(member.features, rows, member.solution.coef) + member.solution.intercept
    if member.calibration is not None:
        scores = _logits(member.calibration, scores)
    if (scale := member.log_scale) is not None:
        scores = (_exp(scores, scale.highest) - scale.shift) * scale.factor
    return scores


def _exp(exponents: Columns, highest: Floats | float = LARGEST_EXPONENT) -> Columns:
    return exponents.clip(-LARGEST_EXPONENT, highest).apply("Exp")


def _logits(calibration: Calibration, scores: Columns) -> Columns:
    matrix, bends = calibration.matrix, calibration.bends
    logits = (scores @ matrix if matrix.ndim == 2 else scores * matrix) + calibration.offset
    return logits if bends is None else logits + (logits - bends[:, 0]).clip(low=0.0) @ bends[:, 1:]


def _classes(logits: Columns, threshold: float) -> Outputs:
    if logits.width == 1:
        odds = _exp(logits * np.array([1.0, -1.0]))
        return Outputs(logits.apply("Greater", logit(threshold)), (odds + 1).apply("Reciprocal"))
    top, count = logits.reduced("Max"), logits.width
    weights = _exp(logits - top)
    first_best = (logits.apply("Less", top) * count + np.arange(count)).reduced("Min")
    return Outputs(first_best, weights / weights.sum())


def _polynomial(features: PolynomialMap, rows: Encoded, coef: Floats) -> Columns:
    terms = inputs = scaled(features.inputs, rows)
    while terms.width < features.size:
        ready = slice(terms.width, int(np.searchsorted(features.parents, terms.width)))
        terms = terms.graph.joined([terms, terms[features.parents[ready]] * inputs[features.columns[ready]]])
    return terms @ coef


def _spline(features: SplineMap, rows: Encoded, coef: Floats) -> Columns:
    inputs = scaled(features.inputs, rows)
    total, start = inputs @ coef[: inputs.width], inputs.width
    for curve in features.curves:
        raw, start = curve.mixing @ coef[start:][: curve.mixing.shape[1]], start + curve.mixing.shape[1]
        total += _cycle(curve, inputs, raw) if isinstance(curve, Cycle) else _curve(curve, inputs, raw)
    return total


def _curve(curve: Curve, inputs: Columns, coef: Floats) -> Columns:
    """As a cubic in the distance from the start of the row's piece."""
    graph, knots = inputs.graph, np.unique(curve.knots)
    spline, starts = scipy_module("interpolate").BSpline(curve.knots, coef, DEGREE), knots[:-1]
    column = inputs[[curve.column]].clip(knots[0], knots[-1])
    piece = graph.piece(column, knots[1:-1])
    along = column - graph.looked_up(piece, starts[:, None])
    factors = [graph.looked_up(piece, spline(starts, k) / math.factorial(k)) for k in range(DEGREE, -1, -1)]
    return reduce(lambda total, factor: total * along + factor, factors)


def _cycle(cycle: Cycle, inputs: Columns, coef: Floats) -> Columns:
    sine, cosine = waves = [inputs[[cycle.column]], inputs[[cycle.column + 1]]]
    while len(waves) < len(coef):
        waves += [waves[-2] * cosine + waves[-1] * sine, waves[-1] * cosine - waves[-2] * sine]
    return inputs.graph.joined(waves) @ coef


FORMULAS: Products = {
    LinearMap: lambda _, rows, coef: rows.times(coef),
    PolynomialMap: _polynomial,
    SplineMap: _spline,
}
"""The feature maps that every kind of export can write."""
