"""From the candidates' fits to one predictor."""

from dataclasses import dataclass, replace

import numpy as np

from ridgekit.data.targets import class_numbers
from ridgekit.diagnostics.held_out_scores import Tested, only
from ridgekit.linalg.backend import Floats, Mask
from ridgekit.losses.classification import log_probabilities
from ridgekit.model.predictor import Predictor
from ridgekit.tuning.blend import blend_shares
from ridgekit.tuning.candidate import CandidateFit
from ridgekit.tuning.training import Training
from ridgekit.validation.significance import gains_clearly

CLEARLY = 2.0  # standard errors


@dataclass(frozen=True)
class Selection:
    predictor: Predictor
    fits: list[CandidateFit]  # of every candidate, simplest first
    shares: Floats  # (fits, targets)
    held_out: Floats
    trusted: Mask | None  # the rows whose held-out scores are honest, if not all
    levels_added: bool = False  # whether the first member was fitted to the residuals of the others
    notices: tuple[str, ...] = ()

    def plus(self, residual_fit: CandidateFit, held_out: Floats) -> "Selection":
        fits, shares = [residual_fit, *self.fits], np.vstack([np.ones(self.shares.shape[1]), self.shares])
        predictor = _weighted(self.predictor, fits, shares)
        return Selection(predictor, fits, shares, self.held_out + held_out, self.trusted, levels_added=True)


def selected(training: Training, fits: list[CandidateFit]) -> Selection:
    selection = blended(training, fits) if len(fits) > 1 else alone(training, fits[0])
    by_squares = training.has_closed_form and training.settings.scorer is None
    if len(fits) > 1 and training.dataset.target.classes is not None and by_squares:
        return _by_log_loss(training, selection)
    return selection


def alone(training: Training, fit: CandidateFit) -> Selection:
    return Selection(_predictor(training, fit), [fit], np.ones((1, 1)), fit.held_out, fit.trusted)


def blended(training: Training, fits: list[CandidateFit]) -> Selection:
    masks = [fit.trusted for fit in fits if fit.trusted is not None]
    trusted = np.all(masks, axis=0) if masks else None
    shares, held_out = blend_shares(training, fits, trusted)
    return Selection(_weighted(_predictor(training, fits[0]), fits, shares), fits, shares, held_out, trusted)


def _predictor(training: Training, fit: CandidateFit) -> Predictor:
    return Predictor((fit.member,), link=training.loss.link)


def _weighted(predictor: Predictor, fits: list[CandidateFit], shares: Floats) -> Predictor:
    used = np.flatnonzero(shares.any(axis=1))
    members = tuple(fits[number].member for number in used)
    return replace(predictor, members=members, shares=shares[used] if len(used) > 1 else None)


def _by_log_loss(training: Training, blend: Selection) -> Selection:
    """Squared error favours scores near ±1, but a candidate that is further from them may separate better."""
    tested = Tested.of(only(blend.held_out, blend.trusted), training.block)

    def losses(held_out: Floats) -> Floats:
        logs = log_probabilities(training.scoring.class_logits(tested, held_out)[1])
        return np.asarray(-logs[np.arange(len(logs)), class_numbers(tested.y)] * tested.weight)

    gains = losses(blend.held_out) - np.array([losses(fit.held_out) for fit in blend.fits])
    best = int(gains.mean(axis=1).argmax())
    if not gains_clearly(gains[best], CLEARLY):
        return blend
    shares = np.eye(len(gains))[:, [best] * blend.shares.shape[1]]
    predictor = _weighted(blend.predictor, blend.fits, shares)
    return replace(blend, predictor=predictor, shares=shares, held_out=blend.fits[best].held_out)
