"""Encoded rows behind a `Source`, with what is known of the table that they came from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ridgekit.data.encoding import Encoding
from ridgekit.data.frames import Labels
from ridgekit.data.ranges import Ranges, filled_rows
from ridgekit.data.sources.class_source import ClassSource
from ridgekit.data.sources.source import MemorySource, Source
from ridgekit.data.targets import Target, TargetValues
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Mask, is_sparse
from ridgekit.linalg.memory import block_rows

if TYPE_CHECKING:
    from ridgekit.data.text_typing import TextFormats
    from ridgekit.tables.reading.table import Table

FEWEST_FILLED = 30


@dataclass(frozen=True)
class Dataset:
    source: Source
    encoding: Encoding
    target: Target
    notices: tuple[str, ...] = ()
    kept: Mask | None = None  # which of the rows offered are used, if they are in memory and not all are
    times: Floats | None = None
    as_offered: tuple[TargetValues, Labels | None] | None = (
        None  # the targets and groups that a splitter sees
    )
    grouped: bool = False
    formats: dict[str, Any] = field(default_factory=dict)  # how the columns of a file were read
    has_target_gaps: bool = False  # then the targets hold NaN, and have to be fitted by pattern
    class_weight: Floats | None = None  # each class's factor, which the rows' weights include

    @property
    def in_memory(self) -> bool:
        return isinstance(self.source, MemorySource)

    @property
    def is_held(self) -> bool:
        """Whether X is in memory, though only a sample of the rows may be resident."""
        return isinstance(self.source, MemorySource | ClassSource)

    @property
    def is_sparse_matrix(self) -> bool:
        """Whether the user gave one. Categories with many levels make the encoded rows sparse too."""
        return self.encoding.inputs is None and self.in_memory and is_sparse(self.source.resident.block.X)

    @cached_property
    def target_range(self) -> Ranges:
        """Over all the rows, at the cost of a pass."""
        targets = np.arange(self.target.count)
        return self.source.reduce(
            lambda block: Ranges.of(block.y, targets), Ranges.merge, block_rows(len(targets))
        )

    def ranges(self) -> Ranges:
        ranges = self.source.ranges(np.flatnonzero(self.encoding.measured)).padded()
        if not self.is_sparse_matrix:
            return ranges
        # A few values say little of a column's range, and among many columns some would always pass theirs.
        X = self.source.resident.block.X
        rare = filled_rows(X) < min(max(FEWEST_FILLED, X.shape[1]), X.shape[0] / 2)
        low, high = (
            np.where(rare, pick(end), end) for pick, end in ((np.min, ranges.low), (np.max, ranges.high))
        )
        return Ranges(ranges.columns, low, high)


def reader_notices(reading: "TextFormats | Table | None") -> tuple[str, ...]:
    return tuple(
        f"{notice[0].upper()}{notice[1:]}." for notice in (() if reading is None else reading.notices)
    )


def left_out_rows(offered: int, used: int, without_target: int) -> tuple[str, ...]:
    return tuple(f"Left out {rows}." for rows in _counted(offered, used, without_target))


def _counted(offered: int, used: int, without_target: int) -> list[str]:
    reasons = {"without a target": without_target, "with a weight of zero": offered - used - without_target}
    return [f"{count:,} row{'s' * (count > 1)} {reason}" for reason, count in reasons.items() if count]


def row_notices(offered: int, used: int, without_target: int) -> tuple[str, ...]:
    """What to tell the user about rows that were left out. Refuses a table with too few left."""
    if used < 2:
        left_out = _counted(offered, used, without_target)
        besides = f", besides {' and '.join(left_out)}" if left_out else ""
        raise RidgekitError(
            f"the table has {used} sample(s){besides}; checking a model takes at least two rows"
        )
    return left_out_rows(offered, used, without_target)
