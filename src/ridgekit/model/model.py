"""A fitted model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

from ridgekit.data.encoding import Encoding
from ridgekit.data.formats import reading_formats
from ridgekit.data.ranges import Ranges
from ridgekit.data.targets import Target, class_numbers
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, to_numpy
from ridgekit.model.calibration import Calibration
from ridgekit.model.deferred import Deferred
from ridgekit.model.intervals import Intervals
from ridgekit.model.novelty import NewRows, inspected, keeping_new_gaps
from ridgekit.model.predictor import Predictor
from ridgekit.model.record import Insight, Later, Record


@dataclass(frozen=True)
class Model:
    """Its methods take encoded rows and give a column for each target."""

    encoding: Encoding
    target: Target
    predictor: Predictor
    calibration: Calibration | None
    intervals: Deferred[Intervals] | None
    record: Record
    insight: Deferred[Insight]
    formats: dict[str, Any] = field(default_factory=dict)  # how the training file's columns were read
    ranges: Ranges | None = None  # of the training rows; None for a sparse matrix
    later: Deferred[Later | None] | None = None

    @cached_property
    def column_formats(self) -> dict[str, Any]:
        """How to read new rows."""
        return reading_formats(self.formats, self.encoding, self.target)

    @property
    def on_later_dates(self) -> Later | None:
        return self.later.value if self.later else None

    def encoded(self, table: Any, typed: bool = False) -> NewRows:
        """`typed` says that a reader has already made numbers and dates of the table's text."""
        X = self._keeping_new_gaps.encode(table, None if typed else self.column_formats)
        return inspected(X, self.encoding, self.ranges)

    @cached_property
    def _keeping_new_gaps(self) -> Encoding:
        return keeping_new_gaps(self.encoding)

    def logits(self, X: Array) -> Array:
        assert self.calibration is not None
        return self.calibration.logits(self.predictor.predict(X))

    def labels(self, logits: Array) -> Array:
        assert self.target.classes is not None
        return self.target.classes[class_numbers(logits)]

    def interval(self, rows: NewRows, level: float, predicted: Floats | None = None) -> tuple[Floats, Floats]:
        if self.intervals is None:
            raise RidgekitError("a classifier has probabilities, not intervals")
        if not isinstance(level, Real) or not 0 < level < 1:
            raise RidgekitError(
                f"the level of an interval must lie between 0 and 1, such as 0.9, not {level!r}"
            )
        predicted = to_numpy(self.predictor.predict(rows.X)) if predicted is None else predicted
        rows, drift = (
            replace(rows, X=to_numpy(rows.X)),
            later.drift if (later := self.on_later_dates) else None,
        )
        return self.intervals.value.around(self.predictor, self.encoding, rows, predicted, level, drift)
