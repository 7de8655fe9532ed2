"""Running a function of new rows over any input that a model accepts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.data.arrays import as_weights
from ridgekit.data.frames import Frame, is_frame
from ridgekit.data.offsets import Offset
from ridgekit.data.row_numbers import counting_from
from ridgekit.data.rows import Inputs
from ridgekit.data.sources.parts import Part, is_dask, is_stored, opened
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, is_sparse, is_tensor, like, to_device, to_numpy, without_autocast
from ridgekit.model.model import Model
from ridgekit.model.novelty import NewRows, Novelties

Function = Callable[[NewRows], Array]


def applied(
    model: Model,
    function: Function,
    X: Any,
    device: str | None = None,
    weight: Any = None,
    offset: Offset | None = None,
) -> tuple[Array, Novelties]:
    """A tensor gives a tensor of its own type and device. Everything else gives a NumPy array."""
    of_table = partial(_of_table, model, function, device)
    if is_dask(X):
        from ridgekit.data.sources.dask_parts import DaskParts

        def of_part(part: Part) -> list[tuple[Array, Novelties]]:
            return [of_table(part.inputs.X, part.inputs.weight, part.inputs.given_offset)]

        parts = DaskParts(Inputs(X, None, weight).with_offset(offset)).fold(
            of_part, lambda ours, theirs: ours + theirs
        )
    elif is_stored(X):
        if weight is not None and not isinstance(weight, str):
            raise RidgekitError("with a file or a LazyFrame, give the weights as a column's name")
        table = opened(X, model.column_formats)
        weight, offset = weight and table.find(weight), offset and offset.in_file(table.find)
        parts, first_row = [], 0
        for batch in table.batches(columns_read(model, weight, offset)):
            with counting_from(first_row):
                parts.append(of_table(batch, weight, offset, True))
            first_row += len(batch)
    else:
        return of_table(X, weight, offset)
    return np.concatenate([result for result, _ in parts]), sum((found for _, found in parts), Counter())


def columns_read(model: Model, weight: str | None, offset: Offset | None = None) -> list[str] | None:
    """Of a file. None stands for all, which a model that was fitted to an array takes in order."""
    if model.encoding.inputs:
        return list(
            dict.fromkeys([*model.encoding.used, *filter(None, [weight, offset.column if offset else None])])
        )
    if weight is not None:
        raise RidgekitError("this model takes every column as a feature, so none can hold weights")
    return None


def new_rows(
    model: Model, table: Any, weight: Any = None, typed: bool = False, offset: Offset | None = None
) -> NewRows:
    """`weight` is None, numbers, or the name of one of the table's columns."""
    rows = model.encoded(table, typed)
    if offset is not None:
        rows = replace(
            rows, offset=offset.of_table(table, rows.X.shape[0], None if typed else model.column_formats)
        )
    if isinstance(weight, str):
        if not is_frame(table):
            raise RidgekitError(f"X has no column names, so {weight!r} cannot name one of them")
        (frame := Frame(table)).require([weight])
        weight = frame.numbers([weight])[:, 0]
    return rows if weight is None else replace(rows, weight=as_weights(weight, rows.X.shape[0]))


def _of_table(
    model: Model,
    function: Function,
    device: str | None,
    table: Any,
    weight: Any,
    offset: Offset | None,
    typed: bool = False,
) -> tuple[Array, Novelties]:
    rows = new_rows(model, table, weight, typed, offset)
    if is_tensor(table):
        keeps_type = table.is_floating_point() and table.element_size() >= 4
        with without_autocast():
            return like(function(rows), table, table.dtype if keeps_type else None), rows.novelties
    if device is not None and not is_sparse(rows.X):
        with without_autocast():
            return to_numpy(function(replace(rows, X=to_device(rows.X, device)))), rows.novelties
    return to_numpy(function(rows)), rows.novelties
