"""Running a function of encoded rows over any input that a model accepts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ridgekit.data.parts import Part, is_dask, is_stored, opened
from ridgekit.data.rows import Inputs
from ridgekit.linalg.backend import Array, is_sparse, is_tensor, like, to_device, to_numpy
from ridgekit.model.model import Model


def applied(model: Model, function: Callable[[Array], Array], X: Any, device: str | None = None) -> Array:
    """A tensor gives a tensor of its own type and device. Everything else gives a NumPy array."""
    if type(X) is np.ndarray and device is None:
        return function(model.encoding.encode(X))
    if is_tensor(X):
        result = function(model.encoding.encode(X))
        return like(result, X, X.dtype if X.is_floating_point() and X.element_size() >= 4 else None)
    of_table = partial(_of_table, model, function, device)
    if is_dask(X):
        from ridgekit.data.dask_parts import DaskParts

        def of_part(part: Part) -> list[Array]:
            return [of_table(part.inputs.X)]

        return np.concatenate(DaskParts(Inputs(X, None)).fold(of_part, lambda ours, theirs: ours + theirs))
    if is_stored(X):
        columns = model.encoding.used if model.encoding.inputs else None
        return np.concatenate([of_table(batch) for batch in opened(X, model.column_formats).batches(columns)])
    return of_table(X)


def _of_table(model: Model, function: Callable[[Array], Array], device: str | None, table: Any) -> Array:
    X = model.encoding.encode(table)
    return to_numpy(function(X if device is None or is_sparse(X) else to_device(X, device)))
