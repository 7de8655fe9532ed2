"""The rows that a fit keeps for the work it defers: intervals, and what the summary and the report show."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ridgekit.data.sources.source import Block, sample_rows
from ridgekit.linalg.backend import Array, Floats, Indices, is_sparse, to_numpy
from ridgekit.losses.links import Link
from ridgekit.validation.significance import row_worth
from ridgekit.validation.splits import Folds, Validation, units_of

MOST_NUMBERS = 500_000
FEWEST_ROWS, MOST_ROWS = 300, 5000
MOST_IN_COMPANY, MOST_TIMES_THE_USUAL_SIZE = 0.2, 4


@dataclass(frozen=True)
class HeldOutSample:
    """Copies, on the host, so that they outlast whatever the user does to the input."""

    X: Array
    y: Floats
    weight: Floats
    predicted: Floats  # held out: on the target's scale, or logits
    units: Indices | None  # equal numbers, from 0, for rows that were held out together
    row_by_row: bool  # whether nearly every row was predicted as if it alone had been held out
    grouped: bool  # whether the units are the user's groups
    complete: bool  # whether these are all the rows
    offset: Floats | None = None

    @classmethod
    def of(cls, block: Block, predicted: Floats, validation: Validation, seed: int) -> "HeldOutSample":
        """`predicted` has a row for each of the block's, with NaN for those never held out."""
        X, untested = block.X, np.isnan(predicted[:, 0])
        width = (X.nnz // len(block) if is_sparse(X) else X.shape[1]) + predicted.shape[1]
        count = min(max(MOST_NUMBERS // width, FEWEST_ROWS), MOST_ROWS)
        tested = np.flatnonzero(~untested) if untested.any() else None
        rows = sample_rows(len(block) if tested is None else len(tested), count, seed)
        rows = rows if tested is None else tested[rows]
        kept = block[rows]
        return cls(
            to_numpy(kept.X),
            to_numpy(kept.y).astype(np.float64),
            to_numpy(kept.weights),
            predicted[rows],
            *_company(kept, validation),
            kept.group is not None,
            len(rows) == len(block),
            None if kept.offset is None else to_numpy(kept.offset),
        )

    def without_offset(self, link: Link) -> "HeldOutSample":
        """On the scale of the predictor's own values."""
        y, predicted = (link.unshifted(values, self.offset) for values in (self.y, self.predicted))
        return replace(self, y=y, predicted=predicted, offset=None)

    def balanced(self) -> "HeldOutSample":
        """Without most rows of a unit that is far larger than the others, as it is still only one of them."""
        if self.units is None or not self.grouped:
            return self
        sizes = np.bincount(self.units)
        kept_share = MOST_TIMES_THE_USUAL_SIZE * np.median(sizes) / sizes[self.units]
        rows = np.flatnonzero(np.random.default_rng(0).random(len(self.units)) < kept_share)
        units = np.unique(self.units[rows], return_inverse=True)[1]
        return replace(
            self,
            X=self.X[rows],
            y=self.y[rows],
            weight=self.weight[rows],
            predicted=self.predicted[rows],
            units=units,
            offset=None if self.offset is None else self.offset[rows],
        )

    @cached_property
    def worth(self) -> float:
        return row_worth((self.y - self.predicted)[:, 0], self.units)

    @property
    def independent(self) -> float:
        """How many independent rows these are worth: at least one for each unit."""
        return len(self.y) if self.units is None else max(self.worth * len(self.y), self.units.max() + 1.0)


def _company(kept: Block, validation: Validation) -> tuple[Indices | None, bool]:
    labels, row_by_row = kept.group, kept.group is None
    if row_by_row and validation.units is not None:
        labels = units_of(validation, kept)
        row_by_row = bool((np.bincount(validation.units)[labels] > 1).mean() <= MOST_IN_COMPANY)
    elif row_by_row and isinstance(validation, Folds) and not validation.partitions[0].complementary:
        labels, row_by_row = validation.partitions[0].cells(kept), False
    return None if labels is None else np.unique(labels, return_inverse=True)[1], row_by_row
