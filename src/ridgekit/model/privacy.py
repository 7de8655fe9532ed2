"""A file and a report hold what prediction needs, and summaries over many rows."""

from dataclasses import replace

from ridgekit.bases.kernel_features import KernelMap
from ridgekit.bases.similarities import SimilarityMap
from ridgekit.bases.specs import RBF, Basis
from ridgekit.model.deferred import known
from ridgekit.model.model import Model
from ridgekit.model.predictor import Member
from ridgekit.model.tuning_record import CandidateSummary


def without_rows(model: Model) -> Model:
    """The model without what it knows of single training rows, except a kernel's centres."""
    candidates = tuple(map(_without_centres, model.record.candidates))
    return replace(
        model,
        intervals=model.intervals and known(model.intervals.value.thinned()),
        record=replace(model.record, predictions=None, candidates=candidates),
        diagnostics=known(replace(model.diagnostics.value, sample=None)),
        parts=tuple(map(without_rows, model.parts)),
    )


def centres_held(model: Model) -> int:
    """The most centres that any part has which are training rows, or means of possibly few."""
    repeats = [fit.predictor.repeats.centres.shape[0] for fit in model.fits if fit.predictor.repeats]
    return max([*map(rows_held, model.predictor.members), *repeats])


def rows_held(member: Member) -> int:
    if isinstance(member.features, SimilarityMap):
        return member.features.size
    return max(
        (kernel.centre_count for kernel in kernels_of(member) if not kernel.made_up),
        default=0,
    )


def kernels_of(member: Member) -> tuple[KernelMap, ...]:
    features = member.features
    return (features,) if isinstance(features, KernelMap) else getattr(features, "kernels", ())


def _without_centres(candidate: CandidateSummary) -> CandidateSummary:
    basis: Basis = candidate.basis
    if isinstance(basis, RBF) and basis.has_given_centers:
        basis = replace(basis, centers=len(basis.centers))
    return replace(candidate, basis=basis)
