"""Which bases are tried, and how rows are held out from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ridgekit.bases.specs import BY_NAME, RBF, Kernel, Linear, Named, Polynomial, Spline
from ridgekit.data.validation import TRAINING_ROWS
from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.linalg.backend import is_sparse
from ridgekit.tuning.candidates.kernel import kernel_entries
from ridgekit.tuning.candidates.linear import linear_entries, spline_entries
from ridgekit.tuning.candidates.polynomial import polynomial_entries
from ridgekit.tuning.candidates.rbf import rbf_entries
from ridgekit.tuning.choice import Choice, chosen
from ridgekit.tuning.holdout import Ability, choose_validation
from ridgekit.tuning.iterative import has_cheap_leave_one_out
from ridgekit.tuning.kernel_routes import CENTRES_FOR_OTHER_LOSSES, EXACT_ROWS, needs_sample
from ridgekit.tuning.routes import needs_krylov
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import CRITERIA, is_word
from ridgekit.tuning.trial import Contest, Entry
from ridgekit.tuning.untuned import has_one_group, lone_classes, untuned, without_groups

ENTRIES: dict[type[Named], Callable[[Contest, Any], list[Entry]]] = {
    Linear: linear_entries,
    Polynomial: polynomial_entries,
    Spline: spline_entries,
    RBF: rbf_entries,
    Kernel: kernel_entries,
}
FEWEST_ROWS_FOR_CURVES = 10
MOST_COLUMNS_FOR_CURVES, MOST_TARGETS_FOR_CURVES = 5000, 500


@dataclass(frozen=True)
class Comparison:
    contest: Contest
    choice: Choice
    notices: tuple[str, ...] = ()
    unknown: str | None = None  # why the error on new rows cannot be measured, if so


def compared(setup: Setup) -> Comparison:
    setup, unknown = _validated(setup)
    spec, bases = setup.spec, _bases(setup)
    contest, entries, notices = Contest(setup), list[Entry](), []
    for number, basis in enumerate(bases):
        setup.tell(f"Fitting the {basis.name} basis", 0.3 * number / len(bases))
        try:
            entries += ENTRIES[type(basis)](contest, basis)
        except TooLargeError as error:
            if not spec.automatic or not entries:
                raise
            notices.append(f"The {basis.name} basis was not tried. {error}.")
    setup.tell("Choosing", 0.97)
    return Comparison(contest, chosen(setup, entries), tuple(notices), unknown)


def _validated(setup: Setup) -> tuple[Setup, str | None]:
    """With its validation, and the reason why that cannot measure the error, if there is one."""
    bases, unknown = _bases(setup), None
    ability, capacity = _ability(setup, bases), _capacity(setup, bases)
    if is_word(setup.spec.cv, "auto") and has_one_group(setup.dataset):
        setup, unknown = replace(setup, dataset=without_groups(setup.dataset)), "all rows are in one group"
    validation = choose_validation(setup.spec.cv, setup.dataset, ability, capacity, setup.seed)
    if lone := lone_classes(setup.dataset):
        return replace(setup, spec=untuned(setup), validation=TRAINING_ROWS), lone
    return replace(setup, validation=validation), unknown


def _bases(setup: Setup) -> list[Named]:
    """Simplest first."""
    spec, dataset = setup.spec, setup.dataset
    if not spec.automatic:
        bases = sorted(spec.bases(), key=lambda basis: list(BY_NAME).index(basis.name))
        if bases != [Linear()]:
            _check_curved(setup)
        return bases
    curves = (
        setup.rows >= FEWEST_ROWS_FOR_CURVES
        and 0 < setup.columns <= MOST_COLUMNS_FOR_CURVES
        and (dataset.target.classes is not None or dataset.target.count <= MOST_TARGETS_FOR_CURVES)
        and not (dataset.encoding.inputs is None and dataset.in_memory and is_sparse(setup.block.X))
        and spec.penalty is None
        and is_word(spec.solver, "auto")
    )
    if not curves:
        return [Linear()]
    # Products of a date's trend and waves fit their own period well, and run wild after it.
    if dataset.encoding.dates and dataset.times is None:
        return [Linear(), Spline(), Kernel()]
    return [Linear(), Polynomial(), Spline(), Kernel()]


def _check_curved(setup: Setup) -> None:
    if setup.spec.is_banded:
        raise RidgekitError("Banded groups the table's own columns, so it needs basis='linear'")
    if crowded := [category.name for category in setup.dataset.encoding.categories if category.sparse]:
        raise RidgekitError(
            f"column {crowded[0]!r} has too many levels for this basis; use basis 'auto' or 'linear', "
            f"or leave it out"
        )


def _ability(setup: Setup, bases: list[Named]) -> Ability:
    spec = setup.spec
    if is_word(spec.cv, *CRITERIA) and (not setup.has_closed_form or spec.scorer is not None):
        raise RidgekitError(
            f"cv={spec.cv!r} is a formula for the squared loss alone; use 'loo' or a number of folds"
        )
    if any(isinstance(basis, Kernel) and needs_sample(setup, basis) for basis in bases):
        return Ability.SAMPLE
    if setup.has_closed_form:
        by_krylov = Linear() in bases and needs_krylov(setup.dataset, setup.budget)
        return Ability.FOLDS if by_krylov else Ability.GROUPS
    size = len(setup.dataset.encoding.owners) if bases == [Linear()] else CENTRES_FOR_OTHER_LOSSES
    wanted = has_cheap_leave_one_out(setup, size) or is_word(spec.cv, "loo")
    return Ability.ROWS if wanted and is_word(spec.solver, "auto") else Ability.FOLDS


def _capacity(setup: Setup, bases: list[Named]) -> int:
    """About the most coefficients that a basis may get."""
    return max(len(setup.dataset.encoding.owners), 0 if bases == [Linear()] else EXACT_ROWS)
