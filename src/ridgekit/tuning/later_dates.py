"""Testing a dated table on its latest rows: held-out rows from the same period say little of later ones."""

from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.specs import Linear
from ridgekit.data.encoding import DAY
from ridgekit.data.ranges import Ranges
from ridgekit.data.sources.source import Block, MemorySource, sample_rows
from ridgekit.data.targets import class_numbers
from ridgekit.diagnostics.baseline import constant_errors
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, dense, to_numpy
from ridgekit.linalg.threads import using_threads
from ridgekit.model.added_variance import Drift
from ridgekit.model.deferred import Deferred, known
from ridgekit.model.model import Model
from ridgekit.model.novelty import NewRows
from ridgekit.model.tuning_record import Backtest
from ridgekit.tuning.final_model import assembled
from ridgekit.tuning.plan import planned
from ridgekit.tuning.recipe import Recipe, named_recipe
from ridgekit.tuning.training import Training

LATEST_SHARE, FEWEST_EARLIER_ROWS, FEWEST_LATER_ROWS = 0.2, 20, 5
MOST_LINEAR_ROWS, MOST_CURVED_ROWS = 100_000, 12_000
# One stretch of time shows only one future, so the drift covers a little more of it, and is then stretched.
LEVEL, COVERED, CAUTION = 0.9, 0.93, 1.3


def with_later_test(training: Training, recipe: Recipe, model: Model) -> Model:
    """The test costs a second fit, so it waits until it is wanted."""
    if (ranges := model.ranges) is None or (column := _time_column(training, ranges)) is None:
        return model
    if linear := isinstance(model.record.basis, Linear):
        recipe = named_recipe([Linear()])
    rows = sample_rows(len(training.block), MOST_LINEAR_ROWS if linear else MOST_CURVED_ROWS, training.seed)
    dataset, settings = training.dataset, replace(training.settings, cv="auto", progress=None)
    dataset = replace(
        dataset,
        source=MemorySource(replace(training.block[rows], place=0)),
        times=None if dataset.times is None else dataset.times[rows],
        kept=None,
        as_offered=None,
    )
    some = training.on(dataset, settings=settings, bases=recipe.bases)
    return replace(model, later=Deferred(partial(_later, some, recipe, ranges[ranges.columns == column])))


def _time_column(training: Training, ranges: Ranges) -> int | None:
    """The encoded column that `time=` gave, or else the date that ends last, as a sale does after a birth."""
    times, dates = training.dataset.times, slice(len(training.dataset.encoding.fill), None)
    if times is None:
        # A time of day is counted from the first midnight.
        ends = np.where((ranges.low[dates] < 0) | (ranges.high[dates] > 1), ranges.high[dates], -np.inf)
        return int(ranges.columns[dates][ends.argmax()]) if np.isfinite(ends).any() else None
    rows = sample_rows(len(times), 100, 0)
    values = to_numpy(ranges.values(training.block[rows].X)).astype(np.float64)
    values[:, dates] *= DAY
    same = np.isclose(values, times[rows, None], rtol=1e-9, atol=0).all(axis=0)
    return int(ranges.columns[same.argmax()]) if same.any() else None


def _later(training: Training, recipe: Recipe, period: Ranges) -> Backtest | None:
    dataset, block = training.dataset, training.block
    times = dense(to_numpy(period.values(block.X)))[:, 0]
    if not len(earlier := times[times < np.quantile(times, 1 - LATEST_SHARE, method="higher")]):
        return None
    before, after = np.flatnonzero(times <= earlier.max()), np.flatnonzero(times > earlier.max())
    if len(before) < FEWEST_EARLIER_ROWS or len(after) < FEWEST_LATER_ROWS:
        return None
    past = replace(
        dataset,
        source=MemorySource(replace(block[before], place=0)),
        times=None if dataset.times is None else dataset.times[before],
    )
    try:
        with using_threads(training.settings.threads()):
            plan = planned(training.on(past), recipe)
            model = assembled(plan.training, plan.run(), plan.unknown)
    except RidgekitError:
        # The earlier rows alone may be one group, or lack a class.
        return None
    latest = block[after]
    X, y, weights = to_numpy(latest.X), to_numpy(latest.y).astype(np.float64), to_numpy(latest.weights)
    offset = None if latest.offset is None else to_numpy(latest.offset)
    if dataset.target.classes is None:
        losses = training.loss.value(y, latest.with_offset(model.predictor.scores(X)))
        tested = Drift(
            replace(period, high=earlier.max()[None]), float(times.max() - earlier.max()), np.ones(1)
        )
        drift = replace(tested, period=period, rate=_drift_rate(model, Block(X, y, offset=offset), tested))
    else:
        labels = model.labels(latest.with_offset(model.logits(X)))
        losses, drift = (labels != dataset.target.classes[class_numbers(y)])[:, None], None
    baseline = constant_errors(training.loss, dataset.target, block[before], latest)
    name = dataset.encoding.used[dataset.encoding.owners[period.columns[0]]]
    return Backtest(name, weights @ losses / weights.sum(), baseline, drift)


def _drift_rate(model: Model, latest: Block, unit: Drift) -> Floats:
    """The least that makes the earlier model's intervals cover the latest rows.

    Its allowance for extrapolating does not count, as the final model's may happen to be far smaller.
    """
    assert model.intervals is not None
    model = replace(model, intervals=known(replace(model.intervals.value, extrapolation=None)))
    low, high = model.interval(NewRows(latest.X, offset=latest.offset), LEVEL)
    predicted = model.predictor.link.shifted(model.predictor.predict(latest.X), latest.offset).clip(low, high)
    reach = np.where(latest.y > predicted, high - predicted, predicted - low)
    lacking = np.sqrt(((latest.y - predicted) ** 2 - reach**2).clip(0))
    # Rounding stands in for the reach of a model that fitted the earlier rows exactly.
    ordinary = np.maximum((high - low) / 2, 1e-12 * np.abs(latest.y).max(axis=0) + 1e-100)
    return np.asarray(CAUTION * np.quantile(lacking / (ordinary * unit.multiple(latest.X)), COVERED, axis=0))
