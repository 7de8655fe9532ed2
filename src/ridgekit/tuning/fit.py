"""The whole fit: validation, each basis's best setting, the blend."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ridgekit.bases.maps import leading_columns
from ridgekit.bases.specs import BY_NAME, RBF, Kernel, Linear, Named, Polynomial, Spline
from ridgekit.data.dataset import Dataset
from ridgekit.data.loading import Loading, load_dataset
from ridgekit.data.rows import Inputs
from ridgekit.data.stream import SurpriseError
from ridgekit.data.targets import Task
from ridgekit.data.validation import LeaveOut
from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.linalg.backend import Floats, free_device_bytes, is_sparse, on_gpu, to_numpy
from ridgekit.linalg.memory import SHARE_OF_FREE, Budget
from ridgekit.linalg.threads import using_threads
from ridgekit.losses.regression import Poisson, Squared
from ridgekit.model.model import Model
from ridgekit.model.predictor import Fence, Predictor
from ridgekit.tuning.blend import combine
from ridgekit.tuning.candidates.kernel import kernel_entries
from ridgekit.tuning.candidates.linear import linear_entries, spline_entries
from ridgekit.tuning.candidates.polynomial import polynomial_entries
from ridgekit.tuning.candidates.rbf import rbf_entries
from ridgekit.tuning.holdout import CRITERIA, Ability, choose_validation
from ridgekit.tuning.iterative import has_cheap_leave_one_out
from ridgekit.tuning.judging import Tested
from ridgekit.tuning.kernel_routes import CENTRES_FOR_OTHER_LOSSES, needs_sample
from ridgekit.tuning.losses import chosen_loss, lacks_scale, noise_deviation, with_scale
from ridgekit.tuning.result import Choice, assembled
from ridgekit.tuning.routes import needs_krylov
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import Spec, is_word
from ridgekit.tuning.trial import Contest, Entry

ENTRIES: dict[type[Named], Callable[[Contest, Any], list[Entry]]] = {
    Linear: linear_entries,
    Polynomial: polynomial_entries,
    Spline: spline_entries,
    RBF: rbf_entries,
    Kernel: kernel_entries,
}
FEWEST_ROWS_FOR_CURVES = 10
MOST_COLUMNS_FOR_CURVES, MOST_TARGETS_FOR_CURVES = 5000, 500
# The share of a column's range by which the default follows its curves past the training rows.
FENCE_MARGIN = 0.1
MOST_SCALE_ROUNDS, SCALE_SETTLED = 4, 0.75


def fit(spec: Spec, inputs: Inputs, task: Task | None) -> Model:
    """With no task given, the target decides."""
    loading = Loading(task, Budget.parse(spec.memory), spec.class_weight, spec.device, spec.seed())
    with using_threads(spec.threads()):
        try:
            return fit_dataset(spec, load_dataset(inputs, loading), loading.seed)
        except SurpriseError:
            return fit_dataset(
                spec, load_dataset(inputs, replace(loading, may_assume_complete=False)), loading.seed
            )


def fit_dataset(spec: Spec, dataset: Dataset, seed: int) -> Model:
    setup = Setup(spec, dataset, LeaveOut(), chosen_loss(spec.loss, dataset), _budget(spec, dataset), seed)
    if not lacks_scale(setup.loss):
        return assembled(*_compared(setup))
    # The noise's scale comes from the held-out residuals of least squares, which outliers inflate, and then from
    # those of the loss itself for as long as it keeps falling.
    pilot = replace(spec, alpha="auto", scorer=None, penalty=None, solver="auto", cv="auto")
    deviation = _deviation(setup, _compared(replace(setup, spec=pilot, loss=Squared()))[1])
    for _ in range(MOST_SCALE_ROUNDS):
        found = _compared(replace(setup, loss=with_scale(setup.loss, deviation, setup.rows, setup.columns)))
        previous, deviation = deviation, _deviation(setup, found[1])
        if (deviation > SCALE_SETTLED * previous).all():
            break
    return assembled(*found)


def _deviation(setup: Setup, choice: Choice) -> Floats:
    tested = Tested.of(choice.held_out, setup.block)
    return noise_deviation(tested.y - tested.pick(choice.held_out), tested.y)


def _compared(setup: Setup) -> tuple[Contest, Choice, tuple[str, ...]]:
    spec, dataset = setup.spec, setup.dataset
    bases = _bases(setup)
    setup = replace(setup, validation=choose_validation(spec.cv, dataset, _ability(setup, bases), setup.seed))
    contest, entries, notices = Contest(setup), list[Entry](), []
    for number, basis in enumerate(bases):
        setup.tell(f"Fitting the {basis.name} basis", 0.3 * number / len(bases))
        try:
            entries += ENTRIES[type(basis)](contest, basis)
        except TooLargeError as error:
            if not spec.automatic or not entries:
                raise
            notices.append(f"The {basis.name} basis was not tried: {error}.")
    setup.tell("Choosing", 0.97)
    return contest, _chosen(setup, entries), tuple(notices)


def _budget(spec: Spec, dataset: Dataset) -> Budget:
    if spec.memory is None and dataset.in_memory and on_gpu(X := dataset.source.resident.block.X):
        return Budget(int(SHARE_OF_FREE * free_device_bytes(X)))
    return Budget.parse(spec.memory)


def _bases(setup: Setup) -> list[Named]:
    """Simplest first."""
    spec, encoding = setup.spec, setup.dataset.encoding
    if not spec.automatic:
        return sorted(spec.bases(), key=lambda basis: list(BY_NAME).index(basis.name))
    sparse_input = encoding.inputs is None and setup.dataset.in_memory and is_sparse(setup.block.X)
    curves = (
        setup.rows >= FEWEST_ROWS_FOR_CURVES
        and 0 < setup.columns <= MOST_COLUMNS_FOR_CURVES
        and (
            setup.dataset.target.classes is not None or setup.dataset.target.count <= MOST_TARGETS_FOR_CURVES
        )
        and not sparse_input
        and spec.penalty is None
        and is_word(spec.solver, "auto")
    )
    return [Linear(), Polynomial(), Spline(), Kernel()] if curves else [Linear()]


def _ability(setup: Setup, bases: list[Named]) -> Ability:
    spec, closed_form = setup.spec, setup.has_closed_form
    if is_word(spec.cv, *CRITERIA) and (not closed_form or spec.scorer is not None):
        raise RidgekitError(
            f"cv={spec.cv!r} is a formula for the squared loss alone; use 'loo' or a number of folds"
        )
    if any(isinstance(basis, Kernel) and needs_sample(setup, basis) for basis in bases):
        return Ability.SAMPLE
    if closed_form:
        return (
            Ability.FOLDS
            if Linear() in bases and needs_krylov(setup.dataset, setup.budget)
            else Ability.GROUPS
        )
    size = len(setup.dataset.encoding.owners) if bases == [Linear()] else CENTRES_FOR_OTHER_LOSSES
    wanted = has_cheap_leave_one_out(setup, size) or is_word(spec.cv, "loo")
    return Ability.ROWS if wanted and is_word(spec.solver, "auto") else Ability.FOLDS


def _chosen(setup: Setup, entries: list[Entry]) -> Choice:
    logarithmic = isinstance(setup.loss, Poisson)
    if len(entries) == 1:
        return Choice.of_one(setup, entries[0])
    masks = [entry.trusted for entry in entries if entry.trusted is not None]
    trusted = np.all(masks, axis=0) if masks else None
    shares, held_out = combine(setup, entries, trusted)
    used = np.flatnonzero(shares.any(axis=1))
    fence = _fence(setup, entries[0], held_out) if setup.spec.automatic and used.any() else None
    members = tuple(entries[number].member for number in used)
    return Choice(
        Predictor(members, shares[used] if len(used) > 1 else None, fence, logarithmic),
        entries,
        shares,
        held_out,
        trusted,
    )


def _fence(setup: Setup, linear: Entry, held_out: Floats) -> Fence:
    X = to_numpy(setup.block.X[:, : setup.columns])
    low, high = (
        leading_columns(end.reshape(1, -1), setup.columns)[0].astype(np.float64)
        for end in (X.min(axis=0), X.max(axis=0))
    )
    margin, tested = FENCE_MARGIN * (high - low), Tested.of(held_out, setup.block)
    doubt = np.sqrt(tested.mean(tested.pick(held_out - linear.held_out) ** 2))
    return Fence(low - margin, high + margin, linear.member.solution.coef[: setup.columns], doubt)
