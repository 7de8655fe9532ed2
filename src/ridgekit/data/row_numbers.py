"""Errors that name a row by its number in the whole table, although only some rows were looked at."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Mask


class RowError(RidgekitError):
    """A fault in one row. The message is `before`, the row's number, and `after`."""

    partition = 0  # of a Dask collection, whose workers do not know where their rows start

    def __init__(self, before: str, row: int | np.integer, after: str) -> None:
        super().__init__(before, row, after)
        self.before, self.row, self.after = before, int(row), after

    def __str__(self) -> str:
        return f"{self.before}row {self.row} (counting from 0){self.after}"


@contextmanager
def counting_from(first_row: int, kept: Mask | None = None) -> Iterator[None]:
    """For work on the rows from `first_row` on, or on those of them that are `kept`."""
    try:
        yield
    except RowError as error:
        error.row = first_row + (error.row if kept is None else int(np.flatnonzero(kept)[error.row]))
        raise
