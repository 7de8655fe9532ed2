"""What is predicted: one or more numbers, or a class."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ridgekit.data.arrays import as_array, as_numbers, is_finite, is_missing
from ridgekit.data.frame_text import typed_frame
from ridgekit.data.frames import Frame, Labels, is_frame, label_text, loose_text
from ridgekit.data.offsets import Offset
from ridgekit.data.row_numbers import RowError
from ridgekit.errors import RidgekitError, RidgekitWarning, TooLargeError, listed
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, double, like, namespace, to_numpy

Task = Literal["regression", "classification"]

MOST_CLASSES = 2000


@dataclass(frozen=True)
class Target:
    count: int  # columns that are fitted: targets, or codes of classes
    flat: bool  # whether predictions are a vector
    names: tuple[str, ...] | None = None
    classes: Array | None = None
    offset: Offset | None = None  # if the fit had one

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def labels(self) -> list[str]:
        return list(self.names or (["y"] if self.flat else [f"y{place}" for place in range(self.count)]))

    def offset_for(self, given: Offset | None) -> Offset | None:
        """That of new rows: the one that is `given`, or else the column that the fit had."""
        if self.offset is None:
            if given is not None:
                raise RidgekitError(f"this model was fitted without an {given.role}, so it takes none")
            return None
        if given is None and self.offset.column is None:
            message = f"This model was fitted with an {self.offset.role}, but these rows were given none."
            warnings.warn(f"{message} They are predicted at an offset of 0.", RidgekitWarning, stacklevel=5)
            return None
        return given or self.offset

    def only(self, places: list[int]) -> "Target":
        return replace(self, count=len(places), names=tuple(self.labels[place] for place in places))

    @classmethod
    def of_classes(cls, weights: Counter[Any], dtype: Any, names: tuple[str, ...] | None) -> "Target":
        try:
            classes = np.array(sorted(weights), dtype=dtype)
        except TypeError:
            raise RidgekitError(
                f"the classes mix text and numbers: {listed(weights)}; use one type"
            ) from None
        if len(classes) < 2:
            raise RidgekitError(f"the target has only one class, {listed(weights)}; a classifier needs two")
        if len(classes) > MOST_CLASSES:
            raise TooLargeError(
                f"the target has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}; "
                "if it is a quantity, make it numeric and use regression"
            )
        return cls(1 if len(classes) == 2 else len(classes), True, names, classes)

    def class_numbers(self, labels: Labels) -> Indices:
        """Each row's place in `classes`, or −1."""
        assert self.classes is not None
        places = {label_text(value): place for place, value in enumerate(self.classes.tolist())}
        loose = {loose_text(text): place for text, place in places.items()}
        found = [places.get(text, loose.get(loose_text(text), -1)) for text in labels.texts]
        numbers: Indices = labels.lookup(found, -1)
        return numbers

    def codes(self, class_numbers: Array) -> Array:
        """+1 for the row's class and −1 for the others. Two classes share one column."""
        codes = double(
            class_numbers[:, None] == like(np.arange(self.count) + (self.count == 1), class_numbers)
        )
        codes *= 2
        codes -= 1
        return codes


def class_numbers(scores: Array) -> Indices:
    """The classes that ±1 codes stand for, or that scores favour. A column of integers is theirs already."""
    if scores.shape[-1] > 1:
        return np.asarray(to_numpy(scores.argmax(-1)))
    column = to_numpy(scores)[..., 0]
    return np.asarray(column if column.dtype.kind == "i" else column > 0, dtype=np.intp)


@dataclass(frozen=True)
class TargetValues:
    """The target's values in some rows, as given."""

    values: Array | Labels
    flat: bool = True
    names: tuple[str, ...] | None = None
    dtype: Any = None
    offset: Offset | None = None

    def __len__(self) -> int:
        return len(self.values.codes if isinstance(self.values, Labels) else self.values)

    @property
    def missing(self) -> Mask | None:
        """As (rows, targets), if any is."""
        if isinstance(self.values, Labels):
            return self.values.codes[:, None] < 0 if self.values.codes.min(initial=0) < 0 else None
        if is_finite(self.values):
            return None
        xp = namespace(self.values)
        if len(rows := np.flatnonzero(to_numpy(xp.isinf(self.values).any(1)))):
            raise RowError("the target is infinite in ", rows[0], "; mend or drop it")
        missing: Mask = to_numpy(xp.isnan(self.values))
        return missing

    def take(self, rows: Indices) -> "TargetValues":
        values = self.values
        taken = Labels(values.codes[rows], values.values) if isinstance(values, Labels) else values[rows]
        return replace(self, values=taken)

    def target(self, class_weights: Counter[Any]) -> Target:
        if isinstance(self.values, Labels):
            return replace(Target.of_classes(class_weights, self.dtype, self.names), offset=self.offset)
        return Target(self.values.shape[1], self.flat, self.names, offset=self.offset)

    def class_weights(self, weight: Floats | None) -> Counter[Any]:
        if not isinstance(self.values, Labels):
            return Counter()
        totals = np.bincount(self.values.codes, weight, len(self.values.values))
        return +Counter(dict(zip(self.values.values, totals.tolist())))


def named_answers(frame: Frame, names: list[str], flat: bool, task: Task) -> TargetValues:
    if task == "regression":
        if dates := [name for name in names if frame.kind(name) == "date"]:
            raise RidgekitError(f"the target {dates[0]!r} holds dates; give it as a number, such as of days")
        return TargetValues(frame.numbers(names), flat, tuple(names))
    if len(names) > 1:
        raise RidgekitError(f"a classifier takes one target, but {len(names)} were given")
    labels = _checked(frame.labels(names[0]))
    plain = all(type(value) in (bool, int, float) for value in labels.values)
    return TargetValues(labels, names=tuple(names), dtype=None if plain else object)


def given_answers(y: Any, task: Task) -> TargetValues:
    if y is None:
        raise RidgekitError("ridgekit requires y to be passed, but the target y is None")
    if hasattr(y, "to_frame") and not is_frame(y):
        answers = _frame_answers(Frame(y.to_frame()), True, task)
        return answers if y.name else TargetValues(answers.values, dtype=answers.dtype)
    if is_frame(y):
        return _frame_answers(Frame(y), False, task)
    if task == "regression":
        values = as_numbers(y, "y")
        if values.ndim not in (1, 2) or values.shape[1:] == (0,):
            raise RidgekitError(f"y must be a vector or a matrix, but its shape is {tuple(values.shape)}")
        return TargetValues(values[:, None] if values.ndim == 1 else values, values.ndim == 1)
    values = as_array(y)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.ndim != 1:
        raise RidgekitError(f"a classifier takes one label a row: y should be a 1d array, not {values.shape}")
    return TargetValues(_checked(labels_of(values)), dtype=values.dtype)


def _frame_answers(frame: Frame, flat: bool, task: Task) -> TargetValues:
    typed = typed_frame(frame, frame.names, {}) if task == "regression" else frame
    return named_answers(typed, frame.names, flat, task)


def labels_of(values: Array) -> Labels:
    if values.dtype != object:
        distinct, codes = np.unique(values, return_inverse=True)
        present = distinct == distinct
        return Labels(np.where(present[codes], codes, -1), list(distinct[present].tolist()))
    items = values.tolist()
    found = [value for value in dict.fromkeys(items) if not is_missing(value)]
    places = {value: place for place, value in enumerate(found)}
    return Labels(np.array([places.get(item, -1) for item in items], dtype=np.intp), found)


def _checked(labels: Labels) -> Labels:
    for value in labels.values:
        if isinstance(value, complex):
            raise RidgekitError("Complex data not supported: classes must be text or whole numbers")
        if isinstance(value, float) and not value.is_integer():
            raise RidgekitError(f"Unknown label type: continuous. The target holds {value!r}; use regression")
    return labels
