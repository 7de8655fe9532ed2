"""Regression or classification, where the user leaves that to the target.

Text, or a column of two whole numbers, is a class. Anything else is a quantity.
"""

import numpy as np

from ridgekit.data.frames import Frame, is_frame
from ridgekit.data.rows import Inputs
from ridgekit.data.sources.parts import Parts
from ridgekit.data.targets import Task
from ridgekit.linalg.backend import Floats


def suggested_task(inputs: Inputs, parts: Parts | None = None) -> Task:
    """`inputs` are the first of the `parts`, if there are any. The others are read only in doubt."""
    if len(inputs.target_names or ()) != 1 or not is_frame(inputs.X):
        return "regression"
    values = _some_values(inputs)
    if parts is not None and values is not None and len(np.unique(values)) < 3:
        values = parts.fold(lambda part: _some_values(part.inputs), _merged)
    if values is None or (len(values) == 3 and len(set(values)) == 2 and (values == values.round()).all()):
        return "classification"
    return "regression"


def _some_values(inputs: Inputs) -> Floats | None:
    """None if the target is not numeric."""
    frame, names = Frame(inputs.X), inputs.target_names or []
    frame.require(names)
    return _three_of(frame.numbers(names)[:, 0]) if frame.kind(names[0]) == "number" else None


def _merged(ours: Floats | None, theirs: Floats | None) -> Floats | None:
    return None if ours is None or theirs is None else _three_of(np.concatenate([ours, theirs]))


def _three_of(values: Floats) -> Floats:
    """The least value, the greatest, and one between them if there is one. Fewer than three are all kept."""
    values = values[~np.isnan(values)]
    if len(values) < 3:
        return values
    low, high = values.min(), values.max()
    return np.array([low, high, values[((low < values) & (values < high)).argmax()]])
