"""A file and a report hold what prediction needs, and summaries over many rows."""

from dataclasses import replace

from ridgekit.bases.kernel_features import KernelMap
from ridgekit.bases.similarities import SimilarityMap
from ridgekit.bases.specs import RBF, Basis
from ridgekit.model.deferred import known
from ridgekit.model.model import Model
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
    """The most centres that a member has. They are training rows, or means of possibly few."""
    kernels = (one.kernel or one.features for one in model.predictor.members)
    return max(one.centres.shape[0] if isinstance(one, KernelMap | SimilarityMap) else 0 for one in kernels)


def _without_centres(candidate: CandidateSummary) -> CandidateSummary:
    basis: Basis = candidate.basis
    if isinstance(basis, RBF) and basis.has_given_centers:
        basis = replace(basis, centers=len(basis.centers))
    return replace(candidate, basis=basis)
