"""Any candidate, fitted to the logarithm of a skewed target and judged on the target's own scale."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.specs import OnLogScale
from ridgekit.data.sources.source import Block
from ridgekit.diagnostics.held_out_scores import Tested, only
from ridgekit.linalg.backend import Floats, like, namespace, to_numpy
from ridgekit.model.log_scale import LogScale
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.search import rescored, with_path_moved
from ridgekit.tuning.training import Training

Candidates = Callable[[Training], Iterable[Candidate]]

SKEWED = 1.0


def is_skewed(training: Training) -> bool:
    """Whether every target has no negative value and a long upper tail."""
    if (
        training.dataset.target.classes is not None
        or training.dataset.target.offset
        or not training.has_closed_form
    ):
        return False
    y = to_numpy(training.block.y).astype(np.float64)
    # The rows at hand rule out most targets, without a pass over a stream.
    if (y < 0).any() or not training.null_errors.all():
        return False
    skewness = (((y - y.mean(axis=0)) / y.std(axis=0).clip(1e-300)) ** 3).mean(axis=0)
    return bool(skewness.min() > SKEWED and (training.dataset.target_range.low >= 0).all())


def on_log_scale(training: Training, candidates: Candidates) -> Iterator[Candidate]:
    y, bounds = to_numpy(training.block.y).astype(np.float64), training.dataset.target_range
    # Zeros, and values very near zero, would be the outliers of a plain logarithm.
    shift = np.maximum(np.nanquantile(np.where(y > 0, y, np.nan), 0.2, axis=0) - bounds.low, 0)
    dataset = replace(training.dataset, source=training.dataset.source.changed(partial(_logged, shift)))
    logged = training.on(dataset, settings=replace(training.settings, scorer=None), target_scales=None)
    scale = LogScale(shift, np.ones(len(shift)), np.log(bounds.high + shift))
    # Candidates that share a search know it by its training.
    by_validation: dict[int, Training] = {}

    def fit(candidate: Candidate, training: Training, _: Sequence[CandidateFit]) -> CandidateFit | None:
        own = by_validation.setdefault(
            id(training.validation), replace(logged, validation=training.validation)
        )
        found = candidate.fit(own, ())
        return found and _restored(training, found, scale)

    for candidate in candidates(logged):
        yield Candidate(f"log {candidate.name}", candidate.routes, partial(fit, candidate))


def _logged(shift: Floats, block: Block) -> Block:
    return replace(block, y=namespace(block.y).log(block.y + like(shift, block.y)))


def _restored(training: Training, fit: CandidateFit, scale: LogScale) -> CandidateFit:
    # The cap is the largest target, so it must not help to predict that one.
    logs = np.log(to_numpy(training.block.y) + scale.shift)
    runner_up = np.partition(logs, -2, axis=0)[-2]
    held_out = np.where(logs > runner_up, np.minimum(fit.held_out, runner_up), fit.held_out)
    tested = Tested.of(only(held_out, fit.trusted), training.block)
    medians = tested.mean(scale.restored(tested.pick(held_out)))
    scale = replace(scale, factor=tested.mean(tested.y) / np.where(medians > 0, medians, np.inf))
    member = replace(fit.member, basis=OnLogScale(fit.member.basis), log_scale=scale)
    moved = replace(fit, member=member, held_out=scale.restored(held_out))
    return with_path_moved(fit, rescored(training, moved))
