"""From the `cv` setting to a validation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.frames import Labels
from ridgekit.data.loading import MOST_SAMPLED
from ridgekit.data.sources.class_source import ClassSource
from ridgekit.data.targets import class_numbers
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Indices, to_numpy
from ridgekit.tuning.settings import CRITERIA, is_word
from ridgekit.validation.copies import (
    NEGLIGIBLE_SHARE,
    ROWS_PER_COEFFICIENT,
    copied_units,
    groups_with_copies,
    with_one_target,
)
from ridgekit.validation.index_pairs import from_pairs
from ridgekit.validation.sketch import sketched
from ridgekit.validation.splits import (
    MOST_FOLDS,
    Dealt,
    FirstFold,
    Folds,
    HashedGroups,
    LeaveOut,
    Listed,
    Partition,
    Validation,
    forward_folds,
    grouped_folds,
    stratified_folds,
)

DEFAULT_FOLDS = 5
SAMPLE_ROWS, MOST_SEARCHED = 10_000, 50_000
COPIES_APART = (
    "Some rows are copies of others, and this cv predicts them from each other, so the stated error is too "
    "low for new rows. With cv='auto' or a number of folds (--cv), copies are held out together."
)


class Ability(IntEnum):
    """The most that a route can hold out at a fair price. Each includes those before it."""

    SAMPLE = auto()
    FOLDS = auto()
    ROWS = auto()
    GROUPS = auto()


@dataclass(frozen=True)
class _Units:
    """Rows that are held out together."""

    numbers: Indices | None = None  # from 0, for every row
    kind: str = "groups"
    positions: Indices | None = None  # of the rows, if they are a stream's

    def count(self, dataset: Dataset) -> int:
        return dataset.source.count if self.numbers is None else int(self.numbers.max()) + 1

    def listed(self, folds: int, seed: int) -> Listed:
        assert self.numbers is not None
        labels = grouped_folds(self.numbers, folds, seed)
        if self.positions is None:
            return Listed(labels)
        # Rows without this target leave holes among the positions.
        placed = np.zeros(self.positions.max() + 1, dtype=np.intp)
        placed[self.positions] = labels
        return Listed(placed)

    def folds(self, dataset: Dataset, partition: Partition, name: str) -> Folds:
        if self.numbers is None or self.positions is None:
            return Folds((partition,), name, True, self.numbers)
        resident = dataset.source.resident.block.positions
        numbers = np.unique(self.numbers[np.searchsorted(self.positions, resident)], return_inverse=True)[1]
        return Folds((partition,), name, True, numbers, resident)


def choose_validation(cv: Any, dataset: Dataset, ability: Ability, capacity: int, seed: int) -> Validation:
    """`capacity` is about the most coefficients that a model will get."""
    counted = isinstance(cv, Integral) and not isinstance(cv, bool)
    if counted and int(cv) < 2:
        raise RidgekitError(f"cv must be at least 2 folds, not {cv}")
    if dataset.times is not None and (counted or is_word(cv, "auto")):
        return _forward(dataset, dataset.times, int(cv) if counted else DEFAULT_FOLDS, seed)
    if is_word(cv, "auto"):
        units = _copies(dataset, capacity, seed) or _Units(_group_units(dataset))
        return _automatic(dataset, units, ability, seed)
    # Copies sway a long table too little to slow every explicit choice for them.
    searched = dataset.source.count <= max(ROWS_PER_COEFFICIENT * capacity, MOST_SEARCHED)
    if counted:
        copies = _copies(dataset, capacity, seed) if searched else None
        units = copies if copies and copies.count(dataset) >= int(cv) else _Units(_group_units(dataset))
        return _folds(dataset, units, int(cv), ability, seed)
    given = _given(cv, dataset, ability)
    copies = _copies(dataset, capacity, seed) if searched and dataset.times is None else None
    return replace(given, notices=(COPIES_APART,)) if copies and _parts(given, copies, dataset) else given


def _forward(dataset: Dataset, times: Floats, folds: int, seed: int) -> Folds:
    """Only exact copies are sought, as the rows of a series may well resemble their past."""
    if (copies := _copies(dataset, 0, seed)) is None:
        return forward_folds(times, folds, _group_units(dataset), seed)
    return replace(forward_folds(times, folds, copies.numbers, seed, copies.kind), units=copies.numbers)


def _copies(dataset: Dataset, capacity: int, seed: int) -> _Units | None:
    """Units that keep copied rows together, and groups too. None if there is no need."""
    source, classes = dataset.source, dataset.target.classes is not None
    if isinstance(source, ClassSource):
        block, encoding = with_one_target(source.numbered.block, classes), dataset.encoding
    elif _is_at_hand(dataset, ROWS_PER_COEFFICIENT * capacity):
        block, encoding = with_one_target(source.resident.block, classes), dataset.encoding
    elif source.count <= ROWS_PER_COEFFICIENT * capacity and dataset.encoding.dense_size:
        block, encoding = sketched(dataset)
    else:
        return None
    search = partial(copied_units, encoding=encoding, classes=classes, capacity=capacity, seed=seed)
    if (numbers := groups_with_copies(block, search) if dataset.grouped else search(block)) is None:
        return None
    kind = "groups and copied rows" if dataset.grouped else "copied rows"
    return _Units(numbers, kind, None if dataset.in_memory else block.positions)


def _parts(validation: Validation, copies: _Units, dataset: Dataset) -> bool:
    """Whether the validation predicts rows from their copies."""
    if isinstance(validation, Folds):
        cells = validation.partitions[0].cells(dataset.source.resident.block)
    elif validation.units is None:
        return True
    else:
        cells = validation.units
    assert copies.numbers is not None
    first = np.unique(copies.numbers, return_index=True)[1]
    return bool(np.mean(cells != cells[first][copies.numbers]) > NEGLIGIBLE_SHARE)


def _given(cv: Any, dataset: Dataset, ability: Ability) -> Validation:
    if is_word(cv, "loo", *CRITERIA):
        return _leaving_out(cv, dataset, ability)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise RidgekitError(
            f"cv must be 'auto', 'loo', 'gcv', 'evidence', a number of folds, "
            f"a splitter or index pairs, not {cv!r}"
        )
    if dataset.as_offered is None:
        raise RidgekitError("a splitter or index pairs need the rows in memory; give cv a number of folds")
    answers, groups = dataset.as_offered
    kept = np.ones(len(answers), dtype=bool) if dataset.kept is None else dataset.kept
    if hasattr(cv, "split"):
        y = _as_given(answers.values)
        arguments = (
            np.empty((len(kept), 0)),
            y[:, 0] if y.shape[1:] == (1,) else y,
            groups and _as_given(groups),
        )
        cv = _splits(cv, *arguments)
    return from_pairs(cv, kept, may_leave_out=ability is Ability.GROUPS)


def _splits(splitter: Any, X: Array, y: Array, groups: Array | None) -> Iterator[Any]:
    try:
        yield from splitter.split(X, y, groups)
    except ValueError as error:
        raise RidgekitError(f"{type(splitter).__name__} cannot split these rows: {error}") from error


def _automatic(dataset: Dataset, units: _Units, ability: Ability, seed: int) -> Validation:
    by_rows = dataset.is_held and ability >= Ability.ROWS and units.numbers is None
    if by_rows or (dataset.in_memory and ability is Ability.GROUPS):
        name = "leave-one-group-out" if dataset.grouped else "leave-one-out"
        return LeaveOut(
            units.numbers, name if units.kind == "groups" else f"{name}, copied rows together", True
        )
    most = units.count(dataset)
    if ability is not Ability.SAMPLE:
        return _folds(dataset, units, min(DEFAULT_FOLDS, most), ability, seed)
    # Only the resident rows have held-out predictions, so the fold is sized by them.
    folds = min(max(dataset.source.resident.count // SAMPLE_ROWS, 2 * DEFAULT_FOLDS), MOST_FOLDS, most)
    cells = FirstFold(_cells(dataset, units, folds, seed))
    # Conjugate gradients ask for the cells on every pass.
    partition = Partition.k_fold(
        Listed(cells(dataset.source.resident.block)) if dataset.in_memory else cells, 2, tested=1
    )
    return units.folds(
        dataset, partition, f"one in {folds} {'groups' if dataset.grouped else 'rows'} held out"
    )


def has_groups_at_hand(dataset: Dataset) -> bool:
    return dataset.grouped and _is_at_hand(dataset, MOST_SAMPLED)


def _is_at_hand(dataset: Dataset, most: int) -> bool:
    """In memory, or a short stream whose sample holds every row. Asking for the sample costs a pass."""
    source = dataset.source
    return dataset.in_memory or (source.count <= most and source.resident.count == source.count)


def _leaving_out(cv: str, dataset: Dataset, ability: Ability) -> Validation:
    if dataset.times is not None or (dataset.grouped and cv in CRITERIA):
        raise RidgekitError(
            f"cv={cv!r} cannot keep to groups or to time; give cv a number of folds, or 'auto'"
        )
    if ability in (Ability.FOLDS, Ability.SAMPLE) or (dataset.grouped and not dataset.in_memory):
        raise RidgekitError(
            f"cv={cv!r} has no closed form on the route that this fit needs; give cv a number of folds"
        )
    if not dataset.grouped:
        return LeaveOut(
            name={"loo": "leave-one-out", "gcv": "GCV", "evidence": "evidence, then leave-one-out"}[cv]
        )
    units = _group_units(dataset)
    assert units is not None
    if ability is Ability.GROUPS:
        return LeaveOut(units, "leave-one-group-out")
    return Folds((Partition.k_fold(Listed(units), int(units.max()) + 1),), "leave-one-group-out")


def _folds(dataset: Dataset, units: _Units, folds: int, ability: Ability, seed: int) -> Validation:
    most, what = units.count(dataset), "rows" if units.numbers is None else units.kind
    if folds > most:
        raise RidgekitError(f"{folds} folds need as many {what}, but there are {most}; use fewer folds")
    cells = _cells(dataset, units, folds, seed)
    name = f"{folds}-fold cross-validation" + (
        f", {units.kind} together" if units.numbers is not None or dataset.grouped else ""
    )
    if folds > MOST_FOLDS and dataset.in_memory and ability is Ability.GROUPS:
        return LeaveOut(cells(dataset.source.resident.block), name)
    return units.folds(dataset, Partition.k_fold(cells, folds), name)


def _cells(dataset: Dataset, units: _Units, folds: int, seed: int) -> Dealt | HashedGroups | Listed:
    if units.numbers is not None:
        return units.listed(folds, seed)
    if not dataset.in_memory:
        return (HashedGroups if dataset.grouped else Dealt)(folds, seed)
    if dataset.target.classes is not None:
        return Listed(stratified_folds(class_numbers(dataset.source.resident.block.y), folds, seed))
    return Dealt(folds, seed)


def _group_units(dataset: Dataset) -> Indices | None:
    if not has_groups_at_hand(dataset):
        return None
    units: Indices = np.unique(np.asarray(dataset.source.resident.block.group), return_inverse=True)[1]
    if not units.any():
        raise RidgekitError("all rows are in one group, so none can be held out; give at least two groups")
    # A stream's groups are hashed into folds, as partial_fit's are, but a few might all fall into one.
    return units if dataset.in_memory or units.max() < DEFAULT_FOLDS else None


def _as_given(values: Array | Labels) -> Array:
    return values.lookup(values.values, values.values[0]) if isinstance(values, Labels) else to_numpy(values)
