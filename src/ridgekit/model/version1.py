"""Converts a model of format version 1. It then predicts and gives intervals as it did."""

import re
from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist
from types import SimpleNamespace
from typing import Any

import numpy as np

from ridgekit.bases.specs import Blend
from ridgekit.data.formats import pruned_formats
from ridgekit.data.ranges import Ranges
from ridgekit.data.targets import Target
from ridgekit.linalg.backend import Floats
from ridgekit.model.checks import Checks, Examples
from ridgekit.model.deferred import known
from ridgekit.model.doubts import Extrapolation
from ridgekit.model.fence import Fence
from ridgekit.model.intervals import Intervals, Precision, Residuals
from ridgekit.model.model import Model
from ridgekit.model.predictor import Predictor
from ridgekit.model.quantiles import LEVELS, Quantiles
from ridgekit.model.record import Feature, Insight, Record

# Version 1 kept every residual. These levels reproduce its intervals at any level of three decimals.
FINE_LEVELS = np.union1d(np.arange(1000) / 1000, [*LEVELS[LEVELS > 0.9991], 0.9995])
FEWEST_ROWS_PER_VALUE = 5
QUOTING = re.compile(
    "to keep the digits of|with text such as|taken for notes|counts as text because of|are one category"
)


def _model(predictor: Any, intervals: Any, insight: Any, **parts: Any) -> Model:
    fence = predictor.fence
    if fence is not None:
        slopes = np.vstack([fence.slope, fence.slope])
        predictor.fence = Fence(fence.low, fence.high, slopes, 0 * slopes)
    encoding, record = parts["encoding"], parts["record"]
    parts["formats"] = pruned_formats(parts["formats"], encoding, parts["target"])
    parts["record"] = _record(record)
    return Model(
        predictor=Predictor(**vars(predictor)),
        intervals=intervals and known(_intervals(intervals.value, fence)),
        insight=known(_insight(insight.value, parts["target"], len(encoding.fill) + len(encoding.dates))),
        **parts,
    )


def _record(old: Record) -> Record:
    """A fit of many levels to the residuals was listed as one more member, with the weight 1."""
    record, (first, *others) = replace(old, notices=tuple(map(_unquoted, old.notices))), old.candidates
    if not isinstance(old.basis, Blend) or sum(old.basis.weights) < 1.5:
        return record
    blend = Blend(old.basis.members[1:], old.basis.weights[1:])
    return replace(record, basis=blend, candidates=(replace(first, share=0.0), *others), levels_added=True)


def _unquoted(notice: str) -> str:
    """Some notices quoted a cell, after the name of its column."""
    if not (found := QUOTING.search(notice)):
        return notice
    return f"{notice[: found.end()]} …"


def _intervals(old: Any, fence: Any) -> Intervals:
    uppers, targets = (1 + FINE_LEVELS) / 2, old.scores.shape[1]
    below, above = (
        _reach(-old.scores[::-1], 1 - old.shares[::-1], uppers),
        _reach(old.scores, old.shares, uppers),
    )
    quantiles = Quantiles(FINE_LEVELS, np.stack([below, above], axis=1)[:, :, None], np.zeros((1, targets)))
    limits, extrapolation = np.repeat([[old.floor], [np.inf]], targets, axis=1), None
    if fence is not None:
        ranges = Ranges(np.arange(len(fence.low)), fence.low, fence.high)
        rates = np.tile(2 * fence.doubt, (2 * len(fence.low), 1))
        extrapolation = Extrapolation(ranges, rates, np.zeros(targets))
    precision = Precision(1.0, np.zeros(targets))
    return Intervals(Residuals(old.noise, quantiles), precision, old.least_sparseness, limits, extrapolation)


def _reach(scores: Floats, shares: Floats, levels: Floats) -> Floats:
    """Each column's quantiles, not below 0. Past the last score the tail is normal."""
    shares, normal = np.broadcast_to(shares, scores.shape), np.vectorize(NormalDist().inv_cdf)
    inside = np.column_stack([np.interp(levels, share, score) for share, score in zip(shares.T, scores.T)])
    last = shares[-1].min()
    tail = np.abs(scores[[0, -1]]).max(axis=0) * normal(levels)[:, None] / max(normal(last), 0.4)
    return np.where(levels[:, None] <= last, inside.clip(min=0), tail)


def _insight(old: Any, target: Target, measured: int) -> Insight:
    sample = Examples(old.sample.actual, old.sample.predicted, old.sample.weight, old.only_feature)

    def summarised(feature: Feature) -> Feature:
        """The grid of a small table was its rows' own values."""
        grid = feature.grid
        if feature.place >= measured or FEWEST_ROWS_PER_VALUE * len(grid) <= len(sample.actual):
            return feature
        return replace(feature, grid=np.linspace(grid[0], grid[-1], len(grid)))

    features = tuple(map(summarised, old.features))
    return Insight(old.relevance, features, old.typical, Checks.of(target, sample), old.worst.rows, sample)


CHANGED = ("Predictor", "Fence", "Intervals", "Insight", "Examples")
BUILDERS: dict[str, Callable[..., Any]] = dict.fromkeys(CHANGED, SimpleNamespace)
BUILDERS["Model"] = _model
"""For the records that have changed since. The others are built as they are today."""
