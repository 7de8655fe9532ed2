"""One small kernel on made-up centres, in place of all those of the default that hold training rows."""

from dataclasses import replace

import numpy as np

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.specs import Kernel, OnLogScale
from ridgekit.diagnostics.held_out_scores import Tested, only
from ridgekit.linalg.backend import Floats, is_tensor
from ridgekit.model.predictor import Member
from ridgekit.model.privacy import kernels_of, rows_held
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.learnt_kernel import cross_fitted, fitted_kernel
from ridgekit.tuning.candidates.log_target import on_log_scale
from ridgekit.tuning.routes.kernel_routes import KernelRoute, KernelSetting, kernel_route, logistic_route
from ridgekit.tuning.selection import Selection, selected
from ridgekit.tuning.training import Training
from ridgekit.validation.outer_folds import blind_sets

TOLERATED = 0.01  # of the held-out loss
# These keep the try to about a tenth of the fit's time.
CENTRES_PER_ROOT_OF_ROWS, MOST_CENTRES, MOST_OPERATIONS = 6, 500, 3e10
# The stand-in has not been seen to serve beyond half of this.
MOST_DF_PER_CENTRE = 3


def with_stand_in(training: Training, selection: Selection) -> Selection:
    """The blend is chosen again with the stand-in, and kept if its held-out loss is hardly higher."""
    suits = training.has_closed_form and training.dataset.in_memory and not is_tensor(training.block.X)
    if not suits or training.settings.scorer is not None or selection.levels_added:
        return selection
    # A few centres cannot stand for thousands of levels and terms.
    holders = [member.kernel for member in selection.predictor.members if rows_held(member)]
    if not holders or any(kernel and kernel.overlap for kernel in holders):
        return selection
    if _degrees_of_freedom(selection) > MOST_DF_PER_CENTRE * _centre_count(training.rows):
        return selection
    free = [fit for fit in selection.fits if not rows_held(fit.member)]
    dropped = [fit for fit in selection.fits if rows_held(fit.member)]
    other = selected(training, [*free, *_stand_ins(training, selection)])
    rises = _losses(training, other, selection) - (1 + TOLERATED) * _losses(training, selection, other)
    # A standard error more, as a few rows can hide a large loss.
    if (rises.mean(axis=0) + rises.std(axis=0) / len(rises) ** 0.5 > 0).any():
        return selection
    return replace(other, fits=other.fits + dropped, shares=np.pad(other.shares, [(0, len(dropped)), (0, 0)]))


def _centre_count(rows: int) -> int:
    return int(min(CENTRES_PER_ROOT_OF_ROWS * rows**0.5, MOST_CENTRES, (MOST_OPERATIONS / rows) ** 0.5))


def _degrees_of_freedom(selection: Selection) -> float:
    """Of the kernels that hold rows, by their weights. One whose solver cannot tell counts as 0."""
    kernels = [number for number, fit in enumerate(selection.fits) if rows_held(fit.member)]
    least = [np.min(selection.fits[number].path.get("df", 0.0)) for number in kernels]
    return float(np.average(np.nan_to_num(least), weights=selection.shares[kernels].sum(axis=1)))


def _stand_ins(training: Training, selection: Selection) -> list[CandidateFit]:
    """For the heaviest kernel with a learnt metric, if any. Two classes get one for each of their losses."""
    learnt = [
        (share.sum(), -fit.merit, number)
        for number, (fit, share) in enumerate(zip(selection.fits, selection.shares))
        if fit.member.kernel is not None and isinstance(fit.member.kernel.embedding, Embedding)
    ]
    if not learnt:
        return []
    member = selection.fits[max(learnt)[-1]].member
    training = replace(training, settings=replace(training.settings, private=True))
    route = kernel_route(training, count := _centre_count(training.rows), learnt=True)
    candidates = [Candidate("small kernel", [], lambda training, _: _refitted(member, training, route))]
    if member.log_scale is not None:
        candidates = list(on_log_scale(training, lambda _: candidates))
    fits = list(filter(None, [candidates[0].fit(training, ())]))
    two_classes = training.has_coded_classes and training.dataset.target.count == 1
    if two_classes and (by_likelihood := logistic_route(training, count)):
        fits.append(replace(_refitted(member, training.logistic, by_likelihood), gives_logits=True))
    return fits


def _refitted(member: Member, training: Training, route: KernelRoute) -> CandidateFit:
    basis = member.basis.member if isinstance(member.basis, OnLogScale) else member.basis
    assert isinstance(basis, Kernel)
    settings = [
        KernelSetting(basis, one.embedding, one.trend, None, one.overlap) for one in kernels_of(member)
    ]
    # The rows that each metric never saw are still the ones to judge it.
    classes = training.dataset.target.classes is not None
    blind = blind_sets(training.block, training.validation, classes, training.seed)
    return cross_fitted(training, [fitted_kernel(training, route, one) for one in settings], blind)


def _losses(training: Training, selection: Selection, rival: Selection) -> Floats:
    """As (rows that both can be trusted on, targets). Classes count together."""
    held_out = only(only(selection.held_out, selection.trusted), rival.trusted)
    tested, classes = Tested.of(held_out, training.block), training.dataset.target.classes is not None
    loss = training.logistic.loss if classes else training.loss
    losses = tested.weight[:, None] * loss.value(tested.y, tested.pick(held_out))
    return np.asarray(losses.sum(axis=1, keepdims=True) if classes else losses)
