"""Folds for what is trained on the target by more than a formula: a kernel's widths, or trees."""

import numpy as np

from ridgekit.data.hashing import scramble
from ridgekit.data.sources.source import Block
from ridgekit.data.targets import class_numbers
from ridgekit.linalg.backend import Indices, Mask, to_numpy
from ridgekit.validation.splits import Dealt, Folds, Listed, Partition, Validation

# Up to this many rows, three searches are each blind to a third. Beyond, one is blind to a share.
CROSS_FIT_ROWS, CROSS_FITS = 3000, 3
BLIND_SHARE = 0.2
FOLDS = 5


def row_units(block: Block, validation: Validation) -> Indices | None:
    """Equal numbers for rows that must not predict each other."""
    if not isinstance(validation, Folds):
        return validation.units
    if block.group is not None:
        units: Indices = np.unique(block.group, return_inverse=True)[1]
        return units
    if validation.units is not None or validation.shuffled or len(validation.partitions[0].tested_by) < 4:
        return validation.units
    # Splits that were given, or that follow time, may be keeping apart rows that belong together.
    return validation.partitions[0].cells(block)


def as_folds(validation: Validation, block: Block, classes: bool, seed: int) -> Folds:
    """For a fit that has to be repeated for each split. The same rows are tested, and kept together."""
    if isinstance(validation, Folds):
        return validation
    labels = _dealt(block, validation.units, classes, FOLDS, seed)
    folds = Partition.k_fold(Listed(labels), int(labels.max()) + 1)
    return Folds((folds,), f"{len(folds.train)}-fold cross-validation", True, validation.units)


def blind_sets(
    block: Block, validation: Validation, classes: bool, seed: int, may_cross_fit: bool = True
) -> list[Mask]:
    """Rows that a search for widths is not shown. Only their held-out errors are free of its optimism."""
    count = len(block)
    cross_fit = may_cross_fit and count <= CROSS_FIT_ROWS
    share = min(max(BLIND_SHARE, CROSS_FIT_ROWS / CROSS_FITS / count), 1 / CROSS_FITS)
    if isinstance(validation, Folds):
        partition = validation.partitions[0]
        splits, tested_by = len(partition.train), partition.tested_by[partition.cells(block)]
        if cross_fit and partition.complementary and splits > 1:
            return [(tested_by >= 0) & (tested_by % CROSS_FITS == k) for k in range(min(splits, CROSS_FITS))]
        # The last splits, so that in time the search sees only the past.
        return [tested_by >= max(splits - max(round(share * len(partition.tested_by)), 1), 0)]
    parts = CROSS_FITS if cross_fit else round(1 / share)
    labels = _dealt(block, validation.units, classes, parts, seed)
    return [blind for k in range(parts if cross_fit else 1) if (blind := labels == k).any()]


def _dealt(block: Block, units: Indices | None, classes: bool, parts: int, seed: int) -> Indices:
    if units is not None:
        return np.argsort(scramble(np.arange(units.max() + 1), seed))[units] % parts
    # Dealing in the order of the target gives each part its share of every class, and of the large values.
    # It is rounded, so that its units cannot change that order.
    y = to_numpy(block.y).astype(np.float64)
    key = class_numbers(y) if classes else np.round(4096 * (y[:, 0] - y[:, 0].mean()) / (y[:, 0].std() or 1))
    labels = np.empty(len(y), dtype=np.intp)
    labels[np.argsort(key, kind="stable")] = Dealt(parts, seed).of(np.arange(len(y)))
    return labels
