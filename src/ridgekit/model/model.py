"""A fitted model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ridgekit.data.encoding import Encoding
from ridgekit.data.targets import Target, class_numbers
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, to_numpy
from ridgekit.model.calibration import Calibration
from ridgekit.model.deferred import Deferred
from ridgekit.model.intervals import Intervals
from ridgekit.model.predictor import Predictor
from ridgekit.model.record import Insight, Record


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

    @property
    def column_formats(self) -> dict[str, Any]:
        """How to read a new file. A model fitted to a frame knows at least which columns are categories."""
        categories = {category.name: {"type": "category"} for category in self.encoding.categories}
        return self.formats or {"columns": {name: {} for name in self.encoding.used} | categories}

    def logits(self, X: Array) -> Array:
        assert self.calibration is not None
        return self.calibration.logits(self.predictor.predict(X))

    def labels(self, logits: Array) -> Array:
        assert self.target.classes is not None
        return self.target.classes[class_numbers(logits)]

    def interval(self, X: Array, level: float, predicted: Floats | None = None) -> tuple[Floats, Floats]:
        if self.intervals is None:
            raise RidgekitError("a classifier has probabilities, not intervals")
        if isinstance(level, str) or not 0 < level < 1:
            raise RidgekitError(
                f"the level of an interval must lie between 0 and 1, such as 0.9, not {level!r}"
            )
        predicted = to_numpy(self.predictor.predict(X)) if predicted is None else predicted
        return self.intervals.value.around(self.predictor, to_numpy(X), np.asarray(predicted), level)
