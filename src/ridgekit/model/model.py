"""A fitted model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ridgekit.data.column_formats import reading_formats
from ridgekit.data.encoding import Encoding
from ridgekit.data.ranges import Ranges
from ridgekit.data.targets import Target
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, to_numpy
from ridgekit.model.deferred import Deferred
from ridgekit.model.intervals import Intervals
from ridgekit.model.logits import Calibration
from ridgekit.model.novelty import Inspector, NewRows
from ridgekit.model.population import Population
from ridgekit.model.predictor import Predictor
from ridgekit.model.tuning_record import Backtest, Diagnostics, TuningRecord


@dataclass(frozen=True)
class Model:
    """Its methods take encoded rows and give a column for each target."""

    encoding: Encoding
    target: Target
    predictor: Predictor
    calibration: Calibration | None
    intervals: Deferred[Intervals] | None
    record: TuningRecord
    diagnostics: Deferred[Diagnostics]
    formats: dict[str, Any] = field(default_factory=dict)  # how the training file's columns were read
    ranges: Ranges | None = None  # of the training rows; None for a sparse matrix
    later: Deferred[Backtest | None] | None = None
    parts: tuple["Model", ...] = ()  # of targets with gaps in different rows, which were fitted apart
    population: Deferred[Population] | None = None  # None in a file of format 1

    @property
    def fits(self) -> tuple["Model", ...]:
        """The models without parts that make up this one."""
        return self.parts or (self,)

    def by_target(self, function: Callable[["Model"], Array]) -> Array:
        """`function` gives an array whose last axis is the targets of a model without parts."""
        if not self.parts:
            return function(self)
        return self.predictor.side_by_side([function(part) for part in self.parts])

    def part_with(self, target: int) -> tuple["Model", int]:
        """The model without parts that predicts a target, and its place there."""
        if self.predictor.order is None:
            return self, target
        places = [(part, place) for part in self.parts for place in range(part.target.count)]
        return places[int(self.predictor.order[target])]

    @cached_property
    def column_formats(self) -> dict[str, Any]:
        """How to read new rows."""
        return reading_formats(self.formats, self.encoding, self.target)

    @property
    def on_later_dates(self) -> Backtest | None:
        if not self.parts:
            return self.later.value if self.later else None
        found = [later for part in self.parts if (later := part.on_later_dates)]
        if len(found) < len(self.parts):
            return None
        errors = self.predictor.side_by_side([np.stack([one.errors, one.baseline_errors]) for one in found])
        return Backtest(found[0].column, errors[0], errors[1], None)

    def encoded(self, table: Any, typed: bool = False) -> NewRows:
        """`typed` says that a reader has already made numbers and dates of the table's text."""
        return self.inspector.encoded(table, None if typed else self.column_formats)

    @cached_property
    def inspector(self) -> Inspector:
        return Inspector(self.encoding, self.ranges)

    def logits(self, X: Array) -> Array:
        assert self.calibration is not None
        return self.calibration.logits(self.predictor.predict(X))

    def predictions(self, rows: NewRows) -> Array:
        """Values on the target's scale, or logits, with the rows' offsets."""
        found = self.predictor.predict(rows.X) if self.calibration is None else self.logits(rows.X)
        return self.predictor.link.shifted(found, rows.offset)

    def labels(self, logits: Array) -> Array:
        assert self.target.classes is not None and self.calibration is not None
        return self.target.classes[self.calibration.decided(logits)]

    def interval(self, rows: NewRows, level: float, predicted: Floats | None = None) -> tuple[Floats, Floats]:
        if self.intervals is None:
            raise RidgekitError("a classifier has probabilities, not intervals")
        if not isinstance(level, Real) or not 0 < level < 1:
            raise RidgekitError(
                f"the level of an interval must lie between 0 and 1, such as 0.9, not {level!r}"
            )
        if self.parts:
            low, high = self.by_target(lambda part: np.stack(part.interval(rows, level)))
            return low, high
        predicted = to_numpy(self.predictions(rows)) if predicted is None else predicted
        if (floor := self.predictor.floor) is not None and (predicted <= floor).any():
            # The floor is a guess, so the bounds still follow a trend that would pass it.
            low, high = replace(self, predictor=replace(self.predictor, floor=None)).interval(rows, level)
            return np.minimum(low, predicted), np.maximum(high, predicted)
        rows = replace(rows, X=to_numpy(rows.X))
        drift = later.drift if (later := self.on_later_dates) else None
        return self.intervals.value.around(self.predictor, self.encoding, rows, predicted, level, drift)
