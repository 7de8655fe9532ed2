"""Tables that are read a part at a time: files, polars queries, Dask collections and rows in memory."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ridgekit.data.frames import Frame, is_frame
from ridgekit.data.rows import Inputs
from ridgekit.data.sources.source import Result
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import is_sparse
from ridgekit.linalg.memory import slices
from ridgekit.linalg.threads import require_live_polars

if TYPE_CHECKING:
    from ridgekit.tables.reading.options import ReadOptions
    from ridgekit.tables.reading.table import Table

BATCH_NUMBERS, FEWEST_BATCH_ROWS = 4_000_000, 1000


@dataclass(frozen=True)
class Part:
    inputs: Inputs
    number: int
    first_row: int  # among the rows offered; 0 where the earlier parts' lengths are not known


class Parts(Protocol):
    @property
    def count(self) -> int | None:
        """The rows offered, if that is known without a pass."""

    def first(self) -> Inputs: ...

    def fold(self, function: Callable[[Part], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """`function` of each part, merged in a fixed order."""


def is_dask(X: object) -> bool:
    return hasattr(X, "__dask_graph__")


def is_stored(X: object) -> bool:
    """Whether X is a path, a query or an opened table, as opposed to rows in memory."""
    return (
        isinstance(X, str | os.PathLike)
        or hasattr(type(X), "collect")
        or hasattr(type(X), "batches_with_cells")
    )


def per_row(inputs: Inputs) -> dict[str, Any]:
    """Those of y, the weights, groups, times and offsets that are given as values, and not by name."""
    given = {"weight": inputs.weight, "groups": inputs.groups, "time": inputs.time, "offset": inputs.offset}
    if is_dask(inputs.X) and isinstance(inputs.y, list | tuple):
        # A Dask frame's length is not known, so labels are told from names by their number.
        few = len(inputs.y) <= len(getattr(inputs.X, "columns", ()))
        named = few and all(isinstance(name, str) for name in inputs.y)
    else:
        named = inputs.target_names is not None
    given = given if named else {"y": inputs.y, **given}
    return {name: values for name, values in given.items() if _has_rows(values)}


def _has_rows(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str) and getattr(values, "ndim", 1) > 0


def cut(inputs: Inputs, rows: slice) -> Inputs:
    X = Frame(inputs.X).take(np.arange(rows.start, rows.stop)) if is_frame(inputs.X) else inputs.X[rows]
    roles = {name: getattr(values, "iloc", values)[rows] for name, values in per_row(inputs).items()}
    return replace(inputs, X=X, **roles)


def opened(X: Any, formats: Mapping[str, Any] | None = None, options: "ReadOptions | None" = None) -> "Table":
    from ridgekit.tables.reading.options import ReadOptions
    from ridgekit.tables.reading.table import Table, open_table
    from ridgekit.tables.reading.table_parts import FramePart

    require_live_polars()
    if isinstance(X, str | os.PathLike):
        return open_table(X, options or ReadOptions(), formats)
    return X if isinstance(X, Table) else Table([FramePart(X, "the LazyFrame")], formats=formats)


class _SequentialParts(ABC):
    """Parts that this process reads one after another."""

    @abstractmethod
    def _batches(self) -> Iterator[Inputs]: ...

    def first(self) -> Inputs:
        return next(self._batches())

    def fold(self, function: Callable[[Part], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(merge, map(function, self._parts()))

    def _parts(self) -> Iterator[Part]:
        first_row = 0
        for number, batch in enumerate(self._batches()):
            yield Part(batch, number, first_row)
            first_row += len(batch.X)


@dataclass(frozen=True)
class MemoryParts(_SequentialParts):
    """Rows that are in memory, but that would take too much more of it if they were all encoded at once."""

    inputs: Inputs
    batch_numbers: int

    @staticmethod
    def can_cut(inputs: Inputs) -> bool:
        """Inputs of the wrong shapes are left whole, for `Rows` to refuse."""
        X = inputs.X
        if not (is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2)):
            return False
        return all(not is_sparse(values) and len(values) == len(X) for values in per_row(inputs).values())

    @property
    def count(self) -> int:
        return len(self.inputs.X)

    def _batches(self) -> Iterator[Inputs]:
        step = _batch_rows(self.batch_numbers, self.inputs.X.shape[1])
        return (cut(self.inputs, rows) for rows in slices(self.count, step))


@dataclass(frozen=True)
class FileParts(_SequentialParts):
    table: "Table"
    inputs: Inputs  # with the columns' names as the table spells them
    columns: list[str]
    batch_numbers: int = BATCH_NUMBERS

    @classmethod
    def of(cls, table: "Table", inputs: Inputs) -> "FileParts":
        names, roles = inputs.target_names, (inputs.weight, inputs.groups, inputs.time)
        if not names or per_row(inputs) or not all(role is None or isinstance(role, str) for role in roles):
            raise RidgekitError(
                "with a file or a LazyFrame, give target, weights, groups, time and offset as column names"
            )
        weight, groups, time = (role and table.find(role) for role in roles)
        offset = table.find(inputs.offset) if isinstance(inputs.offset, str) else inputs.offset
        y = table.find(inputs.y) if isinstance(inputs.y, str) else [table.find(name) for name in names]
        found = Inputs(table, y, weight, groups, time, offset=offset, is_exposure=inputs.is_exposure)
        offered = table.names if inputs.features is None else map(table.find, inputs.features)
        features = tuple(name for name in dict.fromkeys(offered) if name not in found.roles)
        if not features:
            raise RidgekitError("there is no column to predict from, besides the target")
        columns = list(dict.fromkeys([*features, *found.roles, *filter(None, [time])]))
        return cls(table, replace(found, features=features), columns)

    @property
    def count(self) -> int | None:
        return self.table.count

    def whole(self) -> Inputs:
        return replace(self.inputs, X=self.table.read(self.columns))

    def _batches(self) -> Iterator[Inputs]:
        batches = self.table.batches(self.columns, _batch_rows(self.batch_numbers, len(self.columns)))
        return (replace(self.inputs, X=batch) for batch in batches)


def _batch_rows(numbers: int, columns: int) -> int:
    return max(numbers // columns, FEWEST_BATCH_ROWS)
