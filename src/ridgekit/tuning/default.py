"""The default model's recipe: which candidates it tries, and how it makes one model of them."""

from collections.abc import Iterator
from dataclasses import replace

from ridgekit.bases.specs import Kernel, Linear
from ridgekit.data.dataset import Dataset
from ridgekit.losses.loss import Loss
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.additive_spline import spline_if_curved
from ridgekit.tuning.candidates.boosted_trees import trees_if_affordable
from ridgekit.tuning.candidates.evidence_kernel import evidence_kernel
from ridgekit.tuning.candidates.kernel_screening import where_trees_lead
from ridgekit.tuning.candidates.learnt_kernel import learnt_kernels
from ridgekit.tuning.candidates.linear import linear
from ridgekit.tuning.candidates.log_target import is_skewed, on_log_scale
from ridgekit.tuning.candidates.polynomial_degrees import low_polynomial
from ridgekit.tuning.level_residuals import with_levels_added
from ridgekit.tuning.lighter_kernels import with_lighter_kernels
from ridgekit.tuning.monotone import directions
from ridgekit.tuning.recipe import Recipe, named_recipe
from ridgekit.tuning.repeated_rows import with_repeats
from ridgekit.tuning.routes.kernel_routes import EXACT_ROWS, LOGISTIC_ROWS
from ridgekit.tuning.safeguards import fenced, fenced_line, kept_positive
from ridgekit.tuning.selection import Selection, selected
from ridgekit.tuning.settings import Settings
from ridgekit.tuning.stand_in import with_stand_in
from ridgekit.tuning.training import Training

FEWEST_ROWS, MOST_COLUMNS, MOST_TARGETS = 10, 5000, 500
DEAR_KERNEL_ROWS = 6000


def recipe_for(settings: Settings, dataset: Dataset | None = None, loss: Loss | None = None) -> Recipe:
    """Before the rows are loaded, it is the most that may be tried."""
    if named := settings.bases():
        return named_recipe(named)
    # Kernels and trees take an offset only where the loss can absorb it into the target.
    keeps_offset = dataset and loss and dataset.target.offset and loss.offset_power is None
    if settings.penalty is not None or settings.is_iterative:
        return named_recipe([Linear()])
    if dataset is not None and (keeps_offset or dataset.is_sparse_matrix or not _suits_curves(dataset)):
        return replace(
            named_recipe([Linear()]),
            combine=lambda training, fits: fenced_line(training, selected(training, fits)),
        )
    return Recipe((Linear(), Kernel()), _candidates, _combined, may_skip=True)


def _suits_curves(dataset: Dataset) -> bool:
    encoding, target = dataset.encoding, dataset.target
    return (
        dataset.source.count >= FEWEST_ROWS
        and encoding.dense_size <= MOST_COLUMNS
        and (target.classes is not None or target.count <= MOST_TARGETS)
    )


def _candidates(training: Training) -> Iterator[Candidate]:
    """Simplest first: a blend has to beat the first clearly, and drops the last ones first."""
    yield linear(training)
    additive, trees = spline_if_curved(training, most_features=400), trees_if_affordable(training)
    # Polynomials and kernels cannot be held to a direction.
    if directions(training).any():
        yield from [additive, trees]
        return
    # Products of a date's trend and waves fit their own period well, and run wild after it.
    if not training.dataset.encoding.dates or training.dataset.times is not None:
        yield low_polynomial(training, highest_degree=5, most_terms=260)
    yield from [additive, evidence_kernel(training, shared=True), evidence_kernel(training, shared=False)]
    if training.settings.effort == "quick" and trees.routes:
        yield trees
    # Of trees and learnt kernels the cheaper go first, so that the others can give up early.
    elif training.rows > DEAR_KERNEL_ROWS:
        *smooth, rough = _learnt(training)
        yield from [trees, *smooth] if training.rows > LOGISTIC_ROWS else [*smooth, trees]
        yield where_trees_lead(rough)
    else:
        yield from [*_learnt(training), trees]


def _learnt(training: Training) -> Iterator[Candidate]:
    """A smooth and a rough kernel err in different places, and more so if fitted on different scales."""
    if is_skewed(training):
        yield from on_log_scale(training, lambda logged: [linear(logged), *_kernels(logged, "matern52")])
        yield from _kernels(training, "laplace")
    else:
        yield from _kernels(training, "matern52", "laplace")


def _kernels(training: Training, *shapes: str) -> list[Candidate]:
    # The likelihood's route stays exact on more rows than the squared loss's does.
    logistic = shapes if training.rows > EXACT_ROWS else ["matern52"]
    return learnt_kernels(training, list(shapes), may_stay_small=True, logistic=logistic)


def _combined(training: Training, fits: list[CandidateFit]) -> Selection:
    selection = selected(training, fits)
    if len(fits) > 1:
        selection = with_stand_in(training, with_levels_added(training, selection))
        selection = fenced(training, with_lighter_kernels(training, selection), fits[0])
    else:
        selection = fenced_line(training, selection)
    return with_repeats(training, kept_positive(training, selection))
