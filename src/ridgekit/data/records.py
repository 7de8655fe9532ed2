"""A dict or a list of dicts, as a service is sent, as a table."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ridgekit.data.arrays import is_missing
from ridgekit.data.frames import label_text
from ridgekit.errors import RidgekitError, listed
from ridgekit.linalg.backend import is_sparse
from ridgekit.linalg.threads import require_live_polars


def are_records(X: object) -> bool:
    if isinstance(X, list | tuple):
        return not X or isinstance(X[0], Mapping)
    return type(X) is not np.ndarray and isinstance(X, Mapping) and not is_sparse(X)


def records_frame(X: Any, needed: Sequence[str], others: Sequence[Any] = ()) -> Any:
    """A dict is one row, or else holds whole columns. A key that only some rows lack is a gap in those.

    The table has the `needed` keys, then those of the `others` that occur. The rest are ignored.
    """
    import polars as pl

    require_live_polars()
    rows = [X] if isinstance(X, Mapping) else X
    if strangers := [row for row in rows if not isinstance(row, Mapping)]:
        raise RidgekitError(f"X mixes dicts with a {type(strangers[0]).__name__}; give one dict for each row")
    keys = {str(key): key for key in dict.fromkeys(key for row in rows for key in row)}
    if rows and (absent := [name for name in needed if name not in keys]):
        raise RidgekitError(f"X lacks the key{'s' * (len(absent) > 1)} {listed(absent)}; give None for a gap")
    names = dict.fromkeys([*needed, *(name for name in others if isinstance(name, str) and name in keys)])
    columns: dict[str, list[Any]] = {name: [row.get(keys[name]) for row in rows] for name in names}
    if isinstance(X, Mapping) and all(_is_many(cells[0]) for cells in columns.values()):
        columns = {name: list(cells[0]) for name, cells in columns.items()}
        if len(set(map(len, columns.values()))) > 1:
            raise RidgekitError("the lists in X differ in length; give each column a value for every row")
    return pl.DataFrame([_series(name, cells) for name, cells in columns.items()])


def _is_many(value: Any) -> bool:
    return not isinstance(value, str | bytes | Mapping) and (
        isinstance(value, Sequence) or np.ndim(value) > 0
    )


def _series(name: str, cells: list[Any]) -> Any:
    """Values of mixed types become text, which the model then reads as it does a file's."""
    import polars as pl

    examples = {type(cell): cell for cell in cells}
    if any(_is_many(cell) or isinstance(cell, Mapping) for cell in examples.values()):
        raise RidgekitError(f"the key {name!r} holds a list or a dict; give one value in each row")
    cells = [None if is_missing(cell) else _plain(cell) for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if kinds in ({bool}, {str}) or (kinds == {int} and all(abs(cell or 0) < 2**63 for cell in cells)):
        return pl.Series(name, cells)
    if kinds != {int} and all(issubclass(kind, Real) for kind in kinds):
        return pl.Series(name, np.array(cells, dtype=np.float64), nan_to_null=True)
    return pl.Series(name, [None if cell is None else label_text(cell) for cell in cells], pl.String)


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return cell.total_seconds() if hasattr(cell, "total_seconds") else cell
