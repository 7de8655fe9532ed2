"""What the tuning found, kept for attributes, the summary and the report."""

from dataclasses import dataclass

from ridgekit.bases.specs import Basis
from ridgekit.linalg.backend import Array, Floats, Indices
from ridgekit.model.added_variance import Drift
from ridgekit.model.deferred import Deferred
from ridgekit.model.held_out_summary import HeldOutRows, HeldOutSummary


@dataclass(frozen=True)
class CandidateSummary:
    """The best setting of one basis."""

    basis: Basis
    alpha: float
    error: float  # measured as the model's own `errors` are
    share: float  # its weight in the model


@dataclass(frozen=True)
class TuningRecord:
    basis: Basis
    rows: int
    validation: str
    loss: str
    errors: Floats  # expected on new rows, for each target; NaN where nothing could be held out
    baseline_errors: Floats  # the same for a model that ignores the features
    candidates: tuple[CandidateSummary, ...]
    results: Deferred[dict[str, Array]]  # a row for each setting tried
    path: dict[str, Array]  # the leading member at each α tried
    notices: tuple[str, ...]
    alpha_per_target: bool
    predictions: Floats | None = None  # held out, for each row that was offered
    score: float | None = None  # by the user's scorer
    levels_added: bool = False  # whether the blend's residuals were fitted by the categories with many levels
    last_value_errors: Floats | None = None  # with `time=`: of repeating the last known value
    later_predictions: Deferred[Floats | None] | None = (
        None  # in place of `predictions`, where those are large
    )


@dataclass(frozen=True)
class LeadingColumn:
    """One of the most relevant input columns."""

    place: int  # in the encoding's `used`
    alone: float  # the share of the target's variation that it explains by itself
    grid: Floats  # values that span it: numbers, seconds, or places among a category's levels


@dataclass(frozen=True)
class Diagnostics:
    relevance: Floats  # for each column used: its share of the variation in the predictions
    features: tuple[LeadingColumn, ...]
    typical: Floats  # an encoded row of medians and commonest levels
    checks: HeldOutSummary
    worst_rows: Indices  # counted from 0 among the rows offered
    sample: HeldOutRows | None = None


@dataclass(frozen=True)
class Backtest:
    """How a fit to the earlier rows did on the latest ones."""

    column: str
    errors: Floats
    baseline_errors: Floats
    drift: Drift | None
