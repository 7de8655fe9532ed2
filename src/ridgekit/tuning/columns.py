"""The encoded columns as a curved basis sees them: all but those of categories with many levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ridgekit.bases.feature_maps import Affine, leading_columns
from ridgekit.data.dataset import Dataset
from ridgekit.data.encoding import Encoding
from ridgekit.data.scales import Scales
from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, to_numpy
from ridgekit.linalg.memory import Budget
from ridgekit.tuning.settings import by_name_or_position

SAMPLE_NUMBERS = 4_000_000
# Stands in for the infinite width of a column that does not count.
ENDLESS_WIDTH = 1e100


@dataclass(frozen=True)
class DenseColumns:
    dataset: Dataset
    standardize: bool
    intercept: bool
    budget: Budget
    seed: int

    @property
    def count(self) -> int:
        return self.dataset.encoding.dense_size

    @property
    def measured(self) -> Mask:
        return self.dataset.encoding.measured[: self.count]

    @property
    def owners(self) -> Indices:
        return self.dataset.encoding.owners[: self.count]

    def of(self, X: Array) -> Floats:
        """Of some encoded rows, as a float64 copy on the host."""
        return np.array(to_numpy(leading_columns(X, self.count)), dtype=np.float64, order="C")

    def as_centres(self, X: Array, with_sparse: bool) -> Array:
        """The whole rows, for a kernel that sees the sparse columns too."""
        return X if with_sparse else self.of(X)

    @cached_property
    def all_rows(self) -> Floats:
        return self.of(self.dataset.source.resident.block.X)

    @cached_property
    def sample(self) -> Floats:
        """Some rows, for knots and centres."""
        size = int(np.clip(SAMPLE_NUMBERS // (self.count or 1), 2000, 20_000))
        rows = self.dataset.source.resident.sample(size, self.seed)
        return np.where(self.scales.variance > 0, self.of(rows.X), self.scales.mean)

    @cached_property
    def scales(self) -> Scales:
        need = 16 * self.count * min(self.dataset.source.count, 10_000)
        self.budget.require(need, f"A curved basis on {self.count:,} columns", "use basis='linear'")
        return Scales.of(self.dataset.source, partial(_leading, self.count), self.count)

    @cached_property
    def standardizer(self) -> Affine:
        """The inputs of a basis, as the settings ask for them."""
        scaled = self.measured & self.standardize
        centred = scaled & self.intercept
        factor = np.where(scaled, 1 / self.scales.deviation, 1.0)
        # All that centring leaves of a constant column is its rounding.
        return Affine(
            self.scales.mean * centred, np.where(centred & (self.scales.variance == 0), 0.0, factor)
        )

    def scaled_by(self, width: Any) -> Affine:
        """The inputs over a width, or over a dict of them. Centring lets distances keep their digits."""
        if isinstance(width, Mapping):
            finite = {column: min(value, ENDLESS_WIDTH) for column, value in width.items()}
            width = per_column(self.dataset.encoding, "width", finite, default=None)[: self.count]
        return Affine(self.scales.mean, self.standardizer.factor / width)

    def typical_distance(self, width: Any = 1.0) -> float:
        return float(np.sqrt(self.scales.variance @ self.scaled_by(width).factor ** 2)) or 1.0


def per_column(encoding: Encoding, what: str, values: Mapping[Any, Any], default: float | None) -> Floats:
    """A number for each encoded column, from a dict by the input columns' names or positions."""
    names = encoding.inputs or encoding.used
    unused = {
        name: 1.0 for place, name in enumerate(names) if name in encoding.left_out and place not in values
    }
    given = dict(zip(names, by_name_or_position(what, unused | dict(values), names, default)))
    per_used: Floats = np.array([given[name] for name in encoding.used])
    return per_used[encoding.owners]


def _leading(count: int, block: Block) -> Array:
    return leading_columns(block.X, count)
