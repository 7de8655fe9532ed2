"""What to try and how to combine it, and the recipe for bases that the user named."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.bases.specs import BY_NAME, RBF, Kernel, Linear, Named, Polynomial, Spline, Trees
from ridgekit.errors import RidgekitError, listed
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.additive_spline import spline
from ridgekit.tuning.candidates.boosted_trees import trees
from ridgekit.tuning.candidates.given_kernel import kernel
from ridgekit.tuning.candidates.linear import linear
from ridgekit.tuning.candidates.polynomial_degrees import polynomial
from ridgekit.tuning.candidates.rbf import rbf
from ridgekit.tuning.monotone import directions
from ridgekit.tuning.selection import Selection, selected
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training

CANDIDATES: dict[type[Named], Callable[[Training, Any], Candidate]] = {
    Linear: lambda training, _: linear(training),
    Polynomial: polynomial,
    Spline: spline,
    RBF: rbf,
    Kernel: kernel,
    Trees: lambda training, _: trees(training),
}


@dataclass(frozen=True)
class Recipe:
    bases: tuple[Named, ...]  # from its simplest to its largest, which decides how much memory the rows need
    candidates: Callable[[Training], Iterable[Candidate]]
    combine: Callable[[Training, list[CandidateFit]], Selection]
    may_skip: bool = False  # whether it goes on without a candidate that is too large


def named_recipe(bases: Sequence[Named]) -> Recipe:
    ordered = tuple(sorted(bases, key=lambda basis: list(BY_NAME).index(basis.name)))
    return Recipe(ordered, partial(_candidates, ordered), _combined)


def _candidates(bases: Sequence[Named], training: Training) -> Iterator[Candidate]:
    directions(training)  # refuses what cannot keep to them
    if not training.is_linear:
        _check_curved(training)
    return (CANDIDATES[type(basis)](training, basis) for basis in bases)


def _check_curved(training: Training) -> None:
    if training.settings.is_banded:
        raise RidgekitError("Banded groups the table's own columns, so it needs basis='linear'")
    crowded = [one.name for one in training.dataset.encoding.categories if one.sparse and not one.pooled]
    if crowded and not all(map(_sees_sparse_columns, training.bases)):
        raise RidgekitError(
            f"column {crowded[0]!r} has too many levels for this basis; use basis 'auto', 'linear', 'kernel' "
            f"or 'trees', or leave it out"
        )


def _combined(training: Training, fits: list[CandidateFit]) -> Selection:
    selection, encoding = selected(training, fits), training.dataset.encoding
    if not training.has_many_levels or any(map(_sees_sparse_columns, training.bases)):
        return selection
    names = [encoding.used[place] for place in np.unique(encoding.owners[encoding.dense_size :])]
    notice = (
        f"This basis does not read the text in {listed(names)}; 'auto', 'linear', 'kernel' and 'trees' do."
    )
    return replace(selection, notices=(notice,))


def _sees_sparse_columns(basis: Named) -> bool:
    return isinstance(basis, Linear | Trees) or (
        isinstance(basis, Kernel) and is_word(basis.width, "auto") and not basis.is_own
    )
