"""The chosen kernels, made cheaper to predict with."""

from dataclasses import astuple, replace

import numpy as np

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.kernel_features import KernelMap, KernelStack
from ridgekit.bases.overlap import Overlap
from ridgekit.linalg.backend import add_to_diagonal, cholesky, solve_upper
from ridgekit.model.predictor import Member
from ridgekit.tuning.selection import Selection
from ridgekit.tuning.training import Training

# The penalty with which one kernel follows a stack, as a share of the stack's own.
FOLLOWING = 0.03
# What float32 values may add to a prediction, as a share of the scores' deviation.
ROUNDING, FEWEST_CENTRES = 1e-5, 1000


def with_lighter_kernels(training: Training, selection: Selection) -> Selection:
    lighter = {id(member): _rounded(_merged(training, member)) for member in selection.predictor.members}
    fits = [replace(fit, member=lighter.get(id(fit.member), fit.member)) for fit in selection.fits]
    return replace(selection, fits=fits, predictor=replace(selection.predictor, members=(*lighter.values(),)))


def _merged(training: Training, member: Member) -> Member:
    """One kernel of the mean metric, fitted to the predictions of a stack on the same centres."""
    stack = member.features
    if not isinstance(stack, KernelStack) or stack.kernels[0].centre_count != training.rows:
        return member
    alpha = float(member.alpha.min() / training.block.weights.mean())
    kernel = _mean_kernel(training, stack.kernels, alpha)
    scores = stack.times(kernel.centres, member.solution.coef)
    gram = kernel.gram(kernel.centres)
    root = cholesky(add_to_diagonal(gram, max(FOLLOWING * alpha, 1e-9 * gram.diagonal().max())))
    coef = kernel.with_trend(solve_upper(root, solve_upper(root, scores, transposed=True)))
    return replace(member, features=kernel, solution=replace(member.solution, coef=coef))


def _mean_kernel(training: Training, kernels: tuple[KernelMap, ...], alpha: float) -> KernelMap:
    """Its squared distances and its trend's products are the means of theirs."""
    embedding = Embedding.mean_of([one.embedding for one in kernels if isinstance(one.embedding, Embedding)])
    trends, overlaps = (
        [one.trend for one in kernels if one.trend],
        [one.overlap for one in kernels if one.overlap],
    )
    return replace(
        kernels[0],
        embedding=embedding.principal(training.columns.sample, alpha),
        trend=replace(trends[0], factor=np.mean([one.factor**2 for one in trends], axis=0) ** 0.5),
        overlap=Overlap(*(np.mean(field, axis=0) for field in zip(*map(astuple, overlaps))))
        if overlaps
        else None,
    )


def _rounded(member: Member) -> Member:
    kernel, coef = member.features, member.solution.coef
    if not isinstance(kernel, KernelMap) or kernel.centre_count < FEWEST_CENTRES:
        return member
    deviation = kernel.times(kernel.centres[:: kernel.centre_count // 50], coef).std(axis=0)
    rounding = np.finfo(np.float32).epsneg * np.linalg.norm(coef[: kernel.centre_count], axis=0)
    return replace(member, features=replace(kernel, rounded=bool((rounding <= ROUNDING * deviation).all())))
