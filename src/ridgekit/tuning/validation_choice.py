"""From the `cv` setting to a validation."""

from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.frames import Labels
from ridgekit.data.loading import MOST_SAMPLED
from ridgekit.data.targets import class_numbers
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Indices, to_numpy
from ridgekit.tuning.settings import CRITERIA, is_word
from ridgekit.validation.copies import ROWS_PER_COEFFICIENT, copied_units, groups_with_copies
from ridgekit.validation.index_pairs import from_pairs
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
SAMPLE_ROWS = 10_000


class Ability(IntEnum):
    """The most that a route can hold out at a fair price. Each includes those before it."""

    SAMPLE = auto()
    FOLDS = auto()
    ROWS = auto()
    GROUPS = auto()


def choose_validation(cv: Any, dataset: Dataset, ability: Ability, capacity: int, seed: int) -> Validation:
    """`capacity` is about the most coefficients that a model will get."""
    if is_word(cv, "auto"):
        return _automatic(dataset, ability, capacity, seed)
    if isinstance(cv, Integral) and not isinstance(cv, bool):
        if int(cv) < 2:
            raise RidgekitError(f"cv must be at least 2 folds, not {cv}")
        if dataset.times is not None:
            return forward_folds(dataset.times, int(cv), _group_units(dataset), seed)
        return _folds(dataset, _group_units(dataset), "groups", int(cv), ability, seed)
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


def _automatic(dataset: Dataset, ability: Ability, capacity: int, seed: int) -> Validation:
    if dataset.times is not None:
        return forward_folds(dataset.times, DEFAULT_FOLDS, _group_units(dataset), seed)
    count, units, kind = dataset.source.count, _group_units(dataset), "groups"
    if _is_at_hand(dataset, ROWS_PER_COEFFICIENT * capacity):
        block, classes = dataset.source.resident.block, dataset.target.classes is not None
        search = partial(
            copied_units, encoding=dataset.encoding, classes=classes, capacity=capacity, seed=seed
        )
        if not dataset.grouped:
            units, kind = search(block), "copied rows"
        elif (joined := groups_with_copies(block, search)) is not None:
            units, kind = joined, "groups and copied rows"
    if dataset.in_memory and (ability is Ability.GROUPS or (ability is Ability.ROWS and units is None)):
        if units is None:
            return LeaveOut(cautious=True)
        name = "leave-one-group-out" if dataset.grouped else "leave-one-out"
        return LeaveOut(units, name if kind == "groups" else f"{name}, copied rows together", True)
    most = count if units is None else int(units.max()) + 1
    if ability is not Ability.SAMPLE:
        return _folds(dataset, units, kind, min(DEFAULT_FOLDS, most), ability, seed)
    # Only the resident rows have held-out predictions, so the fold is sized by them.
    folds = min(max(dataset.source.resident.count // SAMPLE_ROWS, 2 * DEFAULT_FOLDS), MOST_FOLDS, most)
    cells = FirstFold(_cells(dataset, units, folds, seed))
    # Conjugate gradients ask for the cells on every pass.
    partition = Partition.k_fold(
        Listed(cells(dataset.source.resident.block)) if dataset.in_memory else cells, 2, tested=1
    )
    return Folds(
        (partition,), f"one in {folds} {'groups' if dataset.grouped else 'rows'} held out", True, units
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


def _folds(
    dataset: Dataset, units: Indices | None, kind: str, folds: int, ability: Ability, seed: int
) -> Validation:
    most, what = (dataset.source.count, "rows") if units is None else (int(units.max()) + 1, kind)
    if folds > most:
        raise RidgekitError(f"{folds} folds need as many {what}, but there are {most}; use fewer folds")
    cells = _cells(dataset, units, folds, seed)
    name = f"{folds}-fold cross-validation" + (
        f", {kind} together" if units is not None or dataset.grouped else ""
    )
    if folds > MOST_FOLDS and dataset.in_memory and ability is Ability.GROUPS:
        return LeaveOut(cells(dataset.source.resident.block), name)
    return Folds((Partition.k_fold(cells, folds),), name, True, units)


def _cells(dataset: Dataset, units: Indices | None, folds: int, seed: int) -> Dealt | HashedGroups | Listed:
    if units is not None:
        return Listed(grouped_folds(units, folds, seed))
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
