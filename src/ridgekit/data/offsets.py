"""A known part of each row's linear predictor: an offset, or the logarithm of an exposure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgekit.data.arrays import as_numbers
from ridgekit.data.frame_text import typed_frame
from ridgekit.data.frames import Frame, is_frame
from ridgekit.data.row_numbers import RowError
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Mask, double, to_numpy


@dataclass(frozen=True)
class Offset:
    source: Any  # a column's name, or numbers; a model remembers only a name
    is_exposure: bool = False

    @classmethod
    def given(cls, offset: Any, exposure: Any) -> "Offset | None":
        if exposure is None:
            return None if offset is None else cls(offset)
        if offset is not None:
            raise RidgekitError("give an offset or an exposure, not both; an exposure's offset is its log")
        return cls(exposure, True)

    @property
    def role(self) -> str:
        return "exposure" if self.is_exposure else "offset"

    @property
    def column(self) -> str | None:
        return self.source if isinstance(self.source, str) else None

    def in_file(self, find: Callable[[str], str]) -> "Offset":
        """With its column's name as the file spells it."""
        if self.column is None and np.ndim(self.source):
            raise RidgekitError(f"with a file or a LazyFrame, give the {self.role} as a column's name")
        return self if self.column is None else replace(self, source=find(self.column))

    def of_table(self, table: Any, rows: int, formats: Mapping[str, Any] | None) -> Floats:
        """For new rows, whose text is read by a model's `formats`, if those are given."""
        frame = Frame(table) if self.column and is_frame(table) else None
        if frame is not None and self.column and formats:
            frame.require([self.column])
            frame = typed_frame(frame, [self.column], formats)
        return self.values(frame, rows)

    def values(self, frame: Frame | None, rows: int, kept: Mask | None = None) -> Floats:
        """As (rows, 1), for those of the rows that are `kept`."""
        if self.column is None:
            values = double(to_numpy(as_numbers(self.source, f"the {self.role}")))
        elif frame is None:
            raise RidgekitError(f"X has no column {self.column!r}; give the {self.role} as numbers")
        else:
            frame.require([self.column])
            values = double(frame.numbers([self.column]))
        if values.shape not in ((), (rows,), (rows, 1)):
            raise RidgekitError(f"there are {rows:,} rows, but the {self.role} has shape {values.shape}")
        values = np.broadcast_to(values.reshape(-1, 1), (rows, 1))
        valid = np.isfinite(values) & ((values > 0) | (not self.is_exposure))
        if len(wrong := np.flatnonzero(~valid[:, 0] & (True if kept is None else kept))):
            rule = "above 0" if self.is_exposure else "finite"
            raise RowError("", wrong[0], f" has the {self.role} {values[wrong[0], 0]:g}; it must be {rule}")
        values = values.copy() if kept is None else values[kept]
        return np.log(values) if self.is_exposure else values
