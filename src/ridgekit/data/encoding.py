"""How a table's columns become the numeric matrix that the bases see, in the user's own units.

The matrix holds the numeric columns, then their missing flags, then dates, then one column per level of each
category. Categories with many levels, and then the terms of text, come last and make the matrix sparse.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ridgekit.data.arrays import as_matrix, is_finite, refuse_infinite
from ridgekit.data.frame_text import typed_frame
from ridgekit.data.frames import Frame, is_frame, loose_text, numeric_matrix
from ridgekit.data.terms import Terms
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, dense, is_sparse, join, like, namespace
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map

DAY = 86_400.0
CYCLES = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
# Waves that are equal but for rounding have to be equal, or a tree would split between them.
WAVE_DECIMALS = 12


@dataclass(frozen=True)
class Date:
    """A trend in days since 1970, and waves for the cycles that the dates span."""

    name: str
    fill: float
    flagged: bool
    waves: tuple[tuple[str, int], ...]  # (cycle, harmonic)

    @property
    def outputs(self) -> list[str]:
        waves = [f"{self.name} {cycle} {side}{k}" for cycle, k in self.waves for side in ("sin", "cos")]
        return [self.name, *waves, *[f"{self.name} missing"] * self.flagged]

    def encode(self, seconds: Floats) -> Floats:
        missing = np.isnan(seconds)
        seconds = np.where(missing, self.fill, seconds)
        # A harmonic is a power of its cycle's first wave, which costs far less than its own sine and cosine.
        turns = {
            cycle: np.exp(seconds % CYCLES[cycle] * (2j * np.pi / CYCLES[cycle])) * ~missing
            for cycle in dict(self.waves)
        }
        powers = (reduce(np.multiply, [turns[cycle]] * k) for cycle, k in self.waves)
        waves = [side.round(WAVE_DECIMALS) for power in powers for side in (power.imag, power.real)]
        return np.column_stack([seconds / DAY, *waves, *[missing] * self.flagged])


@dataclass(frozen=True)
class Category:
    """One column of zeros and ones for each level. A level unseen in training has zeros in all of them.

    Where rare levels are `pooled`, they and the unseen ones share the last column instead.
    """

    name: str
    levels: tuple[str, ...]
    flagged: bool
    sparse: bool
    pooled: bool = False

    @property
    def outputs(self) -> list[str]:
        others = [f"{self.name} missing"] * self.flagged + [f"{self.name} rare"] * self.pooled
        return [*(f"{self.name}={level}" for level in self.levels), *others]

    @property
    def size(self) -> int:
        return len(self.levels) + self.flagged + self.pooled

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {level: place for place, level in enumerate(self.levels)}
        loose: dict[str, int] = {}
        for level, place in exact.items():
            loose[loose_text(level)] = -1 if loose_text(level) in loose else place
        return exact, loose

    def places(self, frame: Frame) -> Indices:
        """Each row's column among this category's, or −1."""
        exact, loose = self._places
        labels = frame.labels(self.name)
        found = [exact[text] if text in exact else loose.get(loose_text(text), -1) for text in labels.texts]
        if self.pooled:
            found = [place % self.size for place in found]
        places: Indices = labels.lookup(found, len(self.levels) if self.flagged else -1)
        return places


class Span(NamedTuple):
    """Encoded columns that belong together: a category's levels, or a text's words, or its n-grams."""

    start: int
    stop: int
    is_text: bool


@dataclass(frozen=True)
class Encoding:
    inputs: tuple[str, ...] | None  # every column offered as a feature; None for an array
    numbers: tuple[str, ...] | None
    fill: Floats  # for each numeric column, what stands in for a missing value: its mean
    flagged: Indices  # the numeric columns that had missing values in training
    dates: tuple[Date, ...] = ()
    categories: tuple[Category, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)  # column name → the reason
    text_names: bool = False
    texts: tuple[Terms, ...] = ()  # of those categories whose values have words in common

    @property
    def input_count(self) -> int:
        return len(self.fill if self.inputs is None else self.inputs)

    @cached_property
    def used(self) -> list[str]:
        """The input columns that the model reads."""
        numbers = [f"x{place}" for place in range(len(self.fill))] if self.numbers is None else self.numbers
        return [*numbers, *(column.name for column in self._others)]

    @cached_property
    def outputs(self) -> list[str]:
        flags = [f"{self.used[place]} missing" for place in self.flagged]
        others = [output for column in (*self._others, *self.texts) for output in column.outputs]
        return [*self.used[: len(self.fill)], *flags, *others]

    @cached_property
    def owners(self) -> Indices:
        """For each encoded column, the place in `used` of the column that it came from."""
        sizes = [len(date.outputs) for date in self.dates] + [category.size for category in self.categories]
        others = np.repeat(len(self.fill) + np.arange(len(sizes)), sizes)
        terms = [np.full(text.size, self.used.index(text.name)) for text in self.texts]
        return np.concatenate([np.arange(len(self.fill)), self.flagged, others, *terms])

    @cached_property
    def measured(self) -> Mask:
        """The encoded columns that have units, and so are standardised. The rest lie within ±1."""
        measured = np.arange(len(self.owners)) < len(self.fill)
        for place in range(len(self.dates)):
            measured[np.argmax(self.owners == len(self.fill) + place)] = True
        return measured

    @cached_property
    def level_starts(self) -> Indices:
        """Each category's first encoded column, and then the first of the terms."""
        first = len(self.fill) + len(self.flagged) + sum(len(date.outputs) for date in self.dates)
        return np.cumsum([first, *(category.size for category in self.categories)])

    @cached_property
    def dense_size(self) -> int:
        """How many of the encoded columns come before the categories with many levels, and the terms."""
        return int(self.level_starts[sum(not category.sparse for category in self.categories)])

    @cached_property
    def sparse_spans(self) -> list[Span]:
        """The columns after the dense ones, as vectors whose dot product tells how alike two rows are."""
        spans = [
            Span(int(start), int(start) + category.size - category.pooled, is_text=False)
            for start, category in zip(self.level_starts, self.categories)
            if category.sparse
        ]
        sizes = [len(terms) for text in self.texts for terms in (text.words, text.grams)]
        ends = np.cumsum([self.level_starts[-1], *sizes]).tolist()
        return spans + [Span(start, stop, is_text=True) for start, stop in pairwise(ends) if stop > start]

    @cached_property
    def _others(self) -> list[Date | Category]:
        return [*self.dates, *self.categories]

    def encode(self, X: Any, formats: Mapping[str, Any] | None = None) -> Array:
        """New rows, matched by name where both they and the training table have names.

        A frame's text is read by the model's `formats`. Without them it is taken to be typed already.
        """
        if is_frame(X):
            if self.numbers and not self._others and (matrix := numeric_matrix(X, self.numbers)) is not None:
                return self.filled(matrix)
            frame = typed_frame(Frame(X), self.used, formats) if formats else Frame(X)
            return self.encode_named(frame, frame.names)
        if self.dates or self.categories:
            raise RidgekitError("this model reads text or date columns by name; pass a data frame")
        X = as_matrix(X)
        if X.shape[1] != self.input_count:
            raise RidgekitError(
                f"X has {X.shape[1]} features, but ridgekit is expecting {self.input_count} features as input"
            )
        if self.left_out:
            X = X[:, [place for place, name in enumerate(self.inputs or ()) if name not in self.left_out]]
        return self.filled(X)

    def encode_named(self, frame: Frame, features: list[str]) -> Array:
        """`features` are taken in order if names cannot be matched."""
        if self.numbers is None or (self.text_names and not frame.has_text_names):
            return self.encode(frame.numbers(features))
        frame.require(self.used)
        return self.encode_frame(frame, frame.numbers(self.numbers))

    def filled(self, numbers: Array) -> Array:
        """The numeric columns without their gaps, followed by their flags."""
        if not len(self.flagged) and is_finite(numbers):
            return numbers
        xp, (count, size) = namespace(numbers), numbers.shape
        if is_sparse(numbers):
            refuse_infinite(numbers, self.numbers)
            numbers = dense(numbers)
        matrix = xp.empty((count, size + len(self.flagged)), dtype=xp.float64, device=numbers.device)
        fill, flagged = like(self.fill, numbers), like(self.flagged, numbers)

        def write(rows: slice) -> bool:
            missing = xp.isnan(numbers[rows])
            values = xp.where(missing, fill, numbers[rows])
            matrix[rows, :size], matrix[rows, size:] = values, missing[:, flagged]
            return is_finite(values)

        parts = slices(count, block_rows(size, least=32, like=numbers))
        if not all(parallel_map(write, parts, len(parts) > 16)):
            refuse_infinite(numbers, self.numbers)
        return matrix

    def encode_frame(self, frame: Frame, numbers: Array) -> Array:
        numbers = self.filled(numbers)
        if not self._others:
            return numbers
        seconds = [frame.seconds(date.name) for date in self.dates]
        first, stays_dense = self.level_starts[0], self.dense_size == len(self.owners)
        matrix = np.empty((len(frame), len(self.owners) if stays_dense else first))

        def write(rows: slice) -> None:
            dates = (date.encode(values[rows]) for date, values in zip(self.dates, seconds))
            matrix[rows, :first], matrix[rows, first:] = join([numbers[rows], *dates], axis=1), 0.0

        parts = slices(len(frame), 4 * block_rows(matrix.shape[1]))
        parallel_map(write, parts, len(parts) > 4)
        if not stays_dense:
            return self._with_sparse_levels(matrix, frame)
        if self.categories:
            columns, known = self._level_columns(frame)
            matrix[np.arange(len(matrix))[:, None], columns] = known
        return matrix

    def _level_columns(self, frame: Frame) -> tuple[Array, Mask]:
        """For each row and category, the column of its level or else the first, and whether it has one."""
        places = np.array([category.places(frame) for category in self.categories], np.int32).T
        known = places >= 0
        places *= known
        places += self.level_starts[:-1]
        return places, known

    def _with_sparse_levels(self, matrix: Floats, frame: Frame) -> Array:
        """Every row has one slot for each category, so the CSR arrays can be written without a copy."""
        from scipy import sparse

        count, first = matrix.shape
        values = np.empty((count, first + len(self.categories)))
        columns = np.empty(values.shape, dtype=np.int32 if values.size < 2**31 else np.int64)
        values[:, :first], columns[:, :first] = matrix, np.arange(first)
        columns[:, first:], values[:, first:] = self._level_columns(frame)
        ends = np.arange(count + 1, dtype=columns.dtype) * values.shape[1]
        encoded = sparse.csr_array((values.ravel(), columns.ravel(), ends), (count, self.level_starts[-1]))
        encoded.eliminate_zeros()
        # A gap's code is −1, which picks the empty text.
        labels = [frame.labels(text.name) for text in self.texts]
        terms = [text.encode([*one.texts, ""])[one.codes] for text, one in zip(self.texts, labels)]
        return sparse.hstack([encoded, *terms], format="csr") if terms else encoded
