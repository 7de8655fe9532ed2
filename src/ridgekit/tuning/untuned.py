"""Tables from which nothing can be held out, and the settings that then stand in for a search."""

from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.specs import RBF, Kernel, Named, Polynomial
from ridgekit.data.dataset import Dataset
from ridgekit.data.targets import MOST_CLASSES, class_numbers
from ridgekit.linalg.backend import is_sparse, to_numpy
from ridgekit.tuning.settings import Settings, is_word
from ridgekit.tuning.training import Training
from ridgekit.tuning.validation_choice import has_groups_at_hand


def has_one_group(dataset: Dataset) -> bool:
    return has_groups_at_hand(dataset) and not np.ptp(np.asarray(dataset.source.resident.block.group))


def without_groups(dataset: Dataset) -> Dataset:
    source = dataset.source.changed(partial(replace, group=None))
    as_offered = dataset.as_offered and (dataset.as_offered[0], None)
    return replace(dataset, source=source, as_offered=as_offered, grouped=False)


def unmeasurable_classes(dataset: Dataset) -> str | None:
    """Why holding out any row would take away its whole class, if it would."""
    if (classes := dataset.target.classes) is None:
        return None
    if dataset.source.count == len(classes):
        return "each class has only one example"
    if has_groups_at_hand(dataset):
        block, homes = dataset.source.resident.block, np.zeros(len(classes), dtype=np.intp)
        labels = class_numbers(block.y)
        homes[labels] = np.asarray(block.group)
        if (homes[labels] == block.group).all():
            return "each class lies in a single group"
    return None


def untuned(training: Training) -> Settings:
    """The simplest basis asked for, and a penalty that about halves its fit."""
    settings, X = training.settings, training.block.X
    X = X if is_sparse(X) else to_numpy(X).astype(np.float64)
    variances = np.ravel(X.power(2).mean(axis=0)) if is_sparse(X) else X.var(axis=0)
    scaled = training.dataset.encoding.measured & settings.standardize
    spread = float(np.where(scaled, variances > 0, variances).sum()) or 1.0
    basis = _fixed(training.bases[0], spread**0.5, len(training.block))
    # The mean eigenvalue of the Gram matrix. A kernel's diagonal is 1.
    diagonal, rank = (1, len(training.block)) if isinstance(basis, Kernel | RBF) else (spread, min(X.shape))
    alpha = float(training.block.weights.sum()) * diagonal / rank
    return replace(
        settings,
        basis=basis,
        alpha=alpha if is_word(settings.alpha, "auto") else settings.alpha,
        cv="auto",
        scorer=None,
    )


def _fixed(basis: Named, width: float, rows: int) -> Named:
    if isinstance(basis, Polynomial) and is_word(basis.degree, "auto"):
        return Polynomial(1)
    if isinstance(basis, Kernel) and is_word(basis.shape, "auto"):
        basis = replace(basis, shape="gaussian")
    if isinstance(basis, RBF) and is_word(basis.centers, "auto"):
        basis = replace(basis, centers=min(rows, MOST_CLASSES))
    if isinstance(basis, Kernel | RBF) and is_word(basis.width, "auto", "shared"):
        return replace(basis, width=width)
    return basis
