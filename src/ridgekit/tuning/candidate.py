"""A candidate is a kind of model to try. It is planned before anything is fitted, and gives one result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ridgekit.bases.specs import Basis
from ridgekit.linalg.backend import Array, Floats, Mask
from ridgekit.model.predictor import Member
from ridgekit.tuning.routes.feature_routes import Route
from ridgekit.tuning.training import Training

PathTable = dict[str, Array]
"""Columns such as `alpha` and `error`, with a row for each α tried."""
HELD_OUT_ERRORS = ("error", "errors", "error_std")


@dataclass(frozen=True)
class CandidateFit:
    """A candidate's best setting, fitted to all rows."""

    member: Member
    held_out: Floats  # scores, as (partitions, rows, targets), with NaN where a row was not tested
    errors: Floats  # the mean held-out loss of each target
    merit: float  # what fits are compared by; lower is better
    path: PathTable
    tried: tuple[tuple[Basis, PathTable], ...]  # every setting, for `cv_results_`
    trusted: Mask | None = None  # the rows whose held-out scores are honest, if not all
    gives_logits: bool = False  # whether its scores are log odds, whatever the loss of the fit as a whole

    def with_errors_times(self, factor: float, columns: Sequence[str] = HELD_OUT_ERRORS) -> "CandidateFit":
        def scaled(path: PathTable) -> PathTable:
            return path | {name: factor * path[name] for name in columns if name in path}

        tried = tuple((basis, scaled(path)) for basis, path in self.tried)
        return replace(self, errors=factor * self.errors, path=scaled(self.path), tried=tried)


@dataclass(frozen=True)
class Candidate:
    name: str
    routes: Sequence[Route]  # of its settings; none if it has nothing to try on this table
    # Takes the fits of the simpler candidates too, and gives None if it finds nothing to fit.
    fit: Callable[[Training, Sequence[CandidateFit]], CandidateFit | None]

    @classmethod
    def absent(cls, name: str) -> "Candidate":
        return cls(name, [], lambda training, simpler: None)
