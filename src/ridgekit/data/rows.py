"""Picking the features, targets, weights and groups out of what the user passed."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgekit.data.arrays import as_array, as_matrix, as_weights, seconds_of
from ridgekit.data.column_kinds import ColumnKinds, Profile
from ridgekit.data.column_statistics import ColumnStatistics
from ridgekit.data.encoding import Encoding
from ridgekit.data.frame_text import typed_frame
from ridgekit.data.frames import Frame, Labels, is_frame, time_of
from ridgekit.data.offsets import Offset
from ridgekit.data.row_numbers import RowError, counting_from
from ridgekit.data.sources.source import Block
from ridgekit.data.targets import Target, TargetValues, Task, given_answers, labels_of, named_answers
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, is_sparse, like, to_device


@dataclass(frozen=True)
class Inputs:
    """With named columns in X, each of the others may be a column's name."""

    X: Any
    y: Any
    weight: Any = None
    groups: Any = None
    time: Any = None  # orders the folds; a column that is named here stays a feature
    features: tuple[str, ...] | None = None
    offset: Any = None
    is_exposure: bool = False  # whether the offset is the logarithm of what is given

    def with_offset(self, offset: Offset | None) -> "Inputs":
        return self if offset is None else replace(self, offset=offset.source, is_exposure=offset.is_exposure)

    @property
    def given_offset(self) -> Offset | None:
        return None if self.offset is None else Offset(self.offset, self.is_exposure)

    @property
    def target_names(self) -> list[str] | None:
        if isinstance(self.y, str):
            return [self.y]
        # A list of texts as long as the table is a list of labels.
        named = isinstance(self.y, list | tuple) and self.y and all(isinstance(name, str) for name in self.y)
        if not named:
            return None
        rows = getattr(self.X, "shape", [None])[0]  # which Dask has yet to compute
        if isinstance(rows, int) and rows == len(self.y) and not self._has_columns(self.y):
            return None
        return None if isinstance(self.X, list | tuple) else list(self.y)

    @property
    def roles(self) -> list[str]:
        """The columns that are not features."""
        return [
            *(self.target_names or ()),
            *(name for name in (self.weight, self.groups, self.offset) if isinstance(name, str)),
        ]

    @property
    def named(self) -> list[str]:
        """Every column that is given by name."""
        return [*self.roles, *(self.features or ()), *([self.time] if isinstance(self.time, str) else [])]

    def _has_columns(self, names: list[str]) -> bool:
        return is_frame(self.X) and len(set(names)) == len(names) and set(names) <= set(Frame(self.X).names)


class Rows:
    """The rows that count: those with a target and a positive weight."""

    def __init__(self, inputs: Inputs, task: Task, first_row: int = 0) -> None:
        self.frame = Frame(inputs.X) if is_frame(inputs.X) else None
        self._numbers: tuple[tuple[str, ...] | None, Array] | None = None
        if self.frame is None:
            if inputs.named:
                raise RidgekitError(f"X has no column names, so {inputs.named[0]!r} cannot name one of them")
            self._numbers = (None, as_matrix(inputs.X))
        else:
            self.frame.require(inputs.named)
            self.features = [name for name in inputs.features or self.frame.names if name not in inputs.roles]
        self.offered = len(self.frame) if self.frame is not None else self.numbers(None).shape[0]
        self.first_row = first_row
        self.kept: Mask | None = None
        self.without_target = 0
        self.has_target_gaps = False  # whether a row that is kept lacks one of several targets
        with counting_from(first_row):
            self.answers = self._answers(inputs, task)
            self.weight = self._weight(inputs.weight)
            self.groups = self._groups(inputs.groups)
            self.times = self._times(inputs.time)
            self.as_offered = (self.answers, self.groups)
            whole, self.offset = self.frame, None
            self._leave_out_rows(may_lack_target=inputs.target_names is not None)
            if offset := inputs.given_offset:
                self.offset = offset.values(whole, self.offered, self.kept)
                self.answers = replace(self.answers, offset=replace(offset, source=offset.column))

    def __len__(self) -> int:
        return len(self.answers)

    def layout(self) -> ColumnKinds:
        if self.frame is not None:
            return Profile.of(self, is_whole_table=True).layout()
        if not (shape := tuple(self.numbers(None).shape))[1]:
            raise RidgekitError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
        return ColumnKinds()

    def survey(self, layout: ColumnKinds) -> ColumnStatistics:
        with counting_from(self.first_row, self.kept):
            return ColumnStatistics.of(layout, self.frame, self.numbers(layout.numbers), self.weight)

    def numbers(self, names: tuple[str, ...] | None) -> Array:
        if self.frame is not None and (self._numbers is None or self._numbers[0] != names):
            self._numbers = (names, self.frame.numbers(names or ()))
        assert self._numbers is not None
        return self._numbers[1]

    def block(self, coding: "Coding", place: int = 0, checked: bool = False) -> Block:
        """The encoded rows. `checked` says that the encoding was learnt from these very rows."""
        encoding, target = coding.encoding, coding.target
        X = self.numbers(encoding.numbers)
        with counting_from(self.first_row, self.kept):
            if self.frame is not None and (encoding.dates or encoding.categories):
                X = encoding.encode_frame(self.frame, X)
            elif not checked or len(encoding.flagged):
                X = encoding.filled(X)
        if coding.device is not None and not is_sparse(X):
            X = to_device(X, coding.device)
        y, weight = self.answers.values, self.weight
        if isinstance(y, Labels):
            numbers = target.class_numbers(y)
            y = numbers[:, None] if coding.numbers_classes else target.codes(numbers)
            if coding.class_weight is not None:
                weight = coding.class_weight[numbers] * (1.0 if weight is None else weight)
        group = None if self.groups is None else group_numbers(self.groups, coding.streamed)
        weight, offset = (None if values is None else like(values, X) for values in (weight, self.offset))
        return Block(X, like(y, X), weight, group, place, offset)

    def _answers(self, inputs: Inputs, task: Task) -> TargetValues:
        if self.frame is not None and (names := inputs.target_names):
            return named_answers(self.frame, names, isinstance(inputs.y, str), task)
        answers = given_answers(inputs.y, task)
        self._check_length("y", len(answers))
        return answers

    def _weight(self, weight: Any) -> Floats | None:
        if isinstance(weight, str) and self.frame is not None:
            weight = self.frame.numbers([weight])[:, 0]
        return None if weight is None else as_weights(weight, self.offered)

    def _groups(self, groups: Any) -> Labels | None:
        if groups is None:
            return None
        if isinstance(groups, str) and self.frame is not None:
            labels = self.frame.labels(groups)
        elif (column := _as_frame(groups)) is not None:
            labels = column.labels(column.names[0])
        else:
            values = as_array(groups)
            if values.ndim != 1:
                raise RidgekitError(f"groups must give one label a row, but its shape is {values.shape}")
            labels = labels_of(values)
        self._check_length("groups", len(labels.codes))
        return labels

    def _times(self, time: Any) -> Floats | None:
        if time is None:
            return None
        if isinstance(time, str) and self.frame is not None:
            return self.frame.times(time)
        times = _given_times(time)
        self._check_length("time", len(times))
        return times

    def _check_length(self, what: str, length: int) -> None:
        if length != self.offered:
            raise RidgekitError(f"X has {self.offered:,} rows, but {what} has {length:,}")

    def _leave_out_rows(self, may_lack_target: bool) -> None:
        dropped = self.answers.missing
        if dropped is not None:
            if not may_lack_target:
                raise RowError("y is NaN or missing in ", dropped.any(axis=1).argmax(), "; drop it")
            self.has_target_gaps = bool((dropped.any(axis=1) != dropped.all(axis=1)).any())
            dropped = np.asarray(dropped.all(axis=1))
            self.without_target = int(dropped.sum())
        if self.weight is not None and not self.weight.all():
            dropped = (self.weight == 0) | (False if dropped is None else dropped)
        for what, gaps in [
            ("group", None if self.groups is None else self.groups.codes < 0),
            ("time", None if self.times is None else np.isnan(self.times)),
        ]:
            if gaps is not None and (gaps := gaps if dropped is None else gaps & ~dropped).any():
                raise RowError("", gaps.argmax(), f" has no {what}; give one or drop it")
        if dropped is not None:
            self.kept = ~dropped
            self._take(np.flatnonzero(self.kept))

    def _take(self, rows: Indices) -> None:
        if self.frame is not None:
            self.frame = self.frame.take(rows)
        else:
            self._numbers = (None, self.numbers(None)[rows])
        self.answers = self.answers.take(rows)
        self.weight = None if self.weight is None else self.weight[rows]
        self.times = None if self.times is None else self.times[rows]
        self.groups = None if self.groups is None else Labels(self.groups.codes[rows], self.groups.values)


@dataclass(frozen=True)
class Coding:
    """Everything that turns `Rows` into a `Block`."""

    encoding: Encoding
    target: Target
    class_weight: Floats | None = None
    device: str | None = None
    streamed: bool = False
    numbers_classes: bool = False  # in place of coding them, for a `ClassSource`


def class_weight_factors(setting: Any, target: Target, totals: Mapping[Any, float]) -> Floats | None:
    if setting is None or target.classes is None:
        return None
    classes = target.classes.tolist()
    if isinstance(setting, str) and setting == "balanced":
        weights = np.array([totals[label] for label in classes])
        balanced: Floats = weights.mean() / weights
        return balanced
    if not isinstance(setting, Mapping):
        raise RidgekitError(f"class_weight must be None, 'balanced' or a dict by class, not {setting!r}")
    # Under cross-validation a fold may lack a class, so a stranger is a slip only beside an unnamed class.
    if (strangers := [label for label in setting if label not in classes]) and set(classes) - set(setting):
        raise RidgekitError(f"class_weight names {strangers[0]!r}, which is not one of the classes")
    factors = np.array([setting.get(label, 1.0) for label in classes], dtype=np.float64)
    if not (np.isfinite(factors) & (factors > 0)).all():
        raise RidgekitError("every class_weight must be positive; drop a class's rows to leave it out")
    return factors


def _as_frame(series: Any) -> Frame | None:
    is_series = hasattr(series, "to_frame") and not is_frame(series) and getattr(series, "nlevels", 1) == 1
    return Frame(series.to_frame()) if is_series else None


def _given_times(time: Any) -> Floats:
    if (frame := _as_frame(time)) is not None:
        return typed_frame(frame, frame.names, {}).times(frame.names[0])
    values = as_array(time)
    if values.ndim != 1:
        raise RidgekitError(f"time must give one number or date a row, but its shape is {values.shape}")
    if values.dtype.kind in "Mm":
        return seconds_of(values)
    if values.dtype.kind in "fiu":
        return np.asarray(values, dtype=np.float64)
    return labels_of(values).parsed(time_of, "time", "a number or a date such as 2024-01-31")


def group_numbers(groups: Labels, streamed: bool) -> Indices:
    """Parts of a stream never meet, so there the numbers come from the labels themselves."""
    if not streamed:
        return groups.codes
    # With 32 bits, two of 100,000 groups would probably share a number.
    digests = (
        hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in groups.texts
    )
    numbers: Indices = groups.lookup([int.from_bytes(digest) >> 1 for digest in digests], -1)
    return numbers
