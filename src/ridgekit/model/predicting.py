"""Running a function of new rows over any input that a model accepts."""

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ridgekit.bases.feature_maps import LinearMap
from ridgekit.data.arrays import as_weights
from ridgekit.data.frame_text import typed_frame
from ridgekit.data.frames import Frame, is_frame
from ridgekit.data.offsets import Offset
from ridgekit.data.records import are_records, records_frame
from ridgekit.data.row_numbers import counting_from
from ridgekit.data.rows import Inputs
from ridgekit.data.sources.parts import Part, is_dask, is_stored, opened
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import (
    Array,
    is_sparse,
    is_tensor,
    join,
    like,
    to_device,
    to_numpy,
    without_autocast,
)
from ridgekit.linalg.memory import GPU_NUMBERS, block_rows, slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.model.model import Model
from ridgekit.model.novelty import NewRows, Novelties

FEWEST_STRIPPED = 4_000_000

Result = TypeVar("Result")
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
    results, novelties = over_tables(model, partial(_of_rows, function, device), X, weight, offset)
    return results[0] if len(results) == 1 else np.concatenate(results), novelties


def predicted(
    model: Model, X: Any, device: str | None, offset: Offset | None, finish: Callable[[Array], Array]
) -> tuple[Array, Novelties]:
    """Values on the target's scale, or logits, after `finish`."""
    if offset is not None or device or not _is_bound_by_memory(model, X):
        result, novelties = applied(model, model.predictions, X, device, offset=offset)
        return finish(result), novelties

    # Each strip of rows is checked and used while it is in the cache.
    def of_strip(rows: slice) -> tuple[Array, Novelties]:
        with counting_from(rows.start):
            return applied(model, lambda strip: finish(model.predictions(strip)), X[rows])

    results, found = zip(*parallel_map(of_strip, slices(len(X), 4 * block_rows(X.shape[1]))))
    return np.concatenate(results), sum(found, Counter())


def over_tables(
    model: Model,
    function: Callable[[Any, NewRows], Result],
    X: Any,
    weight: Any = None,
    offset: Offset | None = None,
    typing: bool = False,
) -> tuple[list[Result], Novelties]:
    """`function` of each part of X and its encoded rows. With `typing`, a frame comes with its text read."""

    def of_table(
        table: Any, weight: Any, offset: Offset | None, typed: bool = False
    ) -> tuple[Result, Novelties]:
        if typing and is_frame(table):
            named = [*model.encoding.used, *filter(None, [offset.column if offset else None])]
            table, typed = (
                Frame(table) if typed else typed_frame(Frame(table), named, model.column_formats),
                True,
            )
        rows = new_rows(model, table, weight, typed, offset)
        return function(table, rows), rows.novelties

    if is_dask(X):
        from ridgekit.data.sources.dask_parts import DaskParts

        def of_part(part: Part) -> list[tuple[Result, Novelties]]:
            return [of_table(part.inputs.X, part.inputs.weight, part.inputs.given_offset)]

        parts = DaskParts(Inputs(X, None, weight).with_offset(offset)).fold(of_part, operator.add)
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
        if are_records(X):
            X = records_frame(X, model.encoding.used, [weight, offset and offset.column])
        result, novelties = of_table(X, weight, offset)
        return [result], novelties
    return [result for result, _ in parts], sum((found for _, found in parts), Counter())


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


def _is_bound_by_memory(model: Model, X: Any) -> bool:
    """Whether reading a large array would take longer than the model's arithmetic."""
    is_large = type(X) is np.ndarray and X.ndim == 2 and X.size > FEWEST_STRIPPED and X.dtype.char in "df"
    return is_large and all(isinstance(member.features, LinearMap) for member in model.predictor.members)


def _of_rows(function: Function, device: str | None, table: Any, rows: NewRows) -> Array:
    if is_tensor(table):
        keeps_type = table.is_floating_point() and table.element_size() >= 4
        with without_autocast():
            return like(function(rows), table, table.dtype if keeps_type else None)
    if device is not None and not is_sparse(rows.X):
        with without_autocast():
            parts = slices(max(len(rows.X), 1), GPU_NUMBERS // max(rows.X.shape[1], 1) + 1)
            return join([to_numpy(function(_on_device(rows, part, device))) for part in parts])
    return to_numpy(function(rows))


def _on_device(rows: NewRows, part: slice, device: str) -> NewRows:
    """A part at a time, as the whole table may exceed the card."""
    weight, offset = (None if values is None else values[part] for values in (rows.weight, rows.offset))
    unknown = {place: mask[part] for place, mask in rows.unknown.items()}
    return replace(rows, X=to_device(rows.X[part], device), unknown=unknown, weight=weight, offset=offset)
