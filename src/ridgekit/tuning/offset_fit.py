"""Fitting beside an offset. Held-out scores always include it.

Solvers that iterate add it to the scores. The others get rows that have absorbed it, if the loss allows.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.bases.specs import RBF, Linear, Polynomial, Spline
from ridgekit.data.dataset import Dataset
from ridgekit.data.sources.source import Block
from ridgekit.diagnostics.held_out_scores import Scoring, Tested
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, to_numpy
from ridgekit.linalg.memory import block_rows
from ridgekit.losses.absorbing import absorbed
from ridgekit.losses.links import Link
from ridgekit.losses.loss import Loss
from ridgekit.tuning.candidate import HELD_OUT_ERRORS, CandidateFit
from ridgekit.tuning.selection import Selection
from ridgekit.tuning.settings import Settings
from ridgekit.tuning.training import Training

ADDING_BASES = (Linear, Polynomial, Spline, RBF)
"""Those whose solvers add an offset to the scores, for any loss but the squared."""
# exp of more than this overflows once it is squared.
LARGEST_LOG = 300


def check_offset(settings: Settings, dataset: Dataset, loss: Loss) -> None:
    """Refuses what an offset cannot go with."""
    if (offset := dataset.target.offset) is None:
        return
    if dataset.target.classes is not None and (not loss.gives_logits or loss.couples_targets):
        raise RidgekitError(
            "a classifier's offset is in log odds, so it needs loss='logistic' and two classes"
        )
    if offset.is_exposure and loss.link is not Link.LOG:
        raise RidgekitError("an exposure multiplies the mean, so it needs a log link, as in loss='poisson'")
    offsets = dataset.source.resident.block.offset
    if loss.link is Link.LOG and (largest := float(abs(offsets).max())) > LARGEST_LOG:  # type: ignore[arg-type]
        raise RidgekitError(f"the offset reaches {largest:g}, but it is a logarithm; give it as an exposure")
    if loss.offset_power is None and not all(isinstance(basis, ADDING_BASES) for basis in settings.bases()):
        raise RidgekitError(
            f"an offset in the {loss.name} loss needs a linear, polynomial, spline or RBF basis"
        )


def beside_offset(training: Training, select: Callable[[Training], Selection]) -> Selection:
    dataset, loss = training.dataset, training.loss
    adds = not loss.is_squared and all(isinstance(basis, ADDING_BASES) for basis in training.bases)
    if dataset.target.offset is None or adds:
        return select(training)
    plain = training.on(replace(dataset, source=dataset.source.changed(partial(absorbed, loss))))
    selection = select(_Absorbed(**_fields(plain), given=training.scoring))
    rows = slice(None) if training.some_rows is None else training.some_rows
    offset = to_numpy(training.block.offset)[rows]
    factor = _weight_ratio(training, selection.held_out)
    fits = [_restored(fit, offset, factor) for fit in selection.fits]
    return replace(selection, fits=fits, held_out=selection.held_out + offset)


@dataclass(frozen=True, kw_only=True)
class _Absorbed(Training):
    given: Scoring

    @property
    def scoring(self) -> Scoring:
        own = super().scoring
        return (
            _AsGiven(**_fields(own), given=self.given)
            if self.rows == self.given.dataset.source.count
            else own
        )


@dataclass(frozen=True, kw_only=True)
class _AsGiven(Scoring):
    """The user's scorer sees the user's own target and weights."""

    given: Scoring

    def scores(self, held_out: Floats, per_target: bool) -> Floats:
        given = replace(self.given, scorer=self.scorer, validation=self.validation)
        return given.scores(given.block.with_offset(held_out), per_target)


def _fields(value: Training | Scoring) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _weight_ratio(training: Training, held_out: Floats) -> float:
    """Absorbing keeps the summed loss, but its mean is taken over other weights."""
    if not (power := training.loss.offset_power):
        return 1.0
    if training.dataset.in_memory:
        # Only the tested rows count. The columns are left behind, as they would be copied.
        sums = _weights(
            power, replace(training.block, X=training.block.y)[Tested.of(held_out, training.block).rows]
        )
    else:
        sums = training.dataset.source.reduce(partial(_weights, power), operator.add, block_rows(1))
    return float(sums[0] / sums[1])


def _weights(power: float, block: Block) -> Floats:
    weights = to_numpy(block.weights)
    return np.array([weights @ np.exp(power * to_numpy(block.offset)[:, 0]), weights.sum()])


def _restored(fit: CandidateFit, offset: Floats, factor: float) -> CandidateFit:
    scaled = fit.with_errors_times(factor, (*HELD_OUT_ERRORS, "train_error"))
    return replace(scaled, held_out=fit.held_out + offset)
