"""The default model's recipe: which candidates it tries, and how it makes one model of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ridgekit.bases.specs import Kernel, Linear
from ridgekit.data.dataset import Dataset
from ridgekit.diagnostics.edge_slopes import fitted_fence
from ridgekit.diagnostics.held_out_scores import only
from ridgekit.diagnostics.sparse_edges import sparse_fence
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.additive_spline import spline_if_curved
from ridgekit.tuning.candidates.learnt_kernel import learnt_kernels
from ridgekit.tuning.candidates.linear import linear, on_residuals
from ridgekit.tuning.candidates.polynomial_degrees import low_polynomial
from ridgekit.tuning.recipe import Recipe, named_recipe
from ridgekit.tuning.selection import Selection, blended, selected
from ridgekit.tuning.settings import Settings, is_word
from ridgekit.tuning.training import Training

FEWEST_ROWS, MOST_COLUMNS, MOST_TARGETS = 10, 5000, 500


def recipe_for(settings: Settings, dataset: Dataset | None = None) -> Recipe:
    """Before the rows are loaded, it is the most that may be tried."""
    if not is_word(settings.basis, "auto"):
        return named_recipe(settings.bases())
    if settings.penalty is not None or settings.is_iterative:
        return named_recipe([Linear()])
    if dataset is not None and dataset.is_sparse_matrix:
        return replace(named_recipe([Linear()]), combine=_fenced_line)
    if dataset is not None and not _suits_curves(dataset):
        return named_recipe([Linear()])
    return Recipe((Linear(), Kernel()), _candidates, _combined, may_skip=True)


def _suits_curves(dataset: Dataset) -> bool:
    encoding, target = dataset.encoding, dataset.target
    return (
        dataset.source.count >= FEWEST_ROWS
        and 0 < encoding.dense_size <= MOST_COLUMNS
        and (target.classes is not None or target.count <= MOST_TARGETS)
    )


def _candidates(training: Training) -> Iterator[Candidate]:
    """Simplest first: a blend has to beat the first clearly, and drops the last ones first."""
    yield linear(training)
    # Products of a date's trend and waves fit their own period well, and run wild after it.
    if not training.dataset.encoding.dates or training.dataset.times is not None:
        yield low_polynomial(training, highest_degree=5, most_terms=260)
    yield spline_if_curved(training, most_features=400)
    # A smooth and a rough kernel err in different places, so they blend well.
    yield from learnt_kernels(training, ["matern52", "laplace"], may_stay_small=True)


def _combined(training: Training, fits: list[CandidateFit]) -> Selection:
    (straight, *curved), selection = fits, selected(training, fits)
    if not curved:
        return selection
    dataset = training.dataset
    if (
        training.has_many_levels
        and training.settings.blend
        and training.has_closed_form
        and dataset.in_memory
    ):
        selection = _better(training, selection, _curves_then_levels(training, straight, curved))
    # Curves cannot be trusted far from the training rows, and nor can a slope that only a few rows decided.
    slopes = straight.member.solution.coef[: training.columns.count]
    fence = fitted_fence(training.scoring, selection.predictor, slopes, selection.held_out)
    if not selection.shares[1:].any() and (fence.straight == np.tile(slopes, (2, 1))).all():
        return selection
    return replace(selection, predictor=replace(selection.predictor, fence=fence))


def _fenced_line(training: Training, fits: list[CandidateFit]) -> Selection:
    line = selected(training, fits)
    if training.some_rows is not None:
        return line
    fence = sparse_fence(training.scoring, line.predictor, line.held_out)
    return replace(line, predictor=replace(line.predictor, fence=fence))


def _curves_then_levels(training: Training, straight: CandidateFit, curved: list[CandidateFit]) -> Selection:
    """The curved bases do not see categories with many levels. A linear fit to their residuals does."""
    curves = blended(training, curved)
    levels = on_residuals(training, curves.predictor, curves.held_out)
    return curves.plus(replace(straight, member=levels.member), levels.held_out)


def _better(training: Training, *options: Selection) -> Selection:
    def merit(option: Selection) -> float:
        return float(training.merit(training.scoring.mean_losses(only(option.held_out, option.trusted))))

    return min(options, key=merit)
